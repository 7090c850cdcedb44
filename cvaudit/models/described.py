"""Our own checkpoints, which say what network they belong to."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from pydantic import BaseModel, JsonValue
from torch import Tensor, nn

from cvaudit.errors import InputError, describe
from cvaudit.files import replacing
from cvaudit.models.networks.architecture import Architecture
from cvaudit.models.networks.build import build_network, require_bounded

FORMAT_VERSION = 2
_VERSION_KEY = "cvaudit_format"


class Description(BaseModel):
    architecture: Architecture
    class_names: list[str] | None
    training: dict[str, JsonValue] = {}
    """How it was made. Nothing in here is needed to use it."""

    def build(self) -> nn.Module:
        return build_network(self.architecture)


def save_checkpoint(path: Path, description: Description, weights: Mapping[str, Tensor]) -> None:
    """As safetensors if the name ends so, and otherwise as a dictionary for `torch.load`."""
    header = {_VERSION_KEY: FORMAT_VERSION, **description.model_dump(mode="json")}
    weights = {key: tensor.cpu().contiguous() for key, tensor in weights.items()}
    with replacing(path) as scratch, scratch.open("wb") as file:
        if path.suffix.lower() == ".safetensors":
            file.write(safetensors.torch.save(weights, {key: json.dumps(value) for key, value in header.items()}))
        else:
            torch.save(header | {"state_dict": weights}, file)


def description_in(path: Path, header: Mapping[str, Any]) -> Description | None:
    """`header` is the dictionary that `torch.save` wrote, or a safetensors file's metadata, whose values are JSON."""
    if _VERSION_KEY not in header:
        return None
    fields = {key: header[key] for key in (_VERSION_KEY, *Description.model_fields) if key in header}
    try:
        fields = {key: json.loads(value) if isinstance(value, str) else value for key, value in fields.items()}
        if (version := fields[_VERSION_KEY]) not in (1, FORMAT_VERSION):
            raise InputError(f"{path}: this checkpoint has format {version}, from a newer cvaudit. Upgrade cvaudit.")
        description = Description.model_validate(_from_format_1(fields) if version == 1 else fields)
    except (ValueError, LookupError, TypeError, RuntimeError) as error:
        raise InputError(f"{path}: the checkpoint's description of itself is damaged ({describe(error)}).") from error
    require_bounded(description.architecture, f"{path}: the network that it describes")
    return description


def _from_format_1(fields: dict[str, Any]) -> dict[str, Any]:
    """It knew only image ResNets with one block in each stage. Their weights have the same names today."""
    architecture = fields["architecture"]
    implied = {"name": "resnet", "dims": 2, "stem_size": 3, "depths": [1] * (len(architecture["widths"]) - 1)}
    return fields | {"architecture": implied | architecture}
