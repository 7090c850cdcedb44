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
    """Holds the state of one attempt for each sample.

    `rival` is the column of its rivals to aim at. `slope` is the gradient that led to the starting point, and
    `forecast` the progress expected there (NaN for a random start).
    """

    def __init__(self, budget: Budget, progress: Progress, rival: Tensor, slope: Tensor, forecast: Tensor) -> None:
        self.steps = budget.steps
        self._patience = budget.patience
        self.progress, self._rival = progress, rival[:, None]
        self._class, self._deficit = (of.gather(1, self._rival)[:, 0] for of in (progress.classes, progress.deficits))
        self._forecast = forecast
        self._momentum, self._activity = slope, slope.abs()
        self._history = forecast.new_full((len(rival), budget.steps + 1), -torch.inf)
        """The rival's progress at each step."""
        self.fall = torch.zeros_like(forecast)
        """The most progress that one uphill step has lost: zero on a smooth model."""

    def loss_weights(self, iterate: Iterate) -> Tensor:
        rows = iterate.rows
        self._history[rows, iterate.step] = now = self.progress.note(iterate).gather(1, self._rival[rows])[:, 0]
        if iterate.step:
            self.fall[rows] = self.fall[rows].fmax(self._history[rows, iterate.step - 1] - now)
        return duel_weights(iterate.logits, iterate.labels, self._class[rows])

    def move(self, iterate: Iterate, gradient: Tensor) -> tuple[Tensor, Tensor]:
        rows, region = iterate.rows, iterate.region
        slope = region.slope(iterate.point, gradient)
        momentum = slope.add(self._momentum.index_select(0, rows), alpha=_MOMENTUM)
        activity = slope.abs().add_(self._activity.index_select(0, rows), alpha=_MOMENTUM)
        self._momentum.index_copy_(0, rows, momentum)
        self._activity.index_copy_(0, rows, activity)
        # An element whose slope holds steady takes the whole step; one whose slope wavers takes less.
        steadiness = momentum * activity.clamp(min=torch.finfo(activity.dtype).tiny).reciprocal()
        size = _FIRST_STEP * (1 - (iterate.step + 1) / (self.steps + 1))
        hopeless = self._hope(iterate, gradient) < 1
        return region.project(iterate.offset + steadiness * (size * region.stride)), ~hopeless

    def _hope(self, iterate: Iterate, gradient: Tensor) -> Tensor:
        """A generous estimate of the progress that further steps could reach.

        On a linear model every allowance is zero after the first step. The rougher the model, the larger they are.
        """
        rows, region, step = iterate.rows, iterate.region, iterate.step
        history = self._history[rows, : step + 1]
        best = history.amax(1)
        # What the gradient says is left to gain. For a concave loss this alone is an upper bound.
        gained = (torch.view_as_real(gradient) * torch.view_as_real(iterate.point - region.clean)).sum((1, 2))
        headroom = (region.gain(gradient) - gained) / self._deficit[rows]
        surprise = (history[:, 0] - self._forecast[rows]).abs().nan_to_num(0)
        rise = best - history[:, : max(1, step - 1)].amax(1)
        early = (3 * headroom + 2 * surprise) / (1 + step)
        lasting = (2 * rise + 3 * self.fall[rows]) * (1 - step / (self.steps + 1))
        recent = history[:, -3:]
        stalled = (recent.amax(1) - recent.amin(1) < STILL) & (step >= 2)
        return torch.where(stalled, best, best + self._patience * (early + lasting))
