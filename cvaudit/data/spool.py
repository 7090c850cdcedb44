"""Keeping samples that are costly to make or to reach, on disk so that memory does not grow with the dataset."""

import weakref
from collections.abc import Callable, Sequence
from functools import cache
from itertools import product
from math import prod
from tempfile import TemporaryFile, gettempdir
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cvaudit.data.arrays import Stored, View, held
from cvaudit.data.formats.raw import read_raw
from cvaudit.errors import InputError

_SLAB_BYTES = 2**25


class Spool:
    """A temporary file without a name, so that nothing is left however the process ends."""

    def __init__(self) -> None:
        self._file = TemporaryFile(prefix="cvaudit-")  # noqa: SIM115
        self.size = 0
        weakref.finalize(self, self._file.close)

    def append(self, values: NDArray[Any] | bytes) -> int:
        """Returns their offset."""
        offset = self._file.seek(self.size)
        try:
            self.size += self._file.write(values if isinstance(values, bytes) else np.ascontiguousarray(values).data)
            self._file.flush()
        except OSError as error:
            raise InputError(f"{gettempdir()}: cannot keep samples there ({error.strerror}). Set TMPDIR.") from error
        return offset

    def array(self, offset: int, shape: tuple[int, ...], dtype: np.dtype[Any]) -> View:
        return View(shape, dtype, lambda index: read_raw(self._file, offset, shape, dtype, index))


def made_once(make_row: Callable[[int], NDArray[Any]]) -> Callable[[int], NDArray[Any]]:
    spool = Spool()

    @cache
    def kept(row: int) -> View:
        values = make_row(row)
        return spool.array(spool.append(values), values.shape, values.dtype)

    return lambda row: kept(row)[:]


def regrouped(samples: Stored, axes: Sequence[int]) -> View:
    """For a file that is ordered by these other `axes` first, so that each sample is spread all over it.

    The first read copies it in one pass, slab by slab. A sample is then one piece of each slab.
    """
    cuts, size = [[slice(None)] for _ in samples.shape], prod(samples.shape) * samples.dtype.itemsize
    for axis in axes:
        if size > _SLAB_BYTES:
            size //= samples.shape[axis]
            step = max(1, _SLAB_BYTES // size)
            cuts[axis] = [slice(start, start + step) for start in range(0, samples.shape[axis], step)]
    places = list(product(*cuts))

    @cache
    def slabs() -> list[Stored]:
        if len(places) == 1:
            return [held(samples[:])]
        spool = Spool()
        return [spool.array(spool.append(part), part.shape, part.dtype) for part in map(samples.__getitem__, places)]

    def read(rows: slice) -> NDArray[Any]:
        if len(places) == 1:
            return slabs()[0][rows]
        values = np.empty((len(range(samples.shape[0])[rows]), *samples.shape[1:]), samples.dtype)
        for place, slab in zip(places, slabs(), strict=True):
            values[place] = slab[rows]
        return values

    return View(samples.shape, samples.dtype, read)
