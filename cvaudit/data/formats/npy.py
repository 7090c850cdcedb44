"""NumPy's .npy files and .npz archives. `numpy.load` reads an array whole; this reads rows, compressed or not."""

import struct
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache, partial
from io import BytesIO
from pathlib import Path
from tokenize import TokenError
from typing import IO, Any
from zipfile import ZIP_STORED, ZipFile, ZipInfo

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from cvaudit.data.arrays import Arrays, Stored, Unreadable, column_major, held
from cvaudit.data.dataset import reading
from cvaudit.data.formats.compressed import SMALL_BYTES, streamed
from cvaudit.data.formats.raw import RawArray

_MOST_PICKLED_BYTES = 2**26

_Reader = Callable[[int, tuple[int, ...], np.dtype[Any]], Stored]
"""Makes an array from the length of its header, its shape and its type."""


def read_npy(path: Path) -> Stored:
    with path.open("rb") as file:
        return _array(file, path, "array", partial(RawArray, path))


@contextmanager
def open_npy(path: Path) -> Iterator[Arrays]:
    array = read_npy(path)
    yield {"array": array} if array.shape else {}


@contextmanager
def open_npz(path: Path) -> Iterator[Arrays]:
    with ZipFile(path) as archive, ExitStack() as streams:

        def member(info: ZipInfo, start: int, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Stored:
            if (
                info.compress_type == ZIP_STORED and info.file_size > SMALL_BYTES
            ):  # a small one has its checksum checked
                return RawArray(path, _content_offset(path, info) + start, shape, dtype)
            return streamed(partial(archive.open, info), streams, start, shape, dtype)

        arrays = {}
        for info in archive.infolist():
            if (key := info.filename.removesuffix(".npy")) != info.filename:
                with archive.open(info) as stream:
                    arrays[key] = _array(stream, path, key, partial(member, info))
        yield {key: array for key, array in arrays.items() if array.shape}


def _array(stream: IO[bytes], path: Path, key: str, reader: _Reader) -> Stored:
    with reading(path, TokenError):
        length = stream.read(2 if npy.read_magic(stream) == (1, 0) else 4)
        shape, is_column_major, dtype = _header(length, stream.read(int.from_bytes(length, "little")))
    if dtype.hasobject:
        reason = f"{path}: '{key}' is pickled, and loading it could run code. Save it as numbers, or `.astype(str)`."
        values = _plain_objects(stream) if shape else None
        return Unreadable(shape, dtype, reason) if values is None else held(values)
    if is_column_major:
        return column_major(reader(stream.tell(), shape[::-1], dtype))
    return reader(stream.tell(), shape, dtype)


def _plain_objects(stream: IO[bytes]) -> NDArray[Any] | None:
    """A column of text or numbers, as pandas gives it. Nothing in the pickle is run."""
    from cvaudit.pickles import unpickled

    try:
        objects = unpickled(stream.read(_MOST_PICKLED_BYTES))
        items = ["" if item is None or item != item else item for item in objects.flat]
    except Exception:  # whatever else it is, it matters only if it is needed
        return None
    return np.array(items).reshape(objects.shape) if all(map(np.isscalar, items)) else None


@lru_cache(maxsize=16)
def _header(length: bytes, text: bytes) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    """Parsing one takes longer than reading a small sample, and the files of a folder have the same."""
    return (npy.read_array_header_1_0 if len(length) == 2 else npy.read_array_header_2_0)(BytesIO(length + text))


def _content_offset(path: Path, info: ZipInfo) -> int:
    """A member's own header has 30 bytes, the last four of which give the lengths of two fields that follow."""
    with path.open("rb") as file:
        file.seek(info.header_offset + 26)
        return info.header_offset + 30 + int(sum(struct.unpack("<HH", file.read(4))))
