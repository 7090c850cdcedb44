"""The default search in a structured threat. It has few coefficients, so the search can look everywhere first."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import ceil, inf, radians

import numpy as np
import torch
from torch import Tensor

from cvaudit.attacks.creep import Creep
from cvaudit.attacks.effort import Budget
from cvaudit.attacks.loop import Ascent, Climb
from cvaudit.attacks.progress import Progress
from cvaudit.attacks.targets import Targets
from cvaudit.models.classifier import Classifier, without_label
from cvaudit.threats.field import PhaseField

_ROUND = 16
"""Offsets tried on a sample before it may leave."""
_DENSER = 3
"""For each coefficient, where the output jumps: the peaks are then many, and narrow."""
_CLOUD = 24
"""Offsets in each round of a cloud."""
_WIDEST, _NARROWEST = 0.4, 0.01
"""A cloud's radius in its first and its last round, as shares of the angle."""
_ROUGH = 0.02
"""Of a graded sample's progress: what a further round must be able to add."""


@dataclass(frozen=True)
class _Peaks:
    """Some offsets for each sample, each with a rival and that rival's progress there."""

    progress: Tensor
    rival: Tensor
    offset: Tensor

    def __getitem__(self, rows: Tensor) -> "_Peaks":
        return _Peaks(self.progress[rows], self.rival[rows], self.offset[rows])

    def __setitem__(self, rows: Tensor, part: "_Peaks") -> None:
        self.progress[rows], self.rival[rows], self.offset[rows] = part.progress, part.rival, part.offset

    def __add__(self, other: "_Peaks") -> "_Peaks":
        pairs = (self.progress, other.progress), (self.rival, other.rival), (self.offset, other.offset)
        return _Peaks(*(torch.cat(pair, 1) for pair in pairs))

    def at(self, columns: Tensor) -> "_Peaks":
        offset = self.offset.take_along_dim(columns[..., None], 1)
        return _Peaks(self.progress.gather(1, columns), self.rival.gather(1, columns), offset)

    def highest(self, count: int) -> "_Peaks":
        return self.at(self.progress.argsort(dim=1, descending=True, stable=True)[:, :count])


