"""Making copies of the model that steer attacks, and refusing any that does not behave like it."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from math import prod
from typing import Any

import torch
from torch import Tensor, fx

from cvaudit.auditing.subject import Subject
from cvaudit.errors import describe
from cvaudit.lowering.lower import lower
from cvaudit.lowering.mend import drop_final_squashing, hides_gradient, mend
from cvaudit.lowering.operators import is_convolution
from cvaudit.lowering.polar import simplify_polar
from cvaudit.lowering.replay import replayed
from cvaudit.lowering.soften import soften
from cvaudit.lowering.trace import SAMPLES_TO_TRACE, Untraceable, as_module, duplicate, trace
from cvaudit.models.classifier import Classifier, Function, Workload, leads
from cvaudit.models.device import has_fast_bfloat16
from cvaudit.models.outputs import OutputKind, is_saturated

_TOLERANCES = 1e-3, 0.02
"""For a logit, as a share of the highest one's typical lead; and for the gradient, where rounding flips a few ReLUs."""
_COARSE_TOLERANCES = 0.1, 0.25
"""The same for bfloat16."""
_CLEARLY = 1.25
"""The ratio of times at which a path is given up. Counts choose it, so that a busy machine makes the same choice."""
_LEAST_PRODUCTS = 1500, 10**11
"""In the convolutions, for bfloat16 to repay its rounding and its set-up: for each element, and in the whole job."""
_PRODUCTS_OF_A_CALL = 10**8
"""A batch with fewer takes as long in bfloat16, since the call itself is most of its time."""


class Unusable(Exception):
    """The message says why there is no copy, as a clause about the model or the copy."""


class LoweredCopy:
    """Making one checks it against the model on `trials`, which are points that attacks might visit."""

    def __init__(self, subject: Subject, traced: fx.Graph, trials: Tensor) -> None:
        self._subject, self._trials, self._original = subject, trials, _Behaviour.of(subject.logits, trials)
        with _attempting():
            self._graph = simplify_polar(duplicate(traced))
            self.function = _as_function(subject, lower(self._graph, trials.device))
            self._check(self.function, _TOLERANCES)

    def require_quicker(self, function: Function) -> None:
        """`function` is one of its forms."""
        if _is_slower(function, self._subject.logits, self._trials):
            raise Unusable("the lowered copy was slower")

    def tuned(self, batch_size: int, gradients: int) -> tuple[Function, list[str]]:
        """The fastest form of it on this hardware, and what that uses."""
        function, extras, device = self.function, [], self._trials.device
        batch = _repeated(self._trials, batch_size)
        launch = partial(replayed, example=batch[:1], batch_size=batch_size)
        if device.type == "cuda":
            with suppress(Unusable), _attempting():
                self._check(captured := launch(function), _TOLERANCES)
                if _seconds(captured, batch[:8]) < _seconds(function, batch[:8]):
                    function, extras = captured, ["CUDA graphs"]
        products, (for_each, in_all) = _products(self._graph), _LEAST_PRODUCTS
        if has_fast_bfloat16(device) and products >= max(for_each * batch.shape[1], in_all / gradients):
            with suppress(Unusable), _attempting():
                coarse = _as_function(self._subject, lower(self._graph, device, torch.bfloat16))
                coarse = launch(coarse) if extras else coarse
                error = self._check(coarse, _COARSE_TOLERANCES)
                if not _is_slower(coarse, function, batch[:32]):
                    few = _PRODUCTS_OF_A_CALL // max(1, products)
                    return partial(_finer_near_a_tie, coarse, function, 3 * error, few), [*extras, "bfloat16"]
        return function, extras

    def _check(self, function: Function, tolerances: tuple[float, float]) -> float:
        """Returns the largest error of a logit."""
        original, copy = self._original, _Behaviour.of(function, self._trials)
        errors = torch.where(copy.logits == original.logits, 0, copy.logits - original.logits).abs()
        if not (errors <= tolerances[0] * leads(original.logits).mean() + 1e-5 * original.logits.abs()).all():
            raise Unusable("the lowered copy's output differed")
        if not (copy.gradient - original.gradient).abs().sum() <= tolerances[1] * original.gradient.abs().sum():
            raise Unusable("the lowered copy's gradient differed")
        return float(errors.max())


