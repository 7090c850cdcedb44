"""Matching the rows of a label file to the samples."""

from collections import Counter
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cvaudit.data import names
from cvaudit.data.arrays import Arrays, Unreadable
from cvaudit.data.columns import is_vector
from cvaudit.data.labels import as_numbers, as_text
from cvaudit.data.tables import Table
from cvaudit.errors import InputError


def in_sample_order(table: Table, columns: Arrays, counts: Collection[int], path: Path) -> Table:
    """By the ids that the table shares with the data's own `columns`. Without any, its rows are in order already."""
    shared = _shared_ids(table, columns, counts)
    if all(_agree(*pair) for pair in shared.values()):
        _require_rising({key: values for key, values in table.items() if key not in shared}, path)
        return table
    ours, theirs = (list(zip(*side, strict=False)) for side in zip(*shared.values(), strict=True))
    rows, matches = {key: row for row, key in enumerate(theirs)}, Counter(theirs)
    if all(matches[key] == 1 for key in ours):
        if len(theirs) == len(ours) and (len(set(ours)) < len(ours) or list(shared) == ["index"]):
            raise InputError(
                f"{path}: {next(iter(shared))!r} may number its rows, or name the samples as the data's does. If the "
                "rows are in the samples' order, remove it; if not, put them in that order first."
            )
        order = [rows[key] for key in ours]
        return {key: values[order] for key, values in table.items()}
    sample = next(number for number, key in enumerate(ours) if matches[key] != 1)
    raise InputError(
        f"{path}: its rows are not in the samples' order, going by {' and '.join(map(repr, shared))}, and "
        f"{matches[ours[sample]]} of them match sample {sample} ({', '.join(ours[sample])}). "
        "Give each sample one row, or put them in order."
    )


def _shared_ids(table: Table, columns: Arrays, counts: Collection[int]) -> dict[str, tuple[list[str], list[str]]]:
    """For each column that identifies samples on both sides: the data's values, and the table's."""
    own = {
        names.subject_of(key): array
        for key, array in columns.items()
        if not isinstance(array, Unreadable) and any(is_vector(array, count) for count in counts if count > 1)
    }
    pairs = {
        key: (_spelled(own[names.subject_of(key)][:]), _spelled(values))
        for key, values in table.items()
        if names.identifies(key) and names.subject_of(key) in own
    }
    return {key: (ours, theirs) for key, (ours, theirs) in pairs.items() if set(ours) & set(theirs)}


def _spelled(values: NDArray[Any]) -> list[str]:
    """A spreadsheet drops leading zeros, and MATLAB stores whole numbers as floats."""
    return [text.removesuffix(".0").lstrip("0") or "0" for text in as_text(values)]


def _agree(ours: list[str], theirs: list[str]) -> bool:
    """Row by row, though one side may count from 1 where the other counts from 0."""
    if ours == theirs or len(ours) != len(theirs):
        return ours == theirs
    one, other = as_numbers(np.array(ours)), as_numbers(np.array(theirs))
    return one is not None and other is not None and set(one - other) in ({1}, {-1})


def _require_rising(table: Table, path: Path) -> None:
    for key in filter(names.names_rows, table):
        numbers = as_numbers(table[key])
        if numbers is not None and (np.diff(np.sort(numbers)) == 1).all() and (np.diff(numbers) < 0).any():
            raise InputError(
                f"{path}: '{key}' numbers the rows out of order. If it counts the samples, sort the file by it; "
                "if the rows are in the samples' order already, remove it."
            )
