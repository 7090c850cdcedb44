"""Bringing samples from the file to the device, a bounded number at a time."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from cvaudit.data.dataset import Dataset
from cvaudit.models.classifier import Classifier, Function, Workload

# A chunk is what the device holds at once, and so the most that a shard may be.
_ELEMENTS_PER_CHUNK = {"cpu": 2**22, "cuda": 2**25}
_LARGEST_CHUNK = 4096
_ELEMENTS_PER_CPU_BATCH = 3 * 2**17
_LARGEST_BATCH = 1024
_SHARE_OF_GPU = 1 / 8
"""Of its free memory, for one forward pass. The rest is for the backward pass, the copies and the search."""
_EXAMPLES = 4


class Feed:
    def __init__(self, dataset: Dataset, device: torch.device, weights: torch.dtype) -> None:
        """Samples are in double precision for a network whose `weights` are, and otherwise in single."""
        self.dataset, self.device = dataset, device
        self._dtype = np.complex128 if weights == torch.float64 else np.complex64
        self.chunk_size = min(max(2, _ELEMENTS_PER_CHUNK[device.type] // dataset.elements), _LARGEST_CHUNK)
        self._examples = self.read(np.unique(np.linspace(0, len(dataset) - 1, _EXAMPLES, dtype=np.intp)))

    def examples(self) -> Tensor:
        """A few samples from all over the file, shaped (samples, elements)."""
        return torch.tensor(self._examples, device=self.device)

    def batch_size(self, function: Function) -> int:
        """On the CPU one that stays in cache; on a GPU one that fits the free memory."""
        fitting = _ELEMENTS_PER_CPU_BATCH // self.dataset.elements
        if self.device.type == "cuda":
            example, before = self.examples()[:1], torch.cuda.memory_allocated(self.device)
            recording = Classifier(function, Workload(1)).record(example)
            each = max(1, torch.cuda.memory_allocated(self.device) - before) / len(recording.points)
            fitting = int(_SHARE_OF_GPU * torch.cuda.mem_get_info(self.device)[0] / each)
        return max(2, min(fitting, _LARGEST_BATCH, self.chunk_size, len(self.dataset)))

    def read(self, positions: slice | NDArray[np.intp]) -> NDArray[Any]:
        return self.dataset.read(positions, self._dtype)

    def split(self, positions: NDArray[np.intp]) -> list[NDArray[np.intp]]:
        return [positions[start : start + self.chunk_size] for start in range(0, len(positions), self.chunk_size)]
