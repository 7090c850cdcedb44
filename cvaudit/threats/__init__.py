"""Threat models: the sets that an attack may move each element in."""

from cvaudit.threats.interface import Region
from cvaudit.threats.magnitude import Segment
from cvaudit.threats.phase import Arc
from cvaudit.threats.regular import Disc

THREATS: dict[str, type[Region]] = {"regular": Disc, "phase": Arc, "magnitude": Segment}


def counts_for(threat: str, other: str) -> bool:
    """Whether a break in one threat is a break in the other, at equal eps."""
    return other == threat or other in THREATS[threat].within


__all__ = ["THREATS", "Region", "counts_for"]
