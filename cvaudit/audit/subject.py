"""Fitting the user's network to the data, by trying it: its input shape, its kind of output, its quirks."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn

from cvaudit.attacks.cuts import CUTS, beside
from cvaudit.choices import InputForm
from cvaudit.config import Settings
from cvaudit.errors import InputError
from cvaudit.models.classifier import blaming_model
from cvaudit.models.inputs import InputAdapter
from cvaudit.models.outputs import TO_LOGITS, OutputKind, as_scores, kind_of

_FAR = (100, 100j, -1e4, -1e4j, -0.01)
_ROUNDING = 0.01
"""Of the spread of a sample's logits. Half-precision kernels differ this much between batches."""


@dataclass(frozen=True)
class Subject:
    logits: Callable[[Tensor], Tensor]
    """From flat complex samples."""
    output: OutputKind
    classes: int
    is_steady: bool
    """Whether a sample's logits are the same every time, whatever else is in the batch."""
    branch_cuts: list[int]
    """The keys of `CUTS` at which its logits jump."""


@torch.no_grad()
def examine(network: nn.Module, examples: Tensor, settings: Settings) -> Subject:
    """`examples` are a few clean samples, in the shape that the file gives them."""
    near = examples.flatten(1)
    scores = _first_that_runs(network, examples, settings)
    output = kind_of(torch.cat(list(_scores_near_and_far(scores, near))))

    def logits(points: Tensor) -> Tensor:
        return TO_LOGITS[output](scores(points))

    steady = all(_is_steady(logits, sample) for sample in near)
    cuts = [degrees for degrees, cut in CUTS.items() if steady and any(_jumps(logits, sample, cut) for sample in near)]
    return Subject(logits, output, logits(near[:1]).shape[1], steady, cuts)


def _first_that_runs(network: nn.Module, examples: Tensor, settings: Settings) -> Callable[[Tensor], Tensor]:
    """Files often leave out a lone channel axis, so a network that refuses the stored shape is offered one."""
    stored = tuple(examples.shape[1:])
    mean, std = examples.real.new_tensor(settings.input_mean), examples.real.new_tensor(settings.input_std)
    normalises = any(settings.input_mean) or set(settings.input_std) != {1}
    refusals = []
    for shape in (stored, (1, *stored)):
        adapter = InputAdapter(shape, settings.input or InputForm.COMPLEX, mean, std, normalises)
        scores = partial(_scores, network, adapter)
        try:
            scores(examples[:2].flatten(1))
        except InputError as error:
            refusals.append(error)
        else:
            return scores
    refusal = next((error for error in refusals if error.__cause__ is None), refusals[0])
    if refusal.__cause__ is None:
        raise refusal
    forms = ", ".join(form for form in InputForm if form != InputForm.COMPLEX)
    fix = "Check --input." if settings.input else f"If the network takes real channels, choose an --input: {forms}."
    raise InputError(f"{settings.checkpoint} on {settings.data}: {refusal} {fix}") from refusal


def _scores(network: nn.Module, adapter: InputAdapter, points: Tensor) -> Tensor:
    if len(points) == 1:  # a `squeeze()` in the network would lose the batch axis
        return _scores(network, adapter, points.expand(2, -1))[:1]
    x = adapter(points)
    with blaming_model(f"on {str(x.dtype).removeprefix('torch.')} input shaped {tuple(x.shape)}"):
        output = network(x)
    return as_scores(output, len(points))


def _scores_near_and_far(scores: Callable[[Tensor], Tensor], near: Tensor) -> Iterator[Tensor]:
    for pair in near.split(2):
        yield scores(pair)
        for shift, factor in enumerate(_FAR):
            with suppress(InputError):  # a model may refuse input that is nothing like its data
                yield scores(factor * pair.roll(shift, 1))


def _is_steady(logits: Callable[[Tensor], Tensor], sample: Tensor) -> bool:
    """The same batch twice, then with another mate."""
    mate, other_mate = sample.roll(1), 3j * sample.roll(2)
    pairs = (sample, mate), (sample, mate), (sample, other_mate)
    return not _differ(torch.stack([logits(torch.stack(pair))[0] for pair in pairs]))


def _jumps(logits: Callable[[Tensor], Tensor], sample: Tensor, cut: complex) -> bool:
    """Lay the elements that face the cut just to one side of it, then just to the other."""
    facing = (sample * cut.conjugate()).real > 0
    sides = beside(cut, sample.abs(), facing.new_tensor([[True], [False]]), clearance=1e-6)
    return _differ(logits(torch.where(facing, sides, sample)))


def _differ(seen: Tensor) -> bool:
    """Whether rows of logits differ from the first by more than rounding."""
    spread = seen[0].max() - seen[0].min()
    apart = (seen - seen[0]).abs() > _ROUNDING * spread + 1e-5 * seen[0].abs()
    return bool((apart | (seen.isnan() != seen[0].isnan())).any())
