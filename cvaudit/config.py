"""The options of an audit, from the command line and from YAML."""

import os
import re
from collections.abc import Mapping
from datetime import date
from pathlib import Path
from typing import Annotated, Any

import yaml
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, FiniteFloat, ValidationError, field_validator

from cvaudit.choices import THREAT_NAMES, Attack, Effort, InputForm, attacks_named
from cvaudit.errors import InputError, describe, suggest
from cvaudit.files import require_file

MOST_EPSILONS = 200
MOST_YAML_BYTES = 2**16


def _as_list(value: object) -> object:
    if isinstance(value, str):
        return [item.strip() for item in value.split(",") if item.strip()]
    items = [value] if isinstance(value, int | float) else value
    if isinstance(items, list) and any(isinstance(item, bool) for item in items):
        raise ValueError("true and false have no meaning here")
    return items


_Listed = BeforeValidator(_as_list)
_Epsilon = Annotated[float, Field(ge=0, le=1e30, allow_inf_nan=False)]
_Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]


class Settings(BaseModel):
    """Everything that `cvaudit run` can be told. Each field is the option of the same name."""

    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)

    checkpoint: Path
    data: Path
    model: str | None = None
    data_key: str | None = None
    labels_key: str | None = None
    input: InputForm = InputForm.COMPLEX
    input_mean: Annotated[tuple[FiniteFloat, ...], _Listed] = Field((0.0,), min_length=1)
    input_std: Annotated[tuple[_Positive, ...], _Listed] = Field((1.0,), min_length=1)
    output: Annotated[tuple[str, ...], _Listed] = ()
    attacks: Annotated[tuple[str, ...], _Listed] = Field(THREAT_NAMES, min_length=1)
    eps: Annotated[tuple[_Epsilon, ...] | None, _Listed] = Field(None, min_length=1, max_length=MOST_EPSILONS)
    effort: Effort = Effort.STANDARD
    steps: int = Field(10, ge=1)
    alpha: float = Field(0.25, gt=0, le=1)
    beta: float = Field(1.0, ge=0, le=1)
    limit: int | None = Field(None, ge=1)
    seed: int = Field(0, ge=0)
    batch_size: int | None = Field(None, ge=1, le=2**20)
    device: str = "auto"
    eager: bool = False
    save_examples: bool = False
    out: Path | None = None
    overwrite: bool = False

    @field_validator("attacks")
    @classmethod
    def _spell_out(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(str(attack) for name in names for attack in attacks_named(name)))

    @field_validator("device")
    @classmethod
    def _check_device(cls, name: str) -> str:
        if not re.fullmatch(r"auto|cpu|cuda(:[0-9]{1,4})?", name):
            raise ValueError("expected auto, cpu, cuda or cuda:N")
        return name

    @field_validator("eps")
    @classmethod
    def _sort(cls, eps: tuple[float, ...] | None) -> tuple[float, ...] | None:
        return eps and tuple(sorted(set(eps)))

    @property
    def chosen_attacks(self) -> list[Attack]:
        return [attack for name in self.attacks for attack in attacks_named(name)]


def load_settings(given: Mapping[str, Any], config: Path | None = None) -> Settings:
    """Combine the command line's options (None where absent) with those of a YAML file, which they override."""
    given = {key: value for key, value in given.items() if value is not None}
    stored = _read_config(config) if config else {}
    try:
        return Settings.model_validate(stored | given)
    except ValidationError as error:
        problem = error.errors()[0]
        key = str(problem["loc"][0])
        option = "CHECKPOINT" if key == "checkpoint" else f"--{key.replace('_', '-')}"
        if problem["type"] == "missing":
            raise InputError(f"Missing {option}. Give it on the command line or in the --config file.") from error
        source = option if key in given else f"{config}: {key}"
        cause = problem["msg"].removeprefix("Value error, ")
        raise InputError(f"{source}: {cause}, but it is {problem['input']!r:.80}.") from error


def _read_config(path: Path) -> dict[str, Any]:
    options: dict[str, Any] = {}
    for written, value in _read_yaml_pairs(path):
        key = written.lower().replace("-", "_")
        if key not in Settings.model_fields:
            raise InputError(f"{path}: unknown key '{written}'. {suggest(key, Settings.model_fields)}")
        if key in options:
            raise InputError(f"{path}: '{written}' is given twice. Remove one.")
        options[key] = value
    # Paths are relative to the file that names them, so that it works from any folder.
    for key in ("checkpoint", "data", "out", "model"):
        value = options.get(key)
        if isinstance(value, str | int | date) and (key != "model" or ".py:" in str(value)):
            options[key] = str(path.parent / os.path.expanduser(str(value)))  # noqa: PTH111 (pathlib raises)
    return {key: value for key, value in options.items() if value is not None}


def _read_yaml_pairs(path: Path) -> list[tuple[str, Any]]:
    """The top-level keys and values, with repeated keys kept: `yaml.safe_load` would silently drop all but the last."""
    require_file(path, "config file")
    if path.stat().st_size > MOST_YAML_BYTES:
        raise InputError(f"{path}: a config file may hold at most {MOST_YAML_BYTES // 1024} KiB.")
    try:
        loader = yaml.SafeLoader(path.read_bytes())
        root = loader.get_single_node()
        if not isinstance(root, yaml.MappingNode):
            raise InputError(f"{path}: expected lines of the form `option: value`, such as `effort: quick`.")
        return [(str(key), value) for key, value in loader.construct_pairs(root, deep=True)]
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise InputError(f"{path}: not valid YAML ({describe(error)}).") from error
