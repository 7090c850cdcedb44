"""Opening a data file and finding its samples, labels and class names."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from math import prod
from pathlib import Path, PurePosixPath
from zipfile import is_zipfile

import h5py
import numpy as np

from cvaudit.config.data import DataOptions
from cvaudit.data.arrays import LazyArray
from cvaudit.data.dataset import Dataset, reading
from cvaudit.data.hdf5 import open_hdf5, require_sources
from cvaudit.data.labels import as_text, class_numbers, group_numbers
from cvaudit.data.npz import open_npz
from cvaudit.errors import InputError, suggest
from cvaudit.files import require_file

MOST_ELEMENTS = 2**26
"""In one sample: 8192 x 8192."""

_LABEL_WORDS = {"label", "labels", "y", "target", "targets", "class"}
_NOT_LABEL_WORDS = {"name", "names", "weight", "weights", "pred", "preds", "predicted", "prediction", "hat"}
_SPLIT_WORDS = {"train", "training", "val", "valid", "validation", "test", "testing"}
_GROUP_WORDS = {"group", "groups", "patient", "patients", "subject", "subjects", "scene", "scenes", "recording"}
_CLASS_NAME_KEYS = ("classes", "class_names")


@contextmanager
def open_dataset(
    options: DataOptions, class_order: Sequence[str] | None = None, any_order: bool = False
) -> Iterator[Dataset]:
    """`class_order` is the model's own class names, by which labels that are names are numbered.

    Training has no model to agree with: with `any_order`, names whose order nothing gives are numbered as sorted.
    """
    path, data_key, labels_key = options.data, options.data_key, options.labels_key
    require_file(path, "data file")
    with ExitStack() as stack:
        with reading(path):
            if h5py.is_hdf5(path):
                arrays = stack.enter_context(open_hdf5(path))
            else:
                arrays = stack.enter_context(open_npz(path)) if is_zipfile(path) else {}
            if not arrays:
                raise InputError(f"{path}: found no arrays. cvaudit reads HDF5 files and whole .npz archives.")
            dataset = _assemble(path, arrays, data_key, labels_key, class_order, any_order)
        yield dataset


def _assemble(
    path: Path,
    arrays: Mapping[str, LazyArray],
    data_key: str | None,
    labels_key: str | None,
    class_order: Sequence[str] | None,
    any_order: bool,
) -> Dataset:
    complex_keys = [key for key, array in arrays.items() if _holds_samples(array)]
    if not complex_keys and data_key is None:
        raise InputError(
            f"{path}: found no complex array of samples. Save them with a complex type, one to each row. "
            f"The file holds: {_listing(arrays, list(arrays))}."
        )
    data_key = _choose(path, arrays, data_key, complex_keys, "complex array of samples", "--data-key")
    samples = arrays[data_key]
    _check_samples(samples, f"{path}: '{data_key}'")
    require_sources(samples)

    label_keys = _label_candidates(arrays, data_key)
    labels_key = _choose(path, arrays, labels_key, label_keys, "array of labels", "--labels-key")
    count, labels = samples.shape[0], arrays[labels_key]
    if not _has_rows(labels, count):
        raise InputError(f"{path}: '{data_key}' has {count} samples, but '{labels_key}' is shaped {labels.shape}.")

    if not _is_readable(labels):
        raise InputError(f"{path}: '{labels_key}' is pickled, and loading it could run code. Save it as numbers.")

    group = PurePosixPath(data_key).parent
    keys = [str(folder / key) for folder in (group, *group.parents) for key in _CLASS_NAME_KEYS]
    named = [arrays[key] for key in keys if key in arrays and arrays[key].dtype.kind in "OSU"]
    class_names = as_text(named[0][:]) if named and _is_readable(named[0]) else None
    values = labels[:] if labels.shape[0] == count else labels[:].T
    if values.dtype.kind in "OSU":
        class_names = list(class_order or class_names or (sorted(set(as_text(values))) if any_order else [])) or None
    numbers = class_numbers(values, class_names, f"{path}: '{labels_key}'")
    named_groups = [key for key in arrays if _words(key) & _GROUP_WORDS and arrays[key].shape == (count,)]
    groups_key = next((key for key in named_groups if key != labels_key and _is_readable(arrays[key])), None)
    groups = group_numbers(arrays[groups_key][:]) if groups_key else None
    return Dataset(path, data_key, labels_key, samples, np.arange(count), numbers, class_names, groups, groups_key)


def _has_rows(labels: LazyArray, count: int) -> bool:
    return labels.shape[0] == count or labels.shape == (1, count)


def _holds_samples(array: LazyArray) -> bool:
    return array.dtype.kind == "c" and len(array.shape) >= 2


def _is_readable(array: LazyArray) -> bool:
    """What was pickled into an archive is not: unpickling can run code."""
    return not array.dtype.hasobject or isinstance(array, h5py.Dataset | np.ndarray)


def _check_samples(samples: LazyArray, where: str) -> None:
    if not _holds_samples(samples):
        raise InputError(f"{where} is {_summarise(samples)}. Samples must be complex, one to each row.")
    if prod(samples.shape) == 0:
        raise InputError(f"{where} is shaped {samples.shape}, so there is nothing to audit.")
    if prod(samples.shape[1:]) > MOST_ELEMENTS:
        raise InputError(f"{where} is shaped {samples.shape}, but one sample may have {MOST_ELEMENTS:,} elements.")


def _label_candidates(arrays: Mapping[str, LazyArray], data_key: str) -> list[str]:
    """Arrays named like labels, but never another split's. Of several, those that fit and stand beside the samples."""
    foreign = _SPLIT_WORDS - _words(data_key) if _words(data_key) & _SPLIT_WORDS else set()
    named = [
        key
        for key in arrays
        if _words(PurePosixPath(key).name) & _LABEL_WORDS and not _words(key) & (_NOT_LABEL_WORDS | foreign)
    ]
    named = [key for key in named if _has_rows(arrays[key], arrays[data_key].shape[0])] or named
    group = PurePosixPath(data_key).parent
    beside = [key for key in named if PurePosixPath(key).parent == group]
    # Labels beside other samples belong to those.
    taken = {PurePosixPath(key).parent for key, array in arrays.items() if _holds_samples(array)}
    return beside or [key for key in named if PurePosixPath(key).parent not in taken]


def _words(key: str) -> set[str]:
    return set(re.split("[^a-z]+", key.lower()))


def _choose(
    path: Path, arrays: Mapping[str, LazyArray], given: str | None, candidates: list[str], role: str, option: str
) -> str:
    if given is not None:
        if given.lstrip("/") not in arrays:
            raise InputError(f"{path}: there is no array '{given}'. {suggest(given, arrays)}")
        return given.lstrip("/")
    if len(candidates) == 1:
        return candidates[0]
    listing = _listing(arrays, candidates or list(arrays))
    if candidates:
        raise InputError(f"{path}: there is more than one {role}: {listing}. Choose with {option}.")
    raise InputError(f"{path}: found no {role}. If there is one, name it with {option}. The file holds: {listing}.")


def _listing(arrays: Mapping[str, LazyArray], keys: list[str]) -> str:
    return "; ".join(f"'{key}' ({_summarise(arrays[key])})" for key in keys[:20])


def _summarise(array: LazyArray) -> str:
    return f"{array.dtype}, shaped {array.shape}"
