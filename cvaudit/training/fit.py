"""The training loop: Adam, an epoch at a time, each with random numbers of its own so that any can be the first."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import cos, isfinite, pi

import numpy as np
import torch
from torch import Tensor, nn

from cvaudit.config.training import Adversary
from cvaudit.errors import InputError
from cvaudit.models.classifier import is_correct
from cvaudit.models.networks.network import Network
from cvaudit.training.adversary import attacked, steering
from cvaudit.training.augment import augmented
from cvaudit.training.batches import Batches
from cvaudit.training.descent import Descent
from cvaudit.training.plan import Plan

_WARM_UP = 0.15
"""The share of all steps over which the adversary's epsilon, and a cosine schedule's learning rate, rise from zero."""
_NORM_MOMENTUM = 0.1


@dataclass(frozen=True)
class Epoch:
    number: int
    """From 1."""
    loss: float
    accuracy: float | None
    """Balanced, on the validation samples; None if there are none."""
    attacked_accuracy: float | None
    """The same against the training's own adversary, which is weaker than an audit."""
    is_early: bool = False
    """Within the warm-up, where a good score is luck and the adversary has not reached its epsilon."""

    @property
    def merit(self) -> tuple[bool, float, int]:
        """The epoch with the most is kept. Attacked accuracy alone would favour an early, nearly constant network."""
        return not self.is_early, (self.accuracy or 0) + (self.attacked_accuracy or 0), self.number


class Trainer:
    def __init__(self, network: Network, plan: Plan, device: torch.device) -> None:
        self.network, self._plan = network.to(device), plan
        self._options = plan.options
        class_weights = torch.tensor(plan.class_weights, dtype=torch.float32, device=device)
        self.descent = Descent(network, class_weights, plan.options.weight_decay, plan.options.precision != "float32")
        self._training = Batches(plan.training, plan.shape, self._options.batch_size, device)
        self._validation = Batches(plan.validation, plan.shape, self._options.batch_size, device)
        self._adversary = Adversary.parse(self._options.adversarial) if self._options.adversarial else None

    def run_epoch(self, number: int, on_progress: Callable[[float], None]) -> Epoch:
        """`on_progress` is told of each further share of all epochs."""
        generator, steps = np.random.default_rng([self._options.seed, number]), len(self._training)
        total, losses = steps * self._options.epochs, []
        for step, (samples, labels) in enumerate(self._training.shuffled(generator), (number - 1) * steps):
            progress = (step + 0.5) / total
            samples = augmented(samples, self._options.augment, generator)
            samples = self._attacked(samples, labels, min(1, progress / _WARM_UP), generator)
            self._set_norm_momentum(step)
            losses.append(self.descent.step(samples, labels, self._rate(progress)))
            on_progress(1 / total)
        if not isfinite(loss := float(torch.stack(losses).mean())):
            raise InputError(f"Training diverged: the loss of epoch {number} is {loss}. Lower --learning-rate.")
        if not len(self._plan.validation):
            return Epoch(number, loss, None, None)
        scores = self._accuracy(0), self._accuracy(1) if self._adversary else None
        return Epoch(number, loss, *scores, is_early=number < _WARM_UP * self._options.epochs)

    def _rate(self, progress: float) -> float:
        if self._options.schedule == "constant":
            return self._plan.learning_rate
        fallen = max(0, progress - _WARM_UP) / (1 - _WARM_UP)
        return self._plan.learning_rate * min(progress / _WARM_UP, (1 + cos(pi * fallen)) / 2)

    def _set_norm_momentum(self, step: int) -> None:
        """In a short run, a batch norm's first guesses would never fade."""
        for layer in self.network.modules():
            if isinstance(layer, nn.BatchNorm2d):
                layer.momentum = max(_NORM_MOMENTUM, 2 / (step + 2))

    def _attacked(self, clean: Tensor, labels: Tensor, strength: float, generator: np.random.Generator) -> Tensor:
        """At this share of the adversary's epsilon."""
        if not (self._adversary and strength):
            return clean
        adversary = replace(self._adversary, eps=strength * self._adversary.eps)
        steps, seed = self._options.adversarial_steps, int(generator.integers(2**63))
        with steering(self.network):
            return attacked(self.descent.logits, clean, labels, adversary, steps, seed)

    @torch.no_grad()
    def _accuracy(self, strength: float) -> float:
        self.network.eval()
        generator = np.random.default_rng(self._options.seed)
        batches = self._validation.in_order()
        correct = [is_correct(self.network(self._attacked(x, y, strength, generator)), y) for x, y in batches]
        hits, labels = torch.cat(correct).cpu().numpy(), self._plan.validation.labels
        return float(np.mean([hits[labels == label].mean() for label in np.unique(labels)]))
