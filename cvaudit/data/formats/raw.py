"""Row-major values at a known place in a file."""

from dataclasses import dataclass
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cvaudit.data.arrays import Index, as_tuple
from cvaudit.errors import InputError


@dataclass(frozen=True)
class RawArray:
    path: Path
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    def __post_init__(self) -> None:
        needed, size = self.offset + prod(self.shape) * self.dtype.itemsize, self.path.stat().st_size
        if size < needed:
            raise InputError(f"{self.path}: it is cut short, with {size:,} of {needed:,} bytes. Copy it again.")

    def __getitem__(self, index: Index, /) -> NDArray[Any]:
        with self.path.open("rb") as file:
            return read_raw(file, self.offset, self.shape, self.dtype, index)


def read_raw(file: Any, offset: int, shape: tuple[int, ...], dtype: np.dtype[Any], index: Index) -> NDArray[Any]:
    """No memory map is kept: every page that one has touched counts towards the process's memory."""
    rows, *others = as_tuple(index)
    if others:
        return np.array(np.memmap(file, dtype, "r", offset, shape)[index])
    first, stop, _ = rows.indices(shape[0])
    values = np.empty((stop - first, *shape[1:]), dtype)
    file.seek(offset + first * prod(shape[1:]) * dtype.itemsize)
    if file.readinto(values.reshape(-1).view(np.uint8).data) < values.nbytes:
        raise EOFError("the file has shrunk since it was opened")
    return values
