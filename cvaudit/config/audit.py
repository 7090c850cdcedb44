"""The options of an audit."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, FiniteFloat, field_validator

from cvaudit.choices import THREAT_NAMES, Attack, Effort, Unit, attacks_named
from cvaudit.config.data import DataOptions
from cvaudit.config.model import ModelOptions
from cvaudit.config.options import Device, Listed, check_device

MOST_EPSILONS = 200
MOST_RANKS = 64
DEFAULT_ANGLES = (1.0, 2.0, 5.0, 10.0, 20.0, 45.0, 90.0, 180.0)

_Epsilon = Annotated[float, Field(ge=0, le=1e30, allow_inf_nan=False)]
_Angle = Annotated[float, Field(ge=0, le=180)]


class Settings(DataOptions, ModelOptions):
    attacks: Annotated[tuple[str, ...], Listed] = Field(THREAT_NAMES, min_length=1)
    eps: Annotated[tuple[_Epsilon, ...] | None, Listed] = Field(None, min_length=1, max_length=MOST_EPSILONS)
    angles: Annotated[tuple[_Angle, ...] | None, Listed] = Field(None, min_length=1, max_length=MOST_EPSILONS)
    domain: Literal["kspace"] | None = None
    axes: Annotated[tuple[int, ...] | None, Listed] = Field(None, min_length=1)
    effort: Effort = Effort.STANDARD
    metric: Literal["auroc"] | None = None
    threshold: FiniteFloat | None = Field(None, gt=0, lt=1)
    steps: int = Field(10, ge=1)
    alpha: float = Field(0.25, gt=0, le=1)
    beta: float = Field(1.0, ge=0, le=1)
    limit: int | None = Field(None, ge=1)
    seed: int = Field(0, ge=0)
    batch_size: int | None = Field(None, ge=1, le=2**20)
    device: Device = "auto"
    devices: Annotated[tuple[str, ...] | None, Listed] = Field(None, min_length=1, max_length=MOST_RANKS)
    eager: bool = False
    save_examples: bool = False
    gallery: bool = False
    policy: Path | None = None
    baseline: Path | None = None
    out: Path | None = None
    overwrite: bool = False

    @field_validator("attacks")
    @classmethod
    def _spell_out(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(str(attack) for name in names for attack in attacks_named(name)))

    @field_validator("eps", "angles")
    @classmethod
    def _sort(cls, eps: tuple[float, ...] | None) -> tuple[float, ...] | None:
        return eps and tuple(sorted(set(eps)))

    @field_validator("domain", mode="before")
    @classmethod
    def _own_domain_is_none(cls, domain: object) -> object:
        return None if domain == "data" else domain

    @field_validator("devices")
    @classmethod
    def _name_devices(cls, names: tuple[str, ...] | None) -> tuple[str, ...] | None:
        if names is None or names == ("all",):
            return names
        return tuple(check_device(f"cuda:{name}" if name.isdigit() else name) for name in names)

    @property
    def rows(self) -> list[tuple[Attack, float]]:
        """Of the results, once the grids are known."""
        return [(attack, eps) for attack in self.chosen_attacks for eps in self.grid(attack.unit) or ()]

    def grid(self, unit: Unit) -> tuple[float, ...] | None:
        return self.eps if unit == "data" else self.angles

    @property
    def chosen_attacks(self) -> list[Attack]:
        return [attack for name in self.attacks for attack in attacks_named(name)]
