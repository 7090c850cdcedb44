"""From what the network returns to one real logit for each class."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from enum import StrEnum
from functools import partial

import torch
from torch import Tensor

from cvaudit.errors import InputError, suggest


class OutputKind(StrEnum):
    LOGITS = "logits"
    """Log-probabilities too: they differ from logits by a constant."""
    PROBABILITIES = "probabilities"
    """Or any multiple of them, such as percentages or the sum of an ensemble's."""
    SEPARATE_PROBABILITIES = "separate probabilities"
    """One sigmoid for each class."""
    ONE_LOGIT = "one logit"
    ONE_PROBABILITY = "one probability"


_READ_OUTS: dict[str, Callable[[Tensor], Tensor]] = {"abs": torch.abs, "real": torch.real, "imag": torch.imag}
_DEEPEST = 4
"""Levels of containers that are searched for scores."""


def as_scores(output: object, samples: int, selector: Sequence[str]) -> Tensor:
    """The output as a real table, (samples, columns), of at least single precision. `selector` is `--output`."""
    scores = _select(output, samples, selector)
    if not scores.is_floating_point():
        raise InputError(f"The model returns {scores.dtype} values. It must return the scores that it was trained on.")
    if not _is_table(scores, samples):
        raise InputError(
            f"The model returns shape {tuple(scores.shape)} for {samples} samples, not a row of class scores for each."
        )
    return scores.reshape(samples, -1).to(torch.promote_types(scores.dtype, torch.float32))


def _select(output: object, samples: int, selector: Sequence[str]) -> Tensor:
    """Follow the selector, and go on from there for as long as there is only one way."""
    for step in selector:
        if step not in (parts := _parts(output)):
            advice = suggest(step, parts) if parts else "Leave it out."
            raise InputError(f"--output: the model's {type(output).__name__} has no '{step}'. {advice}")
        output = parts[step]()
    if isinstance(output, Tensor) and not output.is_complex():
        return output
    tables = {path: table for path, table in _tensors(output, ()) if _is_table(table, samples)}
    tables = {path: table for path, table in tables.items() if "logits" in path} or tables
    if len(tables) == 1:
        return next(iter(tables.values()))
    found = f"The model returns a {output.dtype if isinstance(output, Tensor) else type(output).__name__} output"
    if not tables:
        raise InputError(f"{found} with no row of class scores for each of {samples} samples.")
    choices = [f"--output {','.join([*selector, *path])} ({t.numel() // samples} wide)" for path, t in tables.items()]
    raise InputError(f"{found}. Choose the scores that it was trained on: {', '.join(choices[:12])}.")


def _parts(output: object) -> dict[str, Callable[[], object]]:
    if isinstance(output, Tensor):
        return {name: partial(read, output) for name, read in _READ_OUTS.items() if output.is_complex()}
    named = output._asdict() if hasattr(output, "_asdict") else getattr(output, "__dict__", {})
    items = dict(enumerate(output)) if isinstance(output, tuple | list) and not named else named
    items = dict(output) if isinstance(output, Mapping) else items
    return {str(key): partial(items.get, key) for key in items}


def _tensors(output: object, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Tensor]]:
    if isinstance(output, Tensor) and output.is_floating_point():
        yield path, output
    if len(path) < _DEEPEST:
        for name, part in _parts(output).items():
            yield from _tensors(part(), (*path, name))


def _is_table(scores: Tensor, samples: int) -> bool:
    """A `squeeze()` in the network loses the batch axis of a lone sample."""
    lone = samples == 1 and scores.ndim < 2
    return lone or (scores.shape[:1] == (samples,) and sum(size != 1 for size in scores.shape[1:]) <= 1)


def kind_of(scores: Tensor) -> OutputKind:
    """Tell by behaviour. `scores` should include those of inputs far from the data, where logits leave [0, 1]."""
    scores = scores[scores.isfinite().all(1)]
    bounded = len(scores) > 0 and bool(((scores >= 0) & (scores <= 1)).all())
    if scores.shape[1] == 1:
        return OutputKind.ONE_PROBABILITY if bounded else OutputKind.ONE_LOGIT
    sums = scores.sum(1)
    if bounded and ((sums - 1).abs() < 0.02).all():
        return OutputKind.PROBABILITIES
    if not (len(scores) and (scores >= 0).all() and scores.any(0).all()):  # a column of zeros is a reference logit
        return OutputKind.LOGITS
    if sums.max() < 1.04 * sums.min():
        return OutputKind.PROBABILITIES
    return OutputKind.SEPARATE_PROBABILITIES if bounded else OutputKind.LOGITS


def as_logits(kind: OutputKind, scores: Callable[[Tensor], Tensor]) -> Callable[[Tensor], Tensor]:
    return lambda points: _TO_LOGITS[kind](scores(points))


def is_saturated(logits: Tensor) -> Tensor:
    """For each sample, whether a logit stands for a probability of exactly 0 or 1, which has lost its gradient."""
    return (logits.abs() == -_log(logits.new_zeros(1))).any(1)


def _log(probabilities: Tensor) -> Tensor:
    return probabilities.clamp(min=torch.finfo(probabilities.dtype).tiny).log()


_TO_LOGITS: dict[OutputKind, Callable[[Tensor], Tensor]] = {
    OutputKind.LOGITS: lambda scores: scores,
    OutputKind.PROBABILITIES: _log,
    OutputKind.SEPARATE_PROBABILITIES: lambda scores: _log(scores) - _log(1 - scores),
    OutputKind.ONE_LOGIT: lambda score: torch.cat([torch.zeros_like(score), score], 1),
    OutputKind.ONE_PROBABILITY: lambda score: _log(torch.cat([1 - score, score], 1)),
}
