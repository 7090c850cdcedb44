"""The attacked function: complex samples in, real logits out, with every use counted."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor

from cvaudit.errors import InputError, describe


@dataclass
class Classifier:
    """Takes flat complex samples, (samples, elements), and gives real logits, (samples, classes)."""

    function: Callable[[Tensor], Tensor]
    batch_size: int
    forward_passes: int = 0
    """Samples evaluated so far, with or without a gradient."""
    gradients: int = 0
    """Samples that a backward pass has gone through so far."""

    @torch.no_grad()
    def logits(self, points: Tensor) -> Tensor:
        return torch.cat([self._call(batch) for batch in points.split(self.batch_size)])

    @torch.enable_grad()
    def record(self, points: Tensor) -> "Recording":
        """Evaluate one batch so that gradients can be taken afterwards."""
        points = points.detach().requires_grad_()
        return Recording(self, points, self._call(points))

    def _call(self, points: Tensor) -> Tensor:
        self.forward_passes += len(points)
        return self.function(points)


@dataclass(frozen=True)
class Recording:
    """One forward pass, kept for its backward passes."""

    classifier: Classifier
    points: Tensor
    output: Tensor

    @property
    def logits(self) -> Tensor:
        return self.output.detach()

    def gradient(self, weights: Tensor) -> tuple[Tensor, Tensor]:
        """The gradient of `sum(weights * logits)` at each point, and whether it was finite.

        Elements that were not finite are zero, and so is the gradient of a model that autograd cannot see through.
        """
        self.classifier.gradients += len(self.points)
        if not self.output.requires_grad:
            gradient = torch.zeros_like(self.points)
        else:
            with blaming_model("in its backward pass"):
                (gradient,) = torch.autograd.grad(
                    self.output, self.points, weights, retain_graph=True, materialize_grads=True
                )
        parts = torch.view_as_real(gradient.detach().resolve_conj().contiguous())
        return torch.view_as_complex(parts.nan_to_num(0, 0, 0)), parts.sum((1, 2)).isfinite()


@contextmanager
def blaming_model(when: str) -> Iterator[None]:
    """Report an exception from the user's code as theirs, not as a fault of ours."""
    try:
        yield
    except InputError:
        raise
    except torch.OutOfMemoryError as error:
        raise InputError("The model ran out of memory. Lower --batch-size.") from error
    except (Exception, SystemExit) as error:
        raise InputError(f"The model failed {when} ({describe(error)}).") from error


def margins(logits: Tensor, labels: Tensor) -> Tensor:
    """The best rival's logit minus the true one. Only a negative margin is correct: a tie or NaN is not."""
    column = labels[:, None]
    return logits.scatter(1, column, -torch.inf).amax(1) - logits.gather(1, column)[:, 0]


def is_correct(logits: Tensor, labels: Tensor) -> Tensor:
    return margins(logits, labels) < 0
