"""Making copies of the model that steer attacks, and refusing any that does not behave like it."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, fx

from cvaudit.audit.subject import Subject
from cvaudit.errors import describe
from cvaudit.lowering.lower import lower
from cvaudit.lowering.mend import drop_final_squashing, mend
from cvaudit.lowering.polar import simplify_polar
from cvaudit.lowering.replay import replayed
from cvaudit.lowering.trace import SAMPLES_TO_TRACE, Untraceable, as_module, trace
from cvaudit.models.classifier import Classifier, Function, Workload, leads
from cvaudit.models.device import has_fast_bfloat16
from cvaudit.models.outputs import OutputKind, as_logits

LOGIT_TOLERANCE = 1e-3
"""Of the typical lead of the highest logit."""
_GRADIENT_TOLERANCE = 0.02
"""Rounding flips a few ReLUs."""
_COARSE_TOLERANCES = 0.1, 0.25
"""The same two, for bfloat16."""
_CLEARLY = 1.25
"""The ratio of times that decides between two paths. It is wide, so that a busy machine makes the same choice."""


class Unusable(Exception):
    """The message says why there is no copy, as a clause about the model or the copy."""


def fast_copy(subject: Subject, trials: Tensor, batch_size: int, is_long_job: bool) -> tuple[Function, list[str]]:
    """The fastest faithful copy, and what it uses beyond lowering. `trials` are points that attacks might visit."""
    original, device = _Behaviour.of(subject.logits, trials), trials.device
    with _attempting():
        graph = simplify_polar(_trace(subject, trials))
        copy = _as_function(lower(graph, device), subject.output)
        seen = _Behaviour.of(copy, trials)
    original.require_of(seen, LOGIT_TOLERANCE, _GRADIENT_TOLERANCE)
    if _seconds(copy, trials) > _CLEARLY * _seconds(subject.logits, trials):
        raise Unusable("the lowered copy was slower")
    if not is_long_job:
        return copy, []

    batch, extras = _repeated(trials, batch_size), []
    launch = partial(replayed, example=trials[:1], batch_size=batch_size)
    if device.type == "cuda":
        with suppress(Unusable), _attempting():
            captured = launch(copy)
            original.require_of(_Behaviour.of(captured, trials), LOGIT_TOLERANCE, _GRADIENT_TOLERANCE)
            copy, extras = captured, ["CUDA graphs"]
    if has_fast_bfloat16(device):
        with suppress(Unusable), _attempting():
            coarse = _as_function(lower(graph, device, torch.bfloat16), subject.output)
            coarse = launch(coarse) if extras else coarse
            error = original.require_of(_Behaviour.of(coarse, trials), *_COARSE_TOLERANCES)
            if _CLEARLY * _seconds(coarse, batch) < _seconds(copy, batch):
                return partial(_finer_near_a_tie, coarse, copy, 3 * error), [*extras, "bfloat16"]
    return copy, extras


def mended_copy(subject: Subject, trials: Tensor) -> Function:
    """A copy with the model's decisions and a better gradient. Its caller judges that gradient."""
    with _attempting(), torch.no_grad():
        graph, output = mend(_trace(subject, trials)), subject.output
        if output in _UNSQUASHED and drop_final_squashing(graph):
            output = _UNSQUASHED[output]
        copy = _as_function(lower(simplify_polar(graph), trials.device), output)
        # As probabilities, since those are all that a saturated model shows.
        if not torch.allclose(copy(trials).softmax(1), subject.logits(trials).softmax(1), atol=0.02, equal_nan=True):
            raise Unusable("the mended copy's output differed")
    return copy


_UNSQUASHED = {OutputKind.PROBABILITIES: OutputKind.LOGITS, OutputKind.ONE_PROBABILITY: OutputKind.ONE_LOGIT}


@contextmanager
def _attempting() -> Iterator[None]:
    """The model itself can always steer, so no failure to copy it may end the audit."""
    try:
        yield
    except Unusable:
        raise
    except Untraceable as error:
        raise Unusable(f"the model cannot be traced: {error}") from error
    except Exception as error:
        raise Unusable(f"copying the model failed ({describe(error)})") from error


def _trace(subject: Subject, trials: Tensor) -> fx.Graph:
    if subject.is_random or subject.is_isolated or subject.is_unsteady:
        raise Unusable("the model's output does not depend on the sample alone")
    return trace(subject.scores, _repeated(trials, SAMPLES_TO_TRACE))


def _as_function(graph: fx.Graph, output: OutputKind) -> Function:
    return as_logits(output, as_module(graph).forward)


def _repeated(points: Tensor, count: int) -> Tensor:
    return points[torch.arange(count, device=points.device) % len(points)]


def _finer_near_a_tie(coarse: Function, fine: Function, reach: float, points: Tensor) -> Tensor:
    logits = coarse(points)
    close = (leads(logits.detach()) < reach).nonzero()[:, 0]
    return logits.index_copy(0, close, fine(points[close])) if len(close) else logits


@dataclass(frozen=True)
class _Behaviour:
    logits: Tensor
    gradient: Tensor

    @classmethod
    def of(cls, function: Function, points: Tensor) -> "_Behaviour":
        recording = Classifier(function, Workload(len(points))).record(points)
        weights = torch.arange(recording.logits.shape[1], device=points.device).cos()
        return cls(recording.logits, recording.gradient(weights)[0])

    def require_of(self, copy: "_Behaviour", logit_tolerance: float, gradient_tolerance: float) -> float:
        """Returns the largest error of a logit."""
        errors = torch.where(copy.logits == self.logits, 0, copy.logits - self.logits).abs()
        if not (errors <= logit_tolerance * leads(self.logits).mean() + 1e-5 * self.logits.abs()).all():
            raise Unusable("the lowered copy's output differed")
        difference, size = (
            (gradient).abs().double().sum() for gradient in (copy.gradient - self.gradient, self.gradient)
        )
        if not difference <= gradient_tolerance * size:
            raise Unusable("the lowered copy's gradient differed")
        return float(errors.max())


def _seconds(function: Function, points: Tensor) -> float:
    """For one gradient, at best: the first call at a batch size also prepares its kernels."""
    times = []
    for _ in range(2):
        start = time.perf_counter()
        _Behaviour.of(function, points).gradient[0, 0].item()  # waits for the device
        times.append(time.perf_counter() - start)
    return min(times)
