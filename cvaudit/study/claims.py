"""The paper's claims, each as a difference of scores that is positive where the claim holds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from cvaudit.choices import PAPER_METHODS
from cvaudit.study.curves import Floats, Network
from cvaudit.study.record import PLAIN


class Score(Protocol):
    def __call__(self, network: Network, threat: str) -> Floats: ...


@dataclass(frozen=True)
class Claim:
    text: str
    measure: str
    concerns: Callable[[Network], bool]
    difference: Callable[[Score, Network], Floats]
    """Between networks of the same seed."""
    methods: Sequence[str] = PAPER_METHODS
    """The paper's attacks that it speaks of."""
    allows_tie: bool = False

    def verdict(self, differences: Floats) -> str:
        """It takes every seed to hold or to fail."""
        rounded = differences.round(9)
        held = rounded >= 0 if self.allows_tie else rounded > 0
        return "held" if held.all() else "mixed" if held.any() else "failed"


CLAIMS = (
    Claim(
        "Complex networks are at least as robust as real ones",
        "The complex network's score minus the real one's, under regular attacks.",
        lambda network: network.kind == "complex",
        lambda score, network: score(network, "regular") - score(network._replace(kind="real"), "regular"),
        allows_tie=True,
    ),
    Claim(
        "Magnitude attacks are the weakest",
        "The score under magnitude attacks minus the higher of those under regular and phase attacks.",
        lambda network: network.training == PLAIN,
        lambda score, n: score(n, "magnitude") - np.maximum(score(n, "regular"), score(n, "phase")),
    ),
    Claim(
        "Iterative phase attacks are stronger than regular ones",
        "The score under regular attacks minus that under phase attacks. Of the paper's, only IFGSM and MIFGSM count. "
        "Every phase attack is also a regular one, so our search cannot bear this out.",
        lambda network: network.training == PLAIN,
        lambda score, network: score(network, "regular") - score(network, "phase"),
        methods=("ifgsm", "mifgsm"),
    ),
    Claim(
        "Regular adversarial training also protects against phase attacks",
        "The score under phase attacks after regular training minus that after plain training.",
        lambda network: network.training == "regular",
        lambda score, network: score(network, "phase") - score(network._replace(training=PLAIN), "phase"),
    ),
    Claim(
        "Phase-adversarial training protects against phase attacks better still",
        "The paper leaves this open. The score under phase attacks after phase training minus that after regular.",
        lambda network: network.training == "phase",
        lambda score, network: score(network, "phase") - score(network._replace(training="regular"), "phase"),
    ),
)
