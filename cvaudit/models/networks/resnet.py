"""ResNet (He et al. 2016), with basic blocks."""

from collections.abc import Iterator
from functools import partial
from itertools import pairwise

from torch import Tensor, nn

from cvaudit.models.networks.architecture import Architecture
from cvaudit.models.networks.layers import Layers
from cvaudit.models.networks.network import Network

_RELU = partial(nn.ReLU, inplace=True)


class ResNet(Network):
    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.layers = layers = Layers(architecture)
        widths = architecture.widths
        self.stem = _ConvNorm(layers, layers.inputs, widths[0], architecture.stem_size, 2)
        self.activation = layers.activation(widths[0], _RELU)
        self.pool = layers.max_pool() if architecture.pools else nn.Identity()
        self.blocks = nn.Sequential(*_blocks(layers))
        self.head = layers.head(widths[-1])

    def embed(self, z: Tensor) -> Tensor:
        planes: Tensor = self.pool(self.activation(self.stem(self.layers.as_planes(z))))
        return planes

    def read_out(self, planes: Tensor) -> Tensor:
        logits: Tensor = self.head(planes.mean((2, 3)))
        return logits


def _blocks(layers: Layers) -> Iterator[nn.Module]:
    architecture = layers.architecture
    for stage, (inputs, outputs) in enumerate(pairwise(architecture.widths)):
        yield _Block(layers, inputs, outputs, stride=1 if stage == 0 and architecture.pools else 2)
        yield from (_Block(layers, outputs, outputs, stride=1) for _ in range(architecture.depths[stage] - 1))


class _Block(nn.Module):
    def __init__(self, layers: Layers, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.first = _ConvNorm(layers, inputs, outputs, 3, stride)
        self.second = _ConvNorm(layers, outputs, outputs, 3, 1)
        keeps_shape = stride == 1 and inputs == outputs
        self.skip = nn.Identity() if keeps_shape else _ConvNorm(layers, inputs, outputs, 1, stride)
        self.inner, self.outer = (layers.activation(outputs, _RELU) for _ in range(2))

    def forward(self, planes: Tensor) -> Tensor:
        result: Tensor = self.outer(self.second(self.inner(self.first(planes))) + self.skip(planes))
        return result


class _ConvNorm(nn.Sequential):
    def __init__(self, layers: Layers, inputs: int, outputs: int, size: int, stride: int) -> None:
        super().__init__()
        self.conv = layers.conv(inputs, outputs, size, stride, size // 2, bias=False)
        self.norm = layers.batch_norm(outputs)
