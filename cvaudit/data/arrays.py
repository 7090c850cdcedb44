"""What every file format provides: named arrays that are read a few rows at a time. And views of them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from cvaudit.errors import InputError

Index = slice | tuple[slice, ...]


class LazyArray(Protocol):
    """What a read returns is the caller's to change, unless it is marked read-only."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> np.dtype[Any]: ...

    def __getitem__(self, rows: slice, /) -> NDArray[Any]: ...


class Stored(LazyArray, Protocol):
    """An array as a file has it. Which axis counts the samples is still open, so it can be sliced along any."""

    def __getitem__(self, index: Index, /) -> NDArray[Any]: ...


Arrays = Mapping[str, Stored]


@dataclass(frozen=True)
class View:
    """An array that a function reads."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    read: Callable[[Any], NDArray[Any]]

    def __getitem__(self, index: Index, /) -> NDArray[Any]:
        return self.read(index)


@dataclass(frozen=True)
class Unreadable:
    """An array that is an error only if it is needed."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    reason: str

    def __getitem__(self, index: Index, /) -> NDArray[Any]:
        raise InputError(self.reason)


@dataclass(frozen=True)
class Permuted:
    """As `numpy.transpose`."""

    stored: Stored
    order: tuple[int, ...]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.stored.shape[axis] for axis in self.order)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.stored.dtype

    def __getitem__(self, index: Index, /) -> NDArray[Any]:
        if index == slice(None):
            return self.stored[index].transpose(self.order)
        by_axis = dict(zip(self.order, as_tuple(index), strict=False))
        last = max((axis for axis, part in by_axis.items() if part != slice(None)), default=0)
        return self.stored[tuple(by_axis.get(axis, slice(None)) for axis in range(last + 1))].transpose(self.order)


def as_tuple(index: Index) -> tuple[slice, ...]:
    return index if isinstance(index, tuple) else (index,)


def held(values: NDArray[Any]) -> NDArray[Any]:
    """A read-only view, so that whoever is given rows of an array in memory copies them first."""
    view = values.view()
    view.flags.writeable = False
    return view


def column_major(stored: Stored) -> Permuted:
    """The array that MATLAB or Fortran meant, from the one that a row-major reader sees."""
    return Permuted(stored, tuple(reversed(range(len(stored.shape)))))


def moved(stored: Stored, source: int, destination: int) -> Stored:
    """As `numpy.moveaxis`."""
    order = list(range(len(stored.shape)))
    axis = order.pop(source)
    order.insert(destination % len(stored.shape), axis)
    return stored if order == sorted(order) else Permuted(stored, tuple(order))


def one_sample(stored: Stored) -> View:
    return View((1, *stored.shape), stored.dtype, lambda rows: stored[:][None][rows])


def joined(arrays: Sequence[LazyArray]) -> View:
    """The rows of each array after those of the one before."""
    starts = np.cumsum([0, *(array.shape[0] for array in arrays)]).tolist()

    def read(rows: slice) -> NDArray[Any]:
        first, stop, _ = rows.indices(starts[-1])
        touched = range(int(np.searchsorted(starts, first, "right")) - 1, int(np.searchsorted(starts, stop)))
        parts = [arrays[n][max(0, first - starts[n]) : min(stop, starts[n + 1]) - starts[n]] for n in touched]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    return View((starts[-1], *arrays[0].shape[1:]), np.result_type(*{array.dtype for array in arrays}), read)


def row_by_row(shape: tuple[int, ...], dtype: np.dtype[Any], read_row: Callable[[int], NDArray[Any]]) -> View:
    def read(rows: slice) -> NDArray[Any]:
        numbers = range(*rows.indices(shape[0]))
        values = np.empty((len(numbers), *shape[1:]), dtype)
        for place, row in enumerate(numbers):
            values[place] = read_row(row)
        return values

    return View(shape, dtype, read)


def summarise(array: LazyArray) -> str:
    dtype = array.dtype
    kind = f"{dtype[0]} {'/'.join(dtype.names)}" if dtype.names else "text" if dtype.kind in "OSU" else dtype
    return f"{kind}, shaped {tuple(array.shape)}"


def listing(arrays: Mapping[str, LazyArray], keys: Sequence[str] | None = None) -> str:
    keys = list(arrays) if keys is None else keys
    more = f"; and {len(keys) - 20} more" if len(keys) > 20 else ""
    return "; ".join(f"'{key}' ({summarise(arrays[key])})" for key in keys[:20]) + more
