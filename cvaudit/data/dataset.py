"""The one dataset type that every format is read into."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from math import prod
from pathlib import Path
from typing import Any
from zipfile import BadZipFile
from zlib import error as ZlibError

import numpy as np
from numpy.typing import DTypeLike, NDArray

from cvaudit.data.arrays import LazyArray
from cvaudit.errors import InputError, describe


@dataclass(frozen=True)
class Dataset:
    """Labelled complex samples. The labels are in memory; the samples stay in the file until they are read."""

    path: Path
    data_key: str
    labels_key: str
    array: LazyArray
    ids: NDArray[np.int64]
    """The rows of `array` that are in the dataset, in rising order."""
    labels: NDArray[np.int64]
    """One for each id."""
    class_names: list[str] | None = None
    groups: NDArray[np.int64] | None = None
    """One for each id: the number of its patient, scene or recording, in order of first appearance."""
    groups_key: str | None = None
    preprocessing: tuple[str, ...] = ()
    """What was done to the stored values, in order."""

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def sample_shape(self) -> tuple[int, ...]:
        return tuple(self.array.shape[1:])

    @property
    def elements(self) -> int:
        return prod(self.sample_shape)

    def name_of(self, position: int) -> str:
        """How a message refers to a sample."""
        return f"sample {self.ids[position]}"

    def read(self, positions: slice | NDArray[np.intp], dtype: DTypeLike) -> NDArray[Any]:
        """The samples at some rising positions, as a new array shaped (samples, elements)."""
        ids = self.ids[positions]
        runs = np.split(ids, np.flatnonzero(np.diff(ids) > 1) + 1)
        samples = np.empty((len(ids), *self.sample_shape), dtype)
        with reading(self.path), np.errstate(over="ignore"):
            np.concatenate([self.array[int(run[0]) : int(run[-1]) + 1] for run in runs], out=samples)
        return samples.reshape(len(ids), -1)

    def subset(self, size: int, seed: int) -> "Dataset":
        """A random subset in which every class keeps its share, since files are often sorted by class."""
        if size >= len(self):
            return self
        shuffled = np.random.default_rng(seed).permutation(len(self))
        by_class = shuffled[np.argsort(self.labels[shuffled], kind="stable")]
        chosen = np.sort(by_class[(2 * np.arange(size) + 1) * len(self) // (2 * size)])
        return self.at(chosen)

    def at(self, positions: NDArray[np.intp]) -> "Dataset":
        """The samples at some rising positions."""
        groups = None if self.groups is None else self.groups[positions]
        return replace(self, ids=self.ids[positions], labels=self.labels[positions], groups=groups)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Report what the format libraries raise on a damaged file."""
    try:
        yield
    except (OSError, ValueError, EOFError, RuntimeError, KeyError, BadZipFile, ZlibError) as error:
        raise InputError(f"{path}: cannot read the data ({describe(error)}). Is it damaged or cut short?") from error
