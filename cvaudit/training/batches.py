"""Batches from a dataset of any size. One that is small enough is read once."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from cvaudit.data.ahead import one_ahead
from cvaudit.data.dataset import Dataset

_ELEMENTS_PER_CHUNK = 2**27
"""1 GiB. A larger dataset is read a chunk at a time in every epoch, and the next chunk meanwhile."""
_RUNS_PER_CHUNK = 1024
"""A chunk is made of runs of neighbours from all over the file: files are slow to seek in, and often sorted."""


class Batches:
    def __init__(self, dataset: Dataset, shape: tuple[int, ...], size: int, device: torch.device) -> None:
        self.dataset, self._shape, self._size, self._device = dataset, shape, min(size, len(dataset)), device
        self._chunk_size = max(1, _ELEMENTS_PER_CHUNK // dataset.elements // size) * size

    def __len__(self) -> int:
        """Of a shuffled epoch."""
        return len(self.dataset) // self._size

    def shuffled(self, generator: np.random.Generator) -> Iterator[tuple[Tensor, Tensor]]:
        """Samples and labels. A few are left out, as a short batch would upset batch norms."""
        runs = np.arange(len(self.dataset)) // max(1, self._chunk_size // _RUNS_PER_CHUNK)
        order = np.argsort(generator.permutation(runs[-1] + 1)[runs], kind="stable")
        for samples, labels in self._chunks(order):
            rows = torch.from_numpy(generator.permutation(len(labels))).to(self._device)
            for batch in rows.split(self._size)[: len(rows) // self._size]:
                yield samples[batch], labels[batch]

    def in_order(self) -> Iterator[tuple[Tensor, Tensor]]:
        for samples, labels in self._chunks(np.arange(len(self.dataset))):
            yield from zip(samples.split(self._size), labels.split(self._size), strict=True)

    def _chunks(self, order: NDArray[np.intp]) -> Iterator[tuple[Tensor, Tensor]]:
        if len(order) <= self._chunk_size:
            yield self._whole
            return
        yield from one_ahead(map(self._read, np.split(order, range(self._chunk_size, len(order), self._chunk_size))))

    @cached_property
    def _whole(self) -> tuple[Tensor, Tensor]:
        return self._read(np.arange(len(self.dataset)))

    def _read(self, positions: NDArray[np.intp]) -> tuple[Tensor, Tensor]:
        rising = np.sort(positions)
        samples, labels = self.dataset.read(rising, np.complex64).reshape(-1, *self._shape), self.dataset.labels[rising]
        return torch.from_numpy(samples).to(self._device), torch.from_numpy(labels).to(self._device)
