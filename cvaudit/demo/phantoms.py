"""Simulated complex scans in which magnitude and phase each carry half of the label."""

import numpy as np
from numpy.typing import NDArray

CLASS_NAMES = ["dark, lagging", "dark, leading", "bright, lagging", "bright, leading"]
_SIZE = 32
_CONTRAST = 0.6
_PHASE_SHIFT = 0.8
_NOISE = 0.1


def simulate(count: int, generator: np.random.Generator) -> tuple[NDArray[np.complex64], NDArray[np.int64]]:
    """Scans shaped (count, 1, 32, 32) and their labels.

    Each shows an oval organ under a smooth background phase, with one lesion. The lesion is darker or brighter than
    its surroundings, and its phase lags or leads theirs.
    """

    def uniform(low: float, high: float) -> NDArray[np.float64]:
        return generator.uniform(low, high, (count, 1, 1, 1))

    labels = generator.permutation(count) % len(CLASS_NAMES)
    bright, leading = (2 * bit[:, None, None, None] - 1 for bit in divmod(labels, 2))
    y, x = np.meshgrid(*[np.linspace(-1, 1, _SIZE)] * 2, indexing="ij")

    organ = 1 / (1 + np.exp(20 * (np.hypot(x / uniform(0.75, 0.95), y / uniform(0.75, 0.95)) - 1)))
    lesion = np.exp(-((np.hypot(x - uniform(-0.35, 0.35), y - uniform(-0.35, 0.35)) / uniform(0.2, 0.3)) ** 2))
    magnitude = organ * uniform(0.9, 1.1) * (1 + bright * _CONTRAST * uniform(0.5, 1) * lesion)
    background = uniform(-0.4, 0.4) + uniform(-0.3, 0.3) * x + uniform(-0.3, 0.3) * y
    phase = background + leading * _PHASE_SHIFT * uniform(0.5, 1) * lesion
    real, imaginary = generator.normal(0, _NOISE, (2, *magnitude.shape))
    return (magnitude * np.exp(1j * phase) + real + 1j * imaginary).astype(np.complex64), labels
