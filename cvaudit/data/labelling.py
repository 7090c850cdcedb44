"""From a source to a dataset: which samples, with which labels, class names and groups."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import permutations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cvaudit.config.data import DataOptions
from cvaudit.data import names
from cvaudit.data.arrays import Stored, Unreadable, listing
from cvaudit.data.classes import Naming, number_classes
from cvaudit.data.columns import by_rows, has_rows, is_vector, nearest, only_one, related, selected, values_of
from cvaudit.data.dataset import Dataset, Undecided, reading
from cvaudit.data.labels import as_numbers, as_text, group_numbers, is_text, read_labels
from cvaudit.data.source import Source
from cvaudit.errors import InputError


def labelled(
    source: Source, options: DataOptions, class_order: Sequence[str] | None = None, needs_labels: bool = True
) -> Dataset:
    """Data that has no labels and needs none gets an empty `labels_key`, and class 0 throughout."""
    with reading(source.labels_path or source.path):
        source = _numbers_with_names(source)
        ids = selected(source.columns, source.samples.shape[0], options, source.labels_path or source.path)
        dataset = Dataset(
            source.path,
            source.data_key,
            "",
            source.samples,
            ids,
            np.zeros_like(ids),
            preprocessing=source.preprocessing,
            name_of_row=source.name_of_row,
            are_rows_adjacent=source.are_rows_adjacent,
        )
        if labels_key := _labels_key(source, options, needs_labels or bool(options.labels)):
            dataset = _with_labels(dataset, source, labels_key, options, class_order)
        groups = _groups(source, options, labels_key)
        return _with_groups(dataset, *groups, source.labels_path or source.path) if groups else dataset


def _numbers_with_names(source: Source) -> Source:
    """Two columns of labels are one reading if one has each sample's class number, and the other that class's name."""
    columns = {key: source.columns[key] for key in source.label_keys}
    if len(columns) != 2 or not all(is_vector(array, source.samples.shape[0]) for array in columns.values()):
        return source
    if any(isinstance(array, Unreadable) for array in columns.values()):
        return source
    for (key, array), (_, other) in permutations(columns.items()):
        numbers, texts = as_numbers(array[:].ravel()), other[:].ravel()
        if numbers is not None and as_numbers(texts) is None and (group_numbers(numbers) == group_numbers(texts)).all():
            found, first = np.unique(numbers, return_index=True)
            classes = {"classes": texts[first]} if found[0] in (0, 1) and (np.diff(found) == 1).all() else {}
            return replace(source, columns={**classes, **source.columns}, label_keys=[key])
    return source


def _labels_key(source: Source, options: DataOptions, is_needed: bool) -> str | None:
    where = source.labels_path or source.path
    if options.labels_key:
        return names.key_for(options.labels_key, source.columns, where)
    key = only_one(source.label_keys, source.columns, where, "array of labels", "--labels-key")
    if key is None and is_needed:
        keys = [key for key in source.columns if key != "file"]
        others = f" If one of these is, name it with --labels-key: {listing(source.columns, keys)}." if keys else ""
        raise Undecided(f"{where}: found no array of labels. Give them with --labels FILE.{others}")
    return key


def _with_labels(
    dataset: Dataset, source: Source, key: str, options: DataOptions, class_order: Sequence[str] | None
) -> Dataset:
    count, array, where = source.samples.shape[0], source.columns[key], f"{source.labels_path or source.path}: '{key}'"
    if not has_rows(array, count):
        hint = " If the samples are on the last axis, add --sample-axis last."
        length, last = max(array.shape), source.samples.shape[-1]
        is_last_nearer = has_rows(array, last) or abs(last - length) < min(abs(count - length), 0.1 * length)
        raise InputError(
            f"{where} is shaped {array.shape}, but '{source.data_key}'"
            f"{f' in {source.path}' if source.labels_path else ''} has {count} samples shaped {dataset.sample_shape}. "
            "Give one label for each." + hint * is_last_nearer
        )
    values = read_labels(by_rows(array, count), where)[dataset.ids]
    is_usual = key in source.label_keys
    base = source.label_base * is_usual if options.label_base is None else options.label_base
    naming = Naming(
        options.classes, class_order, _stored_names(source, key) if is_usual or not source.label_keys else None
    )
    classes = number_classes(values, naming, base, where, dataset.name_of)
    usual_names = source.usual_names if is_usual and not class_order and base == source.label_base else None
    is_still_assumed = source.is_order_assumed and not options.classes and classes.names != list(class_order or ())
    return replace(
        dataset,
        labels_key=key,
        labels=classes.labels,
        class_names=classes.names or usual_names,
        is_order_assumed=classes.is_order_assumed or is_still_assumed,
    )


def _stored_names(source: Source, labels_key: str) -> list[str] | None:
    """A list of distinct names, beside the labels or above them."""
    for key in related(source.columns, labels_key):
        array = source.columns[key]
        is_near = labels_key.startswith(names.folder_of(key)) or source.data_key.startswith(names.folder_of(key))
        if names.names_classes(key) and is_near and key != labels_key and is_text(array):
            found = [] if isinstance(array, Unreadable) else as_text(array[:])
            if found and len(set(found)) == len(found):
                return found
    return None


def _groups(source: Source, options: DataOptions, labels_key: str | None) -> tuple[str, NDArray[Any]] | None:
    columns, count = source.columns, source.samples.shape[0]
    if options.groups_key:
        if options.groups_key.lower() == "none":
            return None
        keys = [names.key_for(options.groups_key, columns, source.path)]
    else:
        keys = [key for key in related(columns, source.data_key) if names.names_groups(key) and key != labels_key]
        keys = [key for key in keys if is_vector(columns[key], count)] or [k for k in keys if _repeats(columns[k])]
        keys = [key for key in keys if not names.names_visits(key)] or keys
    found = {key: values_of(columns, key, count, source.path) for key in nearest(keys, source.data_key)}
    # A patient's name and number are one reading.
    distinct = {group_numbers(found[key]).tobytes(): key for key in reversed(found)}
    key = only_one([*distinct.values()][::-1], columns, source.path, "array of groups", "--groups-key (or none)")
    return (key, found[key]) if key else None


def _repeats(array: Stored) -> bool:
    """Then it is no list of the groups, but gives each sample's, and has the wrong length."""
    length = max(array.shape)
    return is_vector(array, length) and not isinstance(array, Unreadable) and len(set(as_text(array[:]))) < length


def _with_groups(dataset: Dataset, key: str, values: NDArray[Any], where: object) -> Dataset:
    """Samples without a group would pass for one patient, and those beside them for patients of their own."""
    values = values[dataset.ids]
    if (is_blank := values == "" if is_text(values) else values != values).all():
        return dataset
    if is_blank.any():
        raise InputError(
            f"{where}: '{key}' is empty for {dataset.name_of(int(is_blank.argmax()))}. "
            "Fill it in for every sample, or do without groups with --groups-key none."
        )
    return replace(dataset, groups_key=key, groups=group_numbers(values))
