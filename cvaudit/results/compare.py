"""Paired differences between audits of the same samples, and what they allow one to say."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from hashlib import sha256
from itertools import combinations

from cvaudit.config.policy import Metric
from cvaudit.errors import InputError
from cvaudit.results.agreement import Audit, differing_settings, listed, require_same_question
from cvaudit.results.intervals import Estimate, paired_intervals
from cvaudit.results.metrics import CLEAN, Metrics
from cvaudit.results.summary import Row


@dataclass(frozen=True)
class Contrast:
    """One model minus another, in one figure, under one attack."""

    one: str
    other: str
    attack: str
    metric: Metric
    rows: list[Row]
    """Of `one`, by rising epsilon."""
    differences: list[Estimate]
    """Their intervals hold together, over all epsilons and all pairs of models."""
    unjudged: list[bool]
    """Whether either has inconclusive samples. The interval then covers whatever those might turn out to be."""

    @property
    def leads(self) -> dict[str, list[Row]]:
        """Where each model is detectably ahead. One that never is has no entry."""
        levels = [(row, gap) for row, gap in zip(self.rows, self.differences, strict=True) if row.eps]
        leads = {
            self.one: [row for row, gap in levels if gap.low > 0],
            self.other: [row for row, gap in levels if gap.high < 0],
        }
        return {name: rows for name, rows in leads.items() if rows}

    @property
    def verdict(self) -> str:
        if leads := self.leads:
            return "the curves cross" if len(leads) == 2 else f"{next(iter(leads))} is more robust"
        return "inconclusive" if any(self.unjudged) else "no detectable difference"


@dataclass(frozen=True)
class Comparison:
    audits: dict[str, Audit]
    attacks: list[str]
    """Those that every audit has."""
    metric: Metric
    """What the verdicts rest on: accuracy, or balanced accuracy where classes are uneven."""
    contrasts: list[Contrast]
    """For each attack and pair of models: in `metric`, normalised, and in AUROC where both have it."""
    notes: list[str]

    @property
    def identity(self) -> str:
        return sha256(" ".join(audit.summary.audit_id for audit in self.audits.values()).encode()).hexdigest()[:8]

    @property
    def is_conclusive(self) -> bool:
        return not any(any(contrast.unjudged) for contrast in self.contrasts)


def compare(audits: Mapping[str, Audit]) -> Comparison:
    """Of two or more, by the names that they are to go by."""
    for one, other in combinations(audits.values(), 2):
        require_same_question(one, other)
    audits = _with_same_groups(audits)
    first, pairs = next(iter(audits.values())).metrics, list(combinations(audits, 2))
    attacks = [attack for attack in first.attacks if _is_shared(attack, audits)]
    if not attacks:
        paths = " and ".join(str(audit.path) for audit in audits.values())
        raise InputError(f"{paths} have no attack in common. Audit them with the same --attacks.")
    contrasts = [
        _contrast(audits, pair, attack, metric, len(pairs))
        for attack in attacks
        for pair in pairs
        for metric in first.featured
        if all(audits[name].metrics.has(metric, audits[name].metrics.attacks[attack][0]) for name in pair)
    ]
    return Comparison(audits, attacks, first.headline, contrasts, list(_notes(audits, attacks)))


def clean_difference(one: Metrics, other: Metrics, metric: Metric) -> Estimate:
    return paired_intervals(one.read(metric, [CLEAN]), other.read(metric, [CLEAN]), comparisons=1)[0]


def _contrast(audits: Mapping[str, Audit], pair: tuple[str, str], attack: str, metric: Metric, pairs: int) -> Contrast:
    one, other = (audits[name].metrics for name in pair)
    levels = list(zip(one.attacks[attack], other.attacks[attack], strict=True))
    unjudged = [bool(one.unjudged(metric, ours) or other.unjudged(metric, theirs)) for ours, theirs in levels]

    def difference(ours: int, theirs: int, favoured: Metrics | None = None) -> Estimate:
        readings = (
            one.read(metric, [ours], at_best=favoured is one),
            other.read(metric, [theirs], at_best=favoured is other),
        )
        return paired_intervals(*readings, comparisons=pairs * len(levels))[0]

    differences = [
        Estimate(difference(*level).value, difference(*level, other).low, difference(*level, one).high)
        if is_unjudged
        else difference(*level)
        for level, is_unjudged in zip(levels, unjudged, strict=True)
    ]
    return Contrast(*pair, attack, metric, [one.summary.results[row] for row, _ in levels], differences, unjudged)


def _is_shared(attack: str, audits: Mapping[str, Audit]) -> bool:
    grids = {
        listed(audit.summary.results[row].eps for row in audit.metrics.attacks.get(attack, ()))
        for audit in audits.values()
    }
    return len(grids) == 1


def _with_same_groups(audits: Mapping[str, Audit]) -> dict[str, Audit]:
    """The samples are the same, so groups that one audit knew of hold for all. The coarsest claim the least."""
    coarsest = min(audits.values(), key=lambda audit: audit.metrics.groups or audit.summary.samples).summary

    def regrouped(audit: Audit) -> Audit:
        samples = audit.summary.per_sample.model_copy(update={"group": coarsest.per_sample.group})
        return Audit(audit.path, Metrics(audit.summary.model_copy(update={"per_sample": samples})))

    return {name: regrouped(audit) for name, audit in audits.items()}


def _notes(audits: Mapping[str, Audit], attacks: list[str]) -> Iterator[str]:
    (first_name, first), *others = audits.items()
    for name, audit in others:
        for setting, (ours, theirs) in differing_settings(first, audit).items():
            yield (
                f"{first_name} was audited with --{setting} {ours}, and {name} with {theirs}. "
                "That alone can make a difference."
            )
    everything = dict.fromkeys(attack for audit in audits.values() for attack in audit.metrics.attacks)
    if skipped := [attack for attack in everything if attack not in attacks]:
        yield f"Left out, because not every model was audited with them: {', '.join(skipped)}."