def mended_copy(subject: Subject, traced: fx.Graph, trials: Tensor) -> Function:
    """A copy with the model's decisions and a better gradient. Its caller judges that gradient."""
    with _attempting():
        return _with_same_decisions(subject, mend(duplicate(traced)), trials)


def softened_copy(subject: Subject, traced: fx.Graph, trials: Tensor, saturations: bool) -> Function:
    """A mended copy whose gradient also sees across steps."""
    with _attempting():
        graph = duplicate(traced)
        if not soften(graph, saturations) and not hides_gradient(traced):
            raise Unusable("the model has no steps")
        return _with_same_decisions(subject, mend(graph), trials)


@torch.no_grad()
def _with_same_decisions(subject: Subject, graph: fx.Graph, trials: Tensor) -> Function:
    output = subject.output
    if output in _UNSQUASHED and drop_final_squashing(graph):
        output = _UNSQUASHED[output]
    copy = _as_function(subject, lower(simplify_polar(graph), trials.device), output)
    # A saturated model shows no more than which classes lead.
    seen, original = copy(trials), subject.logits(trials)
    leads_there = original.gather(1, seen.argmax(1, keepdim=True))[:, 0] == original.amax(1)
    agrees = torch.isclose(seen.softmax(1), original.softmax(1), atol=0.02, equal_nan=True).all(1)
    if not (agrees | (is_saturated(original) & leads_there)).all():
        raise Unusable("the mended copy's output differed")
    return copy


_UNSQUASHED = {
    OutputKind.PROBABILITIES: OutputKind.LOGITS,
    OutputKind.SEPARATE_PROBABILITIES: OutputKind.LOGITS,
    OutputKind.ONE_PROBABILITY: OutputKind.ONE_LOGIT,
}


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


def trace_subject(subject: Subject, trials: Tensor) -> fx.Graph:
    if subject.is_random or subject.is_isolated or subject.is_unsteady:
        raise Unusable("the model's output does not depend on the sample alone")
    with _attempting():
        return trace(subject.scores, _repeated(trials, SAMPLES_TO_TRACE))


def _as_function(subject: Subject, graph: fx.Graph, output: OutputKind | None = None) -> Function:
    return subject.logits_from(as_module(graph).forward, output or subject.output)


def _repeated(points: Tensor, count: int) -> Tensor:
    return points[torch.arange(count, device=points.device) % len(points)]


def _finer_near_a_tie(coarse: Function, fine: Function, reach: float, few: int, points: Tensor) -> Tensor:
    """Close calls are decided at full precision, and a search's last `few` samples are also steered so."""
    if len(points) <= few:
        return fine(points)
    logits = coarse(points)
    with torch.no_grad():
        close = (leads(logits) < reach).nonzero()[:, 0]
        error = fine(points[close]) - logits[close] if len(close) else logits[close]
    return logits.index_add(0, close, error)


@dataclass(frozen=True)
class _Behaviour:
    logits: Tensor
    gradient: Tensor

    @classmethod
    def of(cls, function: Function, points: Tensor) -> "_Behaviour":
        recording = Classifier(function, Workload(len(points))).record(points)
        weights = torch.arange(recording.logits.shape[1], device=points.device).cos()
        return cls(recording.logits, recording.gradient(weights)[0])


def _products(graph: fx.Graph) -> int:
    """That its convolutions take for one sample."""
    convolutions: list[Any] = [node for node in graph.nodes if is_convolution(node)]
    return sum(node.args[1][0].numel() * prod(node.meta["layout"].sample_shape or [0]) for node in convolutions)


def _is_slower(one: Function, other: Function, points: Tensor) -> bool:
    """Clearly, and every time."""
    return all(_seconds(one, points) > _CLEARLY * _seconds(other, points) for _ in range(3))


def _seconds(function: Function, points: Tensor) -> float:
    """For one gradient, at best: the first call at a batch size also prepares its kernels."""
    times = []
    for _ in range(2):
        start = time.perf_counter()
        _Behaviour.of(function, points).gradient[0, 0].item()  # waits for the device
        times.append(time.perf_counter() - start)
    return min(times)
