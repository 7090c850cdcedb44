"""What both families share."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor, nn


class Network(nn.Module, ABC):
    stem: nn.Sequential
    """Begins with the convolution `conv`."""
    blocks: nn.Sequential

    @abstractmethod
    def embed(self, z: Tensor) -> Tensor:
        """From complex samples to the planes that the blocks take."""

    @abstractmethod
    def read_out(self, planes: Tensor) -> Tensor: ...

    def forward(self, z: Tensor) -> Tensor:
        return self.read_out(self.blocks(self.embed(z)))

    def in_mixed_precision(self, z: Tensor) -> Tensor:
        """With the blocks in bfloat16. Its 8 bits would round a small perturbation of the input away."""
        planes = self.embed(z)
        with torch.autocast(z.device.type, torch.bfloat16):
            planes = self.blocks(planes)
        return self.read_out(planes.float())
