"""HDF5 files."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import h5py
import numpy as np

from cvaudit.data.arrays import LazyArray
from cvaudit.errors import InputError

# h5py's default cache is too small for compressed chunks of images, which it then inflates again for every read.
_CHUNK_CACHE_BYTES = 2**27


@contextmanager
def open_hdf5(path: Path) -> Iterator[dict[str, LazyArray]]:
    """Every dataset by its path in the file, and every attribute of the root that is a list."""
    with h5py.File(path, "r", rdcc_nbytes=_CHUNK_CACHE_BYTES) as file:
        arrays: dict[str, LazyArray] = {
            key: value for key, value in file.attrs.items() if isinstance(value, np.ndarray)
        }

        def collect(name: str, _link: object) -> None:
            if isinstance(node := file.get(name), h5py.Dataset) and node.shape:
                arrays[name] = node

        file.visititems_links(collect)
        yield arrays


def require_sources(array: LazyArray) -> None:
    """HDF5 reads the part of a virtual dataset whose source file is missing as zeros, without a word."""
    if not isinstance(array, h5py.Dataset) or not array.is_virtual:
        return
    path = Path(array.file.filename)
    for name in {source.file_name for source in array.virtual_sources()} - {"."}:
        if not any(place.is_file() for place in (Path(name), path.parent / name, path.parent / Path(name).name)):
            raise InputError(f"{path}: '{array.name}' takes samples from {name}, which is missing. Put it beside.")
