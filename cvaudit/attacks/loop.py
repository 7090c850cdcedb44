"""The one attack loop. The paper's twelve attacks and our searches differ only in region and optimiser."""

from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor

from cvaudit.models.classifier import Classifier, is_correct
from cvaudit.threats import Region


@dataclass(frozen=True)
class Iterate:
    """Where some of an attack's samples stand."""

    step: Tensor
    """How many steps each has taken."""
    rows: Tensor
    """Their positions among all of the attack's samples, by which an optimiser finds its state."""
    region: Region
    offset: Tensor
    point: Tensor
    logits: Tensor
    labels: Tensor


class Optimizer(Protocol):
    @property
    def steps(self) -> int: ...

    def loss_weights(self, iterate: Iterate) -> Tensor | None:
        """The derivative of the loss with respect to the logits; None to do without. Called for every iterate."""

    def move(self, iterate: Iterate, gradient: Tensor) -> tuple[Tensor, Tensor]:
        """The next offset, which the region allows, and which samples are worth that step."""


@dataclass(frozen=True)
class Ascent:
    """How an attack ended for each sample."""

    point: Tensor
    """The last iterate: where `broken`, the first misclassified one."""
    broken: Tensor
    finite: Tensor
    """Whether every gradient was finite."""
    guided: Tensor
    """Whether any gradient was other than zero."""


class Climb:
    """Samples that step until they are misclassified, given up, or out of steps.

    Each has its own count of steps, so one that has finished can start again while the others go on, and batches stay
    full. The samples of a graded classifier do not stop when misclassified.
    """

    def __init__(
        self, classifier: Classifier, region: Region, labels: Tensor, start: Tensor, optimizer: Optimizer
    ) -> None:
        self._classifier, self._labels, self._optimizer = classifier, labels, optimizer
        self.region, self._offset, self._step = region, start.clone(), torch.zeros_like(labels)
        self._broken, self._guided = (torch.zeros_like(labels, dtype=torch.bool) for _ in range(2))
        self._finite = ~self._broken

    def restart(self, rows: Tensor, region: Region, start: Tensor) -> None:
        self.region[rows] = region
        self._offset[rows], self._step[rows] = start, 0

    def advance(self, active: Tensor, is_last: bool = False) -> Tensor:
        """Evaluate these samples and, unless that `is_last`, move them. Returns which go on; nothing here waits."""
        return torch.cat([self._advance(rows, is_last) for rows in active.split(self._classifier.batch_size)])

    def finish(self, started: Tensor | None = None) -> Ascent:
        """Take the samples that have just started, by default all, to their ends. Returns where all stand."""
        everyone = torch.arange(len(self._labels), device=self._labels.device)
        active = everyone if started is None else started
        for step in range(self._optimizer.steps + 1):
            if len(active):
                active = active[self.advance(active, is_last=step == self._optimizer.steps)]
        return self.ascent(everyone)

    def ascent(self, rows: Tensor) -> Ascent:
        point = self.region[rows].place(self._offset[rows])
        return Ascent(point, self._broken[rows], self._finite[rows], self._guided[rows])

    def _advance(self, rows: Tensor, is_last: bool) -> Tensor:
        region, here, step = self.region[rows], self._offset.index_select(0, rows), self._step[rows]
        point = region.place(here)
        recording = self._classifier.record(point)
        iterate = Iterate(step, rows, region, here, point, recording.logits, self._labels[rows])
        weights = self._optimizer.loss_weights(iterate)
        standing = is_correct(iterate.logits, iterate.labels) | self._classifier.is_graded
        self._broken[rows] = ~standing
        if is_last:
            return torch.zeros_like(standing)
        if weights is None:
            gradient = torch.zeros_like(point)
        else:
            gradient, finite = recording.gradient(weights)
            self._finite[rows] &= finite | ~standing
            self._guided[rows] |= has_direction(gradient)
        there, promising = self._optimizer.move(iterate, gradient)
        going = standing & promising & (step < self._optimizer.steps)
        self._offset.index_copy_(0, rows, torch.where(going[:, None], there, here))
        self._step[rows] = step + 1
        return going


def has_direction(gradient: Tensor) -> Tensor:
    """Whether each sample's gradient is other than zero."""
    parts = torch.view_as_real(gradient).flatten(1)
    return (parts.amax(1) > 0) | (parts.amin(1) < 0)
