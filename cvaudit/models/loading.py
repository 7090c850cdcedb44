"""Building the user's network and putting the checkpoint's weights into it."""

import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from cvaudit.config.model import ModelOptions
from cvaudit.errors import InputError
from cvaudit.files import sha256_of
from cvaudit.models.checkpoint import read_checkpoint
from cvaudit.usercode import blaming, import_named, source_sha256

_WRAPPERS = re.compile(r"^(module\.|_orig_mod\.)+")
"""What DataParallel and torch.compile put before every key."""


@dataclass(frozen=True)
class LoadedModel:
    network: nn.Module
    """On the CPU, in eval mode, with its parameters frozen."""
    checkpoint_sha256: str
    source_sha256: str | None
    """Of the file that `--model` names."""
    class_names: list[str] | None


def load_model(options: ModelOptions) -> LoadedModel:
    path, factory = options.checkpoint, options.model
    checkpoint = read_checkpoint(path)
    description = checkpoint.description
    with torch.device("cpu"):
        if factory is not None:
            network, source = _build(factory)
        elif description is not None:
            network, source = description.build(), None
        else:
            raise InputError(
                f"{path}: this holds weights, but not the network that they belong to. "
                "Name the class or function that builds it: --model FILE.py:NAME."
            )
    _fill(network, checkpoint.weights, f"{path} does not fit {factory or 'its own architecture'}")
    with suppress(NotImplementedError):  # an exported module is fixed in the mode that it was exported in
        network.eval()
    network.requires_grad_(False)
    return LoadedModel(network, sha256_of(path), source, description.class_names if description else None)


def _build(factory: str) -> tuple[nn.Module, str | None]:
    builder, module = import_named(factory, "--model")
    with blaming("--model", f"calling {factory} without arguments"):
        network = builder if isinstance(builder, nn.Module) else builder()
    if not isinstance(network, nn.Module):
        raise InputError(f"--model: {factory} gave a {type(network).__name__}, not a torch.nn.Module.")
    return network, source_sha256(module)


def _fill(network: nn.Module, weights: dict[str, Any], mismatch: str) -> None:
    """Load every weight, whole, or refuse."""
    slots = network.state_dict(keep_vars=True)
    if not weights.keys() & slots.keys() and len({_WRAPPERS.sub("", key) for key in weights}) == len(weights):
        weights = {_WRAPPERS.sub("", key): weight for key, weight in weights.items()}
    for key in weights.keys() & slots.keys():
        # Strict loading reports success here, and keeps only the real part.
        if isinstance(weights[key], Tensor) and weights[key].is_complex() and not slots[key].is_complex():
            raise InputError(f"{mismatch}: '{key}' is complex, but the layer is real. Check --model.")
    try:
        missing, unexpected = network.load_state_dict(weights, strict=False)
    except RuntimeError as error:
        first = str(error).splitlines()[:2][-1].strip()
        raise InputError(f"{mismatch}: {first} Check --model.") from error
    # safetensors stores a weight that two layers share under one of its names.
    filled = {id(slots[key]) for key in weights.keys() & slots.keys()}
    missing = [key for key in missing if id(slots[key]) not in filled]
    problems = [
        f"{len(keys)} {what}, such as '{keys[0]}'"
        for keys, what in ((missing, "of the network's weights are missing"), (unexpected, "weights have no place"))
        if keys
    ]
    if problems:
        raise InputError(f"{mismatch}: {'; '.join(problems)}. Check --model.")
