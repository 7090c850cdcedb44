"""The weights that training starts from."""

from pathlib import Path

import torch
from torch import Tensor, nn

from cvaudit.config.training import FRESH_TWIN, TIMM
from cvaudit.errors import InputError, describe
from cvaudit.models.checkpoint import read_checkpoint
from cvaudit.models.device import seeded
from cvaudit.models.networks.architecture import Architecture
from cvaudit.models.networks.build import build_network
from cvaudit.models.networks.network import Network
from cvaudit.models.networks.twin import start_as_twin

_REAL = {"is_complex": False, "norm": "split", "activation": "split"}


def starting_network(architecture: Architecture, init: str | None, seed: int) -> Network:
    """Random, or as the real network that `init` names: that itself, or its complex twin."""
    with seeded(seed, torch.device("cpu")):
        if init is None:
            return build_network(architecture)
        real_architecture = architecture.model_copy(update=_REAL)
        real = build_network(real_architecture)
        if init.startswith(TIMM):
            _fill_from_timm(real, real_architecture, init.removeprefix(TIMM))
        elif init != FRESH_TWIN:
            _fill_from_checkpoint(real, real_architecture, Path(init))
        if not architecture.is_complex:
            return real
        network = build_network(architecture)
    start_as_twin(network, real.state_dict())
    return network


def _fill_from_checkpoint(network: nn.Module, architecture: Architecture, path: Path) -> None:
    checkpoint = read_checkpoint(path)
    if checkpoint.description is None or checkpoint.description.architecture.is_complex:
        raise InputError(f"{path}: --init takes a checkpoint from `cvaudit train --real`, and this is none.")
    theirs, weights = checkpoint.description.architecture, dict(checkpoint.weights)
    for key, value in architecture.model_dump(exclude={"scale", "classes"}).items():
        if value != getattr(theirs, key):
            raise InputError(f"{path}: its network has {key} {getattr(theirs, key)}, not {value}. Check --arch.")
    if theirs.classes != architecture.classes:
        weights |= {key: weight for key, weight in network.state_dict().items() if key.startswith("head.")}
    try:
        weights["stem.conv.weight"] = weights["stem.conv.weight"] * (architecture.scale / theirs.scale)
        network.load_state_dict(weights)
    except (KeyError, RuntimeError) as error:
        raise InputError(f"{path} does not fit its own architecture ({describe(error)}).") from error


def _fill_from_timm(network: nn.Module, architecture: Architecture, name: str) -> None:
    """Our layers come in timm's order. That they also compute the same is tried, not assumed."""
    if architecture.dims != 2:
        raise InputError(f"--init {TIMM}{name}: timm's networks are for images, and these samples are signals.")
    source, slots = _download(name, architecture), network.state_dict()
    weights: list[Tensor] = list(source.state_dict().values())
    if weights[0].ndim == 4:  # it has never seen an imaginary part
        weights[0] = torch.cat([weights[0], torch.zeros_like(weights[0])], 1)
    if [weight.numel() for weight in weights] == [slot.numel() for slot in slots.values()]:
        network.load_state_dict({key: w.view_as(slots[key]) for key, w in zip(slots, weights, strict=True)})
        images = torch.randn(2, architecture.channels, 64, 64, device="cpu")
        with torch.no_grad():
            ours = network.eval()(architecture.scale * images + 0j)
            if torch.allclose(ours, source.eval()(images), rtol=1e-3, atol=1e-3):
                return
    raise InputError(f"--init {TIMM}{name} is not the network of --arch and --width. Name one that is.")


def _download(name: str, architecture: Architecture) -> nn.Module:
    try:
        import timm
    except ImportError as error:
        raise InputError(f"--init {TIMM}{name} needs timm ({describe(error)}). Run `pip install timm`.") from error
    try:
        network: nn.Module = timm.create_model(
            name, pretrained=True, in_chans=architecture.channels, num_classes=architecture.classes
        )
    except (RuntimeError, OSError, ValueError) as error:
        raise InputError(f"--init {TIMM}{name}: timm cannot provide it ({describe(error)}).") from error
    return network
