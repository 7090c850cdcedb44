"""The magnitude threat: each element keeps its phase (Eq. 43 to 45)."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from cvaudit.threats.interface import Region, sign


@dataclass(frozen=True)
class Segment(Region):
    """The offset is the change of modulus. A zero element has no direction, and stays zero."""

    within = ("regular",)
    changes_phase = False

    radius: Tensor
    direction: Tensor
    inward: Tensor
    """How far the modulus may fall: eps, but never past zero."""

    @classmethod
    def around(cls, clean: Tensor, eps: Tensor) -> Self:
        radius = clean.abs()
        return cls(clean, eps, radius, sign(clean), torch.minimum(radius, eps))

    def place(self, offset: Tensor) -> Tensor:
        return self.direction * (self.radius + offset)

    def locate(self, point: Tensor) -> Tensor:
        return (point * self.direction.conj()).real - self.radius

    def project(self, offset: Tensor) -> Tensor:
        return offset.clamp(-self.inward, self.eps)

    def sample(self, uniform: Tensor) -> Tensor:
        return uniform[:, 0] * (self.inward + self.eps) - self.inward

    def best(self, gradient: Tensor) -> Tensor:
        return self.project(self.paper_step(self.clean, gradient, self.eps))

    def gain(self, gradient: Tensor) -> Tensor:
        slope = self.slope(self.clean, gradient)
        return self.eps[..., 0] * slope.relu().sum(-1) + ((-slope).relu() * self.inward).sum(-1)

    def slope(self, point: Tensor, gradient: Tensor) -> Tensor:
        return (gradient * self.direction.conj()).real

    @staticmethod
    def departure(clean: Tensor, point: Tensor) -> Tensor:
        on_ray = clean * (point.abs() / clean.abs()).nan_to_num(0, 0, 0)
        return (point - on_ray).abs()
