"""Bringing samples from the file to the device, a bounded number at a time."""

from collections.abc import Iterator

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from cvaudit.data.dataset import Dataset

_ELEMENTS_PER_BATCH = {"cpu": 2**17, "cuda": 2**21}
_LARGEST_BATCH = 512
# A chunk is attacked as one. It is several batches long, so that batches stay full while its samples finish.
_ELEMENTS_PER_CHUNK = 2**21
_LARGEST_CHUNK = 4096
_EXAMPLES = 4


class Feed:
    def __init__(self, dataset: Dataset, device: torch.device, dtype: torch.dtype, batch_size: int | None) -> None:
        self.dataset, self.device = dataset, device
        self._dtype = np.complex128 if dtype == torch.complex128 else np.complex64
        fitting = min(_ELEMENTS_PER_BATCH[device.type] // dataset.elements, _LARGEST_BATCH)
        self.batch_size = batch_size or max(2, fitting)
        self._chunk_size = max(self.batch_size, min(_ELEMENTS_PER_CHUNK // dataset.elements, _LARGEST_CHUNK))

    def examples(self) -> Tensor:
        """A few samples from all over the file, in their stored shape."""
        positions = np.unique(np.linspace(0, len(self.dataset) - 1, _EXAMPLES, dtype=np.intp))
        return self._read(positions).view(-1, *self.dataset.sample_shape)

    def chunks(self, positions: NDArray[np.intp]) -> Iterator[tuple[NDArray[np.intp], Tensor]]:
        """Some of the positions, and their samples shaped (samples, elements)."""
        for start in range(0, len(positions), self._chunk_size):
            chunk = positions[start : start + self._chunk_size]
            yield chunk, self._read(chunk)

    def _read(self, positions: NDArray[np.intp]) -> Tensor:
        return torch.from_numpy(self.dataset.read(positions, self._dtype)).to(self.device)
