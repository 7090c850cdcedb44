"""The default search with gradients: each sample's break level in one threat model."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import inf

import torch
from torch import Tensor

from cvaudit.attacks.cuts import Snapping
from cvaudit.attacks.duel import Duel
from cvaudit.attacks.effort import Budget
from cvaudit.attacks.loop import Ascent, Optimizer, ascend
from cvaudit.attacks.plan import Attempt, Plan, Result
from cvaudit.attacks.progress import Progress
from cvaudit.attacks.rivals import Rivals
from cvaudit.attacks.targets import Targets
from cvaudit.models.classifier import Classifier
from cvaudit.threats import Region


@dataclass(frozen=True)
class Findings:
    """For each sample, the smallest break that was found. Nothing here has been confirmed yet."""

    level: Tensor
    """Of that break; the level that was known beforehand if none was found lower."""
    adversarial: Tensor
    """The break itself; the clean sample if none was found lower."""
    finite: Tensor
    guided: Tensor
    """As in `Ascent`, over all attempts and the clean input."""
    nearest: Tensor
    reach: Tensor
    fall: Tensor
    """Of the failure that came nearest to a break, by level: its point, its progress, and its `Result.fall`."""

    def note_breaks(self, rows: Tensor, level: Tensor, ascent: Ascent) -> None:
        lower = ascent.broken & (level < self.level[rows])
        self.level[rows[lower]], self.adversarial[rows[lower]] = level[lower], ascent.point[lower]


@dataclass(frozen=True)
class Search:
    """`eps` rises, and is positive throughout."""

    classifier: Classifier
    targets: Targets
    rivals: Rivals
    threat: type[Region]
    eps: Sequence[float]
    cuts: Sequence[complex]
    """The branch cuts at which the model's output jumps."""

    def begin(self, known_level: Tensor) -> Findings:
        """What is known before any attempt, given the levels that are known to break."""
        clean, rivals = self.targets.clean, self.rivals
        reach = rivals.deficits.new_full((len(clean), len(self.eps)), -inf)
        flags = rivals.finite.clone(), rivals.guided.clone()
        return Findings(known_level.clone(), clean.clone(), *flags, clean.clone(), reach, torch.zeros_like(reach))

    def improve(
        self, findings: Findings, rows: Tensor, budget: Budget, on_finished: Callable[[float], None] = lambda _: None
    ) -> None:
        """Search below these samples' levels. `on_finished` is told how many more of them are done."""
        # The jump may be a small part of what the model reads, so the plain search always runs too.
        sweeps = [*self.cuts, None] if self.threat.changes_phase else [None]
        for cut in sweeps:
            for finished in self._sweep(findings, rows, budget, cut):
                on_finished(finished / len(sweeps))

    def strike(self, rows: Tensor, level: int, budget: Budget) -> Ascent:
        """One attempt at one level, aimed at the rival with the best forecast."""
        attempts = [Attempt(level, rival) for rival in self._forecasts[rows, level].argmax(1).tolist()]
        return self._attempt(rows, attempts, budget, cut=None)[0]

    def region(self, rows: Tensor, level: Tensor) -> Region:
        clean = self.targets.clean[rows]
        return self.threat.around(clean, clean.real.new_tensor(self.eps)[level, None])

    def progress(self, rows: Tensor, start: Tensor) -> Progress:
        return Progress(self.rivals.classes[rows], self.rivals.deficits[rows], start)

    @cached_property
    def _forecasts(self) -> Tensor:
        return self.rivals.forecast(self.threat, self.targets.clean, self.targets.clean.real.new_tensor(self.eps))

    def _sweep(self, findings: Findings, rows: Tensor, budget: Budget, cut: complex | None) -> Iterator[int]:
        """Improve the findings in rounds, in each of which every unfinished sample makes one attempt."""
        known = zip(rows.tolist(), self._forecasts[rows].tolist(), findings.level[rows].tolist(), strict=True)
        elements = self.targets.clean.shape[1]
        plans = {row: Plan(self.eps, forecast, budget, elements, level) for row, forecast, level in known}
        while True:
            attempts = {row: attempt for row, plan in plans.items() if (attempt := plan.next_attempt())}
            yield len(plans) - len(attempts)
            if not attempts:
                return
            plans = {row: plans[row] for row in attempts}
            rows, level = rows.new_tensor(list(attempts)), rows.new_tensor([a.level for a in attempts.values()])
            ascent, duel, nearest = self._attempt(rows, list(attempts.values()), budget, cut)
            results = map(Result, ascent.broken.tolist(), duel.progress.reached.tolist(), duel.fall.tolist())
            for plan, attempt, result in zip(plans.values(), attempts.values(), results, strict=True):
                plan.record(attempt, result)
            findings.note_breaks(rows, level, ascent)
            findings.finite[rows] &= ascent.finite
            findings.guided[rows] |= ascent.guided

            reach = duel.progress.reached.amax(1).masked_fill(ascent.broken, -inf)
            nearer = reach > findings.reach[rows, level]
            findings.nearest[rows[nearer]] = nearest[nearer]
            findings.reach[rows, level] = findings.reach[rows, level].maximum(reach)
            findings.fall[rows, level] = findings.fall[rows, level].maximum(duel.fall)

    def _attempt(
        self, rows: Tensor, attempts: list[Attempt], budget: Budget, cut: complex | None
    ) -> tuple[Ascent, Duel, Tensor]:
        """Also returns the points that came nearest to a break."""
        level, rival, restart = rows.new_tensor(attempts).T
        region, gradient = self.region(rows, level), self.rivals.gradients[rows, rival]
        start, slope = region.best(gradient), region.slope(region.clean, gradient).contiguous()
        forecast = self._forecasts[rows, level, rival]

        random, name = restart.nonzero()[:, 0], self.threat.__name__
        purposes = [f"{name} {self.eps[a.level]} {a.rival} {a.restart}" for a in attempts if a.restart]
        start[random] = region[random].sample(self.targets[rows[random]].uniform(purposes))
        slope[random], forecast[random] = 0, torch.nan

        duel = Duel(budget, self.progress(rows, start), rival, slope, forecast)
        optimizer: Optimizer = duel
        if cut is not None:
            optimizer = Snapping(duel, cut, region, gradient)
            start = optimizer.first(region, start)
        ascent = ascend(self.classifier, region, self.targets.labels[rows], start, optimizer)
        return ascent, duel, region.place(duel.progress.nearest)
