"""Class labels as people store them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from cvaudit.errors import InputError, suggest


def as_text(values: NDArray[Any]) -> list[str]:
    return [value.decode(errors="replace") if isinstance(value, bytes) else str(value) for value in values.ravel()]


def class_numbers(values: NDArray[Any], class_names: list[str] | None, where: str) -> NDArray[np.int64]:
    """Integers, whole floats, a column of them, one-hot rows or names, as class numbers. `where` names the array."""
    if values.size == len(values):
        values = values.ravel()
    if values.ndim == 1 and values.dtype.kind in "OSU":
        return _from_names(as_text(values), class_names, where)
    if values.ndim > 2 or values.dtype.kind not in "biuf":
        raise InputError(f"{where} is {values.dtype}, shaped {values.shape}. Labels are one class for each sample.")
    if values.ndim == 2:
        one_hot = np.isin(values, (0, 1)).all(1) & (values.sum(1) == 1)
        _require(one_hot, values, f"{where} has several columns, but is not one-hot")
        return np.asarray(values.argmax(1), np.int64)
    whole = (values >= 0) & (values < np.int64(2**31)) & (values == np.floor(values))
    _require(whole, values, f"{where} must hold class numbers counted from 0")
    return values.astype(np.int64)


def group_numbers(values: NDArray[Any]) -> NDArray[np.int64]:
    """Equal values get equal numbers, in order of first appearance."""
    _, first, inverse = np.unique(values.ravel(), return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first))[inverse].astype(np.int64)


def _from_names(names: list[str], class_names: list[str] | None, where: str) -> NDArray[np.int64]:
    if class_names is None:
        raise InputError(
            f"{where} holds names, but nothing says in which order the model numbers them. "
            "Add an array `classes` with the names in that order."
        )
    numbers = {name: number for number, name in enumerate(class_names)}
    if unknown := sorted(set(names) - numbers.keys()):
        raise InputError(f"{where} holds '{unknown[0]}', which is not in `classes`. {suggest(unknown[0], numbers)}")
    return np.array([numbers[name] for name in names], np.int64)


def _require(valid: NDArray[np.bool_], values: NDArray[Any], problem: str) -> None:
    if not valid.all():
        sample = int(valid.argmin())
        raise InputError(f"{problem}: sample {sample} has {values[sample]}.")
