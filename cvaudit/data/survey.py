"""One pass over the data, before any attack: is it sound, what is its scale, and which data is it?"""

import hashlib
from dataclasses import dataclass
from math import floor, log10

import numpy as np

from cvaudit.data.dataset import Dataset
from cvaudit.errors import InputError

_ELEMENTS_PER_READ = 2**20


@dataclass(frozen=True)
class Survey:
    sha256: str
    """Of the shape, the labels and the samples as complex64: the same data in any file has the same hash."""
    rms: float
    """Over all elements of all samples."""
    typical_rms: float
    """The median of the samples' own RMS, without those that are all zero: one bright sample does not move it."""

    def default_epsilons(self) -> tuple[float, ...]:
        """Eight 1-2-5 steps, up to half of the typical RMS."""
        top = self.typical_rms / 2
        decade = floor(log10(top))
        steps = [float(f"{digit}e{power}") for power in range(decade - 3, decade + 1) for digit in (1, 2, 5)]
        return tuple(step for step in steps if step <= top)[-8:]


def survey(dataset: Dataset) -> Survey:
    digest = hashlib.sha256(np.array([len(dataset), *dataset.sample_shape, *dataset.labels.tolist()], "<i8").data)
    power = np.empty(len(dataset))
    size = max(1, _ELEMENTS_PER_READ // dataset.elements)
    for start in range(0, len(dataset), size):
        parts = dataset.read(slice(start, start + size), "<c8").view("<f4")
        digest.update(parts.data)
        power[start : start + size] = np.einsum("ij,ij->i", parts, parts, dtype=np.float64) / dataset.elements
    if not np.isfinite(power).all():
        sample = dataset.name_of(int(np.isfinite(power).argmin()))
        raise InputError(f"{dataset.path}: {sample} holds NaN or infinity. Repair or remove it.")
    if not power.any():
        raise InputError(f"{dataset.path}: every sample is zero throughout. Check how the file was written.")
    return Survey(digest.hexdigest(), float(np.sqrt(power.mean())), float(np.sqrt(np.median(power[power > 0]))))
