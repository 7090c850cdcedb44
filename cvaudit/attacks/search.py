"""The default search: each sample's break level in one threat model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from cvaudit.attacks.duel import Duel
from cvaudit.attacks.effort import Budget
from cvaudit.attacks.loop import Ascent, ascend
from cvaudit.attacks.plan import Attempt, Plan, Result
from cvaudit.attacks.rivals import Rivals
from cvaudit.attacks.targets import Targets
from cvaudit.models.classifier import Classifier
from cvaudit.threats import Region


@dataclass(frozen=True)
class Findings:
    """For each sample, the smallest break that the search found. Nothing here has been confirmed yet."""

    level: Tensor
    """Of that break; the level that was known beforehand if it found none lower."""
    adversarial: Tensor
    """The break itself; the clean sample if it found none lower."""
    finite: Tensor
    guided: Tensor
    """As in `Ascent`, over all attempts and the clean input."""


@dataclass(frozen=True)
class Search:
    """`eps` rises, and is positive throughout."""

    classifier: Classifier
    targets: Targets
    rivals: Rivals
    eps: Sequence[float]
    budget: Budget

    def run(self, threat: type[Region], known_level: Tensor, on_finished: Callable[[int], None]) -> Findings:
        """Search below the levels that are known to break. In each round every unfinished sample makes one attempt."""
        clean = self.targets.clean
        forecasts = self.rivals.forecast(threat, clean, clean.real.new_tensor(self.eps))
        plans = [
            Plan(self.eps, forecast, self.budget, clean.shape[1], level)
            for forecast, level in zip(forecasts.tolist(), known_level.tolist(), strict=True)
        ]
        findings = Findings(known_level.clone(), clean.clone(), self.rivals.finite.clone(), self.rivals.guided.clone())
        unfinished = list(range(len(plans)))
        while True:
            attempts = {row: attempt for row in unfinished if (attempt := plans[row].next_attempt())}
            on_finished(len(unfinished) - len(attempts))
            unfinished = list(attempts)
            if not unfinished:
                return findings
            rows = known_level.new_tensor(unfinished)
            ascent, results = self._attempt(threat, rows, list(attempts.values()), forecasts)
            for (row, attempt), result in zip(attempts.items(), results, strict=True):
                plans[row].record(attempt, result)
            findings.level[rows] = rows.new_tensor([plans[row].break_level for row in unfinished])
            findings.adversarial[rows[ascent.broken]] = ascent.point[ascent.broken]
            findings.finite[rows] &= ascent.finite
            findings.guided[rows] |= ascent.guided

    def _attempt(
        self, threat: type[Region], rows: Tensor, attempts: list[Attempt], forecasts: Tensor
    ) -> tuple[Ascent, list[Result]]:
        targets, rivals = self.targets[rows], self.rivals
        level, rival, restart = rows.new_tensor(attempts).T
        region = threat.around(targets.clean, forecasts.new_tensor(self.eps)[level, None])
        gradient = rivals.gradients[rows, rival]
        start, slope = region.best(gradient), region.slope(region.clean, gradient).contiguous()
        forecast = forecasts[rows, level, rival]

        random = restart.nonzero()[:, 0]
        purposes = [f"{threat.__name__} {self.eps[a.level]} {a.rival} {a.restart}" for a in attempts if a.restart]
        start[random] = region[random].sample(targets[random].uniform(purposes))
        slope[random], forecast[random] = 0, torch.nan

        duel = Duel(self.budget, rivals.classes[rows], rivals.deficits[rows], rival, slope, forecast)
        ascent = ascend(self.classifier, region, targets.labels, start, duel)
        return ascent, list(map(Result, ascent.broken.tolist(), duel.reached.tolist(), duel.fall.tolist()))
