"""Which attempt to make next on one sample. Plain arithmetic: no tensors, no model."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import NamedTuple

from cvaudit.attacks.duel import STILL
from cvaudit.attacks.effort import Budget

_NEAR_MISS = 1.5
"""Over the root of the number of elements, which average luck out: how much higher another start may end."""
JUMPY = 0.05
"""The `Result.fall` above which a model's output jumps. A search without gradients then gains more than restarts."""


class Attempt(NamedTuple):
    level: int
    """A position in the rising list of epsilons."""
    rival: int
    """A position in the sample's list of rivals."""
    restart: int = 0
    """0 starts where a linear model would be broken best; later ones start at random."""


class Result(NamedTuple):
    broken: bool
    reached: Sequence[float]
    """Every rival's best progress: 0 at the clean input, 1 at a break."""
    fall: float
    """The most progress that one uphill step lost."""


@dataclass(slots=True)
class Plan:
    """Finds the lowest level that breaks: a few quick successes, then one thorough failure just below."""

    eps: Sequence[float]
    forecast: Sequence[Sequence[float]]
    """By level and rival: the progress that a linear model would allow."""
    budget: Budget
    elements: int
    break_level: int
    """The lowest known to break; `len(eps)` if none is."""
    _failures: dict[Attempt, Result] = field(default_factory=dict)
    _reached: dict[int, Sequence[float]] = field(default_factory=dict)
    """For each level with a failure: every rival's best progress."""
    _winner: int | None = None
    _efficiency: float = 1.0
    """Progress made over progress forecast, in the latest attempt."""

    def next_attempt(self) -> Attempt | None:
        if self.break_level == 0:
            return None
        top = self.break_level - 1
        if top not in self._reached:
            return self._bracket(top)
        for attempt in chain(self._challenge(top), self._look_below(top), self._restart(top)):
            if attempt not in self._failures:
                return attempt
        return None

    def record(self, attempt: Attempt, result: Result) -> None:
        forecast, reached = self.forecast[attempt.level][attempt.rival], result.reached[attempt.rival]
        self._efficiency = reached / forecast if forecast > 0 and reached > 0 else 1.0
        if result.broken:
            self.break_level = attempt.level
            self._winner = _argmax(result.reached)
        else:
            self._failures[attempt] = result
            before = self._reached.get(attempt.level)
            self._reached[attempt.level] = [*map(max, before, result.reached)] if before else result.reached

    def _bracket(self, top: int) -> Attempt:
        """Try the level that the forecast points to, until a failure lies just below a break."""
        for level in range(1 + max([failed for failed in self._reached if failed < top], default=-1), top):
            if max(self.forecast[level]) * self._efficiency >= 1:
                return self._favourite(level)
        return self._favourite(top)

    def _challenge(self, top: int) -> Iterator[Attempt]:
        """Give the other rivals their turn: the forecast's favourite is not always the one that wins."""
        if self._winner is not None:
            yield Attempt(top, self._winner)
        forecast, favourite = self.forecast[top], _argmax(self.forecast[top])
        reached = self._reached[top]
        boost = max(1.0, reached[favourite] / forecast[favourite]) if forecast[favourite] > 0 else 1.0
        promise = [max(boost * expected, seen + expected / 2) for expected, seen in zip(forecast, reached, strict=True)]
        # Where the favourite did just as forecast, the others are unlikely to do twice as well.
        surprise = abs(reached[favourite] / forecast[favourite] - 1) if forecast[favourite] > 0 else 1.0
        least = self.budget.least_promise * max(1, 1.8 - 2 * surprise)
        for rival in sorted(range(len(promise)), key=promise.__getitem__, reverse=True)[: self.budget.challengers]:
            if promise[rival] >= least:
                yield Attempt(top, rival)

    def _look_below(self, top: int) -> Iterator[Attempt]:
        """A failure vouches for smaller epsilons only if it got further than is forecast for them.

        Otherwise the model is far from linear at this scale, and a big step may have jumped over a break.
        """
        eps, reached = self.eps[top], max(self._reached[top])
        for level in reversed(range(top)):
            if self.eps[level] <= eps / 2:
                if max(self.forecast[level]) <= reached:
                    return
                yield self._favourite(level)
                eps, reached = self.eps[level], max(reached, *self._reached[level])

    def _restart(self, top: int) -> Iterator[Attempt]:
        """Start again at random where a rival came close (on a rough model, much is close) or nothing moved."""
        if max(self._reached[top]) < STILL:
            yield Attempt(top, _argmax(self.forecast[top]), restart=1)
        tried = [(attempt, result) for attempt, result in self._failures.items() if attempt.level == top]
        for attempt, result in tried:
            shortfall = 1 - result.reached[attempt.rival]
            luck = self.budget.patience * (_NEAR_MISS / self.elements**0.5 + min(result.fall, JUMPY))
            if attempt.restart < self.budget.restarts and shortfall < luck:
                yield Attempt(top, attempt.rival, attempt.restart + 1)

    def _favourite(self, level: int) -> Attempt:
        return Attempt(level, _argmax(self.forecast[level]))


def _argmax(values: Sequence[float]) -> int:
    return values.index(max(values))
