"""Checkpoint files: reading anyone's without running anything in them, unless the user trusts it."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from safetensors import safe_open
from torch import nn

from cvaudit.errors import InputError, describe, suggest
from cvaudit.files import require_file
from cvaudit.models.contents import Weights, class_names_in, under, weight_sets, weights_of
from cvaudit.models.described import Description, description_in
from cvaudit.pickles import RunsCode, Sealed, load_pickled

_SAVE_WEIGHTS = "save the weights alone, with torch.save(model.state_dict(), path), and pass --model."
_TRUST = f"If you trust where it came from, add --trust-checkpoint. Or {_SAVE_WEIGHTS}"
_FOREIGN = {
    **dict.fromkeys((".onnx", ".keras", ".pb", ".tflite"), "An audit needs the network in PyTorch, for its gradients."),
    **dict.fromkeys((".h5", ".hdf5", ".npz", ".npy", ".mat"), "If it is the data, give it as --data."),
    ".py": "Give the weights first, and the code as --model FILE.py:NAME.",
}


@dataclass(frozen=True)
class Checkpoint:
    weights: Weights
    description: Description | None
    class_names: list[str] | None
    network: nn.Module | None = None
    """If the file holds it whole."""


def read_checkpoint(path: Path, key: str | None = None, run: Callable[[Path], Any] | None = None) -> Checkpoint:
    """`key` is `--weights-key`. `run` loads a file that is trusted, and is called only if there is no other way."""
    try:
        return _unpack(path, *read_inertly(path), key)
    except RunsCode as error:
        if run is None:
            raise InputError(f"{error} {_TRUST}") from error
    content = run(path)
    return _unpack(path, content, content, key)


def read_inertly(path: Path, mmap: bool = False) -> tuple[Any, Any]:
    """The file's content, and the part of it that may describe the network."""
    require_file(path, "checkpoint")
    if not is_safetensors(path):
        try:
            content = load_pickled(path, mmap)
        except InputError as error:
            if path.suffix.lower() in _FOREIGN and not isinstance(error, RunsCode):
                raise InputError(f"{path}: this is no PyTorch checkpoint. {_FOREIGN[path.suffix.lower()]}") from error
            raise
        return content, content
    try:
        with safe_open(path, "pt") as file:
            return {key: file.get_tensor(key) for key in file.keys()}, file.metadata()  # noqa: SIM118
    except Exception as error:
        raise InputError(f"{path}: cannot read the file ({describe(error)}). Is it damaged or cut short?") from error


def is_safetensors(path: Path) -> bool:
    """Its JSON header follows eight bytes of length."""
    with suppress(OSError), path.open("rb") as file:
        return file.read(10)[8:] in (b'{"', b"{}")
    return False


def _unpack(path: Path, content: Any, header: Any, key: str | None) -> Checkpoint:
    description = description_in(path, header) if isinstance(header, Mapping) else None
    chosen, prefix = _choose(path, content, key)
    if isinstance(chosen, Sealed):
        raise RunsCode(f"{path}: loading this could run code, since it holds a whole pickled {chosen.name!r:.80}.")
    weights = under(prefix, weights_of(chosen))
    class_names = description.class_names if description else class_names_in(content)
    network = chosen if isinstance(chosen, nn.Module) else None
    return Checkpoint(
        weights,
        description,
        class_names,
        network.get_submodule(prefix[:-1]) if prefix and network is not None else network,
    )


def _choose(path: Path, content: Any, key: str | None) -> tuple[object, str]:
    """A state dict or a module, and the start of the keys to take from it."""
    sets = weight_sets(content)
    if not sets and isinstance(content, Sealed):
        return content, ""
    if not sets and isinstance(content, Mapping):
        raise InputError(f"{path}: found no state dict among {list(content)[:10]!r:.300}. To audit it, {_SAVE_WEIGHTS}")
    if not sets:
        raise InputError(f"{path}: this holds a {type(content).__name__}, not a state dict. To audit, {_SAVE_WEIGHTS}")
    if not key:
        if len(sets) > 1:
            raise InputError(f"{path}: this holds several sets of weights, {list(sets)}. Name one with --weights-key.")
        return next(iter(sets.values())), ""
    if key in sets:
        return sets[key], ""
    parts: list[str] = []
    for name, value in sets.items():
        start = "" if len(sets) == 1 and not key.startswith(f"{name}.") else f"{name}."
        prefix = f"{key.removeprefix(start).rstrip('.')}."
        if key.startswith(start) and under(prefix, weights_of(value)):
            return value, prefix
        parts += dict.fromkeys(start + part.partition(".")[0] for part in weights_of(value) if "." in part)
    raise InputError(f"--weights-key: {path} has no {key!r}. {suggest(key, [*sets, *parts][:20])}")
