"""The search's optimiser: raise one rival's logit above the true one, and give up once that is out of reach."""

import torch
from torch import Tensor

from cvaudit.attacks.effort import Budget
from cvaudit.attacks.loop import Iterate
from cvaudit.attacks.progress import Progress
from cvaudit.attacks.rivals import duel_weights

_MOMENTUM = 0.25
_FIRST_STEP = 1.5
"""In strides. Steps shrink linearly from here to zero."""
STILL = 1e-4
"""Progress that changes by less than this has not changed."""


class Duel:
    """Holds the state of one attempt for each sample."""

    def __init__(self, budget: Budget, progress: Progress) -> None:
        self.steps, self._patience, self.progress = budget.steps, budget.patience, progress
        self._momentum = torch.zeros_like(progress.nearest)
        self._activity = self._momentum.abs()
        self._rival = torch.zeros_like(progress.classes[:, :1])
        self._recent = progress.deficits.new_zeros(len(self._rival), 3)
        """The rival's progress at the last three steps."""
        self._settled, self._surprise = self._recent[:, 0].clone(), self._recent[:, 0].clone()
        """The best until two steps ago; by how much the first missed its forecast."""
        self.fall = torch.zeros_like(self._settled)
        """The most progress that one uphill step has lost: zero on a smooth model."""

    def aim(self, rows: Tensor, rival: Tensor, slope: Tensor, forecast: Tensor) -> None:
        """Begin an attempt on the rival in this column.

        `slope` is the gradient that led to the start, and `forecast` the progress expected there (NaN if it is random).
        """
        self._rival[rows, 0], self._momentum[rows], self._activity[rows] = rival, slope, slope.abs()
        self._surprise[rows] = forecast
        self._settled[rows], self.fall[rows], self.progress.reached[rows] = -torch.inf, 0, -torch.inf

    def loss_weights(self, iterate: Iterate) -> Tensor:
        rows, rival, is_first = iterate.rows, self._rival[iterate.rows], iterate.step == 0
        now = self.progress.note(iterate).gather(1, rival)
        self._recent[rows] = recent = torch.where(is_first[:, None], now, torch.cat([self._recent[rows, 1:], now], 1))
        self._settled[rows] = self._settled[rows].maximum(recent[:, 0])
        self.fall[rows] = self.fall[rows].fmax(recent[:, 1] - recent[:, 2])
        surprise = self._surprise[rows]
        self._surprise[rows] = torch.where(is_first, (now[:, 0] - surprise).abs().nan_to_num(0), surprise)
        return duel_weights(iterate.logits, iterate.labels, self.progress.classes[rows].gather(1, rival)[:, 0])

    def move(self, iterate: Iterate, gradient: Tensor) -> tuple[Tensor, Tensor]:
        rows, region = iterate.rows, iterate.region
        slope = region.slope(iterate.point, gradient)
        momentum = slope.add(self._momentum.index_select(0, rows), alpha=_MOMENTUM)
        activity = slope.abs().add_(self._activity.index_select(0, rows), alpha=_MOMENTUM)
        self._momentum.index_copy_(0, rows, momentum)
        self._activity.index_copy_(0, rows, activity)
        # An element whose slope holds steady takes the whole step; one whose slope wavers takes less.
        steadiness = momentum * activity.clamp(min=torch.finfo(activity.dtype).tiny).reciprocal()
        size = _FIRST_STEP * (1 - (iterate.step[:, None] + 1) / (self.steps + 1))
        hopeless = self._hope(iterate, gradient) < 1
        return region.project(iterate.offset + steadiness * (size * region.stride)), ~hopeless

    def _hope(self, iterate: Iterate, gradient: Tensor) -> Tensor:
        """A generous estimate of the progress that further steps could reach.

        On a linear model every allowance is zero after the first step. The rougher the model, the larger they are.
        """
        rows, region, step = iterate.rows, iterate.region, iterate.step
        recent, settled = self._recent[rows], self._settled[rows]
        best = settled.maximum(recent.amax(1))
        # What the gradient says is left to gain. For a concave loss this alone is an upper bound.
        gained = torch.view_as_real(iterate.point - region.clean).mul_(torch.view_as_real(gradient)).sum((1, 2))
        headroom = (region.gain(gradient) - gained) / self.progress.deficits[rows, self._rival[rows, 0]]
        early = (3 * headroom + 2 * self._surprise[rows]) / (1 + step)
        lasting = (2 * (best - settled) + 3 * self.fall[rows]) * (1 - step / (self.steps + 1))
        stalled = (recent.amax(1) - recent.amin(1) < STILL) & (step >= 2)
        return torch.where(stalled, best, best + self._patience * (early + lasting))
