"""The default search: each sample's break level in one threat model."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from cvaudit.attacks.cuts import Snapping
from cvaudit.attacks.duel import Duel
from cvaudit.attacks.effort import Budget
from cvaudit.attacks.loop import Ascent, Optimizer, ascend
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
    cuts: Sequence[complex]
    """The branch cuts at which the model's output jumps."""

    def run(self, threat: type[Region], known_level: Tensor, on_finished: Callable[[float], None]) -> Findings:
        """Search below the levels that are known to break. `on_finished` is told how many more samples are done."""
        clean = self.targets.clean
        forecasts = self.rivals.forecast(threat, clean, clean.real.new_tensor(self.eps))
        findings = Findings(known_level.clone(), clean.clone(), self.rivals.finite.clone(), self.rivals.guided.clone())
        # The jump may be a small part of what the model reads, so the plain search always runs too.
        sweeps = [*self.cuts, None] if threat.changes_phase else [None]
        for cut in sweeps:
            for finished in self._sweep(threat, forecasts, cut, findings):
                on_finished(finished / len(sweeps))
        return findings

    def _sweep(self, threat: type[Region], forecasts: Tensor, cut: complex | None, findings: Findings) -> Iterator[int]:
        """Improve the findings in rounds, in each of which every unfinished sample makes one attempt."""
        plans = {
            row: Plan(self.eps, forecast, self.budget, self.targets.clean.shape[1], level)
            for row, (forecast, level) in enumerate(zip(forecasts.tolist(), findings.level.tolist(), strict=True))
        }
        while True:
            attempts = {row: attempt for row, plan in plans.items() if (attempt := plan.next_attempt())}
            yield len(plans) - len(attempts)
            if not attempts:
                return
            plans = {row: plans[row] for row in attempts}
            rows = findings.level.new_tensor(list(attempts))
            ascent, results = self._attempt(threat, rows, list(attempts.values()), forecasts, cut)
            for plan, attempt, result in zip(plans.values(), attempts.values(), results, strict=True):
                plan.record(attempt, result)
            findings.level[rows] = rows.new_tensor([plan.break_level for plan in plans.values()])
            findings.adversarial[rows[ascent.broken]] = ascent.point[ascent.broken]
            findings.finite[rows] &= ascent.finite
            findings.guided[rows] |= ascent.guided

    def _attempt(
        self, threat: type[Region], rows: Tensor, attempts: list[Attempt], forecasts: Tensor, cut: complex | None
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
        optimizer: Optimizer = duel
        if cut is not None:
            optimizer = Snapping(duel, cut, region, gradient)
            start = optimizer.first(region, start)
        ascent = ascend(self.classifier, region, targets.labels, start, optimizer)
        return ascent, list(map(Result, ascent.broken.tolist(), duel.reached.tolist(), duel.fall.tolist()))
