"""The real and the complex set of layers.

Activations are real tensors shaped (samples, planes, height, width), stored channels-last; a signal has height 1.
A complex network's planes are all real parts and then all imaginary parts. So a complex convolution is one real one,
and whatever treats the two parts separately is PyTorch's own real layer.
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from cvaudit.models.networks.architecture import Architecture
from cvaudit.models.networks.convolutions import Conv, DepthwiseConv
from cvaudit.models.networks.norms import LayerNorm, WhiteningBatchNorm, WhiteningLayerNorm

_SMALLEST_POWER = 1e-6
"""Added under the root of a modulus, so that output and gradient are continuous at zero."""


@dataclass(frozen=True)
class Layers:
    """Makes the layers of one architecture. Widths count complex channels in a complex network."""

    architecture: Architecture

    @property
    def inputs(self) -> int:
        """The width of a sample: a real network takes its real and imaginary parts as channels."""
        return self.architecture.channels * (1 if self.architecture.is_complex else 2)

    def planes(self, width: int) -> int:
        return width * (2 if self.architecture.is_complex else 1)

    def conv(self, inputs: int, outputs: int, size: int, stride: int = 1, padding: int = 0, bias: bool = True) -> Conv:
        window = self._pair(size), self._pair(stride), self._pair(padding, 0)
        return Conv(inputs, outputs, *window, bias=bias, dtype=self._dtype)

    def depthwise_conv(self, width: int, size: int) -> DepthwiseConv:
        window = self._pair(size), 1, self._pair(size // 2, 0)
        return DepthwiseConv(width, width, *window, groups=width, dtype=self._dtype)

    def batch_norm(self, width: int) -> nn.Module:
        if self.architecture.norm == "whitening":
            return WhiteningBatchNorm(width)
        return nn.BatchNorm2d(self.planes(width))

    def layer_norm(self, width: int) -> nn.Module:
        if self.architecture.norm == "whitening":
            return WhiteningLayerNorm(width)
        return LayerNorm(width, self.planes(width))

    def activation(self, width: int, real: Callable[[], nn.Module]) -> nn.Module:
        """`real` makes the real network's own, which a split activation applies to each part."""
        if self.architecture.activation == "modrelu":
            return ModReLU(width)
        return Cardioid() if self.architecture.activation == "cardioid" else real()

    def max_pool(self) -> nn.Module:
        """Of each part. Choosing by modulus would make the output jump wherever two moduli cross."""
        return nn.MaxPool2d(self._pair(3), self._pair(2), self._pair(1, 0))

    def head(self, width: int) -> nn.Linear:
        return nn.Linear(self.planes(width), self.architecture.classes)

    def as_planes(self, z: Tensor) -> Tensor:
        """From complex samples in the data's units, shaped (samples, channels, *space)."""
        dims, channels = self.architecture.dims, self.architecture.channels
        if not z.is_complex() or z.ndim != dims + 2 or z.shape[1] != channels:
            space = "length" if dims == 1 else "height, width"
            raise ValueError(f"it was trained on complex samples shaped ({channels}, {space})")
        planes = torch.cat([z.real, z.imag], 1) / self.architecture.scale
        return (planes.unsqueeze(2) if dims == 1 else planes).contiguous(memory_format=torch.channels_last)

    @property
    def _dtype(self) -> torch.dtype:
        return torch.complex64 if self.architecture.is_complex else torch.float32

    def _pair(self, along: int, across: int = 1) -> tuple[int, int]:
        return (across if self.architecture.dims == 1 else along, along)


class ModReLU(nn.Module):
    """relu(|z| + b) z / |z|, with a learned b for each channel."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.bias = nn.Parameter(torch.full((width, 1, 1), -0.5))  # at zero it would be the identity

    def forward(self, planes: Tensor) -> Tensor:
        return _times(planes, (1 + self.bias / _modulus(planes)).relu())


class Cardioid(nn.Module):
    """(1 + cos(angle z)) z / 2, which is ReLU on the real line."""

    def forward(self, planes: Tensor) -> Tensor:
        return _times(planes, (1 + planes.chunk(2, 1)[0] / _modulus(planes)) / 2)


def _modulus(planes: Tensor) -> Tensor:
    real, imag = planes.square().chunk(2, 1)
    return (real + imag + _SMALLEST_POWER).sqrt()


def _times(planes: Tensor, factor: Tensor) -> Tensor:
    return planes * torch.cat([factor, factor], 1)
