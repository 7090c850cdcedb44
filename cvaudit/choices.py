"""The names that users choose from. `--help` imports this, so it imports nothing heavy."""

from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Literal

from cvaudit.errors import InputError, suggest


def _threats_in(folder: str) -> tuple[str, ...]:
    """A threat is a file, which imports torch."""
    files = (Path(__file__).with_name("threats") / folder).glob("[!_.]*.py")
    return tuple(sorted(file.stem.replace("_", "-") for file in files))


PER_ELEMENT_THREATS, STRUCTURED_THREATS = _threats_in("per_element"), _threats_in("structured")
THREAT_NAMES = ("regular", "phase", "magnitude")
"""The paper's, and the default."""
NOISE = "noise"
PAPER_METHODS = ("fgsm", "ffgsm", "ifgsm", "mifgsm")

Unit = Literal["data", "degrees"]


class Effort(StrEnum):
    QUICK = "quick"
    STANDARD = "standard"
    THOROUGH = "thorough"


class InputForm(StrEnum):
    COMPLEX = "complex"
    RE_IM = "re-im"
    INTERLEAVED = "interleaved"
    RE_IM_LAST = "re-im-last"
    MAG_PHASE = "mag-phase"
    MAGNITUDE = "magnitude"


@dataclass(frozen=True)
class Attack:
    """A threat paired with one of the paper's methods, with noise or, where `method` is None, with our search."""

    threat: str
    method: str | None = None

    def __str__(self) -> str:
        return f"{self.threat}:{self.method}" if self.method else self.threat

    @property
    def unit(self) -> Unit:
        """Of its eps."""
        return "degrees" if self.threat in STRUCTURED_THREATS else "data"


_SEARCHES = tuple(Attack(threat) for threat in PER_ELEMENT_THREATS + STRUCTURED_THREATS)
_NOISES = tuple(Attack(threat, NOISE) for threat in PER_ELEMENT_THREATS)
_PAPER = tuple(Attack(threat, method) for threat in THREAT_NAMES for method in PAPER_METHODS)
_ATTACKS_BY_NAME = {
    **{str(attack): (attack,) for attack in _SEARCHES + _PAPER + _NOISES},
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
