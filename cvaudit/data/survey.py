"""Is the data sound, what is its scale, and which data is it? Learnt from samples that are read anyway."""

import hashlib
from dataclasses import dataclass
from math import floor, log10
from typing import Any
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from cvaudit.data.dataset import Dataset
from cvaudit.errors import InputError

_ELEMENTS_PER_READ = 2**20
_GLIMPSE_ELEMENTS, _GLIMPSE_SAMPLES = 2**22, (32, 8192)
_GLIMPSE_RUNS = 64
"""Neighbours are read together, since a compressed file gives them at no further cost."""
_GOLDEN = (5**0.5 - 1) / 2


@dataclass(frozen=True)
class Survey:
    sha256: str
    """Of the shape, the labels and the samples as complex64: the same data in any file has the same hash."""
    rms: float
    """Over all elements of all samples."""
    typical_rms: float
    """The median RMS of the glimpsed samples, without those that are all zero: one bright sample does not move it."""

    def default_epsilons(self) -> tuple[float, ...]:
        """Eight 1-2-5 steps, up to half of the typical RMS."""
        top = self.typical_rms / 2
        decade = floor(log10(top))
        steps = [float(f"{digit}e{power}") for power in range(decade - 3, decade + 1) for digit in (1, 2, 5)]
        return tuple(step for step in steps if step <= top)[-8:]


class Surveyor:
    """Sees every sample once, in order. It reads only those that nobody has shown it."""

    def __init__(self, dataset: Dataset) -> None:
        self._dataset, self._seen = dataset, 0
        self._digest = _digest_of_labels(dataset)
        self._power, self._checksums = np.empty(len(dataset)), np.empty(len(dataset), np.uint32)

    @property
    def has_seen_all(self) -> bool:
        return self._seen == len(self._dataset)

    def glimpse(self) -> Survey:
        """From a bounded number of samples. It has the whole survey's default epsilons. Small data is seen whole."""
        dataset, positions = self._dataset, _glimpsed(self._dataset)
        if len(positions) == len(dataset) or not (part := dataset.read(positions, "<c8")).any():
            return self.finish()
        power, digest = require_finite(dataset.at(positions), 0, part), _digest_of_labels(dataset)
        digest.update(part.data)
        return Survey(digest.hexdigest(), float(np.sqrt(power.mean())), _typical_rms(power))

    def see(self, start: int, samples: NDArray[Any]) -> None:
        """`samples` are flat, and begin at this position."""
        self._read_to(start)
        if len(unseen := _as_stored(samples[self._seen - start :])):
            rows = slice(self._seen, self._seen + len(unseen))
            self._power[rows], self._checksums[rows] = (
                require_finite(self._dataset, rows.start, unseen),
                checksums(unseen),
            )
            self._digest.update(unseen.data)
            self._seen = rows.stop

    def agrees(self, start: int, recorded: NDArray[np.uint32]) -> bool:
        """Whether the samples from this position on have these checksums."""
        self._read_to(min(start + len(recorded), len(self._dataset)))
        return np.array_equal(self._checksums[start : start + len(recorded)], recorded)

    def finish(self) -> Survey:
        self._read_to(len(self._dataset))
        if not self._power.any():
            raise InputError(f"{self._dataset.path}: every sample is zero throughout. Check how the file was written.")
        glimpsed = self._power[_glimpsed(self._dataset)]
        typical = _typical_rms(glimpsed if glimpsed.any() else self._power)
        return Survey(self._digest.hexdigest(), float(np.sqrt(self._power.mean())), typical)

    def _read_to(self, stop: int) -> None:
        size = max(1, _ELEMENTS_PER_READ // self._dataset.elements)
        for start in range(self._seen, stop, size):
            self.see(start, self._dataset.read(slice(start, min(start + size, stop)), "<c8"))


def survey(dataset: Dataset) -> Survey:
    """Reads everything."""
    return Surveyor(dataset).finish()


def require_finite(dataset: Dataset, start: int, samples: NDArray[Any]) -> NDArray[np.float64]:
    """Returns the mean power of each of the samples that begin at this position."""
    parts = _as_stored(samples).view("<f4")
    power: NDArray[np.float64] = np.einsum("ij,ij->i", parts, parts, dtype=np.float64) / dataset.elements
    if not np.isfinite(power).all():
        sample = dataset.name_of(start + int(np.isfinite(power).argmin()))
        raise InputError(f"{dataset.path}: {sample} holds NaN or infinity. Repair or remove it.")
    return power


def checksums(samples: NDArray[Any]) -> NDArray[np.uint32]:
    return np.fromiter(map(crc32, _as_stored(samples)), np.uint32, len(samples))


def _typical_rms(power: NDArray[np.float64]) -> float:
    return float(np.sqrt(np.median(power[power > 0])))


def _as_stored(samples: NDArray[Any]) -> NDArray[np.complex64]:
    with np.errstate(over="ignore"):
        return np.ascontiguousarray(samples, "<c8")


def _digest_of_labels(dataset: Dataset) -> "hashlib._Hash":
    return hashlib.sha256(np.concatenate([[len(dataset), *dataset.sample_shape], dataset.labels]).astype("<i8").data)


def _glimpsed(dataset: Dataset) -> NDArray[np.intp]:
    """Runs from all over the file, unevenly spaced so that no period of its order is sampled alike."""
    count = int(np.clip(_GLIMPSE_ELEMENTS // dataset.elements, *_GLIMPSE_SAMPLES))
    if count >= len(dataset):
        return np.arange(len(dataset))
    runs = np.arange(min(count, _GLIMPSE_RUNS))
    length, gap = count // len(runs), len(dataset) / len(runs)
    starts = (runs * gap + runs * _GOLDEN % 1 * (gap - length)).astype(np.intp)
    return np.unique(starts[:, None] + np.arange(length))
