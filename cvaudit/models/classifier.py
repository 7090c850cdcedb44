"""The attacked function: complex samples in, real logits out, with every use counted."""

import re
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import TypeVar

import torch
from torch import Tensor

from cvaudit.errors import InputError, blaming_user, describe, is_out_of_memory

Function = Callable[[Tensor], Tensor]
"""From flat complex samples, (samples, elements), to one row for each."""

_Result = TypeVar("_Result")


class ModelFailure(InputError):
    """The user's code raised an exception."""


@dataclass
class Workload:
    """What all classifiers of one audit share."""

    batch_size: int
    forward_passes: int = 0
    """Samples evaluated so far, with or without a gradient."""
    gradients: int = 0
    """Samples that a backward pass has gone through so far."""

    def fitting(self, work: Callable[[], _Result]) -> _Result:
        """Do the work, and start it again with half the batch size whenever memory runs out."""
        while True:
            try:
                return work()
            except (MemoryError, RuntimeError) as error:
                if not is_out_of_memory(error):
                    raise
                if self.batch_size == 1:
                    raise InputError(f"Memory ran out even for one sample at a time ({describe(error)}).") from error
            self.batch_size //= 2


@dataclass(frozen=True)
class Classifier:
    """Its function gives real logits, (samples, classes)."""

    function: Function
    workload: Workload
    draws: int = 1
    """How many calls of a random function are averaged."""
    is_graded: bool = False
    """Whether its error is a matter of degree, so that attacks go on after a misclassification."""

    @property
    def batch_size(self) -> int:
        return self.workload.batch_size

    def after(self, transform: Function) -> "Classifier":
        return replace(self, function=lambda points: self.function(transform(points)))

    @torch.no_grad()
    def logits(self, points: Tensor) -> Tensor:
        return torch.cat([self._call(batch) for batch in points.split(self.batch_size)])

    @torch.enable_grad()
    def record(self, points: Tensor) -> "Recording":
        """Evaluate one batch so that gradients can be taken afterwards."""
        points = points.detach().requires_grad_()
        return Recording(self, points, self._call(points))

    def _call(self, points: Tensor) -> Tensor:
        self.workload.forward_passes += self.draws * len(points)
        if self.draws == 1:
            return self.function(points)
        return torch.stack([self.function(points) for _ in range(self.draws)]).mean(0)


@dataclass(frozen=True)
class Recording:
    """One forward pass, kept for its backward passes."""

    classifier: Classifier
    points: Tensor
    output: Tensor

    @property
    def logits(self) -> Tensor:
        return self.output.detach()

    @torch.enable_grad()
    def gradient(self, weights: Tensor) -> tuple[Tensor, Tensor]:
        """The gradient of `sum(weights * logits)` at each point, and whether it was finite.

        Elements that were not finite are zero, and so is the gradient of a model that autograd cannot see through.
        """
        self.classifier.workload.gradients += self.classifier.draws * len(self.points)
        with blaming_model("in its backward pass"):
            # Passing the weights to autograd instead would import SymPy.
            gradient = _differentiate((weights * self.output).sum(), self.points)
        parts = torch.view_as_real(gradient.detach().resolve_conj().contiguous())
        return torch.view_as_complex(parts.nan_to_num(0, 0, 0)), parts.sum((1, 2)).isfinite()


def _differentiate(loss: Tensor, points: Tensor) -> Tensor:
    if loss.requires_grad:
        try:
            return torch.autograd.grad(loss, points, retain_graph=True, materialize_grads=True)[0]
        except RuntimeError as error:
            if not re.search("derivative for .* is not implemented", str(error)):
                raise
    return torch.zeros_like(points)


def in_batches_of(size: int, function: Function, points: Tensor) -> Tensor:
    """Call a function that takes one batch size only. Copies of a sample fill the last batch."""
    padded = torch.cat([points, points[-1:].detach().expand(-len(points) % size, -1)])
    return torch.cat([function(batch) for batch in padded.split(size)])[: len(points)]


def blaming_model(when: str) -> AbstractContextManager[None]:
    return blaming_user(f"The model failed {when}", ModelFailure)


def margins(logits: Tensor, labels: Tensor) -> Tensor:
    """The best rival's logit minus the true one. Only a negative margin is correct: a tie or NaN is not."""
    return without_label(logits, labels).amax(1) - logits.gather(1, labels[:, None])[:, 0]


def without_label(logits: Tensor, labels: Tensor) -> Tensor:
    return logits.scatter(1, labels[:, None], -torch.inf)


def is_correct(logits: Tensor, labels: Tensor) -> Tensor:
    return margins(logits, labels) < 0


def leads(logits: Tensor) -> Tensor:
    """The highest logit minus the second: the scale on which errors in the logits matter."""
    return -margins(logits, logits.argmax(1))
