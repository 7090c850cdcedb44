"""Building the user's network and putting the checkpoint's weights into it."""

import re
import sys
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any
from zlib import crc32

import torch
from torch import Tensor, nn

from cvaudit.errors import InputError, suggest
from cvaudit.files import require_file, sha256_of
from cvaudit.models.checkpoint import read_checkpoint
from cvaudit.models.classifier import blaming_model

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


def load_model(path: Path, factory: str | None) -> LoadedModel:
    """`factory` is the value of `--model`: FILE.py:NAME or MODULE:NAME."""
    checkpoint = read_checkpoint(path)
    description = checkpoint.description
    with torch.device("cpu"):
        if factory is not None:
            network, source_sha256 = _build(factory)
        elif description is not None:
            network, source_sha256 = description.build(), None
        else:
            raise InputError(
                f"{path}: this holds weights, but not the network that they belong to. "
                "Name the class or function that builds it: --model FILE.py:NAME."
            )
    _fill(network, checkpoint.weights, f"{path} does not fit {factory or 'its own architecture'}")
    with suppress(NotImplementedError):  # an exported module is fixed in the mode that it was exported in
        network.eval()
    network.requires_grad_(False)
    return LoadedModel(network, sha256_of(path), source_sha256, description.class_names if description else None)


def _build(factory: str) -> tuple[nn.Module, str | None]:
    source, _, name = factory.rpartition(":")
    if not source or not name.isidentifier():
        raise InputError(f"--model: expected FILE.py:NAME or MODULE:NAME, but it is '{factory}'.")
    with blaming_model(f"while {source} was imported"):
        module = _import(source)
    if not hasattr(module, name):
        defined = [key for key, value in vars(module).items() if callable(value) and not key.startswith("_")]
        raise InputError(f"--model: {source} defines no '{name}'. {suggest(name, defined)}")
    builder = getattr(module, name)
    with blaming_model(f"while {factory} was called without arguments"):
        network = builder if isinstance(builder, nn.Module) else builder()
    if not isinstance(network, nn.Module):
        raise InputError(f"--model: {factory} gave a {type(network).__name__}, not a torch.nn.Module.")
    file = getattr(module, "__file__", None)
    return network, sha256_of(Path(file)) if file else None


def _import(source: str) -> ModuleType:
    """Import as Python itself would run it: a file can import its neighbours, a module the working folder."""
    is_file = source.endswith(".py")
    for folder in [Path.cwd(), *([Path(source).resolve().parent] if is_file else [])]:
        if str(folder) not in sys.path:
            sys.path.insert(0, str(folder))
    if not is_file:
        return import_module(source)
    require_file(Path(source), "model's source")
    path = Path(source).resolve()
    # Its folder stands in as its package, so that `from .layers import ...` works too.
    package = ModuleType(f"cvaudit_model_{crc32(bytes(path.parent)):x}")
    package.__path__ = [str(path.parent)]
    sys.modules[package.__name__] = package
    spec = spec_from_file_location(f"{package.__name__}.{path.stem.replace('.', '_')}", source)
    assert spec is not None
    assert spec.loader is not None
    module = sys.modules[spec.name] = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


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
