"""MSTAR chips: a Phoenix text header, then all magnitudes, then all phases."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cvaudit.data.arrays import Arrays, Index, View
from cvaudit.data.formats.raw import RawArray
from cvaudit.errors import InputError

_HEADER_BYTES = 2**13
_SIZES = re.compile(rb"\n(PhoenixHeaderLength|PhoenixSigSize|native_header_length|NumberOf[RC]\w+) *= *(\d+)")


@contextmanager
def open_mstar(path: Path) -> Iterator[Arrays]:
    with path.open("rb") as file:
        sizes = {name.decode(): int(value) for name, value in _SIZES.findall(file.read(_HEADER_BYTES))}
    rows, columns = sizes["NumberOfRows"], sizes["NumberOfColumns"]
    start = sizes["PhoenixHeaderLength"] + sizes.get("native_header_length", 0)
    if sizes.get("PhoenixSigSize") == start + 4 * rows * columns:
        raise InputError(f"{path}: this MSTAR file has 2-byte values, whose scale cvaudit does not know. Use chips.")
    planes = RawArray(path, start, (2, rows, columns), np.dtype(">f4"))

    def read(index: Index) -> NDArray[Any]:
        magnitude, phase = planes[:].astype(np.float32)
        image = np.empty((rows, columns), np.complex64)
        image.real, image.imag = magnitude * np.cos(phase), magnitude * np.sin(phase)
        return image[index]

    yield {"image": View((rows, columns), np.dtype(np.complex64), read)}
