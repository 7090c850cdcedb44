"""Threat models: the sets that an attack may move a sample in. Each is one file, named like the threat."""

from importlib import import_module

from cvaudit.choices import PER_ELEMENT_THREATS, STRUCTURED_THREATS
from cvaudit.threats.geometry import Geometry
from cvaudit.threats.interface import Region


def _defined_in(folder: str, name: str) -> type[Region]:
    """The file's first region."""
    module = import_module(f"{__name__}.{folder}.{name.replace('-', '_')}")
    own = (value for value in vars(module).values() if isinstance(value, type) and value.__module__ == module.__name__)
    return next(value for value in own if issubclass(value, Region))


THREATS = {name: _defined_in("per_element", name) for name in PER_ELEMENT_THREATS}
THREATS |= {name: _defined_in("structured", name) for name in STRUCTURED_THREATS}
"""`Region.on` fits one to the samples."""


def counts_for(threat: str, other: str) -> bool:
    """Whether a break in one threat is a break in the other, at equal eps."""
    return other == threat or other in THREATS[threat].within


__all__ = ["THREATS", "Geometry", "Region", "counts_for"]
