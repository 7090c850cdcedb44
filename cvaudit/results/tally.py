"""From outcomes to figures, with what their intervals need."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from cvaudit.config.policy import Metric
from cvaudit.results.intervals import Floats, Reading
from cvaudit.results.summary import Outcome

_Positions = NDArray[np.intp] | slice
_ALL = slice(None)


@dataclass(frozen=True)
class Tally:
    """Samples, each of which may stand for several that are alike."""

    labels: NDArray[np.int64]
    groups: NDArray[np.intp] | None
    """Numbered from 0, without gaps."""
    letters: NDArray[np.uint8]
    """(rows + 1, samples): the code of each `Outcome`. The last row is before any attack."""
    copies: Floats

    def condensed(self) -> "Tally":
        """With one sample for all that share class, group and survival. Its readings cannot be paired."""
        kinds = self.labels if self.groups is None else self.groups * len(self.sizes) + self.labels
        for letters in self.letters:
            if kinds.max() >= 2**62:
                kinds = np.unique(kinds, return_inverse=True)[1]
            kinds = 2 * kinds + (letters == ord(Outcome.ROBUST))
        _, first, copies = np.unique(kinds, return_index=True, return_counts=True)
        groups = None if self.groups is None else self.groups[first]
        return Tally(self.labels[first], groups, self.letters[:, first], copies.astype(float))

    @cached_property
    def sizes(self) -> Floats:
        """Of each class, even one without samples."""
        return np.bincount(self.labels, self.copies).astype(float)

    @cached_property
    def members(self) -> list[NDArray[np.intp]]:
        """Of each class."""
        return np.split(np.argsort(self.labels, kind="stable"), np.bincount(self.labels).cumsum())

    def read(self, metric: Metric, rows: Sequence[int], label: int = 0, at_best: bool = False) -> Reading:
        """Any figure but AUROC."""
        among = self.members[label] if metric == Metric.RECALL else _ALL
        letters = np.stack([self.letters[row, among] for row in rows])
        survived = letters == ord(Outcome.ROBUST)
        if at_best:
            survived |= letters == ord(Outcome.INCONCLUSIVE)
        if metric == Metric.BALANCED_ACCURACY:
            return self.by_class(survived, 1 / np.count_nonzero(self.sizes) / self.sizes[self.labels])
        if metric in (Metric.ACCURACY, Metric.RECALL):
            return self._mean(survived, np.ones(survived.shape[1]), among)
        correct = 1.0 * (self.letters[-1] == ord(Outcome.ROBUST))
        return self._mean(
            survived, correct if metric == Metric.NORMALISED_ACCURACY else correct / self.sizes[self.labels]
        )

    def by_class(self, values: NDArray[np.bool_] | Floats, weights: Floats) -> Reading:
        """The mean of the classes' means."""
        means = np.stack([np.bincount(self.labels, row * self.copies) for row in values]) / np.maximum(self.sizes, 1)
        residuals = values - means.take(self.labels, axis=1)
        figures = means.sum(1) / np.count_nonzero(self.sizes)
        if self.groups is None:
            return self._reading(figures, residuals, weights)
        # A group that holds much of a class draws that class's mean towards itself, which hides its residuals.
        is_whole = self._shares_of_class == 1
        reading = self._reading(figures, residuals / np.sqrt(1 - self._shares_of_class + is_whole), weights)
        return replace(reading, grain=max(reading.grain, (weights * self.sizes[self.labels] * is_whole).max()))

    def _mean(self, survived: NDArray[np.bool_], weights: Floats, among: _Positions = _ALL) -> Reading:
        totals = weights * self.copies[among]
        values = (survived * totals).sum(1) / totals.sum()
        return self._reading(values, survived - values[:, None], weights / totals.sum(), among)

    @cached_property
    def _shares_of_class(self) -> Floats:
        """For each sample, the share of its class that lies in its group."""
        cells = np.unique(np.asarray(self.groups) * len(self.sizes) + self.labels, return_inverse=True)[1]
        return np.asarray(np.bincount(cells, self.copies)[cells] / self.sizes[self.labels])

    def _reading(self, values: Floats, residuals: Floats, weights: Floats, among: _Positions = _ALL) -> Reading:
        """Sum the samples into their units, which are the same for every model, so that readings can be paired."""
        pulls, grain, copies = residuals * weights, float(weights.max()), self.copies[among]
        if self.groups is None:
            return Reading(values, pulls, weights, copies, grain)
        groups, count = self.groups[among], self.groups.max() + 1
        sums: Floats = np.stack([np.bincount(groups, row * copies, count) for row in (*pulls, weights)])
        return Reading(values, sums[:-1], sums[-1], np.ones(count), grain)
