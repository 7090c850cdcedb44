"""The one dataset type that every format is read into."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import pairwise
from math import prod
from pathlib import Path
from threading import RLock
from typing import Any
from zipfile import BadZipFile
from zlib import error as ZlibError

import numpy as np
from numpy.typing import DTypeLike, NDArray

from cvaudit.data.arrays import LazyArray
from cvaudit.errors import InputError, describe

_DAMAGE = (OSError, ValueError, EOFError, RuntimeError, KeyError, BadZipFile, ZlibError)
_ELEMENTS_PER_PART = 2**20
_ELEMENTS_TO_PASS_OVER = 2**13
_READING = RLock()
"""Readers keep their place in a file, so threads take turns."""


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
    name_of_row: Callable[[int], str] = "sample {}".format
    is_order_assumed: bool = False
    """Nothing gave the order of the classes, so it needs `classes.confirm_order` before a model is judged by it."""
    are_rows_adjacent: bool = False
    """They lie in one array, so that a few unwanted ones cost less than a further read."""

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def sample_shape(self) -> tuple[int, ...]:
        return tuple(self.array.shape[1:])

    @property
    def elements(self) -> int:
        return prod(self.sample_shape)

    def name_of(self, position: int) -> str:
        """How a message refers to a sample: by its row, its own file, or its file and slice."""
        return self.name_of_row(int(self.ids[position]))

    def read(self, positions: slice | NDArray[np.intp], dtype: DTypeLike) -> NDArray[Any]:
        """The samples at some rising positions, as a new array shaped (samples, elements)."""
        ids = self.ids[positions]
        with _READING, reading(self.path), np.errstate(over="ignore", invalid="ignore"):
            if len(ids) and ids[-1] - ids[0] == len(ids) - 1:
                samples = np.require(self.array[int(ids[0]) : int(ids[-1]) + 1], dtype, ["C", "W", "A", "E"])
            else:
                samples = np.empty((len(ids), *self.sample_shape), dtype)
                for start, stop in self._stretches(ids):
                    rows = self.array[int(ids[start]) : int(ids[stop - 1]) + 1]
                    samples[start:stop] = rows if len(rows) == stop - start else rows[ids[start:stop] - ids[start]]
        return samples.reshape(len(ids), self.elements)

    def _stretches(self, ids: NDArray[np.int64]) -> Iterator[tuple[int, int]]:
        """The positions among `ids` at which each read starts and stops."""
        gaps = np.diff(ids) - 1
        is_cut = gaps > _ELEMENTS_TO_PASS_OVER // self.elements * self.are_rows_adjacent
        is_cut |= np.diff(ids // max(1, _ELEMENTS_PER_PART // self.elements)) > 0
        return pairwise([0, *(np.flatnonzero(is_cut) + 1).tolist(), len(ids)] if len(ids) else [])

    def sound_parts(self, dtype: DTypeLike) -> Iterator[tuple[int, NDArray[Any]]]:
        """All samples, a few at a time, each part with its first position. Refuses NaN and infinity."""
        size = max(1, _ELEMENTS_PER_PART // self.elements)
        for start in range(0, len(self), size):
            samples = self.read(slice(start, start + size), dtype)
            if not (is_finite := np.isfinite(samples.view(samples.real.dtype)).all(1)).all():
                name = self.name_of(start + int(is_finite.argmin()))
                raise InputError(f"{self.path}: {name} holds NaN or infinity. Repair or remove it.")
            yield start, samples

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


class Undecided(InputError):
    """Nothing is wrong with the data, but it takes an option to say how it is read."""

    def __init__(self, message: str, readings: Sequence[dict[str, Any]] = ()) -> None:
        super().__init__(message)
        self.readings = readings
        """Options that would each decide it."""


@contextmanager
def reading(path: Path, *errors: type[Exception]) -> Iterator[None]:
    """Report what the format libraries raise on a damaged file: Python's usual exceptions, and these `errors`."""
    expected: tuple[type[Exception], ...] = (*_DAMAGE, *errors)
    try:
        yield
    except expected as error:
        raise InputError(f"{path}: cannot read the data ({describe(error)}). Is it damaged or cut short?") from error
