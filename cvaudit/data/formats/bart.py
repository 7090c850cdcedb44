"""BART's pairs of files: sizes in a .hdr, and column-major complex64 values in a .cfl."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from cvaudit.data.arrays import Arrays, column_major
from cvaudit.data.formats.raw import RawArray
from cvaudit.errors import InputError

_HEADER_BYTES = 2**12


@contextmanager
def open_bart(path: Path) -> Iterator[Arrays]:
    header, values = (path, path.with_suffix(".cfl")) if path.suffix == ".hdr" else (path.with_suffix(".hdr"), path)
    try:
        with header.open("rb", buffering=0) as file:
            shape = _stored_shape(file.read(_HEADER_BYTES))
        stored = RawArray(values, 0, shape, np.dtype("<c8"))
    except FileNotFoundError as error:
        raise InputError(f"{path}: BART data needs {header.name} and {values.name} side by side.") from error
    if not shape:
        raise InputError(f"{header}: found no sizes after '# Dimensions'. Is it a BART header?")
    yield {"array": column_major(stored)}


def _stored_shape(header: bytes) -> tuple[int, ...]:
    sizes = header.partition(b"# Dimensions")[2].partition(b"#")[0].split()
    while len(sizes) > 1 and sizes[-1] == b"1":  # BART pads to 16 axes
        sizes.pop()
    return tuple(map(int, reversed(sizes)))
