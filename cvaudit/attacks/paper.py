"""The paper's attacks: FGSM, FFGSM, IFGSM and MIFGSM in any threat model (Eq. 13 to 15)."""

from dataclasses import dataclass

import torch
from torch import Tensor

from cvaudit.attacks.loop import Ascent, Iterate, ascend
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


def paper_attack(classifier: Classifier, targets: Targets, threat: type[Region], method: Method, eps: float) -> Ascent:
    region = threat.around(targets.clean, targets.clean.real.new_full((len(targets), 1), eps))
    if method.random_start:
        start = region.sample(targets.uniform(["paper"] * len(targets)))
    else:
        start = region.best(torch.zeros_like(targets.clean))
    return ascend(classifier, region, targets.labels, start, _SignAscent(method, torch.zeros_like(targets.clean)))


@dataclass(frozen=True)
class _SignAscent:
    method: Method
    momentum: Tensor

    @property
    def steps(self) -> int:
        return self.method.steps

    def loss_weights(self, iterate: Iterate) -> Tensor:
        # Cross-entropy's derivative, softmax minus one-hot, written so that nothing cancels on a confident sample.
        label = iterate.labels[:, None]
        rivals = iterate.logits.scatter(1, label, -torch.inf)
        error = (rivals.logsumexp(1, keepdim=True) - iterate.logits.gather(1, label)).sigmoid()
        return error.clamp(min=_SMALLEST_ERROR) * rivals.softmax(1).nan_to_num().scatter(1, label, -1)

    def move(self, iterate: Iterate, gradient: Tensor) -> tuple[Tensor, Tensor]:
        derivative = gradient / 2  # Eq. 10
        if self.method.beta:
            self.momentum[iterate.rows] += self.method.beta * sign(derivative)  # Eq. 14
            derivative = derivative + self.momentum[iterate.rows]  # Eq. 15
        change = iterate.region.paper_step(iterate.point, derivative, self.method.alpha * iterate.region.eps)
        return iterate.region.project(iterate.offset + change), torch.ones_like(iterate.rows, dtype=torch.bool)
