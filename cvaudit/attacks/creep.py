"""The optimiser for a few coefficients: head for where the gradient points, and shorten every step that fails."""

import torch
from torch import Tensor

from cvaudit.attacks.duel import STILL
from cvaudit.attacks.effort import Budget
from cvaudit.attacks.loop import Iterate
from cvaudit.attacks.progress import Progress
from cvaudit.attacks.rivals import duel_weights
from cvaudit.threats.field import PhaseField

_SHORTEST = 1e-3
"""Share of the way to the goal, below which a sample has arrived."""


class Creep:
    """The Frank-Wolfe method. `progress` names one rival for each sample."""

    def __init__(self, budget: Budget, progress: Progress) -> None:
        self.steps, self._patience, self._progress = budget.steps, budget.patience, progress
        self.latest = progress.nearest.clone()
        """The last offset that was evaluated."""
        self._goal = progress.nearest.clone()
        self._share, self._headroom = (torch.ones_like(progress.deficits) for _ in range(2))
        """Of the way from the best offset to its goal; the progress that its gradient promises there."""
        self._improved = torch.ones_like(progress.deficits, dtype=torch.bool)

    def loss_weights(self, iterate: Iterate) -> Tensor:
        rows, before = iterate.rows, self._progress.reached[iterate.rows]
        self._improved[rows], self.latest[rows] = self._progress.note(iterate) > before, iterate.offset
        return duel_weights(iterate.logits, iterate.labels, self._progress.classes[rows, 0])

    def move(self, iterate: Iterate, gradient: Tensor) -> tuple[Tensor, Tensor]:
        rows, region, improved = iterate.rows, iterate.region, self._improved[iterate.rows]
        assert isinstance(region, PhaseField)
        slope = region.slope(iterate.point, gradient)
        goal = region.farthest(slope)
        headroom = (slope * (goal - iterate.offset)).sum(1, keepdim=True) / self._progress.deficits[rows]
        self._goal[rows] = goal = torch.where(improved, goal, self._goal[rows])
        self._headroom[rows] = headroom = torch.where(improved, headroom, self._headroom[rows])
        longest = (region.stride / region.limit).clamp(max=1)
        self._share[rows] = share = torch.where(improved, 2 * self._share[rows], self._share[rows] / 4).minimum(longest)

        hope = self._progress.reached[rows] + 3 * self._patience * headroom * (8 * share / longest).clamp(max=1)
        offset = torch.lerp(self._progress.nearest[rows], goal, share.to(goal.dtype))
        return region.project(offset), ((hope >= 1) & (share >= _SHORTEST) & (headroom > STILL))[:, 0]