class Scan:
    """Works up from the smallest angle: scans what each level adds, climbs from the peaks, and tries around them.

    With one coefficient the scan is dense, and needs no gradient. A model that `jumps` is scanned more densely.
    """

    def __init__(
        self, classifier: Classifier, targets: Targets, threat: type[PhaseField], budget: Budget, jumps: bool
    ) -> None:
        self._jumps = jumps
        self._classifier, self._targets, self._threat, self._budget = classifier, targets, threat, budget
        self._count = len(threat.basis(targets.clean))
        logits = classifier.logits(targets.clean)
        deficits = (logits.gather(1, targets.labels[:, None]) - logits).abs()
        self._deficits = deficits.clamp(min=torch.finfo(logits.dtype).eps * logits.abs().amax(1, keepdim=True) + 1e-30)
        self._by_class, self._pool = self._no_peaks(logits.shape[1]), self._no_peaks(2 * budget.challengers)
        """Each class's best offset so far; the best offsets of this level, whatever their class."""
        self.finite = torch.ones_like(targets.labels, dtype=torch.bool)
        self.guided = self.finite & (self._count == 1)
        """As in `Ascent`, so far."""

    def ascend(self, angles: Sequence[float], known: Tensor) -> Iterator[tuple[Tensor, Ascent]]:
        """For each level: the samples that are not known to break there or below, and their worst points."""
        rows = torch.arange(len(known), device=known.device)
        for level, (below, angle) in enumerate(zip([0, *angles], angles, strict=False)):
            if not len(rows := self._standing(rows[known[rows] > level])):
                return
            self._scan(rows, below, angle)
            if self._count > 1 and len(standing := self._standing(rows)):
                self._climb(standing, angle)
            self._cloud(self._standing(rows), angle)
            best = self._by_class[rows].highest(1)
            point = self._region(rows, angle).place(best.offset[:, 0])
            yield rows, Ascent(point, best.progress[:, 0] >= 1, self.finite[rows], self.guided[rows])

    def _scan(self, rows: Tensor, below: float, angle: float) -> None:
        self._pool.progress.fill_(-inf)
        count = max(2 * self._count - 1, ceil((angle - below) / self._budget.spacing))
        count *= _DENSER * self._count if self._jumps else 1
        shares = below / angle + (1 - below / angle) * (np.arange(1, count + 1) / count) ** (1 / self._count)
        for some in (self._pairs(shares, f"{angle}") * self._region(rows[:1], angle).limit).split(_ROUND):
            if len(rows := self._standing(rows)):
                self._admit(rows, self._try(rows, some.expand(len(rows), -1, -1), angle))

    def _climb(self, rows: Tensor, angle: float) -> None:
        """From the leading classes' peaks and from the pool, which it replaces with the climbs' ends."""
        peaks = self._by_class[rows].highest(self._budget.challengers)
        pool = self._pool[rows].highest(self._budget.challengers * (2 - self._classifier.is_graded))
        is_new = (pool.offset[:, :, None] != peaks.offset[:, None]).any(3).all(2)
        starts = peaks + replace(pool, progress=pool.progress.masked_fill(~is_new, -inf))
        worth = starts.progress >= self._budget.least_promise / 2
        worth[:, 0] = True
        samples, columns = worth.nonzero().T
        climbers, rivals, start = rows[samples], starts.rival[worth], starts.offset[worth]
        climbed = Progress(rivals[:, None], self._deficits[climbers, rivals, None], start)
        creep, labels = Creep(self._budget, climbed), self._targets.labels[climbers]
        ascent = Climb(self._classifier, self._region(climbers, angle), labels, start, creep).finish()
        self.finite[climbers[~ascent.finite]], self.guided[climbers[ascent.guided]] = False, True
        # A climb also ends where another class has won, so its end is scored for all classes.
        ends = torch.where(ascent.broken[:, None], creep.latest, climbed.nearest)
        self._pool.progress[rows] = -inf
        for column in columns.unique():
            some = climbers[columns == column]
            self._admit(some, self._try(some, ends[columns == column, None], angle))

    def _cloud(self, rows: Tensor, angle: float) -> None:
        """Random offsets ever closer around ever fewer of the best: for other peaks, and jumps that no gradient sees.

        A sample leaves once the spread of a round is small beside what it lacks.
        """
        rounds = self._budget.blind // _CLOUD // (1 + 2 * (self._count == 1 or self._classifier.is_graded))
        widest = radians(_WIDEST * angle if self._count > 1 else min(self._budget.spacing, angle / 2))
        self._admit(rows, self._by_class[rows].highest(1))
        rows = rows[self._best(rows) >= self._budget.least_promise]
        for number, done in enumerate(np.linspace(0, 1, max(2, rounds))):
            if not len(rows):
                return
            moves = self._pairs(np.linspace(1, 0.3, _CLOUD // 2) * widest * (_NARROWEST / _WIDEST) ** done, f"{number}")
            parents = self._pool[rows].highest(ceil(2 * self._budget.challengers * (1 - done) ** 2 + 0.01))
            counts = parents.progress.isfinite().sum(1, keepdim=True).clamp(min=1)
            family = torch.arange(_CLOUD, device=rows.device) // 2 % counts
            region, origins = self._region(rows, angle), parents.at(family)
            offsets = torch.stack([region.project(tries) for tries in (origins.offset + moves).unbind(1)], 1)
            tried = self._try(rows, offsets, angle)
            # Each parent gives way to its own best child only, so that the pool stays on several peaks.
            members = torch.arange(parents.rival.shape[1], device=rows.device)
            everyone, lines = parents + tried, torch.cat([members.expand(len(rows), -1), family], 1)
            heirs = everyone.progress[:, None].masked_fill(lines[:, None] != members[:, None], -inf).argmax(2)
            self._pool.progress[rows] = -inf
            self._admit(rows, everyone.at(heirs))
            best, spread = self._best(rows), (tried.progress - origins.progress).nan_to_num(0, 0, 0).abs().amax(1)
            hope = self._budget.patience * spread * (2 - done)
            rows = rows[hope > _ROUGH * best] if self._classifier.is_graded else rows[(best < 1) & (best + hope >= 1)]

    def _try(self, rows: Tensor, offsets: Tensor, angle: float) -> _Peaks:
        """Evaluate offsets, shaped (samples, tries, coefficients), and return each with its leading rival."""
        size, pairs = self._classifier.batch_size, rows.repeat_interleave(offsets.shape[1])
        batches = zip(pairs.split(size), offsets.flatten(0, 1).split(size), strict=True)
        logits = torch.cat([self._classifier.logits(self._region(some, angle).place(at)) for some, at in batches])
        labels = self._targets.labels[pairs]
        leads = logits - logits.gather(1, labels[:, None])
        progress = (1 + leads / self._deficits[pairs]).nan_to_num(inf, inf, -inf)
        progress = without_label(progress, labels).view(*offsets.shape[:2], -1)
        (highest, where), before = progress.max(1), self._by_class[rows]
        both = before + _Peaks(highest, before.rival, offsets.take_along_dim(where[..., None], 1))
        self._by_class[rows] = both.at(before.rival + (highest > before.progress) * before.rival.shape[1])
        return _Peaks(*progress.max(2), offsets)

    def _admit(self, rows: Tensor, peaks: _Peaks) -> None:
        self._pool[rows] = (self._pool[rows] + peaks).highest(self._pool.rival.shape[1])

    def _pairs(self, lengths: np.ndarray, purpose: str) -> Tensor:
        """Opposite offsets that turn some element by these many radians. All samples share them."""
        generator = np.random.default_rng([self._targets.seed, *purpose.encode()])
        directions = self._targets.clean.real.new_tensor(generator.normal(size=(len(lengths), self._count)))
        offsets = directions / self._threat.peak(directions) * directions.new_tensor(lengths)[:, None]
        return torch.stack([offsets, -offsets], 1).flatten(0, 1)

    def _region(self, rows: Tensor, angle: float) -> PhaseField:
        clean = self._targets.clean[rows]
        return self._threat.around(clean, clean.real.new_full((len(rows), 1), angle))

    def _best(self, rows: Tensor) -> Tensor:
        return self._by_class.progress[rows].amax(1)

    def _standing(self, rows: Tensor) -> Tensor:
        return rows if self._classifier.is_graded else rows[self._best(rows) < 1]

    def _no_peaks(self, count: int) -> _Peaks:
        samples, real = len(self._targets), self._targets.clean.real
        rivals = torch.arange(count, device=real.device).repeat(samples, 1) % self._deficits.shape[1]
        return _Peaks(self._deficits.new_full(rivals.shape, -inf), rivals, real.new_zeros(samples, count, self._count))
