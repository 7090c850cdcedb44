"""The names that users choose from. `--help` imports this, so it imports nothing heavy."""

from dataclasses import dataclass
from enum import StrEnum

from cvaudit.errors import InputError, suggest

THREAT_NAMES = ("regular", "phase", "magnitude")
PAPER_METHODS = ("fgsm", "ffgsm", "ifgsm", "mifgsm")


class Effort(StrEnum):
    QUICK = "quick"
    STANDARD = "standard"
    THOROUGH = "thorough"


class InputForm(StrEnum):
    COMPLEX = "complex"
    RE_IM = "re-im"
    INTERLEAVED = "interleaved"
    MAG_PHASE = "mag-phase"
    MAGNITUDE = "magnitude"


@dataclass(frozen=True)
class Attack:
    """A threat paired with one of the paper's methods or, where `method` is None, with our search."""

    threat: str
    method: str | None = None

    def __str__(self) -> str:
        return f"{self.threat}:{self.method}" if self.method else self.threat


_SEARCHES = tuple(Attack(threat) for threat in THREAT_NAMES)
_PAPER = tuple(Attack(threat, method) for threat in THREAT_NAMES for method in PAPER_METHODS)
_ATTACKS_BY_NAME = {
    **{str(attack): (attack,) for attack in _SEARCHES + _PAPER},
    **{f"c{method}": (Attack("regular", method),) for method in PAPER_METHODS},
    **{f"p{method}": (Attack("phase", method),) for method in PAPER_METHODS},
    "paper": _PAPER,
}


def attacks_named(name: str) -> tuple[Attack, ...]:
    """The attacks that one item of `--attacks` stands for."""
    key = name.strip().lower()
    if key not in _ATTACKS_BY_NAME:
        raise InputError(f"Unknown attack '{name}'. {suggest(key, _ATTACKS_BY_NAME)}")
    return _ATTACKS_BY_NAME[key]
