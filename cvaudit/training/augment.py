"""Random changes to training samples, which are complex and shaped (samples, channels, *space)."""

from collections.abc import Collection
from math import tau

import numpy as np
import torch
from torch import Tensor

_LONGEST_SHIFT = 1 / 8
"""As a share of the side."""


def augmented(samples: Tensor, changes: Collection[str], generator: np.random.Generator) -> Tensor:
    space, count = range(2, samples.ndim), len(samples)
    if "phase" in changes:
        turns = torch.from_numpy(np.exp(1j * generator.uniform(0, tau, count))).to(samples)
        samples = samples * turns.view(-1, *[1] * (samples.ndim - 1))
    if "flip" in changes:
        flips = generator.random((count, len(space))) < 0.5
        samples = torch.stack([x.flip((np.flatnonzero(f) + 1).tolist()) for x, f in zip(samples, flips, strict=True)])
    if "shift" in changes:
        reach = (_LONGEST_SHIFT * np.array(samples.shape[2:])).astype(int)
        shifts, axes = generator.integers(-reach, reach + 1, (count, len(space))), [axis - 1 for axis in space]
        samples = torch.stack([x.roll(shift, axes) for x, shift in zip(samples, shifts.tolist(), strict=True)])
    return samples
