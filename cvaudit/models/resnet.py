"""A small image ResNet, written once for real and for complex layers. Both kinds take complex samples."""

from itertools import pairwise
from typing import Annotated, Literal

import torch
from pydantic import BaseModel, ConfigDict, Field
from torch import Tensor, nn

_Size = Annotated[int, Field(ge=1, le=2048)]


class Architecture(BaseModel):
    """All that it takes to build the network again. Our checkpoints store it."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    name: Literal["resnet"] = "resnet"
    is_complex: bool
    channels: _Size
    classes: _Size
    widths: tuple[_Size, ...] = Field(min_length=1, max_length=8)
    """Of the stem and then of each block. Every one of them halves the image."""
    scale: float = Field(gt=0, allow_inf_nan=False)
    """The input is divided by this inside the network, so that epsilon stays in the data's units."""


class ResNet(nn.Module):
    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture = architecture
        is_complex, widths = architecture.is_complex, architecture.widths
        self.stem = _ConvNorm(architecture.channels * (1 if is_complex else 2), widths[0], 3, 2, is_complex)
        self.blocks = nn.Sequential(*(_Block(inputs, outputs, is_complex) for inputs, outputs in pairwise(widths)))
        self.head = nn.Linear(widths[-1] * (2 if is_complex else 1), architecture.classes)

    def forward(self, z: Tensor) -> Tensor:
        z = z / self.architecture.scale
        x = z if self.architecture.is_complex else _as_real(z)
        features = self.blocks(_relu(self.stem(x))).mean((2, 3))
        logits: Tensor = self.head(_as_real(features))
        return logits


class _Block(nn.Module):
    def __init__(self, inputs: int, outputs: int, is_complex: bool) -> None:
        super().__init__()
        self.first = _ConvNorm(inputs, outputs, 3, 2, is_complex)
        self.second = _ConvNorm(outputs, outputs, 3, 1, is_complex)
        self.skip = _ConvNorm(inputs, outputs, 1, 2, is_complex)

    def forward(self, x: Tensor) -> Tensor:
        return _relu(self.second(_relu(self.first(x))) + self.skip(x))


class _ConvNorm(nn.Module):
    """A convolution and a batch norm, which treats real and imaginary parts as separate channels."""

    def __init__(self, inputs: int, outputs: int, size: int, stride: int, is_complex: bool) -> None:
        super().__init__()
        dtype = torch.complex64 if is_complex else torch.float32
        self.conv = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False, dtype=dtype)
        self.norm = nn.BatchNorm2d(outputs * (2 if is_complex else 1))

    def forward(self, x: Tensor) -> Tensor:
        normalised: Tensor = self.norm(_as_real(self.conv(x)))
        return torch.complex(*normalised.chunk(2, 1)) if x.is_complex() else normalised


def _as_real(x: Tensor) -> Tensor:
    return torch.cat([x.real, x.imag], 1) if x.is_complex() else x


def _relu(x: Tensor) -> Tensor:
    return torch.view_as_complex(torch.view_as_real(x).relu()) if x.is_complex() else x.relu()
