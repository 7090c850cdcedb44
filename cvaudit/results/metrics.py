"""Every figure that is derived from a summary's outcomes. An inconclusive sample is never robust in one."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from math import inf

import numpy as np
from numpy.typing import NDArray

from cvaudit.config.policy import Metric
from cvaudit.results.intervals import Estimate, Floats, Reading, intervals
from cvaudit.results.summary import Outcome, Summary

CLEAN = -1
"""In place of a row's number: before any attack."""

NORMALISED = {
    Metric.ACCURACY: Metric.NORMALISED_ACCURACY,
    Metric.BALANCED_ACCURACY: Metric.NORMALISED_BALANCED_ACCURACY,
}
"""Each figure as a share of its clean value, as in the paper."""

_UNEVEN = 1.5
"""The largest class over the smallest, above which accuracy alone misleads."""
_VALUES_AT_ONCE = 2**22

_Positions = NDArray[np.intp] | slice
_ALL = slice(None)


class Metrics:
    """Rows are named by their position in `summary.results`."""

    def __init__(self, summary: Summary) -> None:
        self.summary, samples = summary, summary.per_sample
        self.labels = np.array(samples.label)
        self.correct = self.labels == np.array(samples.prediction)
        self._counts = np.bincount(self.labels)
        self.class_sizes = {label: size for label, size in enumerate(self._counts.tolist()) if size}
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
        step = max(1, _VALUES_AT_ONCE // (self.class_sizes[label] if metric == Metric.RECALL else len(self.labels)))
        for part in (unknown[start : start + step] for start in range(0, len(unknown), step)):
            for row, estimate in zip(part, intervals(self.read(metric, part, label)), strict=True):
                self._known[metric, row, label] = estimate
        return [self._known[metric, row, label] for row in rows]

    def read(self, metric: Metric, rows: Sequence[int], label: int = 0, at_best: bool = False) -> Reading:
        """With `at_best`, inconclusive samples count as robust: the most that the figure could be."""
        if metric == Metric.AUROC:
            placements = np.stack([self._placements(self._scores(row, at_best)) for row in rows])
            return self._by_class(placements, 1 / self._counts[self.labels])
        if metric == Metric.RECALL:
            among = self._members[label]
            return self._mean(self._survived(rows, at_best, among), np.ones(len(among)), among)
        survived = self._survived(rows, at_best)
        if metric == Metric.BALANCED_ACCURACY:
            return self._by_class(survived, 1 / len(self.class_sizes) / self._counts[self.labels])
        if metric == Metric.NORMALISED_BALANCED_ACCURACY:
            return self._mean(survived, self.correct / self._counts[self.labels])
        return self._mean(survived, np.ones(len(self.labels)) if metric == Metric.ACCURACY else 1.0 * self.correct)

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
        """(rows + 1, samples): the code of each `Outcome`. The last row is `CLEAN`."""
        clean = np.where(self.correct, ord(Outcome.ROBUST), ord(Outcome.WRONG)).astype(np.uint8)
        return np.stack([*(np.frombuffer(row.encode(), np.uint8) for row in self.summary.per_sample.outcomes), clean])

    @cached_property
    def _members(self) -> list[NDArray[np.intp]]:
        return np.split(np.argsort(self.labels, kind="stable"), self._counts.cumsum())

    def _survived(self, rows: Sequence[int], at_best: bool, among: _Positions = _ALL) -> NDArray[np.bool_]:
        letters = self.letters[list(rows)] if isinstance(among, slice) else self.letters[np.ix_(np.array(rows), among)]
        survived: NDArray[np.bool_] = letters == ord(Outcome.ROBUST)
        return survived | (letters == ord(Outcome.INCONCLUSIVE)) if at_best else survived

    def _mean(self, survived: NDArray[np.bool_], weights: Floats, among: _Positions = _ALL) -> Reading:
        total = weights.sum()
        values = (survived * weights).sum(1) / total
        return self._reading(values, survived - values[:, None], weights / total, among)

    def _by_class(self, values: NDArray[np.bool_] | Floats, weights: Floats) -> Reading:
        """The mean of the classes' means."""
        means = np.stack([np.bincount(self.labels, row) for row in values]) / np.maximum(self._counts, 1)
        residuals = values - means.take(self.labels, axis=1)
        figures = means.sum(1) / len(self.class_sizes)
        if self._groups is None:
            return self._reading(figures, residuals, weights)
        # A group that holds much of a class draws that class's mean towards itself, which hides its residuals.
        is_whole = self._shares_of_class == 1
        reading = self._reading(figures, residuals / np.sqrt(1 - self._shares_of_class + is_whole), weights)
        return replace(reading, grain=max(reading.grain, (weights * self._counts[self.labels] * is_whole).max()))

    @cached_property
    def _shares_of_class(self) -> Floats:
        """For each sample, the share of its class that lies in its group."""
        cells = np.ravel_multi_index((np.asarray(self._groups), self.labels), (self.groups or 0, len(self._counts)))
        _, cell, sizes = np.unique(cells, return_inverse=True, return_counts=True)
        return np.asarray(sizes[cell] / self._counts[self.labels])

    def _reading(self, values: Floats, residuals: Floats, weights: Floats, among: _Positions = _ALL) -> Reading:
        """Sum the samples into their units, which are the same for every model, so that readings can be paired."""
        pulls, grain = residuals * weights, float(weights.max())
        if self._groups is None:
            return Reading(values, pulls, weights, grain)
        groups = self._groups[among]
        sums: Floats = np.stack([np.bincount(groups, row, self.groups or 0) for row in (*pulls, weights)])
        return Reading(values, sums[:-1], sums[-1], grain)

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
        placements = np.empty(len(scores))
        for label, sign in enumerate((-1, 1)):
            own, others = sign * scores[self._members[label]], np.sort(sign * scores[self._members[1 - label]])
            beaten = others.searchsorted(own, "left") + others.searchsorted(own, "right")
            placements[self._members[label]] = beaten / (2 * len(others))
        return placements
