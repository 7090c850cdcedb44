"""A convolution of planes with fixed weights."""

from math import prod
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from cvaudit.lowering.affine import Window, to_planes

_THIN = 4
"""Input channels. Kernels compute 8 or 16 channels at once, so a gradient with this few is mostly wasted work."""
_LANES = 16


class Convolution(nn.Module):
    def __init__(self, weight: Tensor, bias: Tensor | None, window: Window) -> None:
        super().__init__()
        self._is_1d = len(window.kernel) == 1
        if self._is_1d:  # PyTorch's own 1-D convolution would first copy the planes to channels-first
            kernel, stride, padding, dilation, groups = window
            window = Window((1, *kernel), (1, *stride), (0, *padding), (1, *dilation), groups)
            weight = weight.unsqueeze(2)
        self.weight, self.bias, self.window = to_planes(weight), bias, window
        plain = window.groups == 1 and set(window.dilation) == {1}
        self.adjoint = _Adjoint(weight, window) if plain and weight.shape[1] <= _THIN else None

    def forward(self, planes: Tensor) -> Tensor:
        planes = planes.unsqueeze(2) if self._is_1d else planes
        if self.adjoint:
            result: Tensor = _WithAdjoint.apply(planes, self)  # type: ignore[no-untyped-call]
        else:
            result = self.convolve(planes)
        return result.squeeze(2) if self._is_1d else result

    def convolve(self, planes: Tensor) -> Tensor:
        _, stride, padding, dilation, groups = self.window
        return torch.convolution(planes, self.weight, self.bias, stride, padding, dilation, False, (0,), groups)


class _Adjoint:
    """The input gradient as a forward convolution that gives a whole block of positions in its output channels."""

    def __init__(self, weight: Tensor, window: Window) -> None:
        outputs, self._channels = weight.shape[:2]
        self._steps = [1] * (len(window.stride) - 1) + [max(1, _LANES // (self._channels * prod(window.stride)))]
        self._blocks = [step * stride for step, stride in zip(self._steps, window.stride, strict=True)]
        self._leads = []
        for block, size, stride, padding in zip(self._blocks, *window[:3], strict=True):
            # Input position r of a block took part in output j, counted from the block, through tap r + padding - j s.
            first, final = -((size - 1 - padding) // stride), (block - 1 + padding) // stride
            reach = torch.arange(first, final + 1, device=weight.device)
            taps = torch.arange(block, device=weight.device)[:, None] + padding - stride * reach
            weight = weight.movedim(2, -1)[..., taps.clamp(0, size - 1)] * ((taps >= 0) & (taps < size))
            self._leads.append(-first)
        block_axes, reach_axes = range(2, weight.ndim, 2), range(3, weight.ndim, 2)
        weight = weight.permute(*block_axes, 1, 0, *reach_axes)
        self._weight = to_planes(weight.reshape(-1, outputs, *weight.shape[-len(reach_axes) :]))

    def __call__(self, gradient: Tensor, shape: torch.Size) -> Tensor:
        sizes, axes = shape[2:], len(shape) - 2
        counts = [-(-size // block) for size, block in zip(sizes, self._blocks, strict=True)]
        spans = zip(counts, self._steps, self._weight.shape[2:], self._leads, gradient.shape[2:], strict=True)
        lacking = [(count - 1) * step + reach - lead - size for count, step, reach, lead, size in spans]
        padding = [max(lead, 0) for lead in self._leads]
        extra = [
            (lead - pad, max(0, lack - pad)) for lead, lack, pad in zip(self._leads, lacking, padding, strict=True)
        ]
        if any(map(any, extra)):
            gradient = functional.pad(gradient, [side for sides in reversed(extra) for side in sides])
        blocks = torch.convolution(gradient, self._weight, None, self._steps, padding, (1,), False, (0,), 1)
        blocks = blocks.movedim(1, -1).unflatten(-1, (*self._blocks, self._channels))
        whole: Tensor = blocks.permute(0, *(axis + k * axes for axis in range(1, axes + 1) for k in (0, 1)), -1)
        whole = whole.reshape(shape[0], *(whole.shape[2 * k + 1] * whole.shape[2 * k + 2] for k in range(axes)), -1)
        return whole[:, *map(slice, sizes)].movedim(-1, 1)


class _WithAdjoint(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, planes: Tensor, convolution: Convolution) -> Tensor:
        context.adjoint, context.shape = convolution.adjoint, planes.shape
        return convolution.convolve(planes)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return context.adjoint(gradient, context.shape), None
