"""The regular threat: each element moves anywhere within eps (Eq. 11)."""

from dataclasses import dataclass
from math import tau
from typing import Self

import torch
from torch import Tensor

from cvaudit.threats.interface import Region, sign


@dataclass(frozen=True)
class Disc(Region):
    """The offset is the complex difference from the clean element."""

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
