"""Judging an audit by a policy. Whatever cannot be judged is an error, never a pass."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from math import isclose
from pathlib import Path
from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray

from cvaudit.choices import Attack, Effort
from cvaudit.config.policy import Kind, Metric, Rule, read_policy
from cvaudit.errors import ExitCode, InputError, suggest
from cvaudit.results.agreement import (
    UNITS,
    Audit,
    differing_settings,
    listed,
    open_audit,
    require_same_data,
    require_same_question,
)
from cvaudit.results.intervals import intervals
from cvaudit.results.summary import Check, DataRecord, GateRecord, Summary

_DIGITS = 12
"""A figure that meets its limit exactly must not fail on rounding: 0.9 - 0.88 exceeds 0.02 in floating point."""


@dataclass(frozen=True)
class Gate:
    policy: Path
    rules: list[Rule]
    baseline: Audit | None

    @classmethod
    def open(cls, policy: Path, baseline: Path | None) -> Self:
        """Refuses all that can be refused without the audit to be judged."""
        gate = cls(policy, read_policy(policy), open_audit(baseline) if baseline else None)
        for number, rule, attack in gate.demands():
            if rule.max_drop is not None:
                if gate.baseline is None:
                    raise InputError(f"{gate.place(number)}: max_drop needs a summary to drop from. Give --baseline.")
                gate._row(gate.baseline, number, attack)
                gate._labels(number, gate.baseline.summary.data, gate.baseline.metrics.class_sizes)
        return gate

    def demands(self) -> Iterator[tuple[int, Rule, Attack]]:
        """Rules are numbered from 1."""
        return ((number, rule, attack) for number, rule in enumerate(self.rules, 1) for attack in rule.attacks)

    def place(self, number: int) -> str:
        return f"{self.policy}, rule {number}"

    def require_fits(self, data: DataRecord, labels: NDArray[np.int64], is_hashed: bool) -> None:
        """Refuses, once the data is loaded and before any attack, what `judge` would refuse after them all."""
        if self.baseline and (is_hashed or len(labels) != self.baseline.summary.samples):
            require_same_data("This run", data, len(labels), self.baseline)
        present = np.unique(labels).tolist()
        for number, _ in enumerate(self.rules, 1):
            self._labels(number, data, present)

    def judge(self, audit: Audit) -> GateRecord:
        if self.baseline:
            require_same_question(audit, self.baseline)
        checks = [
            self._check(audit, number, attack, kind) for number, rule, attack in self.demands() for kind in rule.limits
        ]
        return GateRecord(checks=checks, notes=list(self._notes(audit)))

    def _check(self, audit: Audit, number: int, attack: Attack, kind: Kind) -> Check:
        rule, row = self.rules[number - 1], self._row(audit, number, attack)
        limit, sign = rule.limits[kind], -1 if kind == "max_drop" else 1
        against = self.baseline if kind == "max_drop" else None
        earlier = self._row(against, number, attack) if against else row

        def margin(label: int, at_best: bool = False) -> float:
            reading = audit.metrics.read(rule.metric, [row], label, at_best)
            value = intervals(reading)[0].low if kind == "min_lower" else float(reading.values[0])
            if against:
                value = float(against.metrics.read(rule.metric, [earlier], label).values[0]) - value
            return round(sign * (value - limit), _DIGITS) + 0.0

        labels = self._labels(number, audit.summary.data, audit.metrics.class_sizes)
        smallest, weakest = min((margin(label), label) for label in labels)
        outcome: Literal["pass", "fail", "inconclusive"] = "fail" if smallest < 0 else "pass"
        if audit.metrics.unjudged(rule.metric, row) or (against and against.metrics.unjudged(rule.metric, earlier)):
            outcome = "fail" if any(margin(label, at_best=True) < 0 for label in labels) else "inconclusive"
        return Check(
            rule=number,
            attack=str(attack),
            eps=rule.eps,
            unit=audit.summary.results[row].unit,
            metric=rule.metric,
            class_name=audit.metrics.class_name(weakest) if rule.metric == Metric.RECALL else None,
            kind=kind,
            value=round(limit + sign * smallest, _DIGITS),
            limit=limit,
            margin=smallest,
            outcome=outcome,
        )

    def _row(self, audit: Audit, number: int, attack: Attack) -> int:
        rule, results = self.rules[number - 1], audit.summary.results
        lacks = f"{self.place(number)}: {audit.path} has no"
        if not (rows := audit.metrics.attacks.get(str(attack))):
            raise InputError(f"{lacks} attack {attack}, only {', '.join(audit.metrics.attacks)}. Add it to --attacks.")
        row = min(rows, key=lambda row: abs(results[row].eps - rule.eps))
        if not isclose(results[row].eps, rule.eps):
            raise InputError(
                f"{lacks} {attack} at eps {listed([rule.eps])}, only at {listed(results[row].eps for row in rows)}. "
                f"Add it to --{UNITS[results[row].unit]}."
            )
        if not audit.metrics.has(rule.metric, row):
            is_auroc = rule.metric == Metric.AUROC
            needs = (
                "samples of two classes, and --metric auroc" if is_auroc else "a sample that is classified correctly"
            )
            raise InputError(f"{lacks} {rule.metric} for {attack}. That needs {needs}.")
        return row

    def _labels(self, number: int, data: DataRecord, present: Iterable[int]) -> list[int]:
        """The classes to read a recall for. Any other figure is read once."""
        rule, names = self.rules[number - 1], {label: data.class_name(label) for label in present}
        if rule.label is None:
            return list(names) if rule.metric == Metric.RECALL else [0]
        named = [label for label, name in names.items() if name == str(rule.label)]
        if isinstance(rule.label, int) and named not in ([], [rule.label]):
            raise InputError(
                f"{self.place(number)}: class {rule.label} is a number, and also the name of class {named[0]}. "
                "Write the name, in quotes."
            )
        if not (labels := named or [label for label in names if label == rule.label]):
            raise InputError(
                f"{self.place(number)}: the data has no samples of class {rule.label!r}. "
                f"{suggest(str(rule.label), names.values())}"
            )
        return labels

    def _notes(self, audit: Audit) -> Iterator[str]:
        if audit.summary.settings.get("domain") == "kspace":
            yield "This audit attacked k-space, so the rules were read there."
        if self.baseline is None:
            return
        if all(rule.max_drop is None for rule in self.rules):
            yield "No rule has a max_drop, so the baseline decides nothing."
            return
        for name, (ours, theirs) in differing_settings(audit, self.baseline).items():
            if name == "effort" and _rank(theirs) > _rank(ours):
                yield (
                    f"The baseline was searched with more effort ({theirs}) than the candidate ({ours}), "
                    f"so the drop may be larger than it looks. Audit the candidate with --effort {theirs}."
                )
            else:
                yield f"The baseline was audited with --{name} {theirs}, and the candidate with {ours}."


def exit_code(record: GateRecord) -> ExitCode:
    outcomes = {check.outcome for check in record.checks}
    if "fail" in outcomes:
        return ExitCode.RULE_FAILED
    return ExitCode.OK if outcomes == {"pass"} else ExitCode.INCONCLUSIVE


def exit_code_of(summary: Summary) -> ExitCode:
    """Of the run that wrote it."""
    if summary.gate:
        return exit_code(summary.gate)
    return ExitCode.OK if summary.status == "ok" else ExitCode.INCONCLUSIVE


def _rank(effort: object) -> int:
    return next((rank for rank, known in enumerate(Effort) if known == effort), len(Effort))
