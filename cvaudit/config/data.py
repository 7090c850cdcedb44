"""Which data to read, and how."""

import re
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, PositiveInt, field_validator

from cvaudit.config.options import Listed, Options, Positive

CONDITION = re.compile(r"([^<>=!]+?) *(==?|!=|<=?|>=?) *([^<>=]*)")
"""One item of `--where`: a column, an operator and a value."""

_Sizes = BeforeValidator(lambda value: re.split(r"\s*[x,]\s*", value) if isinstance(value, str) else value)


class DataOptions(Options):
    data: Path
    data_key: str | None = None
    sample_axis: Literal["first", "last", "none"] | None = None
    complex_axis: int | None = None
    window: int | None = Field(None, ge=1)
    diffusion: Literal["grappa", "aliased"] | None = None

    labels: Path | None = None
    labels_key: str | None = None
    label_base: int | None = Field(None, ge=0, le=1)
    classes: Annotated[tuple[str, ...] | None, Listed] = Field(None, min_length=1)
    groups_key: str | None = None
    split: str | None = None
    where: Annotated[tuple[str, ...] | None, Listed] = None

    channels_last: bool | None = None
    ifft: bool | None = None
    crop: Annotated[tuple[PositiveInt, ...] | None, Listed, _Sizes] = Field(None, min_length=1)
    normalize: Literal["rms", "max"] | None = None
    data_scale: Positive | None = None

    @field_validator("classes")
    @classmethod
    def _check_distinct(cls, names: tuple[str, ...] | None) -> tuple[str, ...] | None:
        if names and len(set(names)) < len(names):
            raise ValueError("each class needs a name of its own")
        return names

    @field_validator("where")
    @classmethod
    def _check_conditions(cls, conditions: tuple[str, ...] | None) -> tuple[str, ...] | None:
        if not all(map(CONDITION.fullmatch, conditions or ())):
            raise ValueError("expected conditions such as snr>=10 or label!=noise")
        return conditions
