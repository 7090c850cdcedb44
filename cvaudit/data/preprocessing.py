"""What the user declares should happen to each sample. Epsilon is in the units of the result."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial, reduce
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cvaudit.config.data import DataOptions
from cvaudit.data.arrays import LazyArray, View
from cvaudit.errors import InputError

MOST_ELEMENTS = 2**26
"""In one sample: 8192 x 8192."""

_MOST_CHANNELS = 4
"""A sample shaped (4, n) or less is a few signals; any taller one is an image."""


@dataclass(frozen=True)
class _Step:
    description: str
    apply: Callable[[NDArray[Any]], NDArray[Any]]
    """To several samples. It leaves its argument unchanged."""
    shape: tuple[int, ...]
    """Of one sample afterwards."""


def preprocess(samples: LazyArray, options: DataOptions, where: object) -> tuple[LazyArray, tuple[str, ...]]:
    """The samples as the model gets them, and a description of each step. `where` names the samples in messages."""
    count, *shape = samples.shape
    require_size(samples.shape, where)
    steps = list(_steps(tuple(shape), options, where))
    if not steps:
        return samples, ()

    def read(rows: slice) -> NDArray[Any]:
        return reduce(lambda values, step: step.apply(values), steps, samples[rows])

    return View((count, *steps[-1].shape), samples.dtype, read), tuple(step.description for step in steps)


def require_size(shape: tuple[int, ...], where: object) -> None:
    if prod(shape) == 0:
        raise InputError(f"{where} is shaped {shape}, so there is nothing to audit.")
    if prod(shape[1:]) > MOST_ELEMENTS:
        raise InputError(f"{where} is shaped {shape}, but one sample may have {MOST_ELEMENTS:,} elements.")


def centred_ifft(values: NDArray[Any], axes: tuple[int, ...]) -> NDArray[Any]:
    """fastMRI's convention: orthonormal, with both origins at index n // 2."""
    from scipy import fft

    image = fft.ifftn(fft.ifftshift(values, axes), axes=axes, norm="ortho", overwrite_x=True)
    return np.asarray(fft.fftshift(image, axes))


def centre_crop(values: NDArray[Any], sizes: tuple[int, ...]) -> NDArray[Any]:
    """Of the last axes. An odd margin leaves its extra element at the end, as fastMRI does."""
    starts = [(length - size) // 2 for length, size in zip(values.shape[-len(sizes) :], sizes, strict=True)]
    index: list[Any] = [slice(start, start + size) for start, size in zip(starts, sizes, strict=True)]
    return values[..., *index]


def _steps(shape: tuple[int, ...], options: DataOptions, where: object) -> Iterator[_Step]:
    if options.channels_last:
        shape = (shape[-1], *shape[:-1])
        yield _Step("last axis moved to the front", partial(np.moveaxis, source=-1, destination=1), shape)
    axes = (-2, -1) if len(shape) > 1 and shape[-2] > _MOST_CHANNELS else (-1,)
    if options.ifft:
        yield _Step(f"centred orthonormal inverse FFT in {len(axes)}-D", partial(centred_ifft, axes=axes), shape)
    if options.crop:
        sizes = options.crop * len(axes) if len(options.crop) == 1 else options.crop
        size = " x ".join(map(str, sizes))
        if len(sizes) > len(shape) or any(np.greater(sizes, shape[-len(sizes) :])):
            raise InputError(f"{where} has a sample shaped {shape}, which --crop cannot cut to {size}.")
        shape = shape[: -len(sizes)] + sizes
        yield _Step(f"centre crop to {size}", partial(centre_crop, sizes=sizes), shape)
    if kind := options.normalize:
        unit = "RMS" if kind == "rms" else "largest modulus"
        yield _Step(f"each sample divided by its {unit}", partial(_normalize, kind=kind), shape)
    if factor := options.data_scale:
        yield _Step(f"multiplied by {factor!r}", lambda values: values * factor, shape)


def _normalize(values: NDArray[Any], kind: str) -> NDArray[Any]:
    """A sample that is zero throughout stays so."""
    moduli = np.abs(values, order="C").reshape(len(values), -1)
    # Squares of very small or large values do not fit single precision.
    size = moduli.max(1) if kind == "max" else np.sqrt(np.square(moduli, dtype=np.float64).mean(1))
    divisor = np.where(size == 0, 1, size).astype(moduli.dtype)
    return np.asarray(values / divisor.reshape(-1, *[1] * (values.ndim - 1)))
