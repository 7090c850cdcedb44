"""Choosing the gallery's samples. They are attacked again, so that no run has to keep every break."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from cvaudit.auditing.auditor import Auditor
from cvaudit.auditing.battery import Battery
from cvaudit.auditing.bench import Bench
from cvaudit.auditing.steering import Steering
from cvaudit.auditing.volley import reach_verdicts
from cvaudit.choices import Attack
from cvaudit.models.classifier import without_label
from cvaudit.results.gallery import Exhibit
from cvaudit.results.summary import Outcome, Summary

_EXHIBITS = 6
_SPARES = 2
"""A break that took luck may not come again."""


def most_fragile(bench: Bench, auditor: Auditor, summary: Summary) -> list[Exhibit]:
    """Shared between the searches, or else the other attacks. Threats that keep the magnitude come first."""
    attacks = [(attack, battery) for battery in auditor.batteries for attack in battery.searches]
    attacks = attacks or [(attack, battery) for battery in auditor.batteries for attack in battery.attacks]
    attacks = sorted(attacks, key=lambda pair: "phase" not in pair[0].threat)[:_EXHIBITS]
    exhibits: list[Exhibit] = []
    for attack, battery in attacks:
        assert auditor.steering is not None
        share, shown = _EXHIBITS // len(attacks), []
        for eps, positions in _first_breaks(attack, summary, share + _SPARES):
            alone = replace(battery, attacks=[attack], eps=[eps])
            shown += bench.workload.fitting(partial(_attacked, bench, alone, auditor.steering, positions))
        exhibits += shown[:share]
    return exhibits


def _first_breaks(attack: Attack, summary: Summary, count: int) -> Iterator[tuple[float, NDArray[np.intp]]]:
    """The samples that break soonest, by epsilon."""
    seen = np.zeros(summary.samples, bool)
    for row, letters in zip(summary.results, summary.per_sample.outcomes, strict=True):
        if row.attack == str(attack):
            broken = np.frombuffer(letters.encode(), np.uint8) == ord(Outcome.BROKEN)
            if len(positions := np.flatnonzero(broken & ~seen)[: count - seen.sum()]):
                seen[positions] = True
                yield row.eps, positions


def _attacked(bench: Bench, battery: Battery, steering: Steering, positions: NDArray[np.intp]) -> list[Exhibit]:
    targets, geometry = bench.targets(positions, bench.feed.read(positions)), battery.geometry
    within = replace(targets, clean=geometry.from_input(targets.clean))
    ((attack, verdict),) = reach_verdicts(battery, within, steering, lambda _: None).items()
    points = geometry.to_input(verdict.example)
    winners = without_label(bench.judge.logits(points, targets), targets.labels).argmax(1)
    clean, moved = (z.view(-1, *geometry.shape).cpu().numpy().astype(np.complex64) for z in (targets.clean, points))
    ids, labels, eps = targets.ids.tolist(), targets.labels.tolist(), battery.eps[0]
    broken = (verdict.example_level == 0).nonzero()[:, 0].tolist()
    return [Exhibit(ids[i], labels[i], int(winners[i]), str(attack), eps, clean[i], moved[i]) for i in broken]
