"""What the structured threats share: every element turns by the value of one polynomial at its position."""

from dataclasses import dataclass
from functools import cache
from itertools import combinations_with_replacement
from math import pi, prod
from typing import ClassVar, Self

import torch
from torch import Tensor

from cvaudit.errors import InputError
from cvaudit.threats.geometry import Geometry
from cvaudit.threats.interface import LONGEST_TURN, ULPS, Region, turning_slope

_HALF_TURN = 179.99
"""Degrees. At 180 nobody could tell from a point which way it was turned."""
_NODES = 9
"""Along each axis: where `farthest` looks for a field's extremes."""
_REWEIGHTINGS = 25


@dataclass(frozen=True)
class PhaseField(Region):
    """`eps` is the largest rotation of any element, in degrees. The offset is the polynomial's coefficients."""

    degrees: ClassVar[tuple[int, ...]]
    """Of the polynomial's terms."""
    geometry: ClassVar[Geometry]

    limit: Tensor
    """`eps` in radians."""

    @classmethod
    def on(cls, geometry: Geometry) -> type[Self]:
        if 0 not in cls.degrees and all(geometry.shape[axis] == 1 for axis in geometry.axes):
            raise InputError(f"A sample shaped {geometry.shape} has no axis for the phase to vary along. Check --axes.")
        return _bound(cls, geometry)

    @classmethod
    def terms(cls, positions: list[Tensor]) -> list[Tensor]:
        """The functions that a field is a mix of. `positions` hold ones, then each axis's coordinate from -1 to 1."""
        ones, *axes = positions
        return [prod(factors, start=ones) for n in cls.degrees for factors in combinations_with_replacement(axes, n)]

    @classmethod
    def basis(cls, like: Tensor) -> Tensor:
        """Orthogonal fields with an RMS of one, shaped (coefficients, elements)."""
        return _basis(cls, like.device, like.real.dtype)[0]

    @classmethod
    def around(cls, clean: Tensor, eps: Tensor) -> Self:
        return cls(clean, eps, eps.clamp(max=_HALF_TURN) * (pi / 180))

    @classmethod
    def peak(cls, offset: Tensor) -> Tensor:
        """The largest rotation of any element in radians, (samples, 1)."""
        return (offset @ cls.basis(offset)).abs().amax(1, keepdim=True).clamp(min=torch.finfo(offset.dtype).tiny)

    def place(self, offset: Tensor) -> Tensor:
        turns = offset @ self.basis(offset)
        return self.clean * torch.complex(turns.cos(), turns.sin())

    def locate(self, point: Tensor) -> Tensor:
        return (point * self.clean.conj()).angle() @ self.basis(point).T / point.shape[1]

    def project(self, offset: Tensor) -> Tensor:
        return offset * (self.limit / self.peak(offset)).clamp(max=1)

    def sample(self, uniform: Tensor) -> Tensor:
        """Uniform for one coefficient. With more, a random direction, and a distance that fills the volume."""
        count = len(self.basis(uniform))
        direction = 2 * uniform[:, 0, :count] - 1
        return direction / self.peak(direction) * self.limit * uniform[:, 1, :1] ** (1 / count)

    def best(self, gradient: Tensor) -> Tensor:
        """To first order in the rotation."""
        return self.farthest(self.slope(self.clean, gradient))

    def gain(self, gradient: Tensor) -> Tensor:
        return (self.best(gradient) * self.slope(self.clean, gradient)).sum(-1)

    def slope(self, point: Tensor, gradient: Tensor) -> Tensor:
        return turning_slope(point, gradient) @ self.basis(point).T

    @property
    def stride(self) -> Tensor:
        return self.limit.clamp(max=LONGEST_TURN)

    def paper_step(self, point: Tensor, gradient: Tensor, size: Tensor) -> Tensor:
        return self.farthest(self.slope(point, gradient)) * (size / self.eps).nan_to_num()

    def farthest(self, slope: Tensor) -> Tensor:
        """The allowed offset that goes furthest along a slope.

        That is a linear program. Lawson's iteration solves it by least squares that lean ever more on the extremes.
        """
        nodes = _basis(type(self), slope.device, torch.float64)[1]
        wanted = solution = (slope.double() / slope.abs().amax(1, keepdim=True)).nan_to_num(0, 0, 0)
        weights, ridge = wanted.new_ones(len(slope), nodes.shape[1]), nodes.new_full((len(nodes),), 1e-9).diag()
        products = (nodes[:, None] * nodes).flatten(0, 1).T
        for _ in range(_REWEIGHTINGS if len(nodes) > 1 else 0):
            solution = torch.linalg.solve_ex((weights @ products).view(-1, *ridge.shape) + ridge, wanted)[0]
            weights = weights * (solution @ nodes).abs() + 1e-30
            weights /= weights.sum(1, keepdim=True)
        direction = solution.to(slope.dtype)
        return direction / self.peak(direction) * self.limit

    @classmethod
    def allows(cls, clean: Tensor, point: Tensor, eps: Tensor, rounding: torch.finfo, blur: Tensor | float) -> Tensor:
        """Fit the polynomial to the rotations of the elements that have a phase."""
        basis, known = cls.basis(clean), (clean.abs() > rounding.tiny / rounding.eps).double()
        turns = (point * clean.conj()).angle() * known
        gram = torch.stack([(known * field) @ basis.T for field in basis], 1)
        fitted = (torch.linalg.pinv(gram, hermitian=True) @ (turns @ basis.T).nan_to_num()[..., None])[..., 0] @ basis
        slack = 2 * ULPS * rounding.eps * (1 + len(basis) * eps.deg2rad()) + 1e-9
        on_field = ((fitted * known - turns).abs() <= slack) & (turns.abs() <= eps.deg2rad() + slack)
        keeps_modulus = (point.abs() - clean.abs()).abs() <= ULPS * rounding.eps * clean.abs() + rounding.tiny
        return torch.all(on_field & keeps_modulus, 1)


@cache
def _bound(threat: type[PhaseField], geometry: Geometry) -> type:
    return type(threat.__name__, (threat,), {"geometry": geometry})


@cache
@torch.inference_mode(False)
def _basis(threat: type[PhaseField], device: torch.device, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    """At every element, and at a coarse grid of them that includes the corners."""
    shape, axes = threat.geometry.shape, threat.geometry.axes
    with torch.device("cpu"):
        lines = [(2 * torch.arange(size).double() - (size - 1)) / max(1, size - 1) for size in shape]
        grids = torch.meshgrid(*lines, indexing="ij")
        terms = torch.stack(threat.terms([torch.ones_like(grids[0]), *(grids[axis] for axis in axes)])).flatten(1)
        basis: list[Tensor] = []
        for term in terms:  # Gram-Schmidt, without the terms that a short axis makes redundant
            rest = term - sum((term * field).mean() * field for field in basis)
            if (size := rest.square().mean().sqrt()) > 1e-6:
                basis.append(rest / size)
        nodes = torch.stack(basis).view(-1, *shape)
        for axis, size in enumerate(shape):
            chosen = torch.linspace(0, size - 1, min(size, _NODES) if axis in axes else 1).round().long()
            nodes = nodes.index_select(axis + 1, chosen)
    return torch.stack(basis).to(device, dtype), nodes.flatten(1).to(device, dtype)
