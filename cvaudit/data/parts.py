"""Complex arrays, however their real and imaginary parts are stored."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cvaudit.config.data import DataOptions
from cvaudit.data.arrays import Arrays, LazyArray, Stored, Unreadable, View, listing, moved, summarise
from cvaudit.data.dataset import Undecided
from cvaudit.data.names import WORD, key_for, split_named, splits_in, words
from cvaudit.errors import InputError

_PARTNERS = {"real": ("imag", "imaginary"), "re": ("im",), "r": ("i",), "i": ("q",)}
_POLAR = {"phase", "phases", "angle", "angles"}
_FROM_POLAR = "Save magnitude * exp(1j * phase) as one complex array."


def choose_samples(
    arrays: Arrays, options: DataOptions, where: object, least_axes: int, key: str | None = None
) -> tuple[str, list[Stored]]:
    """The key of the samples, and the complex array of each channel that it names. `key` is one that is known."""
    key = key or options.data_key
    if key is None:
        key = _only_key(arrays, options, where, least_axes)
    elif key not in arrays:
        channels = ([key_for(part, arrays, where) for part in channel.split("+")] for channel in key.split(","))
        key = ",".join(map("+".join, channels))
    keys = [key] if key in arrays else key.split(",")
    if "+" in key and key not in arrays and words(key) & _POLAR and not words(key) & {"in", "quadrature"}:
        raise InputError(f"{where}: --data-key {key} would be read as real and imaginary parts. {_FROM_POLAR}")
    found = [array for name in keys if (array := complex_array(arrays, name, options.complex_axis)) is not None]
    if len(found) < len(keys):
        raise _not_complex({part: arrays[part] for part in parts_of(arrays, key)}, where)
    if len({array.shape for array in found}) > 1:
        raise InputError(f"{where}: channels need one shape, but these are {listing(arrays, parts_of(arrays, key))}.")
    return key, found


def parts_of(arrays: Arrays, key: str) -> list[str]:
    return [key] if key in arrays else key.replace("+", ",").split(",")


def as_channels(arrays: Sequence[LazyArray]) -> LazyArray:
    """Several arrays of one shape, side by side on a new second axis. One array stays as it is."""
    if len(arrays) == 1:
        return arrays[0]
    count, *shape = arrays[0].shape
    dtype = np.result_type(*(array.dtype for array in arrays))
    return View((count, len(arrays), *shape), dtype, lambda rows: np.stack([array[rows] for array in arrays], 1))


def _only_key(arrays: Arrays, options: DataOptions, where: object, least_axes: int) -> str:
    keys = complex_keys(arrays, least_axes, options.complex_axis)
    keys = keys or [key for key, array in arrays.items() if array.dtype.kind == "c"]
    keys = [key for key in keys if options.split and split_named(options.split) in splits_in(key)] or keys
    if not keys:
        raise _not_complex(arrays, where)
    if len(keys) > 1:
        found = "; ".join(f"'{key}' ({summarise(arrays[parts_of(arrays, key)[0]])})" for key in keys[:20])
        raise Undecided(
            f"{where}: there is more than one complex array of samples: {found}. "
            f"Choose with {'--split or ' * all(map(splits_in, keys))}--data-key NAME, "
            "or make channels of several with --data-key A,B.",
            [{"data_key": key} for key in keys],
        )
    return keys[0]


def _not_complex(arrays: Arrays, where: object) -> InputError:
    if pair := next((pair for pair in _named_pairs(arrays) if len({arrays[key].shape for key in pair}) > 1), None):
        return InputError(f"{where}: real and imaginary parts need one shape, but these are {listing(arrays, pair)}.")
    if any(words(key) & _POLAR and len(array.shape) > 1 for key, array in arrays.items()):
        return InputError(f"{where}: found no complex array of samples among {listing(arrays)}. {_FROM_POLAR}")
    for key, array in arrays.items():
        axes = [axis for axis in range(len(array.shape) - 1) if has_parts_on(array, axis)]
        if axes := [axis for axis in axes if axis or len(arrays) == 1]:
            return Undecided(
                f"{where}: '{key}' is real, {summarise(array)}. If its axis of 2 holds real and imaginary parts "
                f"(and not magnitude and phase, or two channels), add --complex-axis {axes[-1]}."
            )
    reasons = "".join(f" {array.reason}" for array in arrays.values() if isinstance(array, Unreadable))[:400]
    return InputError(
        f"{where}: found no complex array of samples, and magnitudes alone have no phase to audit. It holds: "
        f"{listing(arrays) or 'no arrays'}. Save a complex array, or name its parts with --data-key REAL+IMAG.{reasons}"
    )


def complex_keys(arrays: Arrays, least_axes: int, complex_axis: int | None) -> list[str]:
    """The keys that `complex_array` can read. An axis of 2 is a weak sign, and counts only if nothing else does."""
    large = {key: array for key, array in arrays.items() if len(array.shape) >= least_axes}
    typed = [key for key, array in large.items() if array.dtype.kind == "c" or _fields(array.dtype)]
    axis = -1 if complex_axis is None else complex_axis
    by_axis = [key for key, array in large.items() if len(array.shape) > least_axes and has_parts_on(array, axis)]
    pairs = ("+".join(pair) for pair in _named_pairs(large) if _are_parts(large[pair[0]], large[pair[1]]))
    certain = [*typed, *dict.fromkeys(pairs)]
    return (certain or by_axis) if complex_axis is None else (by_axis or certain)


def complex_array(arrays: Arrays, key: str, complex_axis: int | None) -> Stored | None:
    """The array under `key`, or under the two keys of REAL+IMAG. None if there is no complex reading of it."""
    if "+" in key and key not in arrays:
        real, imag = (arrays[part] for part in key.split("+", 1))
        if not _are_parts(real, imag):
            return None
        return View(real.shape, _complex_type(real.dtype), lambda index: _combine(real[index], imag[index]))
    stored = arrays[key]
    if stored.dtype.kind == "c":
        return stored
    if fields := _fields(stored.dtype):
        dtype = _complex_type(stored.dtype[fields[0]])
        return View(stored.shape, dtype, lambda index: _from_fields(stored[index], fields, dtype))
    axis = -1 if complex_axis is None else complex_axis
    if len(stored.shape) < 2 or not has_parts_on(stored, axis):
        return None
    last = moved(stored, axis, -1)
    return View(last.shape[:-1], _complex_type(last.dtype), lambda index: _from_last_axis(last[index]))


def has_parts_on(array: Stored, axis: int) -> bool:
    return array.dtype.kind in "iuf" and -len(array.shape) <= axis < len(array.shape) and array.shape[axis] == 2


def _named_pairs(arrays: Arrays) -> Iterator[tuple[str, str]]:
    """Keys that differ in one word or their ending: `x_real` and `x_imag`, `I` and `Q`, `xr` and `xi`."""
    lowered = {key.lower(): key for key in arrays}
    for key in arrays:
        for word in (*WORD.finditer(key), *re.finditer("(real|re|r)$", key)):
            for partner in _PARTNERS.get(word[0].lower(), ()):
                other = lowered.get((key[: word.start()] + partner + key[word.end() :]).lower())
                if other:
                    yield key, other


def _are_parts(real: Stored, imag: Stored) -> bool:
    return real.shape == imag.shape and real.dtype.kind in "iuf" and imag.dtype.kind in "iuf"


def _fields(dtype: np.dtype[Any]) -> tuple[str, str] | None:
    """The names of the real and the imaginary member of a compound."""
    names = dtype.names or ()
    if len(names) == 2 and all(dtype[name].kind in "iuf" for name in names):
        for real, imag in (names, names[::-1]):
            if imag.lower() in _PARTNERS.get(real.lower(), ()):
                return real, imag
    return None


def _complex_type(part: np.dtype[Any]) -> np.dtype[Any]:
    return np.dtype(np.complex64 if np.can_cast(part, np.float32) else np.complex128)


def _combine(real: NDArray[Any], imag: NDArray[Any]) -> NDArray[Any]:
    values = np.empty_like(real, _complex_type(real.dtype))
    values.real, values.imag = real, imag
    return values


def _from_fields(values: NDArray[Any], fields: tuple[str, str], dtype: np.dtype[Any]) -> NDArray[Any]:
    if values.dtype == np.dtype([(field, np.finfo(dtype).dtype) for field in fields]):
        return values.view(dtype)
    return _combine(values[fields[0]], values[fields[1]])


def _from_last_axis(values: NDArray[Any]) -> NDArray[Any]:
    if not values.flags.c_contiguous:
        return _combine(values[..., 0], values[..., 1])
    dtype = _complex_type(values.dtype)
    return values.astype(np.finfo(dtype).dtype, copy=False).view(dtype)[..., 0]
