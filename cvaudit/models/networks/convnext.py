"""ConvNeXt (Liu et al. 2022)."""

from collections.abc import Iterator
from itertools import pairwise

import torch
from torch import Tensor, nn

from cvaudit.models.networks.architecture import Architecture
from cvaudit.models.networks.layers import Layers
from cvaudit.models.networks.network import Network
from cvaudit.models.networks.norms import per_plane

_KERNEL, _EXPANSION = 7, 4


class ConvNeXt(Network):
    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.layers = layers = Layers(architecture)
        widths, patch = architecture.widths, architecture.stem_size
        self.stem = nn.Sequential()
        self.stem.conv = layers.conv(layers.inputs, widths[0], patch, stride=patch)
        self.stem.norm = layers.layer_norm(widths[0])
        self.blocks = nn.Sequential(*_blocks(layers))
        self.norm = layers.layer_norm(widths[-1])
        self.head = layers.head(widths[-1])

    def embed(self, z: Tensor) -> Tensor:
        planes: Tensor = self.stem(self.layers.as_planes(z))
        return planes

    def read_out(self, planes: Tensor) -> Tensor:
        logits: Tensor = self.head(self.norm(planes.mean((2, 3), keepdim=True)).flatten(1))
        return logits


def _blocks(layers: Layers) -> Iterator[nn.Module]:
    architecture = layers.architecture
    # The original's 1e-6 suits 300 epochs of ImageNet. In a short run, its blocks would barely begin to count.
    gain = sum(architecture.depths or (1,)) ** -0.5
    for stage, (inputs, outputs) in enumerate(pairwise(architecture.widths)):
        if stage > 0:
            yield nn.Sequential(layers.layer_norm(inputs), layers.conv(inputs, outputs, 2, stride=2))
        yield from (_Block(layers, outputs, gain) for _ in range(architecture.depths[stage]))


class _Block(nn.Module):
    def __init__(self, layers: Layers, width: int, gain: float) -> None:
        super().__init__()
        self.gain = nn.Parameter(torch.full((layers.planes(width),), gain))
        mix, expand = layers.depthwise_conv(width, _KERNEL), layers.conv(width, _EXPANSION * width, 1)
        with torch.no_grad():
            # Neighbours with unrelated phases cancel, so mixing starts near the identity.
            mix.weight.mul_(0.2).flatten(1)[:, mix.weight[0].numel() // 2] += 1
            expand.weight.mul_(6**0.5)  # He's variance: GELU is nearly linear on less
        self.branch = nn.Sequential(
            mix,
            layers.layer_norm(width),
            expand,
            layers.activation(_EXPANSION * width, nn.GELU),
            layers.conv(_EXPANSION * width, width, 1),
        )

    def forward(self, planes: Tensor) -> Tensor:
        result: Tensor = planes + per_plane(self.gain) * self.branch(planes)
        return result
