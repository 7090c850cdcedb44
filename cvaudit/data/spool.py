"""Keeping samples that are costly to make or to reach, on disk so that memory does not grow with the dataset."""

import weakref
from collections.abc import Callable
from functools import cache
from math import prod
from tempfile import TemporaryFile, gettempdir
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cvaudit.data.arrays import Index, Stored, View, held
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


def regrouped(samples: Stored, axis: int) -> View:
    """For a file that is ordered by another `axis` than the samples', so that each sample is spread all over it.

    The first read copies it in one pass, in slabs along that axis. A sample is then one piece of each slab.
    """
    length = samples.shape[axis]
    step = max(1, _SLAB_BYTES * length // max(1, prod(samples.shape) * samples.dtype.itemsize))

    @cache
    def slabs() -> list[Stored]:
        if step >= length:
            return [held(samples[:])]
        spool = Spool()
        parts = (samples[(*[slice(None)] * axis, slice(start, start + step))] for start in range(0, length, step))
        return [spool.array(spool.append(part), part.shape, part.dtype) for part in parts]

    def read(rows: Index) -> NDArray[Any]:
        return slabs()[0][rows] if step >= length else np.concatenate([slab[rows] for slab in slabs()], axis)

    return View(samples.shape, samples.dtype, read)
