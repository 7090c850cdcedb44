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

    step: int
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


def ascend(classifier: Classifier, region: Region, labels: Tensor, start: Tensor, optimizer: Optimizer) -> Ascent:
    """Step from the offset `start` until a sample is misclassified, given up, or out of steps.

    Finished samples leave after every step, and the rest close ranks, so batches stay full. That is a step's only
    wait for the device. A random model's error is a matter of degree, so its samples do not stop when misclassified.
    """
    offset = start.clone()
    nothing = torch.zeros_like(labels, dtype=torch.bool)
    broken, finite, guided = nothing.clone(), ~nothing, nothing.clone()

    def advance(step: int, rows: Tensor) -> Tensor:
        """Returns which of the rows go on."""
        part, here = region[rows], offset.index_select(0, rows)
        point = part.place(here)
        recording = classifier.record(point)
        iterate = Iterate(step, rows, part, here, point, recording.logits, labels[rows])
        weights = optimizer.loss_weights(iterate)
        standing = is_correct(iterate.logits, iterate.labels) | (classifier.draws > 1)
        broken[rows] = ~standing
        if step == optimizer.steps:
            return nothing[rows]
        if weights is None:
            gradient = torch.zeros_like(point)
        else:
            gradient, is_finite = recording.gradient(weights)
            finite[rows] &= is_finite | ~standing
            guided[rows] |= has_direction(gradient)
        there, promising = optimizer.move(iterate, gradient)
        going = standing & promising
        offset.index_copy_(0, rows, torch.where(going[:, None], there, here))
        return going

    active = torch.arange(len(labels), device=labels.device)
    for step in range(optimizer.steps + 1):
        if len(active):
            active = active[torch.cat([advance(step, rows) for rows in active.split(classifier.batch_size)])]
    return Ascent(region.place(offset), broken, finite, guided)


def has_direction(gradient: Tensor) -> Tensor:
    """Whether each sample's gradient is other than zero."""
    return torch.view_as_real(gradient).flatten(1).abs().amax(1) > 0
