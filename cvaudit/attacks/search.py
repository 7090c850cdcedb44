"""The default search with gradients: each sample's break level in one threat model."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import inf

import torch
from torch import Tensor

from cvaudit.attacks.cuts import Blurring, Snapping
from cvaudit.attacks.duel import Duel
from cvaudit.attacks.effort import Budget
from cvaudit.attacks.loop import Ascent, Climb
from cvaudit.attacks.plan import Attempt, Plan, Result
from cvaudit.attacks.progress import Progress
from cvaudit.attacks.rivals import Rivals
from cvaudit.attacks.targets import Targets
from cvaudit.models.classifier import Classifier
from cvaudit.threats import Geometry, Region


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
    """The point of the latest failure that raised its level's `reach`."""
    reach: Tensor
    fall: Tensor
    """By sample and level: the highest progress of any failure, and the largest `Result.fall`."""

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
    geometry: Geometry

    @property
    def sweeps(self) -> list[complex | None]:
        """A jump may be a small part of what the model reads, so the search without a cut always runs too."""
        return [*self.cuts, None] if self.threat.changes_phase or self.geometry.in_kspace else [None]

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
        for cut in self.sweeps if len(rows) else []:
            for finished in self._sweep(findings, rows, budget, cut):
                on_finished(finished / len(self.sweeps))

    def strike(self, level: int, budget: Budget, cut: complex | None) -> Ascent:
        """One attempt on every sample at one level, aimed at the rival with the best forecast."""
        arena, favourites = _Arena(self, budget, cut), self.forecasts[:, level].argmax(1)
        arena.begin({row: Attempt(level, rival) for row, rival in enumerate(favourites.tolist())})
        ascent = arena.climb.finish()
        if len(flat := (~ascent.guided).nonzero()[:, 0]):  # as where every ReLU is off
            arena.begin({row: Attempt(level, int(favourites[row]), restart=1) for row in flat.tolist()})
            ascent = arena.climb.finish(flat)
        # Which of a random model's iterates looked best is mostly luck.
        return ascent if self.classifier.draws > 1 else replace(ascent, point=arena.nearest())

    def region(self, rows: Tensor, level: Tensor) -> Region:
        clean = self.targets.clean[rows]
        return self.threat.around(clean, clean.real.new_tensor(self.eps)[level, None])

    def progress(self, rows: Tensor, start: Tensor) -> Progress:
        return Progress(self.rivals.classes[rows], self.rivals.deficits[rows], start)

    @cached_property
    def forecasts(self) -> Tensor:
        return self.rivals.forecast(self.threat, self.targets.clean, self.targets.clean.real.new_tensor(self.eps))

    def _sweep(self, findings: Findings, rows: Tensor, budget: Budget, cut: complex | None) -> Iterator[int]:
        """Follow each sample's plan. Its next attempt begins as soon as its last one ends, beside those of others."""
        known = zip(rows.tolist(), self.forecasts[rows].tolist(), findings.level[rows].tolist(), strict=True)
        elements = self.targets.clean.shape[1]
        plans = {row: Plan(self.eps, forecast, budget, elements, level) for row, forecast, level in known}
        arena, idle = _Arena(self, budget, cut), list(plans)
        running: dict[int, Attempt] = {}
        while True:
            attempts = {row: attempt for row in idle if (attempt := plans[row].next_attempt())}
            yield len(idle) - len(attempts)
            if attempts:
                arena.begin(attempts)
                running |= attempts
            if not running:
                return
            idle = arena.advance(list(running))
            if idle:
                ended = [running.pop(row) for row in idle]
                for row, attempt, result in zip(idle, ended, arena.note(idle, ended, findings), strict=True):
                    plans[row].record(attempt, result)


class _Arena:
    """Runs attempts, at most one for each sample at a time."""

    def __init__(self, search: Search, budget: Budget, cut: complex | None) -> None:
        self._search, targets = search, search.targets
        everyone = torch.arange(len(targets), device=targets.labels.device)
        region = search.region(everyone, torch.zeros_like(everyone))
        start = region.locate(region.clean).contiguous()
        self._duel = Duel(budget, search.progress(everyone, start))
        self._across: Snapping | Blurring | None = None
        if cut is not None and search.geometry.in_kspace:
            self._across = Blurring(self._duel, cut, search.geometry)
        elif cut is not None:
            self._across = Snapping(self._duel, cut, targets.clean)
        self.climb = Climb(search.classifier, region, targets.labels, start, self._across or self._duel)
        self._tensor = everyone.new_tensor

    def begin(self, attempts: dict[int, Attempt]) -> None:
        search, rows = self._search, self._tensor(list(attempts))
        level, rival, _ = self._tensor(list(attempts.values())).T
        region, gradient = search.region(rows, level), search.rivals.gradients[rows, rival]
        start, slope = region.best(gradient), region.slope(region.clean, gradient).contiguous()
        forecast = search.forecasts[rows, level, rival]
        if restarts := {position: a for position, a in enumerate(attempts.values()) if a.restart}:
            random, name = self._tensor(list(restarts)), search.threat.__name__
            purposes = [f"{name} {search.eps[a.level]} {a.rival} {a.restart}" for a in restarts.values()]
            start[random] = region[random].sample(search.targets[rows[random]].uniform(purposes))
            slope[random], forecast[random] = 0, torch.nan
        self._duel.aim(rows, rival, slope, forecast)
        self.climb.restart(rows, region, self._across.first(rows, region, start, gradient) if self._across else start)

    def advance(self, running: list[int]) -> list[int]:
        """Take one step. Returns the samples whose attempts have ended."""
        # Kernels are compiled for each batch size, so the newest few wait a step to keep the sizes round.
        running = running[: len(running) - len(running) % min(16, 2 ** max(0, len(running).bit_length() - 2))]
        going = self.climb.advance(self._tensor(running)).tolist()
        return [row for row, goes_on in zip(running, going, strict=True) if not goes_on]

    def nearest(self) -> Tensor:
        return self.climb.region.place(self._duel.progress.nearest)

    def note(self, ended: list[int], attempts: list[Attempt], findings: Findings) -> Iterator[Result]:
        """Enter these samples' attempts in the findings, and return their results."""
        rows, level = self._tensor(ended), self._tensor([attempt.level for attempt in attempts])
        ascent, reached, fall = self.climb.ascent(rows), self._duel.progress.reached[rows], self._duel.fall[rows]
        findings.note_breaks(rows, level, ascent)
        findings.finite[rows] &= ascent.finite
        findings.guided[rows] |= ascent.guided

        reach = reached.amax(1).masked_fill(ascent.broken, -inf)
        nearer = rows[reach > findings.reach[rows, level]]
        findings.nearest[nearer] = self.climb.region[nearer].place(self._duel.progress.nearest[nearer])
        findings.reach[rows, level] = findings.reach[rows, level].maximum(reach)
        findings.fall[rows, level] = findings.fall[rows, level].maximum(fall)
        return map(Result, ascent.broken.tolist(), reached.tolist(), fall.tolist())
