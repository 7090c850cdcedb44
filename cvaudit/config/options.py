"""What all sets of options share: lists, config files, and messages that name the option."""

import os
import re
from collections.abc import Iterator, Mapping
from datetime import date
from pathlib import Path
from typing import Annotated, Any, Self, get_args

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from cvaudit.config.yaml import read_yaml
from cvaudit.errors import InputError, suggest


def _as_list(value: object) -> object:
    if isinstance(value, str):
        return [item.strip() for item in value.split(",") if item.strip()]
    if hasattr(value, "tolist"):  # an array or a tensor, whose 0.1 in single precision is not Python's
        digits = 7 if "32" in str(getattr(value, "dtype", "")) else 17
        numbers = value.tolist() if getattr(value, "ndim", 1) else [value.tolist()]
        value = [float(f"{number:.{digits}g}") if isinstance(number, float) else number for number in numbers]
    items = [value] if isinstance(value, int | float) else value
    if isinstance(items, list) and any(isinstance(item, bool) for item in items):
        raise ValueError("true and false have no meaning here")
    return items


def check_device(name: str) -> str:
    if not re.fullmatch(r"auto|cpu|cuda(:[0-9]{1,4})?", name):
        raise ValueError("expected auto, cpu, cuda or cuda:N")
    return name


def as_arguments(options: Mapping[str, object]) -> Iterator[str]:
    """As they would be typed."""
    for name, value in options.items():
        if value is not False and value not in (None, []):
            yield f"--{name.replace('_', '-')}"
            if value is not True:
                yield ",".join(map(str, value)) if isinstance(value, list) else str(value)


Listed = BeforeValidator(_as_list)
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Device = Annotated[str, AfterValidator(check_device)]


class Options(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True, defer_build=True)

    @classmethod
    def load(cls, given: Mapping[str, Any]) -> Self:
        """Combine the given options (None where absent) with those of the file `config`, which they override."""
        given = {key: value for key, value in given.items() if value is not None}
        config = given.pop("config", None)
        stored = cls._read(Path(config)) if config else {}
        try:
            return cls.model_validate(stored | given)
        except ValidationError as error:
            problem = error.errors()[0]
            cause = problem["msg"].removeprefix("Value error, ")
            if not problem["loc"]:
                raise InputError(cause) from error
            key = str(problem["loc"][0])
            option = "CHECKPOINT" if key == "checkpoint" else f"--{key.replace('_', '-')}"
            if problem["type"] == "missing":
                raise InputError(f"Missing {option}. Give it on the command line or in the --config file.") from error
            if problem["type"] == "extra_forbidden":
                raise InputError(f"Unknown option '{key}'. {suggest(key, cls.model_fields)}") from error
            source = option if key in given else f"{config}: {key}"
            raise InputError(f"{source}: {cause}, but it is {problem['input']!r:.80}.") from error

    @classmethod
    def _read(cls, path: Path) -> dict[str, Any]:
        options = read_yaml(path, "config file", "seed: 1")
        for key, value in options.items():
            if key not in cls.model_fields:
                raise InputError(f"{path}: unknown key '{key}'. {suggest(key, cls.model_fields)}")
            # Paths are relative to the file that names them, so that it works from any folder.
            kind = cls.model_fields[key].annotation
            if isinstance(value, str | int | date) and (Path in (kind, *get_args(kind)) or ".py:" in str(value)):
                options[key] = str(path.parent / os.path.expanduser(str(value)))  # noqa: PTH111 (pathlib raises)
        return {key: value for key, value in options.items() if value is not None}
