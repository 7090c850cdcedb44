"""From a full journal to the summary."""

import platform
from collections import Counter
from dataclasses import dataclass, field
from math import isnan, log10

import numpy as np
import torch
from numpy.typing import NDArray

import cvaudit
from cvaudit.auditing.bench import Bench
from cvaudit.auditing.diagnostics import Doubt, Repair, diagnose
from cvaudit.auditing.folder import audit_id
from cvaudit.auditing.journal import Entry
from cvaudit.auditing.steering import Steering
from cvaudit.data.survey import Survey
from cvaudit.models.device import describe_device
from cvaudit.results.summary import Outcome, PerSample, Row, Summary


@dataclass
class Tally:
    """The entries so far, without what the summary has no use for."""

    gradients: int
    forward_passes: int
    has_mended: bool = False
    doubts: Counter[Doubt] = field(default_factory=Counter)
    predictions: list[NDArray[np.int64]] = field(default_factory=list)
    letters: list[NDArray[np.uint8]] = field(default_factory=list)
    scores: list[NDArray[np.float64]] = field(default_factory=list)

    def add(self, entry: Entry) -> None:
        self.gradients += entry.gradients
        self.forward_passes += entry.forward_passes
        self.has_mended |= entry.has_mended
        self.doubts.update(Doubt[name] for name in entry.doubts)
        self.predictions.append(entry.predictions)
        self.letters.append(entry.letters)
        self.scores.append(entry.scores)


def summarise(bench: Bench, survey: Survey, steering: Steering | None, tally: Tally, seconds: float) -> Summary:
    settings, dataset, predictions = bench.settings, bench.feed.dataset, np.concatenate(tally.predictions)
    outcomes = [b"".join(part[row] for part in tally.letters).decode() for row in range(len(settings.rows))]
    rows = [
        Row(
            attack=str(attack),
            threat=attack.threat,
            eps=eps,
            unit=attack.unit,
            eps_db=round(20 * (log10(eps) - log10(survey.rms)), 2) if eps and attack.unit == "data" else None,
            robust=letters.count(Outcome.ROBUST),
            inconclusive=letters.count(Outcome.INCONCLUSIVE),
        )
        for (attack, eps), letters in zip(settings.rows, outcomes, strict=True)
    ]
    repairs = {
        Repair.RANDOM_MODEL: bench.subject.is_random,
        Repair.SAMPLES_ISOLATED: bench.subject.is_isolated,
        Repair.GRADIENT_MENDED: tally.has_mended,
    }
    made, correct = [repair for repair, was_made in repairs.items() if was_made], (predictions == dataset.labels).sum()
    score, worst_scores, unscored = _scores(np.concatenate(tally.scores, 1), rows)
    return Summary(
        status="inconclusive" if unscored or any(row.inconclusive for row in rows) else "ok",
        samples=len(dataset),
        clean_correct=int(correct),
        results=rows,
        diagnostics=[
            *diagnose(made, tally.doubts, unscored, dataset.labels, predictions),
            *bench.remarks,
        ],
        steering=steering.first.record if steering and (correct or score) else None,
        gradients=tally.gradients,
        forward_passes=tally.forward_passes,
        seconds=round(seconds, 2),
        audit_id=audit_id(settings, bench.model_record, survey.sha256),
        settings=settings.model_dump(mode="json"),
        versions={"cvaudit": cvaudit.__version__, "torch": torch.__version__, "python": platform.python_version()},
        device=describe_device(bench.feed.device),
        model=bench.model_record,
        data=bench.data_record(survey),
        # Checking these lists would copy them.
        per_sample=PerSample.model_construct(
            id=dataset.ids.tolist(),
            label=dataset.labels.tolist(),
            prediction=predictions.tolist(),
            outcomes=outcomes,
            group=None if dataset.groups is None else dataset.groups.tolist(),
            score=score,
            worst_scores=worst_scores,
        ),
    )


def _scores(
    table: NDArray[np.float64], rows: list[Row]
) -> tuple[list[float] | None, list[list[float | None] | None] | None, int]:
    """The clean scores, the worst ones, and how many samples lack one of those."""
    if not len(table):
        return None, None, 0
    searched = [row.attack == row.threat for row in rows]
    worst: list[list[float | None] | None] = [
        [None if isnan(score) else score for score in scores.tolist()] if is_searched else None
        for scores, is_searched in zip(table[1:], searched, strict=True)
    ]
    return table[0].tolist(), worst, int(np.isnan(table[1:][searched]).any(0).sum())
