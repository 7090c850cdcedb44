"""HDF5 files."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from cvaudit.data.arrays import Stored, Unreadable, held
from cvaudit.data.labels import stored_list
from cvaudit.data.names import names_classes, names_labels
from cvaudit.files import replacing

# h5py's default cache is too small for compressed chunks of images, which it then inflates again for every read.
_CHUNK_CACHE_BYTES = 2**27


class Hdf5(Mapping[str, Stored]):
    """Every dataset by its path in the file, the root's attributes that are lists, and the labels' class names.

    The file is searched only if it is listed, since that costs more than reading a small sample from it.
    """

    def __init__(self, file: h5py.File) -> None:
        self.file = file
        self._opened: dict[str, Stored] = {}

    def __getitem__(self, key: str) -> Stored:
        if key not in self._opened:
            node = self.file.get(key)
            if isinstance(node, h5py.Dataset) and node.shape:
                self._opened[key] = _checked(node)
            elif (value := self._attribute(key)) is not None:
                self._opened[key] = held(value)
        return self._opened[key]

    def _attribute(self, key: str) -> NDArray[Any] | None:
        path, _, name = key.rpartition("/")
        value = None if (owner := self.file.get(path or "/")) is None else owner.attrs.get(name)
        return stored_list(value) if names_classes(key) or isinstance(value, np.ndarray) else None

    def __iter__(self) -> Iterator[str]:
        return iter(self._keys)

    def __len__(self) -> int:
        return len(self._keys)

    @cached_property
    def _keys(self) -> list[str]:
        names = list(self.file.attrs)
        self.file.visit_links(names.append)
        labels = [name for name in names if names_labels(name) and self.file.get(name) is not None]
        names += [f"{path}/{name}" for path in labels for name in self.file[path].attrs if names_classes(name)]
        # MATLAB keeps the contents of its cells, which may be millions, under "#refs#".
        return [name for name in dict.fromkeys(names) if not name.startswith("#") and name in self]


@contextmanager
def open_hdf5(path: Path) -> Iterator[Hdf5]:
    with h5py.File(path, "r", rdcc_nbytes=_CHUNK_CACHE_BYTES) as file:
        yield Hdf5(file)


def _checked(array: h5py.Dataset) -> Any:
    """HDF5 reads the part of a virtual dataset whose source file is missing as zeros, without a word."""
    try:
        _ = array.dtype
    except TypeError as error:
        reason = f"{array.file.filename}: '{array.name}' has a type that h5py cannot read ({error})."
        return Unreadable(array.shape, np.dtype("V1"), reason)
    if array.is_virtual:
        path = Path(array.file.filename)
        for name in {source.file_name for source in array.virtual_sources()} - {"."}:
            if not any(place.is_file() for place in (Path(name), path.parent / name, path.parent / Path(name).name)):
                reason = f"{path}: '{array.name}' takes samples from {name}, which is missing. Put it beside."
                return Unreadable(array.shape, array.dtype, reason)
    return array


@contextmanager
def replacing_hdf5(path: Path) -> Iterator[h5py.File]:
    """Writes through a Python file, without a cache: on a full disk, HDF5's own driver crashes the process."""
    with replacing(path) as scratch, scratch.open("w+b") as stream, h5py.File(stream, "w", rdcc_nbytes=0) as file:
        yield file
