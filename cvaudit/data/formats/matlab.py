"""MATLAB files. Arrays have the shapes that MATLAB shows, and a struct's fields are `struct/field`."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from cvaudit.data.arrays import Arrays, Stored, Unreadable, column_major, held
from cvaudit.data.dataset import reading
from cvaudit.data.formats.hdf5 import open_hdf5


@contextmanager
def open_matlab5(path: Path) -> Iterator[Arrays]:
    """Versions 5 to 7, which SciPy reads whole. MATLAB limits each of their variables to 2 GB."""
    from scipy.io.matlab import MatReadError, loadmat

    with reading(path, MatReadError, TypeError, IndexError):
        variables = loadmat(str(path), appendmat=False)
    yield dict(entry for key, value in variables.items() if key[0] != "_" for entry in _entries(path, key, value))


def _entries(path: Path, key: str, value: Any) -> Iterator[tuple[str, Stored]]:
    if type(value) is not np.ndarray:
        yield key, _opaque(path, key)
    elif value.dtype.names:
        for field in value.dtype.names:
            yield from _entries(path, f"{key}/{field}", value[field].item() if value.size == 1 else value[field])
    elif value.dtype.hasobject:
        yield key, _stack(path, key, list(value.ravel("F")))
    else:
        yield key, held(np.char.rstrip(value) if value.dtype.kind == "U" else value)


@contextmanager
def open_matlab73(path: Path) -> Iterator[Arrays]:
    """Version 7.3 is HDF5 with the axes reversed."""
    with open_hdf5(path) as stored:
        yield {key: _decode(path, key, node) for key, node in stored.items() if isinstance(node, h5py.Dataset)}


def _decode(path: Path, key: str, node: h5py.Dataset) -> Stored:
    kind = node.attrs.get("MATLAB_class", b"")
    if "MATLAB_object_decode" in node.attrs:
        return _opaque(path, key)
    if "MATLAB_empty" in node.attrs:
        return np.empty(0)
    if kind in (b"char", "char"):
        return np.array([row.astype("<u2").tobytes().decode("utf-16-le").rstrip() for row in node[:].T])
    if h5py.check_dtype(ref=node.dtype):
        cells = map(partial(_cell, path, key), map(node.file.__getitem__, node[:].ravel()))
        return _stack(path, key, list(cells))
    return column_major(node)


def _cell(path: Path, key: str, node: object) -> NDArray[Any] | None:
    array = _decode(path, key, node) if isinstance(node, h5py.Dataset) else None
    return None if array is None or isinstance(array, Unreadable) else array[:]


def _stack(path: Path, key: str, cells: list[Any]) -> Stored:
    """A cell array, or one field of a struct array, with a row for each cell."""
    plain = all(type(cell) is np.ndarray and not cell.dtype.hasobject for cell in cells)
    if not plain or len({(cell.shape, cell.dtype.kind == "U") for cell in cells}) != 1:
        return Unreadable((len(cells),), np.dtype(object), f"{path}: the cells of '{key}' differ in shape or type.")
    return held(np.stack(cells))


def _opaque(path: Path, key: str) -> Unreadable:
    reason = f"{path}: '{key}' is an object that only MATLAB can read. Save it with double(), full() or cellstr()."
    return Unreadable((1,), np.dtype(object), reason)
