"""From what the network returns to one real logit for each class."""

from collections.abc import Callable
from enum import StrEnum

import torch
from torch import Tensor

from cvaudit.errors import InputError


class OutputKind(StrEnum):
    LOGITS = "logits"
    """Log-probabilities too: they differ from logits by a constant."""
    PROBABILITIES = "probabilities"
    ONE_LOGIT = "one logit"
    ONE_PROBABILITY = "one probability"


def as_scores(output: object, samples: int) -> Tensor:
    """The output as a real table, (samples, columns), of at least single precision."""
    if not isinstance(output, Tensor):
        raise InputError(
            f"The model returns a {type(output).__name__}, not a tensor. "
            "Have --model build a wrapper whose forward returns the logits alone."
        )
    if not output.is_floating_point():
        raise InputError(
            f"The model returns {output.dtype} values, not real logits. Have --model build a wrapper whose forward "
            "returns the scores that it was trained on (for complex logits, usually their abs() or real part)."
        )
    if output.shape[:1] != (samples,) or sum(size != 1 for size in output.shape[1:]) > 1:
        raise InputError(
            f"The model returns shape {tuple(output.shape)} for {samples} samples, not a row of class scores for each."
        )
    return output.reshape(samples, -1).to(torch.promote_types(output.dtype, torch.float32))


def kind_of(scores: Tensor) -> OutputKind:
    """Tell by behaviour. `scores` should include those of inputs far from the data, where logits leave [0, 1]."""
    scores = scores[scores.isfinite().all(1)]
    bounded = len(scores) > 0 and bool(((scores >= 0) & (scores <= 1)).all())
    if scores.shape[1] == 1:
        return OutputKind.ONE_PROBABILITY if bounded else OutputKind.ONE_LOGIT
    sums_to_one = bounded and bool(((scores.sum(1) - 1).abs() < 0.02).all())
    return OutputKind.PROBABILITIES if sums_to_one else OutputKind.LOGITS


def _log(probabilities: Tensor) -> Tensor:
    return probabilities.clamp(min=torch.finfo(probabilities.dtype).tiny).log()


TO_LOGITS: dict[OutputKind, Callable[[Tensor], Tensor]] = {
    OutputKind.LOGITS: lambda scores: scores,
    OutputKind.PROBABILITIES: _log,
    OutputKind.ONE_LOGIT: lambda score: torch.cat([torch.zeros_like(score), score], 1),
    OutputKind.ONE_PROBABILITY: lambda score: _log(torch.cat([1 - score, score], 1)),
}
