"""The regular threat: each element moves anywhere within eps (Eq. 11)."""

from dataclasses import dataclass
from math import tau
from typing import Self

import torch
from torch import Tensor

from cvaudit.threats.geometry import Geometry
from cvaudit.threats.interface import Region, sign


@dataclass(frozen=True)
class Disc(Region):
    """The offset is the complex difference from the clean element."""

    @classmethod
    def on(cls, geometry: Geometry) -> type[Region]:
        return SampledDisc if geometry.in_kspace else cls

    @classmethod
    def around(cls, clean: Tensor, eps: Tensor) -> Self:
        return cls(clean, eps)

    def place(self, offset: Tensor) -> Tensor:
        return self.clean + offset

    def locate(self, point: Tensor) -> Tensor:
        return point - self.clean

    def project(self, offset: Tensor) -> Tensor:
        length = offset.abs()
        return offset * torch.where(length > self.eps, self.eps / length, 1)

    def sample(self, uniform: Tensor) -> Tensor:
        return torch.polar(self.eps * uniform[:, 0].sqrt(), tau * uniform[:, 1])

    def best(self, gradient: Tensor) -> Tensor:
        return self.eps * sign(gradient)

    def gain(self, gradient: Tensor) -> Tensor:
        return self.eps[..., 0] * gradient.abs().sum(-1)

    def slope(self, point: Tensor, gradient: Tensor) -> Tensor:
        return gradient


class SampledDisc(Disc):
    """In k-space a zero is an entry that was never sampled, and stays zero."""

    def project(self, offset: Tensor) -> Tensor:
        return super().project(self._sampled(offset))

    def sample(self, uniform: Tensor) -> Tensor:
        return self._sampled(super().sample(uniform))

    def best(self, gradient: Tensor) -> Tensor:
        return super().best(self._sampled(gradient))

    def gain(self, gradient: Tensor) -> Tensor:
        return super().gain(self._sampled(gradient))

    @staticmethod
    def departure(clean: Tensor, point: Tensor) -> Tensor:
        return point.abs() * (clean == 0)

    def _sampled(self, values: Tensor) -> Tensor:
        return values.masked_fill(self.clean == 0, 0)
