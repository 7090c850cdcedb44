"""Judging what an attack claims, with code that shares nothing with the attack."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from cvaudit.attacks.targets import Targets
from cvaudit.models.classifier import Classifier, margins
from cvaudit.models.device import seeded
from cvaudit.threats import Geometry, Region

_CLOSE_CALL = 1e-5
"""Of the highest logit. A break this narrow can be undone by rounding in a batch of another size."""


@dataclass(frozen=True)
class Judge:
    classifier: Classifier
    """The user's own model, at full precision."""
    is_random: bool

    def within(self, geometry: Geometry) -> "Judge":
        """For points in this geometry's domain."""
        return replace(self, classifier=self.classifier.after(geometry.to_input))

    def logits(self, points: Tensor, targets: Targets) -> Tensor:
        """A random model is judged on one draw for each sample, which no attack has seen.

        It is the same draw at every point, or the errors of many attacks and epsilons would add up by chance.
        """
        if not self.is_random:
            return self.classifier.logits(points)
        rows = []
        for point, sample in zip(points, targets.ids.tolist(), strict=True):
            with seeded(int(np.random.default_rng([targets.seed, sample]).integers(2**62)), points.device):
                rows.append(self.classifier.logits(point[None]))
        return torch.cat(rows)

    def margins(self, points: Tensor, targets: Targets) -> Tensor:
        return self.margins_of(self.logits(points, targets), targets)

    @staticmethod
    def margins_of(logits: Tensor, targets: Targets) -> Tensor:
        """NaN is as wrong as an answer can be."""
        return margins(logits, targets.labels).nan_to_num(torch.inf, torch.inf, -torch.inf)

    def confirm(self, threat: type[Region], targets: Targets, points: Tensor, eps: Tensor, claimed: Tensor) -> Tensor:
        """Which of the `claimed` points are allowed at their `eps`, (samples,), and are misclassified."""
        confirmed = torch.zeros_like(claimed)
        if not claimed.any():
            return confirmed
        for rows in claimed.nonzero()[:, 0].split(self.classifier.batch_size):
            part = targets[rows]
            confirmed[rows] = is_allowed(threat, part.clean, points[rows], eps[rows]) & self.errs(points[rows], part)
        return confirmed

    def errs(self, points: Tensor, targets: Targets) -> Tensor:
        logits = self.logits(points, targets)
        return ~(margins(logits, targets.labels) < -_CLOSE_CALL * logits.nan_to_num(0, 0, 0).amax(1).abs())


def is_allowed(threat: type[Region], clean: Tensor, points: Tensor, eps: Tensor, blur: Tensor | float = 0) -> Tensor:
    """Checked in double precision. NaN is never allowed."""
    exact = clean.to(torch.complex128), points.to(torch.complex128), eps.double()[:, None]
    return threat.allows(*exact, torch.finfo(clean.dtype), blur)


def resolution(clean: Tensor) -> Tensor:
    """For each sample, the epsilon below which a step on most of its non-zero elements is lost to rounding."""
    modulus = clean.abs()
    typical = modulus.masked_fill(modulus == 0, torch.nan).nanmedian(1).values.nan_to_num(0)
    return typical * torch.finfo(clean.dtype).eps
