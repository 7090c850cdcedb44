"""What `--effort` buys."""

from dataclasses import dataclass

from cvaudit.choices import Effort


@dataclass(frozen=True)
class Budget:
    """Progress is the share of a rival's deficit that has been made up: 0 at the clean input, 1 at a break."""

    steps: int
    """At most, in one attempt."""
    patience: float
    """Scales how much more progress an attempt, or a restart, may hope for before it is given up."""
    rivals: int
    """How many leading wrong classes are considered."""
    challengers: int
    """How many of them are tried at the highest surviving level, at most."""
    least_promise: float
    """The progress that a further rival must promise to be tried."""
    restarts: int
    """At most, for one rival at one level."""
    polish: int
    """Evaluations without gradients after a near miss on a model whose output jumps, at most."""
    blind: int
    """Evaluations at one level where gradients are of no use."""
    spacing: float
    """Degrees between the points of a structured threat's scan."""


BUDGETS = {
    Effort.QUICK: Budget(
        8, 0.5, rivals=10, challengers=2, least_promise=0.5, restarts=0, polish=50, blind=200, spacing=6
    ),
    Effort.STANDARD: Budget(
        30, 1.3, rivals=10, challengers=4, least_promise=0.3, restarts=3, polish=300, blind=600, spacing=2
    ),
    Effort.THOROUGH: Budget(
        60, 4, rivals=30, challengers=9, least_promise=0.1, restarts=6, polish=1500, blind=3000, spacing=0.5
    ),
}
