"""Every figure that is derived from a summary's outcomes. An inconclusive sample is never robust in one."""

from collections.abc import Sequence
from functools import cached_property
from math import inf

import numpy as np
from numpy.typing import NDArray

from cvaudit.config.policy import Metric
from cvaudit.results.intervals import Estimate, Floats, Reading, intervals
from cvaudit.results.summary import Outcome, Summary
from cvaudit.results.tally import Tally

CLEAN = -1
"""In place of a row's number: before any attack."""

NORMALISED = {
    Metric.ACCURACY: Metric.NORMALISED_ACCURACY,
    Metric.BALANCED_ACCURACY: Metric.NORMALISED_BALANCED_ACCURACY,
}
"""Each figure as a share of its clean value, as in the paper."""

_UNEVEN = 1.5
"""The largest class over the smallest, above which accuracy alone misleads."""
_VALUES_AT_ONCE = 2**20


class Metrics:
    """Rows are named by their position in `summary.results`."""

    def __init__(self, summary: Summary) -> None:
        self.summary, samples = summary, summary.per_sample
        self.labels = np.array(samples.label)
        self.correct = self.labels == np.array(samples.prediction)
        self.class_sizes = {label: size for label, size in enumerate(np.bincount(self.labels).tolist()) if size}
        """Of the classes that have samples."""
        self._groups = None if samples.group is None else np.unique(samples.group, return_inverse=True)[1]
        self.groups = None if self._groups is None else int(self._groups.max()) + 1
        """How many there are."""
        self._known: dict[tuple[Metric, int, int], Estimate] = {}

    @property
    def headline(self) -> Metric:
        sizes = self.class_sizes.values()
        return Metric.BALANCED_ACCURACY if max(sizes) > _UNEVEN * min(sizes) else Metric.ACCURACY

    @property
    def featured(self) -> tuple[Metric, Metric, Metric]:
        """What is drawn and compared, where the audit has it."""
        return self.headline, NORMALISED[self.headline], Metric.AUROC

    @cached_property
    def attacks(self) -> dict[str, list[int]]:
        """Each attack's rows, by rising epsilon."""
        results = self.summary.results
        rows: dict[str, list[int]] = {row.attack: [] for row in results}
        for number in sorted(range(len(results)), key=lambda number: results[number].eps):
            rows[results[number].attack].append(number)
        return rows

    def class_name(self, label: int) -> str:
        return self.summary.data.class_name(label)

    def has(self, metric: Metric, row: int) -> bool:
        if metric == Metric.AUROC:
            scores, worst = self.summary.per_sample.score, self.summary.per_sample.worst_scores
            return self.class_sizes.keys() == {0, 1} and bool(scores and worst and (row == CLEAN or worst[row]))
        return metric not in NORMALISED.values() or bool(self.correct.any())

    def estimates(self, metric: Metric, rows: Sequence[int], label: int = 0) -> list[Estimate]:
        """`label` is the class of a recall."""
        unknown = [row for row in rows if (metric, row, label) not in self._known]
        source = self if metric == Metric.AUROC else self._condensed
        step = max(1, _VALUES_AT_ONCE // len(source.labels))
        for part in (unknown[start : start + step] for start in range(0, len(unknown), step)):
            for row, estimate in zip(part, intervals(source.read(metric, part, label)), strict=True):
                self._known[metric, row, label] = estimate
        return [self._known[metric, row, label] for row in rows]

    def read(self, metric: Metric, rows: Sequence[int], label: int = 0, at_best: bool = False) -> Reading:
        """With `at_best`, inconclusive samples count as robust: the most that the figure could be."""
        if metric != Metric.AUROC:
            return self._each.read(metric, rows, label, at_best)
        placements = np.stack([self._placements(self._scores(row, at_best)) for row in rows])
        return self._each.by_class(placements, 1 / self._each.sizes[self.labels])

    def median_break(self, attack: str) -> Estimate:
        """The first epsilon of the grid at which half of the correct samples fall; infinite if there is none.

        The true median lies anywhere after the epsilon before it, so the interval reaches back to that.
        """
        rows = self.attacks[attack]
        shares = self.estimates(Metric.NORMALISED_ACCURACY, rows)
        eps = [0, *(self.summary.results[row].eps for row in rows), inf]
        value, low, high = (int(np.argmax([share <= 0.5 for share in (*end, 0)])) for end in zip(*shares, strict=True))
        return Estimate(eps[value + 1], eps[low], eps[high + 1])

    def unjudged(self, metric: Metric, row: int) -> int:
        """How many samples of the row could not be judged."""
        if metric == Metric.AUROC:
            return int(np.isnan(self._worst_scores(row)).sum())
        return self.summary.results[row].inconclusive

    @cached_property
    def letters(self) -> NDArray[np.uint8]:
        """As in `Tally`, so that `CLEAN` is a row."""
        letters = np.empty((len(self.summary.results) + 1, len(self.labels)), np.uint8)
        for row, outcomes in enumerate(self.summary.per_sample.outcomes):
            letters[row] = np.frombuffer(outcomes.encode(), np.uint8)
        letters[CLEAN] = np.where(self.correct, ord(Outcome.ROBUST), ord(Outcome.WRONG))
        return letters

    @cached_property
    def _each(self) -> Tally:
        return Tally(self.labels, self._groups, self.letters, np.broadcast_to(1.0, len(self.labels)))

    @cached_property
    def _condensed(self) -> Tally:
        """A million samples are of a few thousand kinds."""
        return self._each.condensed()

    def _worst_scores(self, row: int) -> Floats:
        """NaN where the search cannot be trusted."""
        assert self.summary.per_sample.worst_scores
        scores = np.array(self.summary.per_sample.worst_scores[row], float)
        return np.where(self.letters[row] == ord(Outcome.INCONCLUSIVE), np.nan, scores)

    def _scores(self, row: int, at_best: bool) -> Floats:
        clean = np.array(self.summary.per_sample.score, float)
        found = clean if row == CLEAN else self._worst_scores(row)
        worst = np.where(self.labels == 1, -inf, inf)
        found = np.where(np.isnan(found), clean, found) if at_best else found
        return np.where(np.isnan(found), worst, found)

    def _placements(self, scores: Floats) -> Floats:
        """The share of the other class that each sample is ranked rightly against, ties counting half (DeLong)."""
        placements, members = np.empty(len(scores)), self._each.members
        for label, sign in enumerate((-1, 1)):
            own, others = sign * scores[members[label]], np.sort(sign * scores[members[1 - label]])
            beaten = others.searchsorted(own, "left") + others.searchsorted(own, "right")
            placements[members[label]] = beaten / (2 * len(others))
        return placements
