"""NumPy .npz archives. `numpy.load` reads a member whole; this streams its rows, compressed or not."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import cached_property, partial
from math import prod
from pathlib import Path
from typing import IO, Any
from zipfile import ZipFile

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from cvaudit.data.arrays import LazyArray

_SKIP_BYTES = 2**20


@contextmanager
def open_npz(path: Path) -> Iterator[dict[str, LazyArray]]:
    with ZipFile(path) as archive, ExitStack() as streams:
        names = [name for name in archive.namelist() if name.endswith(".npy")]
        members = {name: streams.enter_context(closing(_Member(partial(archive.open, name)))) for name in names}
        yield {name.removesuffix(".npy"): member for name, member in members.items() if member.shape}


class _Member:
    """Reading rows in rising order costs one pass; going back starts the stream again."""

    def __init__(self, open_stream: Callable[[], IO[bytes]]) -> None:
        self._open = open_stream
        self._stream = stream = open_stream()
        read_header = npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
        self.shape, self._column_major, self.dtype = read_header(stream)
        self._start = stream.tell()

    def __getitem__(self, rows: slice, /) -> NDArray[Any]:
        if self._column_major or self.dtype.hasobject:
            return self._whole[rows]
        first, stop, _ = rows.indices(self.shape[0])
        row_bytes = prod(self.shape[1:]) * self.dtype.itemsize
        self._go_to(self._start + first * row_bytes)
        values = np.frombuffer(self._stream.read((stop - first) * row_bytes), self.dtype)
        return values.reshape(stop - first, *self.shape[1:])

    def _go_to(self, position: int) -> None:
        """`seek` loses its place in an uncompressed member on some versions of Python, so this reads its way there."""
        if position < self._stream.tell():
            self._stream.close()
            self._stream = self._open()
        while (gap := position - self._stream.tell()) and self._stream.read(min(gap, _SKIP_BYTES)):
            pass

    def close(self) -> None:
        self._stream.close()

    @cached_property
    def _whole(self) -> NDArray[Any]:
        """Column-major rows are scattered through the member; NumPy refuses pickled objects with a reason."""
        self._go_to(0)
        return npy.read_array(self._stream, allow_pickle=False)
