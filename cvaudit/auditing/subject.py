"""Getting to know the user's model by its behaviour: its kind of output, and its quirks."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from cvaudit.attacks.cuts import CUTS, beside
from cvaudit.errors import InputError
from cvaudit.models.classifier import Function, in_batches_of, leads
from cvaudit.models.outputs import OutputKind, as_logits, is_saturated, kind_of

_FAR = (100, 100j, -1e4, -1e4j, -0.01)
_ROUNDING = 1e-4
"""Of the typical lead of the highest logit: what two evaluations of one sample may differ by."""
_JUMP = 0.01
"""Of the same. Half precision differs this much between inputs that are all but equal."""
_DRAWS = 32
"""To tell a random model's noise from the pull of its batch mates."""


@dataclass(frozen=True)
class Subject:
    scores: Function
    """What the network gives. Where `is_isolated`, it is shown one sample at a time."""
    output: OutputKind
    classes: int
    is_random: bool
    is_isolated: bool
    is_unsteady: bool
    """Whether its output depends on the rest of the batch, and a lone sample gets no answer of its own."""
    branch_cuts: list[int]
    """The keys of `CUTS` at which its logits jump."""
    bias: float
    """Added to the logit of class 1 of two, so that the highest logit obeys a decision threshold."""

    @property
    def logits(self) -> Function:
        return self.logits_from(self.scores, self.output)

    def logits_from(self, scores: Function, output: OutputKind) -> Function:
        """`scores` are the network's or a copy's."""
        return _biased(as_logits(output, scores), self.bias) if self.bias else as_logits(output, scores)


def _biased(logits: Function, bias: float) -> Function:
    def biased(points: Tensor) -> Tensor:
        plain = logits(points)  # a saturated pair stays as it is, so that it is still recognised
        return torch.stack([plain[:, 0], plain[:, 1] + bias * ~is_saturated(plain)], 1)

    return biased


@torch.no_grad()
def examine(scores: Function, examples: Tensor, bias: float) -> Subject:
    """`examples` are a few clean samples, flat."""
    output = output_kind(scores, examples)
    logits = as_logits(output, scores)
    first, again = (in_batches_of(2, logits, torch.cat([examples, examples * (1 + 0.1j)])) for _ in range(2))
    scale = _typical_lead(first)
    is_random = _differ(first, again, _ROUNDING * scale)

    draws = _DRAWS if is_random else 1
    heeds_mates = any(_heeds_mates(logits, sample, draws, _ROUNDING * scale) for sample in examples)
    alone = partial(in_batches_of, 1, scores)
    is_isolated = heeds_mates and _answers_alone(alone, examples[0])
    if is_isolated:
        scores, logits = alone, as_logits(output, alone)

    steady = not is_random and is_isolated == heeds_mates
    cuts = branch_cuts(logits, examples, scale) if steady else []
    return Subject(scores, output, first.shape[1], is_random, is_isolated, heeds_mates and not is_isolated, cuts, bias)


def output_kind(scores: Function, examples: Tensor) -> OutputKind:
    seen = []
    for part in _scores_near_and_far(scores, examples):
        seen.append(part)
        if (part[part.isfinite().all(1)] < 0).any():  # no probability is, so there is no need to look further
            break
    return kind_of(torch.cat(seen))


@torch.no_grad()
def branch_cuts(logits: Function, examples: Tensor, scale: float | None = None) -> list[int]:
    tolerance = _JUMP * (scale or _typical_lead(logits(examples)))
    return [key for key, cut in CUTS.items() if any(_jumps(logits, x, cut, tolerance) for x in examples)]


def _typical_lead(logits: Tensor) -> float:
    return float(leads(logits).nan_to_num(posinf=torch.nan, nan=torch.nan).nanmean().nan_to_num(1))


def _scores_near_and_far(scores: Function, near: Tensor) -> Iterator[Tensor]:
    for pair in near.split(2):
        yield scores(pair)
        for shift, factor in enumerate(_FAR):
            with suppress(InputError):  # a model may refuse input that is nothing like its data
                yield scores(factor * pair.roll(shift, 1))


def _heeds_mates(logits: Function, sample: Tensor, draws: int, tolerance: float) -> bool:
    """Try it beside itself, then before and behind another sample."""
    mate = 3j * sample.roll(1)
    trials = ((sample, sample), 0), ((sample, mate), 0), ((mate, sample), 1)
    seen = torch.stack([torch.stack([logits(torch.stack(pair))[row] for _ in range(draws)]) for pair, row in trials])
    chance = 8 * seen.std(1, correction=0).amax(0).nan_to_num(0) / draws**0.5
    return _differ(seen[0].mean(0), seen[1:].mean(1), tolerance + chance)


def _answers_alone(alone: Function, sample: Tensor) -> bool:
    """A norm over the batch axis turns every lone sample into NaN, or into the same constant."""
    seen = alone(torch.stack([sample, 3j * sample.roll(1), sample.conj() / 3]))
    return not seen.isnan().any() and _differ(seen[0], seen, _ROUNDING * float(seen[0].abs().max()))


def _jumps(logits: Function, sample: Tensor, cut: complex, tolerance: float) -> bool:
    """Lay the elements that face the cut just to one side of it, then just to the other."""
    facing = (sample * cut.conjugate()).real > 0
    sides = beside(cut, sample.abs(), facing.new_tensor([[True], [False]]), clearance=1e-6)
    one, other = logits(torch.where(facing, sides, sample))
    return _differ(one, other, tolerance)


def _differ(one: Tensor, other: Tensor, tolerance: Tensor | float) -> bool:
    apart = (one - other).abs() > tolerance + 1e-5 * one.abs()
    return bool((apart | (one.isnan() != other.isnan())).any())
