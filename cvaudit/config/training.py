"""The options of training."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeGuard

from pydantic import AfterValidator, Field, FiniteFloat, field_validator, model_validator

from cvaudit.choices import PER_ELEMENT_THREATS, STRUCTURED_THREATS
from cvaudit.config.data import DataOptions
from cvaudit.config.options import Device, Listed, Options, Positive

Norm = Literal["split", "whitening"]
Activation = Literal["split", "modrelu", "cardioid"]
FRESH_TWIN, TIMM = "twin", "timm:"
"""The values of `init` that are no file: the whole of one, and the start of the other."""

_SUFFIXES = (".safetensors", ".pt", ".pth")


@dataclass(frozen=True)
class Adversary:
    threat: str
    eps: float

    @classmethod
    def parse(cls, text: str) -> Self:
        threat, _, eps = text.strip().lower().partition(":")
        if threat not in (threats := PER_ELEMENT_THREATS + STRUCTURED_THREATS):
            raise ValueError(f"expected THREAT:EPS, where THREAT is one of {', '.join(threats)}")
        most, bounds = (180, " and up to 180 degrees") if threat in STRUCTURED_THREATS else (1e30, "")
        with suppress(ValueError):
            if 0 < float(eps) <= most:
                return cls(threat, float(eps))
        raise ValueError(f"expected THREAT:EPS with an epsilon above 0{bounds}, such as {threat}:0.5")

    def __str__(self) -> str:
        return f"{self.threat}:{self.eps!r}".removesuffix(".0")


AdversaryName = Annotated[str, AfterValidator(lambda text: str(Adversary.parse(text)))]


def _names_file(init: object) -> TypeGuard[str]:
    return isinstance(init, str) and init != FRESH_TWIN and not init.startswith(TIMM)


class Recipe(Options):
    """What all networks of a study share."""

    width: float = Field(1.0, gt=0, le=4)
    match: Literal["parameters", "width"] | None = None
    dims: int | None = Field(None, ge=1, le=2)
    norm: Norm = "split"
    activation: Activation = "split"
    init: str | None = None
    epochs: int = Field(25, ge=1, le=100_000)
    batch_size: int = Field(32, ge=2, le=2**20)
    learning_rate: Positive | None = Field(None, le=1)
    schedule: Literal["cosine", "constant"] = "cosine"
    weight_decay: FiniteFloat = Field(0.0, ge=0, le=1)
    validation: FiniteFloat = Field(0.1, ge=0, le=0.4)
    class_weights: Annotated[tuple[Literal["balanced", "none"]] | tuple[Positive, ...], Listed] = ("balanced",)
    augment: Annotated[tuple[Literal["none", "phase", "flip", "shift"], ...], Listed] = ("shift",)
    adversarial_steps: int = Field(3, ge=1, le=1000)
    precision: Literal["mixed", "float32"] | None = None
    device: Device = "auto"
    overwrite: bool = False

    @property
    def init_file(self) -> Path | None:
        return Path(self.init) if _names_file(self.init) else None

    @classmethod
    def _read(cls, path: Path) -> dict[str, Any]:
        options = super()._read(path)
        if _names_file(options.get("init")):
            options["init"] = str(path.parent / options["init"])
        return options


class TrainingOptions(DataOptions, Recipe):
    arch: str
    complex: bool | None = None
    real: bool | None = None
    adversarial: AdversaryName | None = None
    seed: int = Field(0, ge=0, le=2**32)
    out: Path | None = None

    @field_validator("out")
    @classmethod
    def _check_suffix(cls, out: Path | None) -> Path | None:
        if out and out.suffix.lower() not in _SUFFIXES:
            raise ValueError("expected a name that ends in .safetensors or .pt")
        return out

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if self.complex == self.real:
            raise ValueError("Choose one of --complex and --real, or put `complex: true` or `real: true` in --config.")
        if self.is_complex and self.init and self.match == "parameters":
            raise ValueError("--init needs the real network's widths. Leave out --match parameters.")
        if self.is_complex and self.init and self.activation != "split":
            raise ValueError("--init needs the real network's activation on each part. Leave out --activation.")
        return self

    @property
    def is_complex(self) -> bool:
        return not self.real if self.complex is None else self.complex

    @property
    def kind(self) -> str:
        return "complex" if self.is_complex else "real"

    @property
    def checkpoint(self) -> Path:
        return self.out or Path(f"{self.arch}-{self.kind}.safetensors")
