"""The search without gradients: send some elements to the region's edge, and keep the change if it helps.

This is the idea of the Square attack (Andriushchenko et al., 2020) on our sets. Proposals depend on the seed and the
step alone, so a sample's outcome does not depend on its batch mates.
"""

from math import prod, tau

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from cvaudit.attacks.loop import Iterate
from cvaudit.attacks.progress import Progress
from cvaudit.threats.interface import sign

_WINDOW = 48
"""Steps over which the pace of progress is measured."""


class Squares:
    """`widest` is the share of the elements that the first proposals change. Later ones change fewer.

    With a finite `patience`, a sample is given up once that many times its recent pace would not reach a break.
    """

    def __init__(
        self, progress: Progress, shape: tuple[int, ...], seed: int, steps: int, widest: float, patience: float
    ) -> None:
        self.steps = steps
        self._progress, self._shape, self._seed = progress, shape, seed
        self._widest, self._patience = widest, patience
        self._best = progress.deficits.new_zeros(len(progress.deficits), steps + 1)

    def loss_weights(self, iterate: Iterate) -> None:
        self._progress.note(iterate)
        self._best[iterate.rows, iterate.step] = self._progress.reached[iterate.rows].amax(1)

    def move(self, iterate: Iterate, gradient: Tensor) -> tuple[Tensor, Tensor]:
        rows, region, step = iterate.rows, iterate.region, int(iterate.step[0])  # all start together
        generator = np.random.default_rng([self._seed, step])
        share = self._widest * 8 ** -(step / self.steps) * generator.uniform(0.2, 1) ** (step > 4)
        # A window moves as one: in one direction of the plane, or with every element turned alike from its own phase.
        kind, elements = step % 4, prod(self._shape)
        chosen = self._window(generator, share) if kind < 2 else self._scatter(generator, share)
        turns = torch.from_numpy(tau * generator.random(1 if kind < 2 else elements)).to(region.clean.real)
        direction = torch.complex(turns.cos(), turns.sin()).expand_as(region.clean)
        edge = region.best(direction * sign(region.clean + (region.clean == 0)) if kind == 0 else direction)
        offset = torch.where(torch.from_numpy(chosen).to(edge.device), edge, self._progress.nearest[rows])

        best = self._best[rows, step]
        pace = (best - self._best[rows, max(0, step - _WINDOW)]) / _WINDOW
        hopeless = (best + self._patience * pace * (self.steps - step) < 1) & (step >= _WINDOW)
        return offset, ~hopeless

    def _scatter(self, generator: np.random.Generator, share: float) -> NDArray[np.bool_]:
        draws = generator.random(prod(self._shape))
        return draws <= max(share, draws.min())

    def _window(self, generator: np.random.Generator, share: float) -> NDArray[np.bool_]:
        side = share ** (1 / max(1, sum(size > 1 for size in self._shape)))
        lengths = [max(1, round(size * side)) for size in self._shape]
        starts = generator.integers(0, np.subtract(self._shape, lengths) + 1)
        chosen = np.zeros(self._shape, bool)
        chosen[*(slice(start, start + length) for start, length in zip(starts, lengths, strict=True))] = True
        return chosen.ravel()
