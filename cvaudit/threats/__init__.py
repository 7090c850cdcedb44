"""Threat models: the sets that an attack may move each element in."""

from cvaudit.threats.interface import Region
from cvaudit.threats.magnitude import Segment
from cvaudit.threats.phase import Arc
from cvaudit.threats.regular import Disc

THREATS: dict[str, type[Region]] = {"regular": Disc, "phase": Arc, "magnitude": Segment}

__all__ = ["THREATS", "Region"]
