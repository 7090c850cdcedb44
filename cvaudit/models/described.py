"""Our own checkpoints, which say what network they belong to."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from pydantic import BaseModel, ValidationError
from torch import nn

from cvaudit.errors import InputError, describe
from cvaudit.files import replacing
from cvaudit.models.resnet import Architecture, ResNet

FORMAT_VERSION = 1


class Description(BaseModel):
    architecture: Architecture
    class_names: list[str]

    def build(self) -> nn.Module:
        return ResNet(self.architecture)


def save_checkpoint(path: Path, network: ResNet, class_names: list[str]) -> None:
    description = Description(architecture=network.architecture, class_names=class_names)
    weights = {key: tensor.cpu() for key, tensor in network.state_dict().items()}
    content = {"cvaudit_format": FORMAT_VERSION, **description.model_dump(mode="json"), "state_dict": weights}
    with replacing(path) as scratch, scratch.open("wb") as file:
        torch.save(content, file)


def description_in(path: Path, header: Mapping[str, Any]) -> Description | None:
    """`header` is the dictionary that `torch.save` wrote, or a safetensors file's metadata."""
    if "cvaudit_format" not in header:
        return None
    if (version := header["cvaudit_format"]) != FORMAT_VERSION:
        raise InputError(f"{path}: this checkpoint has format {version}, from a newer cvaudit. Upgrade cvaudit.")
    try:
        return Description.model_validate(dict(header))
    except ValidationError as error:
        raise InputError(f"{path}: the checkpoint's description of itself is damaged ({describe(error)}).") from error
