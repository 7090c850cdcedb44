"""The phase threat: each element keeps its modulus (Eq. 17 to 42)."""

from dataclasses import dataclass
from math import pi, tau
from typing import Self

import torch
from torch import Tensor

from cvaudit.threats.interface import LONGEST_TURN, Region, sign, turning_slope


@dataclass(frozen=True)
class Arc(Region):
    """The offset is the rotation in radians. A zero element has no phase, and stays zero."""

    within = ("regular",)

    radius: Tensor
    half_angle: Tensor

    @classmethod
    def around(cls, clean: Tensor, eps: Tensor) -> Self:
        radius = clean.abs()
        return cls(clean, eps, radius, _angle_of_chord(eps, radius))

    def place(self, offset: Tensor) -> Tensor:
        return self.clean * torch.complex(offset.cos(), offset.sin())

    def locate(self, point: Tensor) -> Tensor:
        return _angle(point * self.clean.conj())

    def project(self, offset: Tensor) -> Tensor:
        wrapped = offset - tau * (offset / tau).round()
        return wrapped.clamp(-self.half_angle, self.half_angle)

    def sample(self, uniform: Tensor) -> Tensor:
        return (2 * uniform[:, 0] - 1) * self.half_angle

    def best(self, gradient: Tensor) -> Tensor:
        return self.locate(gradient).clamp(-self.half_angle, self.half_angle)

    def gain(self, gradient: Tensor) -> Tensor:
        # A turn by t gains Im(w) sin t - Re(w) (1 - cos t), which peaks at t = angle(w) or at the arc's end.
        # Taking the end, and giving back what that overshoots, keeps most of the work in matrix products.
        w, half = gradient * self.clean.conj(), self.half_angle / 2
        along, across = w.real.contiguous(), w.imag.abs()
        overshoot = (half - torch.atan2(across, along) / 2).relu_().sin_().square_()
        at_end = _dot(across, self.half_angle.sin()) - 2 * _dot(along, half.sin().square())
        return at_end + 2 * overshoot.mul_(torch.hypot(along, across)).sum(-1)

    def slope(self, point: Tensor, gradient: Tensor) -> Tensor:
        return turning_slope(point, gradient)

    @property
    def stride(self) -> Tensor:
        return self.half_angle.clamp(max=LONGEST_TURN)

    def paper_step(self, point: Tensor, gradient: Tensor, size: Tensor) -> Tensor:
        # Seen from the point, the real axis points outwards and the imaginary axis along the circle.
        local = gradient * sign(point).conj()
        restricted = local.imag.sign() * _angle_of_chord(size, self.radius)  # Eq. 41, 42
        outward = _angle(self.radius + local)  # Eq. 30
        inward = 2 * _angle(local) - pi  # Eq. 31, 32: the far end of the chord along the gradient
        return torch.where(2 * self.radius > size, restricted, torch.where(local.real >= 0, outward, inward))

    @staticmethod
    def departure(clean: Tensor, point: Tensor) -> Tensor:
        return (point.abs() - clean.abs()).abs()


def _dot(one: Tensor, other: Tensor) -> Tensor:
    """Along the last axis. Where the two broadcast against each other, that is a matrix product."""
    return (one * other).sum(-1) if one.shape == other.shape else torch.einsum("...i,...i->...", one, other)


def _angle_of_chord(chord: Tensor, radius: Tensor) -> Tensor:
    """Eq. 18: the largest rotation that moves an element no further than `chord`; none for a zero."""
    return (chord / 2 / radius).nan_to_num_(0, 0).clamp_(max=1).asin_().mul_(2)


def _angle(values: Tensor) -> Tensor:
    """`Tensor.angle`, but zero at -0.0, where that gives pi: no gradient, no turn."""
    return torch.atan2(values.imag + 0.0, values.real + 0.0)
