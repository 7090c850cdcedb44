"""The default search in a structured threat. It has few coefficients, so the search can look everywhere first."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import ceil, inf, radians

import numpy as np
import torch
from torch import Tensor

from cvaudit.attacks.creep import Creep
from cvaudit.attacks.effort import Budget
from cvaudit.attacks.loop import Ascent, Climb
from cvaudit.attacks.progress import Progress
from cvaudit.attacks.targets import Targets
from cvaudit.models.classifier import Classifier
from cvaudit.threats.field import PhaseField

_ROUND = 16
"""Offsets tried on a sample before it may leave."""
_NEAR_MISS = 0.5
"""The progress from which the neighbourhood of the best offset is searched more closely."""
_ZOOMS, _ZOOM_PAIRS, _SHRINK = 6, 4, 2.5


@dataclass(frozen=True)
class _Peaks:
    """For each sample and class: the best progress so far, and the offset that made it."""

    progress: Tensor
    offset: Tensor

    def raise_to(self, rows: Tensor, progress: Tensor, offset: Tensor) -> None:
        higher = progress > self.progress[rows]
        self.offset[rows] = torch.where(higher[..., None], offset, self.offset[rows])
        self.progress[rows] = torch.where(higher, progress, self.progress[rows])

    def best(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        progress, rival = self.progress[rows].max(1)
        return progress, self.offset[rows, rival]


class Scan:
    """Works up from the smallest angle: scans what each level adds, climbs from the peaks, and zooms in on near misses.

    With one coefficient the scan is dense, and needs no gradient.
    """

    def __init__(self, classifier: Classifier, targets: Targets, threat: type[PhaseField], budget: Budget) -> None:
        self._classifier, self._targets, self._threat, self._budget = classifier, targets, threat, budget
        self._count = len(threat.basis(targets.clean))
        logits = classifier.logits(targets.clean)
        deficits = (logits.gather(1, targets.labels[:, None]) - logits).abs()
        self._deficits = deficits.clamp(min=torch.finfo(logits.dtype).eps * logits.abs().amax(1, keepdim=True) + 1e-30)
        self._peaks = self._no_peaks()
        self.is_dense = self._count == 1
        self.finite = torch.ones_like(targets.labels, dtype=torch.bool)
        self.guided = self.finite & self.is_dense
        """As in `Ascent`, so far."""

    def ascend(self, angles: Sequence[float], known: Tensor) -> Iterator[tuple[Tensor, Ascent]]:
        """For each level: the samples that are not known to break there or below, and their worst points."""
        rows = torch.arange(len(known), device=known.device)
        for level, (below, angle) in enumerate(zip([0, *angles], angles, strict=False)):
            rows = self._standing(rows[known[rows] > level], self._peaks)
            if not len(rows):
                return
            fresh = self._scan(rows, below, angle)
            if not self.is_dense:
                self._climb(self._standing(rows, fresh), fresh, angle)
            self._peaks.raise_to(rows, fresh.progress[rows], fresh.offset[rows])
            if not self._classifier.is_graded:
                self._zoom(self._standing(rows, self._peaks), angle)
            progress, offset = self._peaks.best(rows)
            point = self._region(rows, angle).place(offset)
            yield rows, Ascent(point, progress >= 1, self.finite[rows], self.guided[rows])

    def _scan(self, rows: Tensor, below: float, angle: float) -> _Peaks:
        fresh, count = self._no_peaks(), max(2 * self._count - 1, ceil((angle - below) / self._budget.spacing))
        shares = below / angle + (1 - below / angle) * (np.arange(1, count + 1) / count) ** (1 / self._count)
        offsets = self._pairs(shares, f"{angle}") * self._region(rows[:1], angle).limit
        for some in offsets.split(_ROUND):
            if len(rows := self._standing(rows, fresh)):
                self._try(rows, some.expand(len(rows), -1, -1), angle, fresh)
        return fresh

    def _climb(self, rows: Tensor, fresh: _Peaks, angle: float) -> None:
        """From the leading peaks of this level's scan and of the levels below."""
        progress = torch.cat([self._peaks.progress[rows], fresh.progress[rows]], 1)
        leading, columns = progress.topk(min(self._budget.challengers + 1, progress.shape[1]))
        worth = leading >= self._budget.least_promise / 2
        worth[:, 0] = True
        samples, ranks = worth.nonzero().T
        start = torch.cat([self._peaks.offset[rows], fresh.offset[rows]], 1)[samples, columns[samples, ranks]]
        rows, rivals = rows[samples], columns[samples, ranks] % self._deficits.shape[1]
        climbed = Progress(rivals[:, None], self._deficits[rows, rivals, None], start)
        creep = Creep(self._budget, climbed)
        ascent = Climb(self._classifier, self._region(rows, angle), self._targets.labels[rows], start, creep).finish()
        self.finite[rows[~ascent.finite]], self.guided[rows[ascent.guided]] = False, True
        # A climb also ends where another class has won, so its ends are scored for all classes.
        ends = torch.where(ascent.broken[:, None] & (not self._classifier.is_graded), creep.latest, climbed.nearest)
        for rank in ranks.unique():
            self._try(rows[ranks == rank], ends[ranks == rank, None], angle, fresh)

    def _zoom(self, rows: Tensor, angle: float) -> None:
        """Between the points of the scan, and across the jumps that no gradient sees."""
        rows = rows[self._peaks.best(rows)[0] > _NEAR_MISS]
        radius = radians(min(angle / 2, self._budget.spacing * self._count))
        for zoom in range(_ZOOMS):
            if not len(rows):
                return
            moves = radius / _SHRINK**zoom * self._pairs(np.linspace(1, 0, _ZOOM_PAIRS, endpoint=False), f"zoom {zoom}")
            region = self._region(rows, angle)
            offsets = torch.stack([region.project(self._peaks.best(rows)[1] + move) for move in moves], 1)
            seen, best = self._try(rows, offsets, angle, self._peaks), self._peaks.best(rows)[0]
            rows = rows[(best < 1) & (best + self._budget.patience * (best - seen.amin(1)) >= 1)]

    def _try(self, rows: Tensor, offsets: Tensor, angle: float, peaks: _Peaks) -> Tensor:
        """Evaluate offsets, shaped (samples, tries, coefficients). Returns the leading rival's progress at each."""
        size, pairs = self._classifier.batch_size, rows.repeat_interleave(offsets.shape[1])
        batches = zip(pairs.split(size), offsets.flatten(0, 1).split(size), strict=True)
        logits = torch.cat([self._classifier.logits(self._region(some, angle).place(at)) for some, at in batches])
        labels = self._targets.labels[pairs, None]
        progress = (1 + (logits - logits.gather(1, labels)) / self._deficits[pairs]).nan_to_num(inf, inf, -inf)
        progress = progress.scatter(1, labels, -inf).view(*offsets.shape[:2], -1)
        highest, where = progress.max(1)
        peaks.raise_to(rows, highest, offsets.take_along_dim(where[..., None], 1))
        return progress.amax(2)

    def _pairs(self, lengths: np.ndarray, purpose: str) -> Tensor:
        """Opposite offsets that turn some element by these many radians. All samples share them."""
        generator = np.random.default_rng([self._targets.seed, *purpose.encode()])
        directions = self._targets.clean.real.new_tensor(generator.normal(size=(len(lengths), self._count)))
        offsets = directions / self._threat.peak(directions) * directions.new_tensor(lengths)[:, None]
        return torch.stack([offsets, -offsets], 1).flatten(0, 1)

    def _region(self, rows: Tensor, angle: float) -> PhaseField:
        clean = self._targets.clean[rows]
        return self._threat.around(clean, clean.real.new_full((len(rows), 1), angle))

    def _standing(self, rows: Tensor, peaks: _Peaks) -> Tensor:
        return rows if self._classifier.is_graded else rows[peaks.best(rows)[0] < 1]

    def _no_peaks(self) -> _Peaks:
        offset = self._targets.clean.real.new_zeros(*self._deficits.shape, self._count)
        return _Peaks(torch.full_like(self._deficits, -inf), offset)
