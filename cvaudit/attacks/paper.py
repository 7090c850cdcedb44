"""The paper's attacks: FGSM, FFGSM, IFGSM and MIFGSM in any threat model (Eq. 13 to 15)."""

from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from cvaudit.attacks.loop import Ascent, Climb, Iterate, has_direction
from cvaudit.attacks.targets import Targets
from cvaudit.models.classifier import Classifier
from cvaudit.threats import Region
from cvaudit.threats.interface import sign

# Below this probability of error, cross-entropy's gradient keeps its direction instead of underflowing to zero.
_SMALLEST_ERROR = 1e-12


@dataclass(frozen=True)
class Method:
    """The paper's m, alpha (as a fraction of eps) and beta, and whether Z_0 is random."""

    steps: int
    alpha: float
    beta: float
    random_start: bool


def paper_methods(steps: int, alpha: float, beta: float) -> dict[str, Method]:
    """Each simpler method is a special case of the next, as the paper says under Eq. 16."""
    return {
        "fgsm": Method(1, 1, 0, random_start=False),
        "ffgsm": Method(1, 1, 0, random_start=True),
        "ifgsm": Method(steps, alpha, 0, random_start=True),
        "mifgsm": Method(steps, alpha, beta, random_start=True),
    }


@dataclass(frozen=True)
class PaperAttacks:
    classifier: Classifier
    targets: Targets

    def run(self, threat: type[Region], method: Method, eps: float) -> Ascent:
        clean, labels = self.targets.clean, self.targets.labels
        region = threat.around(clean, clean.real.new_full((len(clean), 1), eps))
        if method.random_start:
            optimizer = SignAscent(method, torch.zeros_like(clean))
            return Climb(self.classifier, region, labels, region.sample(self._uniform), optimizer).finish()
        # FGSM's one step starts at the clean input, so one gradient serves every threat and epsilon.
        gradient, finite = self._clean_gradient
        start = region.project(region.paper_step(clean, gradient / 2, region.eps))
        ascent = Climb(self.classifier, region, labels, start, SignAscent(replace(method, steps=0), clean)).finish()
        return replace(ascent, finite=finite, guided=has_direction(gradient))

    @cached_property
    def _uniform(self) -> Tensor:
        return self.targets.uniform(["paper"] * len(self.targets))

    @cached_property
    def _clean_gradient(self) -> tuple[Tensor, Tensor]:
        size, passes = self.classifier.batch_size, []
        for clean, labels in zip(self.targets.clean.split(size), self.targets.labels.split(size), strict=True):
            recording = self.classifier.record(clean)
            passes.append(recording.gradient(_cross_entropy_weights(recording.logits, labels)))
        gradient, finite = (torch.cat(part) for part in zip(*passes, strict=True))
        return gradient, finite


def _cross_entropy_weights(logits: Tensor, labels: Tensor) -> Tensor:
    """Its derivative, softmax minus one-hot, written so that nothing cancels on a confident sample."""
    label = labels[:, None]
    rivals = logits.scatter(1, label, -torch.inf)
    error = (rivals.logsumexp(1, keepdim=True) - logits.gather(1, label)).sigmoid()
    return error.clamp(min=_SMALLEST_ERROR) * rivals.softmax(1).nan_to_num().scatter(1, label, -1)


@dataclass(frozen=True)
class SignAscent:
    method: Method
    momentum: Tensor

    @property
    def steps(self) -> int:
        return self.method.steps

    def loss_weights(self, iterate: Iterate) -> Tensor:
        return _cross_entropy_weights(iterate.logits, iterate.labels)

    def move(self, iterate: Iterate, gradient: Tensor) -> tuple[Tensor, Tensor]:
        derivative = gradient / 2  # Eq. 10
        if self.method.beta:
            self.momentum[iterate.rows] += self.method.beta * sign(derivative)  # Eq. 14
            derivative = derivative + self.momentum[iterate.rows]  # Eq. 15
        change = iterate.region.paper_step(iterate.point, derivative, self.method.alpha * iterate.region.eps)
        return iterate.region.project(iterate.offset + change), torch.ones_like(iterate.rows, dtype=torch.bool)
