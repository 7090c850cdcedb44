"""Comparing a model's gradient with finite differences.

No single step length serves: a short one sees only the flat treads of a rounded input, and a long one the bends of any
honest network. So differences are believed only at a length where they agree with those of a shorter step, and a
short length cannot overrule a long one that bears the gradient out.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor

from cvaudit.models.classifier import Classifier, leads
from cvaudit.models.device import seeded

_LENGTHS = (0.2, 0.04, 8e-3, 1.6e-3, 3e-4)
"""Of a step, as shares of a sample's mean modulus."""
_DIRECTIONS = 6
_STRAIGHT = 0.2
"""The largest mismatch between a long and a short step at which they count as one slope."""
_EXACT = 0.05
"""A mismatch with the gradient so small that no shorter step is tried."""
_PLAUSIBLE = 0.5
_UNSEEDED_DRAWS = 64
"""For a model whose noise comes from a generator of its own, and cannot be repeated."""


@dataclass(frozen=True)
class Agreement:
    is_right: bool
    is_wrong: bool
    """Neither holds for a model that is straight at no length."""
    coarsest: float
    least: float
    """Mismatches between gradient and differences, from 0 to about 1: at the longest length, and at the best."""


class _Mismatch(NamedTuple):
    of_steps: float
    of_gradient: float

    @property
    def is_damning(self) -> bool:
        return self.of_steps < _STRAIGHT and self.of_gradient > 0.1 + 3 * self.of_steps


def check_gradient(classifier: Classifier, examples: Tensor) -> Agreement:
    """Along the real and along the imaginary axes, since a stray conjugate or `detach` spoils only one."""
    with seeded(0, examples.device):
        first = classifier.logits(examples)
    with seeded(0, examples.device):
        if classifier.draws > 1 and not torch.equal(first, classifier.logits(examples)):
            classifier = replace(classifier, draws=_UNSEEDED_DRAWS)
    both = [_check_along(classifier, examples, axis) for axis in (1, 1j)]
    return Agreement(
        all(one.is_right for one in both),
        any(one.is_wrong for one in both),
        max(one.coarsest for one in both),
        max(one.least for one in both),
    )


def is_plausible(classifier: Classifier, examples: Tensor) -> bool:
    """A glance at the longest step alone, for a gradient that is known to be the output's derivative."""
    glances = (_measure(classifier, examples, axis * _LENGTHS[0], _DIRECTIONS) for axis in (1, 1j))
    return all(glance.of_gradient < _PLAUSIBLE for glance in glances)


def _check_along(classifier: Classifier, examples: Tensor, axis: complex) -> Agreement:
    seen: list[_Mismatch] = []
    is_wrong, straight = False, torch.inf
    for length in _LENGTHS:
        latest = _measure(classifier, examples, axis * length, _DIRECTIONS)
        if latest.is_damning:  # a few directions can mislead
            latest = _measure(classifier, examples, axis * length, 6 * _DIRECTIONS)
        seen.append(latest)
        is_wrong = latest.is_damning and (straight == torch.inf or straight > latest.of_gradient / 2)
        straight = min(straight, latest.of_gradient) if latest.of_steps < _STRAIGHT else straight
        if is_wrong or straight < _EXACT:
            break
    least = min((one.of_gradient for one in seen if one.of_steps < torch.inf), default=seen[0].of_gradient)
    return Agreement(straight < torch.inf and not is_wrong, is_wrong, seen[0].of_gradient, least)


def _measure(classifier: Classifier, examples: Tensor, step: complex, directions: int) -> _Mismatch:
    generator = torch.Generator().manual_seed(directions)
    clean = examples[torch.arange(directions, device=examples.device) % len(examples)]
    noise = torch.randn(3, *clean.shape, generator=generator, device="cpu").to(clean.real)
    size = clean.abs().mean(1, keepdim=True)
    # Away from the clean sample, whose exact zeros sit on kinks and poles.
    centres = clean + 2 * abs(step) * size * torch.complex(noise[0], noise[1])
    moves = step * size * noise[2].sign()
    batches = zip(centres.split(classifier.batch_size), moves.split(classifier.batch_size), strict=True)
    long, short, gradient = torch.cat([_slopes(classifier, *batch) for batch in batches], 1).nan_to_num(0, 0, 0)
    if not long.any():  # a flat tread, or a part of the input that the model does not read
        return _Mismatch(torch.inf, float(gradient.any()))
    return _Mismatch(_mismatch(long, short), _mismatch(long, gradient))


def _slopes(classifier: Classifier, centres: Tensor, moves: Tensor) -> Tensor:
    """Of the lead between the two highest classes: by a long step, by a short one, and by the gradient."""
    with seeded(0, centres.device):  # a random model repeats its noise
        recording = classifier.record(centres)
    top = recording.logits.topk(2).indices
    weights = torch.zeros_like(recording.logits).scatter(1, top[:, :1], 1).scatter(1, top[:, 1:], -1)

    def lead(share: float) -> Tensor:
        with seeded(0, centres.device):
            pair = classifier.logits(centres + share * moves).gather(1, top)
        return pair[:, 0] - pair[:, 1]

    predicted = (recording.gradient(weights)[0] * moves.conj()).real.sum(1)
    slopes = torch.stack([(lead(1) - lead(-1)) / 2, (lead(0.25) - lead(-0.25)) * 2, predicted])
    # Changes that the logits' precision cannot show are none.
    return slopes.masked_fill(slopes.abs() < 1e-5 * leads(recording.logits), 0)


def _mismatch(one: Tensor, other: Tensor) -> float:
    return float((one - other).norm() / one.norm().maximum(other.norm()))
