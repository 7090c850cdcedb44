"""Opening data, whatever its layout."""

import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from cvaudit.config.data import DataOptions
from cvaudit.data import names
from cvaudit.data.dataset import Dataset, reading
from cvaudit.data.formats.detect import opener_for
from cvaudit.data.formats.hdf5 import Hdf5
from cvaudit.data.formats.npy import read_npy
from cvaudit.data.formats.tensors import as_numpy
from cvaudit.data.labelling import labelled
from cvaudit.data.layouts.converted import VERSION_KEY, from_converted
from cvaudit.data.layouts.files import from_folder, from_manifest, sample_files
from cvaudit.data.layouts.prostate import from_scans, is_scan, is_scan_name
from cvaudit.data.layouts.recordings import ANNOTATIONS, from_recordings, is_recording
from cvaudit.data.layouts.s1slc import cities_in, from_cities
from cvaudit.data.layouts.single import from_arrays
from cvaudit.data.preprocessing import preprocess
from cvaudit.data.source import Source
from cvaudit.data.tables import is_table
from cvaudit.errors import InputError

_CODE = re.compile(r"(.+\.py|[\w.]{2,}):\w+")
_MOST_ARRAYS = 16
"""In a folder that is read as one file's arrays would be."""


@contextmanager
def open_dataset(
    options: DataOptions, class_order: Sequence[str] | None = None, any_order: bool = False
) -> Iterator[Dataset]:
    """`class_order` is the model's own class names, by which classes that have names are numbered.

    Training has no model to agree with: with `any_order`, the sorted order of names needs no confirming.
    """
    with open_source(options) as source:
        dataset = labelled(source, options, class_order)
        yield replace(dataset, is_order_assumed=False) if any_order else dataset


def dataset_from(
    source: Any,
    labels: Any = None,
    groups: Any = None,
    class_names: Sequence[str] | None = None,
    *,
    class_order: Sequence[str] | None = None,
    options: DataOptions | None = None,
) -> Dataset:
    """From a complex tensor or array, a pair of samples and labels, a torch Dataset or a DataLoader.

    Tensors and arrays are not copied. The others are read once, in a fixed order, into a temporary file.
    `options` declares preprocessing and the like; its `data` is only a name for messages.
    """
    from cvaudit.data.layouts.objects import arrays_of, is_shuffled

    options = options or DataOptions(data=Path("data"))
    given = {key: as_numpy(value) for key, value in (("labels", labels), ("groups", groups)) if value is not None}
    if given and is_shuffled(source):
        raise InputError(f"{options.data}: the loader shuffles, so {' and '.join(given)} cannot be matched to it.")
    changes: dict[str, Any] = {f"{key}_key": key for key in given}
    if class_names is not None:
        changes["classes"] = DataOptions.load({"data": options.data, "classes": [*map(str, class_names)]}).classes
    options = options.model_copy(update=changes)
    with ExitStack() as stack:
        found = from_arrays({**arrays_of(source, options.data), **given}, options, stack)
        return labelled(_preprocessed(found, options), options, class_order)


@contextmanager
def open_source(options: DataOptions) -> Iterator[Source]:
    """The preprocessed samples, before their labels are chosen."""
    path = options.data
    with ExitStack() as stack:
        with reading(path):
            if path.is_dir():
                source = _from_folder(options, stack)
            elif is_table(path):
                source = from_manifest(options)
            else:
                source = _preprocessed(_from_file(options, stack), options)
        if options.window and source.data_key != ANNOTATIONS:
            raise InputError(f"{path}: --window cuts only SigMF recordings. Leave it out, or use --crop.")
        yield source


def _from_file(options: DataOptions, stack: ExitStack) -> Source:
    path = options.data
    if path.suffix == ".py" or (_CODE.fullmatch(str(path)) and not path.exists()):
        from cvaudit.data.layouts.objects import arrays_of, named_object

        return from_arrays(arrays_of(named_object(path), path), options, stack)
    opener = opener_for(path)
    if is_recording(path.name) and not options.sample_axis and (source := from_recordings([path], options)):
        return source
    arrays = stack.enter_context(opener(path))
    if isinstance(arrays, Hdf5) and VERSION_KEY in arrays.file.attrs:
        return from_converted(arrays, options, stack)
    if is_scan(arrays) and not options.sample_axis:
        return replace(from_scans([path], options), contents=arrays)
    return from_arrays(arrays, options, stack, opener)


def _from_folder(options: DataOptions, stack: ExitStack) -> Source:
    folder, source = options.data, None
    files = sample_files(folder)
    if scans := [folder / file for file in files if is_scan_name(file)]:
        source = from_scans(scans, options)
    elif cities := cities_in(files):
        source = from_cities(cities, options, stack)
    elif all(map(is_recording, files)) and not options.sample_axis:
        source = from_recordings([folder / file for file in files], options)
    elif _are_arrays(files):
        source = from_arrays({file.removesuffix(".npy"): read_npy(folder / file) for file in files}, options, stack)
    return _preprocessed(source, options) if source else from_folder(files, options)


def _are_arrays(files: list[str]) -> bool:
    """Such as x_test.npy and y_test.npy."""
    is_few = len(files) <= _MOST_ARRAYS and all(file.endswith(".npy") for file in files)
    return is_few and any(
        names.is_header(key := file.removesuffix(".npy")) and names.names_labels(key) for file in files
    )


def _preprocessed(source: Source, options: DataOptions) -> Source:
    samples, steps = preprocess(source.samples, options, f"{source.path}: '{source.data_key}'")
    return replace(source, samples=samples, preprocessing=source.preprocessing + steps)
