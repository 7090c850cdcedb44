"""Choosing whose gradients steer the attacks: a fast copy's, a mended copy's or the model's own."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial

import torch
from torch import Tensor, fx

from cvaudit.auditing.copies import LoweredCopy, Unusable, mended_copy, softened_copy, trace_subject
from cvaudit.auditing.slopes import Agreement, check_gradient, is_plausible
from cvaudit.auditing.subject import Subject
from cvaudit.lowering.mend import is_transparent
from cvaudit.models.classifier import Classifier, Function, Workload
from cvaudit.results.summary import SteeringRecord

_DRAWS = 8
"""Of a random model, averaged for each gradient."""
# A copy costs about a hundred of the model's gradients and a fifth of a second. These are counts, not timings, so that
# a busy machine does not change the path.
_LEAST_GRADIENTS, _LEAST_ELEMENTS = 200, 2**20
_UNRELATED = 0.7
"""The mismatch from which a gradient says next to nothing about finite differences."""
_LONG_JOB = 3000
"""Gradients, from which bfloat16 and CUDA graphs are tried."""


@dataclass(frozen=True)
class Guide:
    classifier: Classifier
    record: SteeringRecord
    is_trusted: bool = True
    """False if its gradient is known to be wrong."""
    is_last: bool = False
    """Whether no other guide follows, so that samples on which it is blind must be searched without gradients."""


class Steering:
    """`examples` are a few clean samples, `eps` the largest to be run, and `gradients` about how many will be taken."""

    def __init__(
        self, subject: Subject, workload: Workload, examples: Tensor, eps: float, gradients: int, eager: bool
    ) -> None:
        self._subject, self._workload, self._examples = subject, workload, examples
        self._trials = torch.stack([examples, disturbed(examples, eps)], 1).flatten(0, 1)[: workload.batch_size]
        self._graph, self._untraced = None, ""
        try:
            self._graph = trace_subject(subject, self._trials)
        except Unusable as error:
            self._untraced = str(error)
        self.second_opinion: Guide | None = None
        """For a model with steps. It attacks whatever has survived, and only its breaks count."""
        fastest, self._exact = self._fastest(gradients, eager)
        self.first = self._vetted(fastest, self._exact)
        self.has_mended = self.first.record.path == "mended"

    def guides(self) -> Iterator[Guide]:
        """The first attacks every sample, and each of the others those that are still in doubt."""
        if self.first.is_trusted:
            yield self.first
        if self.first.record.path == "mended" or not self.first.is_trusted:
            yield replace(self.first, is_last=True)
            return
        if "bfloat16" in self.first.record.extras:  # its rounding now and then shows a break that is none
            yield replace(self.first, classifier=self._exact)
        if self._mended and not self._mended[1].is_wrong:
            had_mended, self.has_mended = self.has_mended, True
            yield self._mended[0]
            self.has_mended = had_mended  # doubts are left, so it did not mend these
        yield replace(self._own("its copies left doubts"), is_last=True)

    def _traced(self) -> fx.Graph:
        if self._graph is None:
            raise Unusable(self._untraced)
        return self._graph

    def _own(self, reason: str) -> Guide:
        is_random = self._subject.is_random
        classifier = Classifier(self._subject.logits, self._workload, _DRAWS if is_random else 1, is_graded=is_random)
        return Guide(classifier, SteeringRecord(path="eager", reason=reason))

    def _fastest(self, gradients: int, eager: bool) -> tuple[Guide, Classifier]:
        """Also returns its classifier at full precision."""
        try:
            if eager:
                raise Unusable("--eager was given")
            if gradients < _LEAST_GRADIENTS or gradients * self._examples.shape[1] < _LEAST_ELEMENTS:
                raise Unusable("the job is too small to repay a copy")
            copy = LoweredCopy(self._subject, self._traced(), self._trials)
            function, extras = (
                copy.tuned(self._workload.batch_size, gradients) if gradients >= _LONG_JOB else (copy.function, [])
            )
            copy.require_quicker(function)
        except Unusable as error:
            own = self._own(str(error))
            return own, own.classifier
        record = SteeringRecord(path="lowered", reason="it matched the model in output and gradient", extras=extras)
        return Guide(self._backed(function), record), self._backed(copy.function)

    def _backed(self, copy: Function) -> Classifier:
        return Classifier(partial(_unless_it_fails, copy, self._subject.logits), self._workload)

    def _vetted(self, guide: Guide, exact: Classifier) -> Guide:
        if self._subject.is_unsteady:  # nothing is measured on it twice alike, and no verdict will hold
            return guide
        # A lowered copy has the model's gradient, so that is the derivative of the operators in its graph.
        if guide.record.path == "lowered" and is_transparent(self._traced()) and is_plausible(exact, self._examples):
            return guide
        agreement = check_gradient(exact, self._examples)
        if not agreement.is_right and self._mended:
            mended, afterwards = self._mended
            if afterwards.is_right or afterwards.coarsest < agreement.coarsest - 0.1:
                guide, agreement = mended, afterwards
        with suppress(Unusable):
            softened = softened_copy(self._subject, self._traced(), self._trials, agreement.coarsest > _UNRELATED)
            self.second_opinion = Guide(self._backed(softened), guide.record)
        # Jumps swamp the differences of honest models too. Without a graph, only a branch cut tells the two apart.
        is_lost = agreement.least > _UNRELATED and self._graph is None and not self._subject.branch_cuts
        return replace(guide, is_trusted=not (agreement.is_wrong or is_lost))

    @cached_property
    def _mended(self) -> tuple[Guide, Agreement] | None:
        try:
            classifier = Classifier(mended_copy(self._subject, self._traced(), self._trials), self._workload)
        except Unusable:
            return None
        record = SteeringRecord(path="mended", reason="the model's own disagreed with finite differences")
        return Guide(classifier, record), check_gradient(classifier, self._examples)


def disturbed(samples: Tensor, eps: float) -> Tensor:
    """Every element moved by eps, in directions that look random and are always the same."""
    turns = torch.arange(samples.shape[1], device=samples.device).double().square()
    return samples + eps * torch.polar(torch.ones_like(turns), turns).to(samples.dtype)


def _unless_it_fails(copy: Function, model: Function, points: Tensor) -> Tensor:
    """A shape that depends on the values, as after a boolean mask, may be one that the trace did not see."""
    try:
        return copy(points)
    except (RuntimeError, IndexError):
        return model(points)
