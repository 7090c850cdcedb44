"""Attacking through a branch cut.

A network that reads the phase as a number sees it jump by 2 pi where the angle wraps. The gradient knows nothing of
that: it walks elements over the edge, and never finds the short way to the other end of the range. For an element
that can reach the cut, the highest and the lowest angle both lie right beside it.
"""

from cmath import exp
from math import tau

import torch
from torch import Tensor

from cvaudit.attacks.loop import Iterate, Optimizer
from cvaudit.threats import Geometry, Region
from cvaudit.threats.interface import LONGEST_TURN, turning_slope

CUTS = {180: -1 + 0j, 0: 1 + 0j}
"""Where angles wrap, by their degrees: (-pi, pi] and [0, 2 pi)."""

_CLEARANCE = 1e-3
"""Radians between the cut and an element placed beside it: enough to survive rounding."""


def beside(cut: complex, modulus: Tensor, high: Tensor, clearance: float) -> Tensor:
    """Elements next to the cut: where `high`, on the side with the highest angle, and elsewhere the lowest."""
    return torch.where(high, modulus * (cut * exp(-1j * clearance)), modulus * (cut * exp(1j * clearance)))


class Snapping:
    """Another optimiser's steps, after each of which the elements that can reach the cut go to its better side."""

    def __init__(self, inner: Optimizer, cut: complex, clean: Tensor) -> None:
        self.steps = inner.steps
        self._inner, self._cut = inner, cut
        # Summed over all steps: a change of side is all or nothing, so one gradient alone would flap.
        self._turning = clean.real.new_zeros(clean.shape)

    def first(self, rows: Tensor, region: Region, offset: Tensor, gradient: Tensor) -> Tensor:
        """Begin an attempt, given the gradient at the clean input. Returns where it starts."""
        self._turning[rows] = turning = turning_slope(region.clean, gradient)
        return self._snap(region, offset, turning)

    def loss_weights(self, iterate: Iterate) -> Tensor | None:
        return self._inner.loss_weights(iterate)

    def move(self, iterate: Iterate, gradient: Tensor) -> tuple[Tensor, Tensor]:
        offset, promising = self._inner.move(iterate, gradient)
        self._turning[iterate.rows] += turning_slope(iterate.point, gradient)
        return self._snap(iterate.region, offset, self._turning[iterate.rows]), promising

    def _snap(self, region: Region, offset: Tensor, turning: Tensor) -> Tensor:
        wanted = beside(self._cut, region.place(offset).abs(), turning > 0, _CLEARANCE)
        candidate = region.project(region.locate(wanted))
        landing = region.place(candidate) * self._cut.conjugate()
        arrived = (landing.imag * turning.sign() < 0) & (landing.imag.abs() < 10 * _CLEARANCE * landing.real)
        return torch.where(arrived, candidate, offset)


class Blurring:
    """Another optimiser's steps, along a gradient to which the jump is a steep slope.

    This is for k-space, where no step can place one element of the image. The slope narrows as the steps shrink.
    """

    def __init__(self, inner: Optimizer, cut: complex, geometry: Geometry) -> None:
        self.steps = inner.steps
        self._inner, self._cut, self._geometry = inner, cut, geometry

    def first(self, rows: Tensor, region: Region, offset: Tensor, gradient: Tensor) -> Tensor:
        return region.best(self._blurred(region.clean, gradient, region.eps))

    def loss_weights(self, iterate: Iterate) -> Tensor | None:
        return self._inner.loss_weights(iterate)

    def move(self, iterate: Iterate, gradient: Tensor) -> tuple[Tensor, Tensor]:
        reach = iterate.region.eps * (1 - 0.75 * iterate.step[:, None] / (self.steps + 1))
        return self._inner.move(iterate, self._blurred(iterate.point, gradient, reach))

    def _blurred(self, point: Tensor, gradient: Tensor, reach: Tensor) -> Tensor:
        image, slope = self._geometry.to_input(point), self._geometry.to_input(gradient)  # the transform is unitary
        width = (reach / image.abs()).clamp(max=LONGEST_TURN)
        crossed = ((image * self._cut.conjugate()).angle() / width).sigmoid()
        jump = -tau * crossed * (1 - crossed) / width * turning_slope(image, slope)
        return gradient + self._geometry.transform((1j * jump / image.conj()).nan_to_num(0, 0, 0))
