"""Checkpoint files: reading anyone's without running anything in them."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from safetensors.torch import load_file
from torch import Tensor

from cvaudit.errors import InputError, describe
from cvaudit.files import require_file
from cvaudit.models.described import Description, description_in
from cvaudit.pickles import load_pickled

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
    if not _is_safetensors(path):
        return load_pickled(path)
    try:
        return load_file(path)
    except Exception as error:
        raise InputError(f"{path}: cannot read the file ({describe(error)}). Is it damaged or cut short?") from error


def _is_safetensors(path: Path) -> bool:
    """Its JSON header follows eight bytes of length."""
    with path.open("rb") as file:
        return file.read(10)[8:] == b'{"'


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
