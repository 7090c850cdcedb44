"""All samples in one array, among others or with a file of labels."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np

from cvaudit.config.data import DataOptions
from cvaudit.data import names
from cvaudit.data.arrays import Arrays, Permuted, Stored, moved, one_sample
from cvaudit.data.columns import has_rows, label_candidates, related
from cvaudit.data.dataset import Undecided, reading
from cvaudit.data.formats.detect import COLUMN_MAJOR, SINGLE_IMAGES, Opener, opener_for
from cvaudit.data.joining import in_sample_order
from cvaudit.data.labels import as_numbers, looks_like_labels
from cvaudit.data.parts import as_channels, choose_samples, complex_keys, parts_of
from cvaudit.data.source import Source
from cvaudit.data.spool import regrouped
from cvaudit.data.tables import Table, is_table, read_table

_RADIOML_2018 = (
    "OOK 4ASK 8ASK BPSK QPSK 8PSK 16PSK 32PSK 16APSK 32APSK 64APSK 128APSK 16QAM 32QAM 64QAM 128QAM 256QAM "
    "AM-SSB-WC AM-SSB-SC AM-DSB-WC AM-DSB-SC FM GMSK OQPSK"
)
"""In the order that its users have established. That of the dataset's own classes.txt is wrong."""


def from_arrays(arrays: Arrays, options: DataOptions, stack: ExitStack, opener: Opener | None = None) -> Source:
    path = options.data
    is_single = options.sample_axis == "none" or opener in SINGLE_IMAGES
    known = (
        None if is_single or options.data_key or options.labels or options.split else _only_labelled(arrays, options)
    )
    key, channels = choose_samples(arrays, options, path, least_axes=1 if is_single else 2, key=known)
    shape, stored = channels[0].shape, arrays[parts_of(arrays, key)[0]]
    columns = _beside(arrays, key)
    beside = {name: columns[name] for name in reversed(related(columns, key))}
    given = _label_file(options.labels, beside, {shape[0], shape[-1], 1}, stack) if options.labels else None

    def candidates(count: int) -> list[str]:
        if given is None:
            return label_candidates(columns, key, count)
        return label_candidates(given, key, count) or (list(given) if len(given) == 1 else [])

    def fits(count: int) -> bool:
        every = {**arrays, **(given or {})}
        keys = [names.key_for(options.labels_key, every, path)] if options.labels_key else candidates(count)
        return any(has_rows(every[name], count) for name in keys)

    axis = options.sample_axis or _sample_axis(shape, fits, opener, f"{path}: '{key}'")
    samples = as_channels([by_sample(channel, axis, stored) for channel in channels])
    count = samples.shape[0]
    columns = {**(arrays if options.labels_key else {}), **columns, **(given or {})}
    if len(splits := names.splits_in(key)) == 1 and options.split:
        columns.setdefault("split", np.broadcast_to(np.array(splits.pop()), count))
    source = Source(path, key, samples, columns, candidates(count), options.labels, arrays, are_rows_adjacent=True)
    if set(arrays) == {"X", "Y", "Z"} and arrays["Y"].shape == (count, 24):
        return replace(source, columns={"snr": arrays["Z"], **columns}, usual_names=_RADIOML_2018.split())
    return source


def _only_labelled(arrays: Arrays, options: DataOptions) -> str | None:
    """Of several complex arrays, the only one that has labels: the others are coil maps, calibrations and the like."""
    keys = dict.fromkeys(complex_keys(arrays, 2, options.complex_axis))
    if options.complex_axis is None:
        keys |= dict.fromkeys(complex_keys(arrays, 2, -1))
    labels = [array for key, array in arrays.items() if len(keys) > 1 and names.names_labels(key) and key not in keys]
    sizes = {key: arrays[parts_of(arrays, key)[0]].shape for key in keys}
    fitting = [key for key in keys if any(max(array.shape) in sizes[key] for array in labels)]
    return fitting[0] if len(fitting) == 1 else None


def _beside(arrays: Arrays, data_key: str) -> Arrays:
    """The other arrays, without those in the group of other samples."""
    parts = parts_of(arrays, data_key)
    taken = {names.folder_of(part) for key in complex_keys(arrays, 2, None) for part in parts_of(arrays, key)}
    taken -= {"", *map(names.folder_of, parts)}
    return {key: array for key, array in arrays.items() if key not in parts and names.folder_of(key) not in taken}


def _sample_axis(shape: tuple[int, ...], fits: Callable[[int], bool], opener: Opener | None, where: str) -> str:
    """The axis for which there are labels. Only column-major formats are expected to have samples on their last."""
    if opener in COLUMN_MAJOR and len(shape) > 1 and fits(shape[-1]):
        if shape[0] > 1 and fits(shape[0]):
            raise Undecided(
                f"{where} is shaped {shape}, and there are labels for its first axis and for its last. "
                "Choose with --sample-axis first or --sample-axis last."
            )
        return "last"
    is_one = opener in SINGLE_IMAGES or (opener in COLUMN_MAJOR and len(shape) == 2)
    return "none" if len(shape) == 1 or (is_one and not fits(shape[0])) else "first"


def by_sample(array: Stored, axis: str, stored: Stored) -> Stored:
    """With its samples on the first axis, and cheap to read along it. `stored` is how the file has it."""
    if axis == "none":
        return one_sample(array)
    samples = moved(array, -1, 0) if axis == "last" else array
    if isinstance(stored, np.ndarray) or isinstance(stored, Permuted) == (axis == "last") or len(array.shape) == 1:
        return samples
    others = range(1, len(array.shape))
    return regrouped(samples, others if axis == "last" else others[::-1])


def _label_file(path: Path, columns: Arrays, counts: set[int], stack: ExitStack) -> Arrays:
    """With its rows in the order of the samples, which come with these `columns`."""
    if not is_table(path):
        with reading(path):
            return stack.enter_context(opener_for(path, "label file")(path))
    table = in_sample_order(read_table(path, "label file", counts), columns, counts, path)
    return _as_one_hot(table) or table


def _as_one_hot(table: Table) -> Arrays | None:
    """A column for each class."""
    columns = {key: as_numbers(values) for key, values in table.items() if not names.names_something_else(key)}
    numeric = [values for values in columns.values() if values is not None]
    if any(map(names.is_header, columns)) or not 1 < len(numeric) == len(columns):
        return None
    if not looks_like_labels(rows := np.stack(numeric, 1)):
        return None
    classes = {} if "column 1" in table else {"classes": np.array(list(columns))}
    return {key: table[key] for key in table if key not in columns} | {"labels": rows} | classes
