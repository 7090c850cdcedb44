"""For AUROC: how far each sample's score can be pushed to the wrong side, whether or not it is already there."""

from dataclasses import dataclass

import torch
from torch import Tensor

from cvaudit.attacks.targets import Targets
from cvaudit.auditing.battery import Battery, Meter
from cvaudit.auditing.confirm import is_allowed
from cvaudit.auditing.diagnostics import Doubt
from cvaudit.auditing.steering import Guide, Steering
from cvaudit.auditing.verdict import Verdict, lowest_level, spread_breaks
from cvaudit.auditing.volley import Volley
from cvaudit.choices import Attack
from cvaudit.threats import counts_for

_TOLERATED_MISSES = 1 / 4, 3
"""The share of the search's breaks, and their number, that a push may fall short of and still be believed."""


def expected_gradients(battery: Battery) -> int:
    """For one sample."""
    return len(battery.searches) * len(battery.eps) * (battery.budget.steps // 3 + 1)


@dataclass(frozen=True)
class _Push:
    margins: Tensor
    """(samples, levels), on the user's own model."""
    is_sighted: Tensor
    example_level: Tensor
    example: Tensor


def worst_margins(
    battery: Battery,
    targets: Targets,
    correct: Tensor,
    verdicts: dict[Attack, Verdict],
    steering: Steering,
    on_work: Meter,
) -> dict[Attack, Tensor]:
    """For each search, (samples, levels); NaN where it cannot be trusted.

    `verdicts` are those of the rows `correct`. They receive any new breaks, and theirs bound the margins.
    """
    pushes = {}
    for attack in battery.searches:
        pushes[attack] = _push(battery, attack, targets, steering)
        on_work(len(targets) * expected_gradients(battery) / len(battery.searches))
    worst = {attack: push.margins.clone() for attack, push in pushes.items()}
    levels = torch.arange(len(battery.eps), device=correct.device)
    for attack, margins in worst.items():
        for other in (other for other in battery.attacks if counts_for(other.threat, attack.threat)):
            if other in pushes:
                margins.copy_(margins.maximum(pushes[other].margins))
            if other in verdicts:
                shown = battery.judge.margins(verdicts[other].example, targets[correct])[:, None]
                holds = levels >= verdicts[other].example_level[:, None]
                margins[correct] = margins[correct].maximum(shown.masked_fill(~holds, -torch.inf))
        margins[~pushes[attack].is_sighted] = torch.nan
    for attack, verdict in verdicts.items():
        if push := pushes.get(attack):
            if _is_outdone(push.example_level[correct], verdict):
                worst[attack].fill_(torch.nan)
            verdict.add_examples(push.example_level[correct], push.example[correct])
    spread_breaks(verdicts)
    return worst


def _push(battery: Battery, attack: Attack, targets: Targets, steering: Steering) -> _Push:
    count, clean = len(battery.eps), battery.judge.margins(targets.clean, targets)
    none, blind = torch.full_like(targets.labels, count), torch.zeros_like(targets.labels, dtype=torch.bool)
    push = _Push(clean[:, None].repeat(1, count), blind, none, targets.clean.clone())

    def strike(guide: Guide, rows: Tensor) -> Tensor:
        volley, sound = Volley(battery, guide, targets[rows]), torch.ones_like(rows, dtype=torch.bool)
        sighted = ~sound
        for level, ascent in volley.extremes(attack):
            eps = rows.new_full((len(rows),), battery.eps[level], dtype=torch.float64)
            allowed = is_allowed(battery.threat(attack.threat), volley.targets.clean, ascent.point, eps)
            seen = battery.judge.margins(ascent.point, volley.targets).masked_fill(~allowed, -torch.inf)
            push.margins[rows, level:] = push.margins[rows, level:].maximum(seen[:, None])
            lower = (seen >= 0) & (level < push.example_level[rows])
            push.example_level[rows[lower]], push.example[rows[lower]] = level, ascent.point[lower]
            sound &= allowed & ascent.finite
            sighted |= volley.is_sighted(attack, ascent)
        return sound & sighted

    for guide in steering.guides():
        rows = (~push.is_sighted).nonzero()[:, 0]
        push.is_sighted[rows] = strike(guide, rows)
        if push.is_sighted.all():
            break
    if steering.second_opinion:
        strike(steering.second_opinion, torch.arange(len(targets), device=none.device))
    return push


def _is_outdone(level: Tensor, verdict: Verdict) -> bool:
    """The search tries far harder near a break. If that often pays, the scores away from one are too mild as well."""
    searched, (share, number) = lowest_level(verdict.broken), _TOLERATED_MISSES
    misses, breaks = int((level > searched).sum()), int(verdict.broken.any(1).sum())
    misleads = verdict.doubts.get(Doubt.GRADIENT_MISLEADS)
    return misses > max(number, share * breaks) or (misleads is not None and bool(misleads.any()))
