"""Labels and groups as people store them."""

import json
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cvaudit.data.arrays import LazyArray
from cvaudit.errors import InputError

_ROWS_PER_READ = 2**16
_MOST_DISTINCT = 20
"""More values than this that never repeat are ids, not labels."""
_SPELLED = {"": "nan", "na": "nan", "n/a": "nan", "#n/a": "nan", "null": "nan", "true": "1", "false": "0"}


def is_text(values: LazyArray) -> bool:
    return values.dtype.kind in "OSUT"


def as_text(values: NDArray[Any]) -> list[str]:
    items = values.ravel().tolist()
    return [(item.decode(errors="replace") if isinstance(item, bytes) else str(item)).strip() for item in items]


def stored_list(value: object) -> NDArray[Any] | None:
    """An attribute or an entry of metadata: an array, or a list of names as JSON or with commas."""
    if not isinstance(value, str | bytes):
        return value if isinstance(value, np.ndarray) else None
    (text,) = as_text(np.array(value))
    try:
        items = json.loads(text) if text.startswith(("[", "{")) else text.split(",")
    except ValueError:
        return None
    return np.array(list(map(str, items))) if isinstance(items, list) and len(items) > 1 else None


def as_numbers(values: NDArray[Any]) -> NDArray[Any] | None:
    """None if they are names. An empty cell is NaN."""
    if not is_text(values):
        return values
    texts = as_text(values)
    try:
        numbers = {
            text: float(_SPELLED.get(text.lower(), text.replace("_", "?").replace("\N{MINUS SIGN}", "-")))
            for text in set(texts)
        }
    except ValueError:
        return None
    return np.array([numbers[text] for text in texts])


def require_numbers(values: NDArray[Any], where: str) -> NDArray[Any]:
    if (numbers := as_numbers(values)) is None:
        odd = next(text for text in as_text(values) if as_numbers(np.array([text])) is None)
        raise InputError(f"{where} needs numbers, but one value is '{odd}'.")
    return numbers


def looks_like_labels(values: NDArray[Any]) -> bool:
    if values.size > len(values):
        return values.dtype.kind in "biuf" and bool(_is_one_hot(values).all())
    if values.dtype.kind in "cV" or _MOST_DISTINCT < len(values) == len(set(as_text(values))):
        return False
    numbers = as_numbers(values)
    return numbers is None or bool(_is_whole(numbers, 0).all())


def read_labels(array: LazyArray, where: str) -> NDArray[Any]:
    """One value for each row. One-hot rows, which can outweigh a batch many times, are read in parts."""
    count = array.shape[0]
    if array.dtype.kind in "cV":
        raise InputError(f"{where} is {array.dtype}, shaped {array.shape}. Labels are one class for each sample.")
    if np.prod(array.shape) == count:
        return np.asarray(array[:]).ravel()
    numbers = np.empty(count, np.int64)
    for start in range(0, count, _ROWS_PER_READ):
        rows = array[start : start + _ROWS_PER_READ]
        if not (valid := _is_one_hot(rows)).all():
            row = int(valid.argmin())
            raise InputError(f"{where} has several columns, but is not one-hot: sample {start + row} has {rows[row]}.")
        numbers[start : start + len(rows)] = rows.argmax(1)
    return numbers


def class_numbers(values: NDArray[Any], base: int, where: str, name_of: Callable[[int], str]) -> NDArray[np.int64]:
    if not (whole := _is_whole(values, base)).all():
        position = int(whole.argmin())
        problem = f"{where} must hold class numbers counted from {base}: {name_of(position)} has {values[position]:g}."
        raise InputError(f"{problem} Correct it, or leave such samples out with --where.")
    return values.astype(np.int64) - base


def group_numbers(values: NDArray[Any]) -> NDArray[np.int64]:
    """Equal values get equal numbers, in order of first appearance."""
    _, first, inverse = np.unique(values.ravel(), return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first))[inverse].astype(np.int64)


def _is_whole(values: NDArray[Any], least: int) -> NDArray[np.bool_]:
    return np.asarray((values >= least) & (values < np.int64(2**31)) & (values == np.floor(values)))


def _is_one_hot(rows: NDArray[Any]) -> NDArray[np.bool_]:
    return np.asarray((np.count_nonzero(rows, axis=1) == 1) & (rows == 1).any(1))
