"""Finding the network's weights among everything else that a training run saves."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from torch import Tensor, nn

from cvaudit.pickles import Sealed

Weights = dict[str, Any]
"""Tensors, and whatever a layer keeps as its `_extra_state`."""

TOP = "."
"""The name of the file's outermost value."""
LOSS = re.compile(r"(\w+_)?(loss|criterion)(_?f\w*)?")
"""What a loss function is called. Its class weights are no part of the network."""

_HOLDER = re.compile(r"state_?dict|model|net|ema|weights$", re.IGNORECASE)
_LAYER_KEY = re.compile(r".+\.(\w*weight\w*|bias|running_\w+)")
_SETTINGS = {"hyper_parameters", "datamodule_hyper_parameters", "hparams", "args", "config", "cfg"}
_WRAPPING = "torch._dynamo.eval_frame.OptimizedModule", "torch.fx.graph_module."
"""These are pickled as a call whose first argument is the module, or its attributes."""
_DEEPEST = 4


def weight_sets(content: object) -> dict[str, object]:
    """The state dicts and whole modules that could be the network, by their dotted names in the file."""
    found = dict(_walk(content, ()))
    likely = {name: value for name, value in found.items() if is_module(value) or looks_like_layers(name, value)}
    plain = {name: value for name, value in found.items() if _is_all_weights(value)}
    # Metrics are single numbers; no network is.
    return likely or {name: value for name, value in plain.items() if _has_arrays(value)} or plain


def is_module(value: object) -> bool:
    return "_modules" in _attributes(value)


def looks_like_layers(name: str, value: object) -> bool:
    weights = weights_of(value)
    if _is_all_weights(value) and (_HOLDER.search(name.rpartition(".")[2]) or weights.keys() >= {"weight", "bias"}):
        return _has_arrays(value)
    return any(_LAYER_KEY.fullmatch(key) for key in weights)


def weights_of(value: object) -> Weights:
    """Of a state dict or of a module, even one that was left sealed."""
    if isinstance(value, nn.Module):
        return dict(value.state_dict())
    if isinstance(value, Mapping):
        return {
            key: item
            for key, item in value.items()
            if isinstance(key, str) and (isinstance(item, Tensor) or key.endswith("_extra_state"))
        }
    state = _attributes(value)
    weights = weights_of(state.get("_parameters", {})) | weights_of(state.get("_buffers", {}))
    for name, layer in state.get("_modules", {}).items():
        weights |= {f"{name}.{key}": weight for key, weight in weights_of(layer).items()}
    return weights


def under(prefix: str, weights: Weights) -> Weights:
    """The weights whose keys start so, without that start."""
    return {key.removeprefix(prefix): weight for key, weight in weights.items() if key.startswith(prefix)}


def class_names_in(content: object) -> list[str] | None:
    """As training scripts keep them: a list, or a dictionary between names and numbers."""
    entries = content if isinstance(content, Mapping) else _attributes(content)
    for key in ("class_names", "classes", "class_to_idx", "idx_to_class"):
        names = entries.get(key)
        names = names.tolist() if isinstance(names, np.ndarray) else names
        if isinstance(names, Mapping):
            by_number = {number: name for name, number in names.items() if isinstance(number, int)} or names
            names = [by_number.get(number) for number in range(len(names))]
        if isinstance(names, list | tuple) and names and all(isinstance(name, str) for name in names):
            return [str(name) for name in names]
    return None


def _walk(value: object, keys: tuple[str, ...]) -> Iterator[tuple[str, object]]:
    if (isinstance(value, Mapping) or is_module(value)) and (weights_of(value) or not (keys or _entries(value))):
        yield ".".join(keys) or TOP, value
    if len(keys) < _DEEPEST:
        for key, item in _entries(value).items():
            if key not in _SETTINGS and not LOSS.fullmatch(key) and not key.endswith("_extra_state"):
                yield from _walk(item, (*keys, key))


def _entries(value: object) -> dict[str, object]:
    if isinstance(value, Mapping):
        is_optimizer = "param_groups" in value
        return {} if is_optimizer else {str(key): item for key, item in value.items()}
    return {str(index): item for index, item in enumerate(value[:64])} if isinstance(value, list | tuple) else {}


def _attributes(value: object) -> Mapping[str, Any]:
    if isinstance(value, Sealed) and value.name.startswith(_WRAPPING) and value.args:
        return value.args[0] if isinstance(value.args[0], Mapping) else _attributes(value.args[0])
    state = value.state if isinstance(value, Sealed) else vars(value) if isinstance(value, nn.Module) else None
    return state if isinstance(state, Mapping) else {}


def _is_all_weights(value: object) -> bool:
    return isinstance(value, Mapping) and len(weights_of(value)) == len(value)


def _has_arrays(value: object) -> bool:
    tensors = [weight for weight in weights_of(value).values() if isinstance(weight, Tensor)]
    return any(tensor.ndim and (tensor.is_floating_point() or tensor.is_complex()) for tensor in tensors)
