"""The HDF5 file that `cvaudit convert` writes."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np

from cvaudit.config.data import DataOptions
from cvaudit.data import names
from cvaudit.data.arrays import Unreadable
from cvaudit.data.columns import is_vector, related, values_of
from cvaudit.data.dataset import Dataset
from cvaudit.data.formats.hdf5 import Hdf5, replacing_hdf5
from cvaudit.data.labels import as_text, is_text
from cvaudit.data.layouts.single import from_arrays
from cvaudit.data.source import Source
from cvaudit.errors import InputError

VERSION_KEY, VERSION = "cvaudit_data_format", 1
_TEXT = h5py.string_dtype()


def write_converted(path: Path, dataset: Dataset, source: Source, advance: Callable[[float], None]) -> None:
    """`advance` is told of each further share of the work."""
    dtype = np.complex64 if dataset.array.dtype.itemsize == 8 else np.complex128
    with replacing_hdf5(path) as file:
        file.attrs[VERSION_KEY], file.attrs["is_order_assumed"] = VERSION, dataset.is_order_assumed
        file.attrs["preprocessing"] = np.array(dataset.preprocessing, _TEXT)
        images = file.create_dataset("images", (len(dataset), *dataset.sample_shape), dtype)
        for start, samples in dataset.sound_parts(dtype):
            images[start : start + len(samples)] = samples.reshape(-1, *dataset.sample_shape)
            advance(len(samples) / len(dataset))
        if dataset.labels_key:
            file["labels"] = dataset.labels
        if dataset.class_names:
            file["classes"] = np.array(dataset.class_names, _TEXT)
        if dataset.groups is not None:
            file["groups"] = dataset.groups
        count = source.samples.shape[0]
        for key in related(source.columns, source.data_key):
            column = source.columns[key]
            is_plain = not isinstance(column, Unreadable) and column.dtype.kind not in "cVMm"
            if is_plain and is_vector(column, count) and not names.names_classes(key):
                values = values_of(source.columns, key, count, source.path)[dataset.ids]
                name = key.removeprefix("columns/").replace("/", ".")
                file[f"columns/{name}"] = np.array(values.tolist(), _TEXT) if is_text(values) else values


def from_converted(arrays: Hdf5, options: DataOptions, stack: ExitStack) -> Source:
    attributes = arrays.file.attrs
    if (version := attributes[VERSION_KEY]) != VERSION:
        raise InputError(f"{options.data}: a newer cvaudit wrote it, in format {version}. Upgrade cvaudit.")
    known = {"data_key": options.data_key or "images", "sample_axis": options.sample_axis or "first"}
    source = from_arrays(arrays, options.model_copy(update=known), stack)
    return replace(
        source,
        label_keys=source.label_keys if options.labels else ["labels"] if "labels" in arrays else [],
        preprocessing=tuple(as_text(attributes["preprocessing"])),
        is_order_assumed=bool(attributes["is_order_assumed"]),
    )
