"""The samples under attack."""

from dataclasses import dataclass
from zlib import crc32

import numpy as np
import torch
from torch import Tensor


@dataclass(frozen=True)
class Targets:
    """Correctly classified samples: `clean` is complex, (samples, elements); `ids` are their rows in the data file."""

    clean: Tensor
    labels: Tensor
    ids: Tensor
    seed: int

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: Tensor) -> "Targets":
        return Targets(self.clean[rows], self.labels[rows], self.ids[rows], self.seed)

    def uniform(self, purposes: list[str]) -> Tensor:
        """Draws from [0, 1), shaped (samples, 2, elements), given one purpose for each sample.

        They depend on the seed, the sample's id and its purpose alone: not on its batch mates or the device.
        """
        draws = np.empty((len(self), 2, self.clean.shape[1]), np.float32)
        for out, sample, purpose in zip(draws, self.ids.tolist(), purposes, strict=True):
            np.random.default_rng([self.seed, sample, crc32(purpose.encode())]).random(dtype=np.float32, out=out)
        return torch.from_numpy(draws).to(self.clean.device, self.clean.real.dtype)
