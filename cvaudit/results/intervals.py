"""95% intervals, from resampling the independent units: groups where the data has them, and otherwise samples.

The resampling is the Bayesian bootstrap, whose mean and variance are known, so nothing is drawn at random.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

ALPHA = 0.05


class Estimate(NamedTuple):
    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Reading:
    """One figure at several rows, with what its intervals need."""

    values: Floats
    """(rows,), each from 0 to 1."""
    pulls: Floats
    """(rows, units): how far the figure moves, to first order, if a unit is counted twice."""
    weights: Floats
    """(units,): how far the figure moves between a unit that survives throughout and one that fails throughout."""
    copies: Floats
    """(units,): how many equal units each stands for."""
    grain: float
    """The largest such weight of something whose variation cannot be seen: a sample, or a class within one group."""


def intervals(reading: Reading) -> list[Estimate]:
    """Without groups, a plain share gets exactly the interval of Clopper and Pearson."""
    values, weights, copies = reading.values, reading.weights, reading.copies
    variance = _jackknife(reading.pulls, weights, copies) * (1 - 1 / copies[weights > 0].sum())
    unseen = max(reading.grain, float(np.average(weights, weights=weights * copies)))  # the unit of a typical sample
    low, high = _lower_end(values, variance, unseen), 1 - _lower_end(1 - values, variance, unseen)
    return _estimates(values, np.minimum(low, values), np.maximum(high, values))


def paired_intervals(one: Reading, other: Reading, comparisons: int) -> list[Estimate]:
    """Of `one` minus `other`, widened so that this many such intervals all hold together (Bonferroni).

    Student's interval over the units. One further sample's disagreement is allowed for, as in McNemar's test.
    """
    from scipy.special import stdtrit

    values, grain = one.values - other.values, max(one.grain, other.grain)
    weights = one.weights + other.weights
    units = weights.sum() ** 2 / (weights**2).sum()  # Kish's effective number
    if units < 1.01:
        return _estimates(values, np.full_like(values, -1), np.ones_like(values))
    variance = _jackknife(one.pulls - other.pulls, weights, one.copies) + grain**2
    reach = grain - stdtrit(units - 1, ALPHA / 2 / comparisons) * np.sqrt(variance)
    return _estimates(values, np.maximum(values - reach, -1), np.minimum(values + reach, 1))


def _lower_end(values: Floats, variance: Floats, unseen: float) -> Floats:
    """Resample with one further unit, of weight `unseen`, that fails throughout; fit a beta distribution to that.

    A plain bootstrap of 12 recordings that all survived would claim certainty. The further unit prevents that.
    """
    from scipy.special import betaincinv  # here, because it takes a third of the time that `gate` may

    mean = np.maximum(values, 1e-100) / (1 + unseen)
    spread = (variance + (unseen * mean) ** 2 * (1 + unseen)) / (1 + unseen) ** 2
    size = np.maximum(mean * (1 - mean) / spread, 1e-3)
    return np.where(values > 0, betaincinv(mean * size, (1 - mean) * size, ALPHA / 2), 0)


def _jackknife(pulls: Floats, weights: Floats, copies: Floats) -> Floats:
    """The variance, from leaving out each unit. A large one draws the figure towards itself, which hides its pull."""
    moves = pulls / np.maximum(1 - weights / (weights * copies).sum(), 1e-6)
    variance: Floats = np.einsum("ru,ru,u->r", moves, moves, copies) * (1 - 1 / copies[weights > 0].sum())
    return variance


def _estimates(values: Floats, low: Floats, high: Floats) -> list[Estimate]:
    return list(map(Estimate, values.tolist(), low.tolist(), high.tolist()))
