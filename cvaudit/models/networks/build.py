"""From an architecture to a network, of bounded size."""

from collections.abc import Callable

import torch

from cvaudit.errors import InputError
from cvaudit.models.networks.architecture import Architecture
from cvaudit.models.networks.convnext import ConvNeXt
from cvaudit.models.networks.network import Network
from cvaudit.models.networks.resnet import ResNet

MOST_PARAMETERS = 250_000_000

_FAMILIES: dict[str, Callable[[Architecture], Network]] = {"resnet": ResNet, "convnext": ConvNeXt}


def build_network(architecture: Architecture) -> Network:
    """With random weights, on the CPU."""
    require_bounded(architecture, "This network")
    with torch.device("cpu"):
        return _FAMILIES[architecture.name](architecture)


def count_parameters(architecture: Architecture) -> int:
    """In real numbers, of which a complex weight is two. Allocates nothing."""
    with torch.device("meta"):
        network = _FAMILIES[architecture.name](architecture)
    return sum(weight.numel() * (1 + weight.is_complex()) for weight in network.parameters())


def require_bounded(architecture: Architecture, subject: str) -> None:
    if (count := count_parameters(architecture)) > MOST_PARAMETERS:
        raise InputError(f"{subject} has {count:,} parameters, but cvaudit builds at most {MOST_PARAMETERS:,}.")
