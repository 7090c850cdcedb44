"""Arrays with a value for each sample: finding those with a role, and choosing samples by them."""

import operator
from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cvaudit.config.data import CONDITION, DataOptions
from cvaudit.data import names
from cvaudit.data.arrays import Arrays, LazyArray, Stored, Unreadable, column_major, listing
from cvaudit.data.dataset import Undecided
from cvaudit.data.labels import as_numbers, as_text, is_text, looks_like_labels, require_numbers
from cvaudit.errors import InputError, suggest

_OPERATORS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_ROWS_TO_JUDGE = 4096


def is_vector(array: LazyArray, count: int) -> bool:
    """Flat, a row or a column."""
    return count in array.shape and prod(array.shape) == count


def has_rows(array: LazyArray, count: int) -> bool:
    """A value, or a one-hot vector along either axis, for each of `count` samples."""
    shape = array.shape
    return is_vector(array, count) or (len(shape) == 2 and (shape[0] == count or shape[0] < shape[1] == count))


def by_rows(array: Stored, count: int) -> Stored:
    return array if array.shape[0] == count else column_major(array)


def values_of(columns: Arrays, key: str, count: int, where: object) -> NDArray[Any]:
    if not is_vector(columns[key], count):
        raise InputError(f"{where}: there are {count} samples, but '{key}' is shaped {columns[key].shape}.")
    values = np.asarray(columns[key][:]).ravel()
    return np.array(as_text(values)) if is_text(values) else values


def related(columns: Arrays, data_key: str) -> list[str]:
    """The keys that are not another split's. If some stand beside the samples, they come first."""
    own, folder = names.splits_in(data_key), names.folder_of(data_key)
    keys = [key for key in columns if not own or names.splits_in(key) <= own]
    return sorted(keys, key=lambda key: names.folder_of(key) != folder)


def nearest(keys: Sequence[str], data_key: str) -> list[str]:
    """Of several keys, those in the samples' own group and split, if there are any."""
    folder, own = names.folder_of(data_key), names.splits_in(data_key)
    beside = [key for key in keys if names.folder_of(key) == folder] or list(keys)
    return [key for key in beside if names.splits_in(key) == own] or beside


def label_candidates(columns: Arrays, data_key: str, count: int) -> list[str]:
    """Arrays that are named like labels. Failing that, those that look like labels and are named like nothing else."""
    keys = related(columns, data_key)
    named = [key for key in keys if names.names_labels(key) and not _is_something_else(columns, key)]
    fitting = [key for key in keys if has_rows(columns[key], count)]
    if named or count == 1:
        return nearest([key for key in named if key in fitting] or named, data_key)
    unnamed = [key for key in fitting if not (names.names_something_else(key) or isinstance(columns[key], Unreadable))]
    heads = {key: by_rows(columns[key], count)[:_ROWS_TO_JUDGE] for key in unnamed}
    if "column 1" in heads and len(heads) > 1 and _counts_rows(heads["column 1"]):
        del heads["column 1"]
    return nearest([key for key, head in heads.items() if looks_like_labels(head)], data_key)


def _counts_rows(values: NDArray[Any]) -> bool:
    numbers = as_numbers(values)
    return numbers is not None and bool((np.diff(numbers) == 1).all())


def _is_something_else(columns: Arrays, key: str) -> bool:
    """Complex targets are no labels, nor is a `y` that has an `x` of its own shape: they are coordinates."""
    partner = columns.get(key[:-1] + {"y": "x", "Y": "X"}[key[-1]]) if key[-1] in "yY" else None
    return columns[key].dtype.kind == "c" or (partner is not None and partner.shape == columns[key].shape)


def only_one(keys: Sequence[str], columns: Arrays, where: object, role: str, option: str) -> str | None:
    if len(keys) > 1:
        raise Undecided(f"{where}: there is more than one {role}: {listing(columns, keys)}. Choose with {option}.")
    return keys[0] if keys else None


def selected(columns: Arrays, count: int, options: DataOptions, where: object) -> NDArray[np.int64]:
    """The rows that `--split` and `--where` leave."""
    keep = np.ones(count, bool)
    if options.split and options.split != "all":
        keep &= _in_split(columns, count, options.split, where)
    for condition in options.where or ():
        name, sign, value = CONDITION.split(condition)[1:4]
        values = values_of(columns, names.key_for(name, columns, where), count, where)
        keep &= _meets(values, sign, value.strip(), f"{where}: --where '{condition}'")
    if count and not keep.any():
        raise InputError(f"{where}: none of its {count:,} samples is left by --where. Widen it.")
    return np.flatnonzero(keep)


def _in_split(columns: Arrays, count: int, split: str, where: object) -> NDArray[np.bool_]:
    keys = [key for key in columns if names.names_splits(key) and is_vector(columns[key], count)]
    if (key := only_one(keys, columns, where, "column of splits", "--where NAME=VALUE in place of --split")) is None:
        raise InputError(f"{where}: nothing in it names a split, so --split {split} cannot choose. Leave it out.")
    found, inverse = np.unique(values_of(columns, key, count, where), return_inverse=True)
    matches = np.array([names.split_named(name) == names.split_named(split) for name in as_text(found)])
    if not matches.any():
        raise InputError(f"{where}: no sample is in the split '{split}'. {suggest(split, as_text(found)[:20])}")
    return matches[inverse]


def _meets(values: NDArray[Any], sign: str, value: str, where: str) -> NDArray[np.bool_]:
    """`a|b` is either of two values."""
    numbers, wanted = as_numbers(values), np.array(value.split("|"))
    if sign in _OPERATORS:
        return np.asarray(
            _OPERATORS[sign](require_numbers(values, where), require_numbers(np.array(value), where).item())
        )
    if numbers is not None and (choices := as_numbers(wanted)) is not None and value:
        return np.isin(numbers, choices.astype(numbers.dtype) if numbers.dtype.kind == "f" else choices) ^ (
            sign == "!="
        )
    return np.isin(np.char.lower(values.astype(str)), np.char.lower(wanted)) ^ (sign == "!=")
