"""safetensors files, and what `torch.save` or `pickle.dump` wrote."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any
from zipfile import is_zipfile

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open

from cvaudit.data.arrays import Arrays, Index, View, as_tuple, held
from cvaudit.data.dataset import reading
from cvaudit.data.labels import stored_list
from cvaudit.data.names import names_classes

_MAPPED_BYTES = 2**27
"""Pages of a memory map count towards the process's memory, so a file is mapped anew after this much is read."""
_PAGES_AROUND_BYTES = 2**16
_KINDS = {"F": "f", "I": "i", "U": "u", "C": "c"}


@contextmanager
def open_safetensors(path: Path) -> Iterator[Arrays]:
    with reading(path, SafetensorError), safe_open(path, "np") as file:
        headers = {key: (tuple((part := file.get_slice(key)).get_shape()), part.get_dtype()) for key in file.keys()}  # noqa: SIM118
        lists = {key: stored_list(text) for key, text in (file.metadata() or {}).items() if names_classes(key)}
    yield {key: names for key, names in lists.items() if names is not None} | {
        key: View(shape, _numpy_type(code), partial(_read_safetensors, path, key, "pt" if code == "BF16" else "np"))
        for key, (shape, code) in headers.items()
        if shape
    }


def _numpy_type(code: str) -> np.dtype[Any]:
    if code[1:].isdigit():
        return np.dtype(f"{_KINDS[code[0]]}{int(code[1:]) // 8}")
    return np.dtype({"BOOL": "?", "BF16": "f4"}.get(code, "V1"))


def _read_safetensors(path: Path, key: str, framework: str, index: Index) -> NDArray[Any]:
    with reading(path, SafetensorError), safe_open(path, framework) as file:
        array = file.get_slice(key)
        within = zip(as_tuple(index), array.get_shape(), strict=False)
        return as_numpy(array[tuple(slice(*part.indices(length)[:2]) for part, length in within)])


@contextmanager
def open_pickled(path: Path) -> Iterator[Arrays]:
    file = _Pickled(path)
    yield {
        key: held(value) if isinstance(value, np.ndarray) else file.view(key, value)
        for key, value in file.entries.items()
        if value.shape
    }


class _Pickled:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._load()

    def _load(self) -> None:
        from cvaudit.pickles import load_pickled

        self.entries, self._touched = dict(named_arrays(load_pickled(self._path, mmap=True))), 0

    def view(self, key: str, tensor: Any) -> View:
        return View(tuple(tensor.shape), as_numpy(tensor[:0]).dtype, partial(self._read, key))

    def _read(self, key: str, index: Index) -> NDArray[Any]:
        if self._touched > _MAPPED_BYTES and is_zipfile(self._path):  # older files cannot be mapped
            self._load()
        values = as_numpy(self.entries[key][index])
        self._touched += values.nbytes + _PAGES_AROUND_BYTES
        return held(values)


def as_numpy(value: Any) -> NDArray[Any]:
    """A tensor from any device, an array or a list. Half precision, which NumPy partly lacks, becomes single."""
    if not hasattr(value, "detach"):
        return np.asarray(value)
    wider = {"torch.bfloat16": "float", "torch.complex32": "cfloat"}.get(str(value.dtype))
    return np.asarray((getattr(value, wider)() if wider else value).numpy(force=True))


def named_arrays(value: Any, key: str = "") -> Iterator[tuple[str, Any]]:
    """The tensors and arrays in a nest of dictionaries, tuples and lists. The first two of a tuple are `x` and `y`."""
    prefix = f"{key}/" if key else ""
    if hasattr(value, "shape"):
        yield key or "array", value
    elif getattr(value, "name", "") == "torch.utils.data.dataset.TensorDataset":
        yield from named_arrays(value.state["tensors"], key)
    elif isinstance(value, Mapping):
        for name, entry in (_radioml_2016(value) or value).items():
            yield from named_arrays(entry, f"{prefix}{name}")
    elif isinstance(value, list | tuple) and value:
        if (stacked := _stacked(value)) is not None:
            yield from named_arrays(stacked, key)
        else:
            for number, entry in enumerate(value):
                yield from named_arrays(entry, prefix + ("xy"[number] if number < 2 else str(number)))


def _stacked(items: Sequence[Any]) -> Any:
    """A list with an item for each sample, as arrays with a row for each. None if the items are not alike."""
    first = items[0]
    if len({_layout(item) for item in items}) > 1:
        return None
    if isinstance(first, Mapping):
        return {name: [item[name] for item in items] for name in first}
    if isinstance(first, list | tuple) and not all(map(np.isscalar, first)):
        return tuple(map(list, zip(*items, strict=True)))
    return np.stack([as_numpy(item) for item in items]) if hasattr(first, "shape") else np.array(items)


def _layout(item: Any) -> object:
    if isinstance(item, list | tuple):
        return tuple(map(_layout, item))
    return tuple(item) if isinstance(item, Mapping) else tuple(getattr(item, "shape", ()))


def _radioml_2016(frames: Mapping[Any, Any]) -> dict[str, Any] | None:
    """Its keys are (modulation, SNR), and each holds frames shaped (2, 128): I, then Q."""
    is_keyed = all(isinstance(key, tuple) and len(key) == 2 for key in frames)
    if not frames or not is_keyed or any(np.shape(value)[1:-1] != (2,) for value in frames.values()):
        return None
    keys = sorted(frames)
    parts, counts = np.concatenate([frames[key] for key in keys]), [len(frames[key]) for key in keys]
    labels, snr = (np.repeat(column, counts) for column in zip(*keys, strict=True))
    return {"x": parts[:, 0] + 1j * parts[:, 1], "labels": labels, "snr": snr}
