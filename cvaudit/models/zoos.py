"""`timm:NAME` and `torchvision:NAME`: a library's architecture, with the channels and classes of the weights."""

from collections.abc import Callable, Sequence
from importlib import import_module
from types import ModuleType
from typing import Any, cast

from torch import Tensor, nn

from cvaudit.errors import InputError, describe, suggest
from cvaudit.models.contents import Weights
from cvaudit.models.filling import renamed

_RGB = 3


def _timm(name: str, arguments: dict[str, Any], weights: Weights) -> nn.Module:
    timm = _library("timm")
    _require_known("timm", name.partition(".")[0], timm.list_models())
    arguments = arguments | {"pretrained": False}
    network: nn.Module = timm.create_model(name, **arguments | {"in_chans": _RGB, "num_classes": 2})
    slots, config = network.state_dict(), getattr(network, "pretrained_cfg", {})
    weights, sizes = renamed(weights, slots), {"in_chans": _RGB, "num_classes": 2}
    if stem := _weight_key(config.get("first_conv"), slots, weights):
        sizes["in_chans"] = _RGB * weights[stem].shape[1] // slots[stem].shape[1]  # a stem may stack pixels
    if head := _weight_key(config.get("classifier"), slots, weights):
        sizes["num_classes"] = len(weights[head])
    return cast(nn.Module, timm.create_model(name, **sizes | arguments))


def _torchvision(name: str, arguments: dict[str, Any], weights: Weights) -> nn.Module:
    models = _library("torchvision").models
    _require_known("torchvision", name, [*models.list_models(models), *models.list_models(models.video)])
    arguments = arguments | {"weights": None}
    if name in ("googlenet", "inception_v3"):  # their side heads are optional, and their initialiser warns
        has_side_heads = any("aux" in key.lower() for key in weights)
        arguments = {"aux_logits": has_side_heads, "init_weights": False} | arguments
    network: nn.Module = models.get_model(name, **arguments | {"num_classes": 2})
    slots = network.state_dict()
    weights = renamed(weights, slots)
    layers = [key for key, layer in network.named_modules() if isinstance(layer, nn.Conv2d | nn.Conv3d | nn.Linear)]
    if head := _weight_key(layers[-1], slots, weights):
        network = models.get_model(name, **{"num_classes": len(weights[head])} | arguments)
    if stem := _weight_key(layers[0], slots, weights):
        # Only the channels may differ: weights do not tell the stride or padding of another kernel.
        old = network.get_submodule(layers[0])
        geometry = old.out_channels, old.kernel_size, old.stride, old.padding
        new = type(old)(weights[stem].shape[1], *geometry, bias=f"{layers[0]}.bias" in weights)
        network.set_submodule(layers[0], new)
    return network


def _weight_key(layers: str | Sequence[str] | None, slots: Weights, weights: Weights) -> str | None:
    """Of the first of these layers, if the checkpoint has one like it."""
    key = f"{layers if isinstance(layers, str) or not layers else layers[0]}.weight"
    is_alike = key in slots and isinstance(weights.get(key), Tensor) and weights[key].ndim == slots[key].ndim
    return key if is_alike else None


def _library(name: str) -> ModuleType:
    try:
        return import_module(name)
    except (ImportError, RuntimeError) as error:  # a torchvision that was built for another torch raises the latter
        raise InputError(f"--model {name}:NAME needs {name} ({describe(error)}). Run `pip install {name}`.") from error


def _require_known(library: str, name: str, known: list[str]) -> None:
    if name not in known:
        advice = suggest(name, known)
        raise InputError(f"--model: {library} has no '{name}'. {advice if len(advice) < 100 else 'Check the name.'}")


ZOOS: dict[str, Callable[[str, dict[str, Any], Weights], nn.Module]] = {"timm": _timm, "torchvision": _torchvision}
