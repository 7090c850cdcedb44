"""Convolutions of planes. The complex ones hold the weights of PyTorch's own, and run in real arithmetic."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

_MOST_POSITIONS = 32 * 32
"""Of a plane, for `_Depthwise` to be faster than PyTorch."""
_WIDE = 500
"""Inputs of one output, from which saving a quarter of the products repays the extra copies."""


class Conv(nn.Conv2d):
    padding: tuple[int, int]

    def forward(self, planes: Tensor) -> Tensor:
        if self.training and planes.is_cpu and self.weight.is_complex() and self.weight[0].numel() >= _WIDE:
            return self._in_three_products(planes)
        return functional.conv2d(planes, *self.for_planes(), self.stride, self.padding)

    def _in_three_products(self, planes: Tensor) -> Tensor:
        """Gauss's trick, as one convolution in three groups."""
        (a, b), (real, imag) = planes.chunk(2, 1), self._parts()
        weight = torch.cat([real, imag - real, real + imag]).movedim(-1, 1)
        products = functional.conv2d(torch.cat([a + b, a, b], 1), weight, None, self.stride, self.padding, 1, 3)
        both, of_a, of_b = products.chunk(3, 1)
        result, bias = torch.cat([both - of_b, both + of_a], 1), _as_planes(self.bias)
        return result if bias is None else result + bias.to(result.dtype)[:, None, None]

    def _parts(self) -> Tensor:
        parts = torch.view_as_real(self.weight).permute(4, 0, 2, 3, 1)  # channels-last, or the kernel would copy it
        return parts.to(_working_dtype(parts), memory_format=torch.contiguous_format, copy=True)

    def for_planes(self) -> tuple[Tensor, Tensor | None]:
        """The weight and bias of the real convolution that this is: [[Re, -Im], [Im, Re]] if it is complex."""
        if not self.weight.is_complex():
            return self.weight, self.bias
        real, imag = self._parts()
        blocks = torch.cat([torch.cat([real, -imag], -1), torch.cat([imag, real], -1)])
        return blocks.movedim(-1, 1), _as_planes(self.bias)


class DepthwiseConv(nn.Conv2d):
    """Keeps the size. A complex one runs as two real ones, as there are no fast kernels for groups of two planes."""

    def forward(self, planes: Tensor) -> Tensor:
        if not self.weight.is_complex():
            return self._convolve(planes, self.weight, self.bias)
        real, imag = torch.view_as_real(self.weight).unbind(-1)
        straight = self._convolve(planes, torch.cat([real, real]), _as_planes(self.bias))
        swapped = torch.cat(planes.chunk(2, 1)[::-1], 1)
        return straight + self._convolve(swapped, torch.cat([-imag, imag]), None)

    def _convolve(self, planes: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        if self.training and planes.is_cpu and planes.shape[2:].numel() <= _MOST_POSITIONS:
            result: Tensor = _Depthwise.apply(planes, weight, bias, self.padding)  # type: ignore[no-untyped-call]
            return result
        return functional.conv2d(planes, weight, bias, 1, self.padding, 1, len(weight))


class _Depthwise(torch.autograd.Function):
    """Takes the weight's gradient as a forward convolution of each plane with its own gradient.

    PyTorch has no CPU kernel for that of a large depthwise weight, and takes ten to twenty times its forward pass.
    """

    @staticmethod
    @torch.amp.custom_fwd(device_type="cpu", cast_inputs=torch.float32)  # type: ignore[untyped-decorator]
    def forward(context: Any, planes: Tensor, weight: Tensor, bias: Tensor | None, padding: tuple[int, int]) -> Tensor:
        context.save_for_backward(planes, weight)
        context.padding = padding
        return functional.conv2d(planes, weight, bias, 1, padding, 1, len(weight))

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor | None, None]:
        planes, weight = context.saved_tensors
        of_planes = functional.conv2d(gradient, weight.flip(2, 3), None, 1, context.padding, 1, len(weight))
        side_by_side = planes.permute(2, 3, 0, 1).flatten(2)[None].movedim(-1, 1)  # one sample, channels-last
        kernels = gradient.flatten(0, 1)[:, None]
        by_sample = functional.conv2d(side_by_side, kernels, None, 1, context.padding, 1, len(kernels))
        of_bias = gradient.sum((0, 2, 3)) if context.needs_input_grad[2] else None
        return of_planes, by_sample.view(len(planes), *weight.shape).sum(0), of_bias, None


def _working_dtype(weight: Tensor) -> torch.dtype:
    """Autocast would convert the blocks, which are twice as large."""
    device = weight.device.type
    return torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else weight.dtype


def _as_planes(bias: Tensor | None) -> Tensor | None:
    return None if bias is None else torch.cat([bias.real, bias.imag])
