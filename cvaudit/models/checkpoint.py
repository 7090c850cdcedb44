"""Checkpoint files: reading anyone's without running anything in them."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from pickle import UnpicklingError
from typing import Any
from zipfile import ZipFile, is_zipfile

import torch
from safetensors.torch import load_file
from torch import Tensor

from cvaudit.errors import InputError, describe
from cvaudit.files import require_file
from cvaudit.models.described import Description, description_in

_SAVE_WEIGHTS = "Save the weights alone, with torch.save(model.state_dict(), path), and pass --model."


@dataclass(frozen=True)
class Checkpoint:
    weights: dict[str, Any]
    description: Description | None


def read_checkpoint(path: Path) -> Checkpoint:
    require_file(path, "checkpoint")
    content = _load(path)
    if not isinstance(content, Mapping):
        raise InputError(f"{path}: this holds a {type(content).__name__}, not a state dict. {_SAVE_WEIGHTS}")
    description = description_in(path, content)
    return Checkpoint(_weights(path, content), description)


def _load(path: Path) -> Any:
    try:
        if _is_safetensors(path):
            return load_file(path)
        if _is_program(path):
            raise InputError(f"{path}: this is a TorchScript or exported program, which can run code. {_SAVE_WEIGHTS}")
        return torch.load(path, map_location="cpu", weights_only=True)
    except InputError:
        raise
    except UnpicklingError as error:
        raise InputError(
            f"{path}: this holds more than tensors and plain values (such as a whole pickled model), has a pickle "
            f"protocol other than torch.save's default, or is no checkpoint. Loading it could run code. {_SAVE_WEIGHTS}"
        ) from error
    except Exception as error:
        raise InputError(
            f"{path}: cannot read the checkpoint ({describe(error)}). Is it damaged or cut short?"
        ) from error


def _is_safetensors(path: Path) -> bool:
    """Its JSON header follows eight bytes of length."""
    with path.open("rb") as file:
        return file.read(10)[8:] == b'{"'


def _is_program(path: Path) -> bool:
    if not is_zipfile(path):
        return False
    with ZipFile(path) as archive:
        return any(name.endswith(("/constants.pkl", "/archive_format")) for name in archive.namelist())


def _weights(path: Path, content: Mapping[str, Any]) -> dict[str, Any]:
    """The one state dict in the file, bare or beside the rest of a training run."""
    if _is_state_dict(content):
        return dict(content)
    keys = [key for key, value in content.items() if _is_state_dict(value) and value]
    # Metrics are single numbers; no network is.
    keys = [key for key in keys if any(getattr(item, "ndim", 0) for item in content[key].values())] or keys
    if len(keys) > 1:
        raise InputError(f"{path}: this holds several sets of weights, {keys}. Save the one to audit on its own.")
    if not keys:
        raise InputError(f"{path}: found no state dict among {list(content)[:10]}. {_SAVE_WEIGHTS}")
    return dict(content[keys[0]])


def _is_state_dict(value: object) -> bool:
    return isinstance(value, Mapping) and all(
        isinstance(key, str) and (isinstance(item, Tensor) or key.endswith("_extra_state"))
        for key, item in value.items()
    )
