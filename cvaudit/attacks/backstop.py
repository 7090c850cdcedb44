"""What follows the search with gradients, for what they cannot see: a search without them, and a check of them."""

from dataclasses import dataclass
from math import inf

import torch
from torch import Tensor

from cvaudit.attacks.effort import BUDGETS, Budget
from cvaudit.attacks.loop import Ascent, Climb
from cvaudit.attacks.plan import JUMPY
from cvaudit.attacks.search import Findings, Search
from cvaudit.attacks.squares import Squares
from cvaudit.choices import Effort

_CHECKED, _CHECK_STEPS = (2, 8), 24
"""Survivors that are checked, at least and at most, and the evaluations spent on each."""
_CLEARLY = 0.05
"""Progress by which blind search must lead to have beaten the gradient."""
_FRUITFUL = 0.1
"""If blind search breaks this share of the survivors, it is repeated without ever giving up early."""
_POLISH_SHARE = 0.1
"""Of the elements, changed by one proposal at first."""
_LUCK = 3
"""The progress that a polish may be hoped to add, in multiples of an attempt's `Result.fall`."""


@dataclass(frozen=True)
class Backstop:
    """Improves the findings of a search. Each sample is attacked at its highest surviving level."""

    search: Search
    findings: Findings
    budget: Budget

    def run(self) -> bool:
        """Returns whether gradients deserve trust.

        A few survivors get a short blind search. If it beats the search on any, all are polished; if on many, or it
        breaks one, all get a long one. Trust is lost if it is far ahead on most of the few, even of gradients at
        the highest effort.
        """
        self._polish(self._survivors(), is_jumpy=False)
        survivors = self._survivors()
        survivors = survivors[self.findings.guided[survivors]]
        count = min(max(len(survivors) // 32, _CHECKED[0]), _CHECKED[1])
        rows = survivors[:: max(1, len(survivors) // count)][:count]
        level = self._top(rows)
        ascent, reach = self._wander(rows, self.search.targets.clean[rows], _CHECK_STEPS, 1, inf)

        def count_ahead(factor: float) -> int:
            ahead = ascent.broken | (reach > factor * self.findings.reach[rows, level] + _CLEARLY)
            return int((ahead & (self.findings.level[rows] > level)).sum())

        if not (ahead := count_ahead(1)):
            return True
        self.search.improve(self.findings, rows, BUDGETS[Effort.THOROUGH])
        is_trusted = 2 * count_ahead(2) <= len(rows)
        self.findings.note_breaks(rows, level, ascent)
        if ahead > max(1, len(rows) / 3) or ascent.broken.any():
            before = self.findings.level.clone()
            self.take_over(survivors, patience=2 * self.budget.patience)
            if (self.findings.level < before).sum() > _FRUITFUL * len(survivors):
                self.take_over(survivors)
        self._polish(self._survivors(), is_jumpy=True)
        return is_trusted

    def take_over(self, rows: Tensor, patience: float = inf) -> None:
        """Work down from the top level with no help from gradients."""
        rows = rows[self.findings.level[rows] > 0]
        while len(rows):
            ascent, _ = self._wander(rows, self.search.targets.clean[rows], self.budget.blind, 1, patience)
            rows = self._broken(rows, ascent)

    def _polish(self, rows: Tensor, is_jumpy: bool) -> None:
        """Go on from the nearest miss where the output jumps: the gradient does not see those gains.

        Unless the model `is_jumpy`, that is only where an attempt's falls suggest that a break is in reach.
        """
        while len(rows):
            reach, fall = (values[rows, self._top(rows)] for values in (self.findings.reach, self.findings.fall))
            rows = rows[((fall > JUMPY) & (1 - reach < _LUCK * self.budget.patience * fall)) | is_jumpy]
            nearest, budget = self.findings.nearest[rows], self.budget
            ascent, reach = self._wander(rows, nearest, budget.polish, _POLISH_SHARE, budget.patience)
            self.findings.reach[rows, self._top(rows)] = reach
            rows = self._broken(rows, ascent)
            self.search.improve(self.findings, rows, self.budget)
            rows = rows[self.findings.level[rows] > 0]

    def _survivors(self) -> Tensor:
        return self.findings.level.nonzero()[:, 0]

    def _top(self, rows: Tensor) -> Tensor:
        return self.findings.level[rows] - 1

    def _broken(self, rows: Tensor, ascent: Ascent) -> Tensor:
        """Note the breaks, and return those of their rows that have a level left."""
        self.findings.note_breaks(rows, self._top(rows), ascent)
        return rows[ascent.broken & (self.findings.level[rows] > 0)]

    def _wander(
        self, rows: Tensor, origin: Tensor, steps: int, widest: float, patience: float
    ) -> tuple[Ascent, Tensor]:
        """Also returns each sample's best progress."""
        search = self.search
        region = search.region(rows, self._top(rows))
        start = region.project(region.locate(origin))
        progress = search.progress(rows, start)
        squares = Squares(progress, search.geometry.shape, search.targets.seed, steps, widest, patience)
        with torch.no_grad():
            ascent = Climb(search.classifier, region, search.targets.labels[rows], start, squares).finish()
        return ascent, progress.reached.amax(1)
