"""What every threat model provides."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, fields, replace
from typing import ClassVar, Self

import torch
from torch import Tensor

from cvaudit.threats.geometry import Geometry

LONGEST_TURN = 0.6
"""Radians in one step. An element that may turn all the way round overshoots its best angle on a whole arc."""
ULPS = 4
"""A point on the region's edge has to be rounded to the model's precision, and may land this far outside."""


@dataclass(frozen=True)
class Region(ABC):
    """The points that a threat allows around a batch of samples.

    `clean`, points and gradients are complex, shaped (samples, elements); `eps` is real, (samples, 1), in the data's
    units. A gradient is `dL/dRe + i dL/dIm`. Optimisers move an *offset*: the threat's own coordinate for each
    element, zero at `clean`. Working there keeps full precision however small eps is beside the data.
    """

    within: ClassVar[tuple[str, ...]] = ()
    """The threats that contain this one at equal eps, so that a break here is a break there."""
    changes_phase: ClassVar[bool] = True

    clean: Tensor
    eps: Tensor

    @classmethod
    def on(cls, geometry: Geometry) -> type["Region"]:
        """This threat for samples of one geometry."""
        return cls

    @classmethod
    @abstractmethod
    def around(cls, clean: Tensor, eps: Tensor) -> Self: ...

    @abstractmethod
    def place(self, offset: Tensor) -> Tensor:
        """The point that an offset stands for."""

    @abstractmethod
    def locate(self, point: Tensor) -> Tensor:
        """The offset that comes closest to a point, before projection."""

    @abstractmethod
    def project(self, offset: Tensor) -> Tensor:
        """The nearest allowed offset."""

    @abstractmethod
    def sample(self, uniform: Tensor) -> Tensor:
        """An offset drawn uniformly from the region, given draws from [0, 1) shaped (samples, 2, elements)."""

    @abstractmethod
    def best(self, gradient: Tensor) -> Tensor:
        """The offset at which a linear loss with this gradient is highest."""

    @abstractmethod
    def gain(self, gradient: Tensor) -> Tensor:
        """How far that linear loss rises from `clean` to `best`, summed over the last axis. Broadcasts."""

    @abstractmethod
    def slope(self, point: Tensor, gradient: Tensor) -> Tensor:
        """The gradient with respect to the offset."""

    @property
    def stride(self) -> Tensor:
        """The length of a full step of the search, in the offset's units."""
        return self.eps

    def paper_step(self, point: Tensor, gradient: Tensor, size: Tensor) -> Tensor:
        """The change of offset that the paper's one-step rule makes at `point`, for a step of `size` data units."""
        return size * sign(self.slope(point, gradient))

    @classmethod
    def allows(cls, clean: Tensor, point: Tensor, eps: Tensor, rounding: torch.finfo, blur: Tensor | float) -> Tensor:
        """For each sample, in double precision, whether a point that was rounded and blurred lies in the region.

        This judges the attacks, so it uses none of the methods above.
        """
        slack = ULPS * rounding.eps * (clean.abs() + eps) + rounding.tiny + blur
        return (((point - clean).abs() <= eps + slack) & (cls.departure(clean, point) <= slack)).all(1)

    @staticmethod
    def departure(clean: Tensor, point: Tensor) -> Tensor:
        """How far each element is from what the threat must keep, besides the bound eps, in the data's units."""
        return torch.zeros_like(clean.real)

    def __getitem__(self, rows: Tensor) -> Self:
        return replace(self, **{field.name: getattr(self, field.name).index_select(0, rows) for field in fields(self)})

    def __setitem__(self, rows: Tensor, part: "Region") -> None:
        """Give some samples another eps. `part` lies around the same clean values."""
        for field in fields(self)[1:]:
            getattr(self, field.name).index_copy_(0, rows, getattr(part, field.name))


def turning_slope(point: Tensor, gradient: Tensor) -> Tensor:
    """The loss's derivative with respect to each element's angle."""
    return (gradient * point.conj()).imag


def sign(values: Tensor) -> Tensor:
    """Eq. 16, and zero at zero. `torch.sgn` overflows on subnormal complex values."""
    if not values.is_complex():
        return values.sign()
    modulus = values.abs()
    modulus = modulus.masked_fill(modulus == 0, 1)
    return torch.complex(values.real / modulus, values.imag / modulus)
