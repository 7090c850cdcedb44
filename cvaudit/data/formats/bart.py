"""BART's pairs of files: sizes in a .hdr, and column-major complex64 values in a .cfl."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from cvaudit.data.arrays import Arrays, column_major
from cvaudit.data.formats.raw import RawArray
from cvaudit.errors import InputError


@contextmanager
def open_bart(path: Path) -> Iterator[Arrays]:
    header, values = path.with_suffix(".hdr"), path.with_suffix(".cfl")
    if not (values if path == header else header).exists():
        raise InputError(f"{path}: BART data needs both {header.name} and {values.name}. Put them side by side.")
    sizes = [int(size) for size in header.read_bytes().partition(b"# Dimensions")[2].partition(b"#")[0].split()]
    if not sizes:
        raise InputError(f"{header}: found no sizes after '# Dimensions'. Is it a BART header?")
    while len(sizes) > 1 and sizes[-1] == 1:  # BART pads to 16 axes
        sizes.pop()
    yield {"array": column_major(RawArray(values, 0, tuple(sizes[::-1]), np.dtype("<c8")))}
