"""Where a sample's elements lie, and in which domain they are attacked."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from cvaudit.errors import InputError

_FEW_CHANNELS, _MANY_CHANNELS = 4, 32
_SIGNAL_LENGTH = 8
"""In multiples of the number of channels: more than the aspect ratio of an image."""


@dataclass(frozen=True)
class Geometry:
    """Methods take and give flat samples, (samples, elements)."""

    shape: tuple[int, ...]
    axes: tuple[int, ...]
    """Those of space or time. The others are channels."""
    in_kspace: bool = False

    @classmethod
    def of(cls, shape: Sequence[int], axes: Sequence[int] | None = None, in_kspace: bool = False) -> Self:
        if axes is None:
            axes = [axis for axis, size in enumerate(shape) if size > 1 and axis != channel_axis(shape)]
        elif not all(-len(shape) <= axis < len(shape) for axis in axes):
            raise InputError(f"--axes: a sample is shaped {tuple(shape)}, so its axes are 0 to {len(shape) - 1}.")
        if in_kspace and not axes:
            raise InputError(f"--domain kspace: a sample shaped {tuple(shape)} has no axis to transform. Check --axes.")
        return cls(tuple(shape), tuple(sorted({axis % len(shape) for axis in axes})), in_kspace)

    def from_input(self, samples: Tensor) -> Tensor:
        """In k-space, an entry that is zero but for rounding was not sampled, and becomes exactly zero."""
        if not self.in_kspace:
            return samples
        kspace = self.transform(samples.to(torch.complex128)).to(samples.dtype)
        return kspace.masked_fill(kspace.abs() <= self.blur(kspace), 0)

    def transform(self, values: Tensor) -> Tensor:
        return self._centred(torch.fft.fftn, values)

    def to_input(self, points: Tensor) -> Tensor:
        return self._centred(torch.fft.ifftn, points) if self.in_kspace else points

    def blur(self, points: Tensor) -> Tensor:
        """How far a trip to the model's input in single precision, and back, may move each element."""
        if not self.in_kspace:
            return points.real.new_zeros(())
        modulus, axes = points.abs().double().view(-1, *self.shape), [axis + 1 for axis in self.axes]
        size = 16 * modulus.square().mean(axes, keepdim=True).sqrt() + modulus.amax(axes, keepdim=True)
        return (torch.finfo(torch.float32).eps * size).expand_as(modulus).flatten(1)

    def _centred(self, transform: Callable[..., Tensor], flat: Tensor) -> Tensor:
        axes = [axis + 1 for axis in self.axes]
        shifted = torch.fft.ifftshift(flat.reshape(-1, *self.shape), axes)
        result: Tensor = torch.fft.fftshift(transform(shifted, dim=axes, norm="ortho"), axes)
        return result.flatten(1)


def channel_axis(shape: Sequence[int]) -> int | None:
    """The first, as in PyTorch, unless the shape is that of a bare signal or image, or ends in a few channels."""
    if len(shape) < 2:
        return None
    if shape[-1] <= _FEW_CHANNELS < min(shape[:-1]):
        return len(shape) - 1
    if len(shape) > 2 or shape[0] < min(shape[1], _FEW_CHANNELS + 1):
        return 0
    return 0 if shape[0] <= _MANY_CHANNELS and shape[1] >= _SIGNAL_LENGTH * shape[0] else None
