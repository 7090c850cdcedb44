"""The model's first-order picture at the clean input: which classes could win, and at what epsilon."""

from dataclasses import dataclass

import torch
from torch import Tensor

from cvaudit.attacks.loop import has_direction
from cvaudit.attacks.targets import Targets
from cvaudit.models.classifier import Classifier, Recording
from cvaudit.threats import Region

# Values in one intermediate of `Rivals.forecast`: few enough to stay in cache.
_FORECAST_BLOCK = 2**19


@dataclass(frozen=True)
class Rivals:
    """Each sample's leading wrong classes. One set serves every threat and epsilon."""

    classes: Tensor
    """(samples, rivals)"""
    deficits: Tensor
    """(samples, rivals): how far the rival's logit is from the true one."""
    gradients: Tensor
    """(samples, rivals, elements): of the rival's logit minus the true one."""
    finite: Tensor
    """(samples,): whether all of those were finite."""
    guided: Tensor
    """(samples,): whether any of them was other than zero."""

    def forecast(self, threat: type[Region], clean: Tensor, eps: Tensor) -> Tensor:
        """The share of its deficit that each rival would make up on a linear model: (samples, levels, rivals)."""
        block = max(1, _FORECAST_BLOCK // (len(eps) * self.gradients[0].numel()))
        gains = [
            threat.around(samples[:, None, None], eps[:, None, None]).gain(gradients[:, None])
            for samples, gradients in zip(clean.split(block), self.gradients.split(block), strict=True)
        ]
        return (torch.cat(gains) / self.deficits[:, None]).nan_to_num()


def find_rivals(classifier: Classifier, targets: Targets, most: int, least_eps: float) -> Rivals:
    size = classifier.batch_size
    batches = zip(targets.clean.split(size), targets.labels.split(size), strict=True)
    parts = [_linearise(classifier, clean, labels, most, least_eps / 4) for clean, labels in batches]
    return Rivals(*(torch.cat(part) for part in zip(*parts, strict=True)))


def duel_weights(logits: Tensor, labels: Tensor, rivals: Tensor) -> Tensor:
    """The derivative of the rival's logit minus the true one: a loss that never saturates."""
    return torch.zeros_like(logits).scatter(1, rivals[:, None], 1).scatter(1, labels[:, None], -1)


def _linearise(classifier: Classifier, clean: Tensor, labels: Tensor, most: int, nudge: float) -> tuple[Tensor, ...]:
    recording = classifier.record(clean)
    logits = recording.logits
    classes = logits.argsort(dim=1, descending=True, stable=True)
    classes = classes[classes != labels[:, None]].view(len(labels), -1)[:, :most]
    deficits = logits.gather(1, labels[:, None]) - logits.gather(1, classes)
    gradients, finite = _gradients(recording, labels, classes)

    # The modulus of an exact zero has no slope, yet any step raises it. Look again from just beside the zero.
    stuck = (clean == 0) & (gradients == 0).all(1)
    if len(rows := stuck.any(1).nonzero()[:, 0]):
        beside, _ = _gradients(classifier.record(clean[rows] + nudge * stuck[rows]), labels[rows], classes[rows])
        gradients[rows] = torch.where(
            stuck[rows, None], torch.complex(beside.real.relu(), beside.imag), gradients[rows]
        )
    tiny = torch.finfo(deficits.dtype).tiny
    return classes, deficits.abs().clamp(min=tiny), gradients, finite.all(1), has_direction(gradients)


def _gradients(recording: Recording, labels: Tensor, classes: Tensor) -> tuple[Tensor, Tensor]:
    passes = [recording.gradient(duel_weights(recording.logits, labels, rival)) for rival in classes.T]
    gradients, finite = (torch.stack(part, 1) for part in zip(*passes, strict=True))
    return gradients, finite
