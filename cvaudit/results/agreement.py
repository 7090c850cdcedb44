"""Whether a summary agrees with itself, and whether two belong together."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from cvaudit.choices import Unit
from cvaudit.errors import InputError
from cvaudit.results.metrics import Metrics
from cvaudit.results.summary import SUMMARY_NAME, DataRecord, Outcome, Summary, read_summary

if TYPE_CHECKING:
    from cvaudit.config.audit import Settings

UNITS: dict[Unit, str] = {"data": "eps", "degrees": "angles"}
"""The option that gives the grid in each."""
_SETTINGS_OF_NOTE = ("effort", "threshold", "steps", "alpha", "beta")


@dataclass(frozen=True)
class Audit:
    """A summary that is sound, and where it came from."""

    path: Path
    metrics: Metrics

    @property
    def summary(self) -> Summary:
        return self.metrics.summary


def summary_path(path: Path) -> Path:
    return path / SUMMARY_NAME if path.is_dir() else path


def open_audit(path: Path) -> Audit:
    """From a summary or its folder."""
    summary = read_summary(path := summary_path(path))
    if flaw := next(_flaws(summary), None):
        raise InputError(f"{path}: this summary is damaged or was edited ({flaw}). Run the audit again.")
    return Audit(path, Metrics(summary))


def _flaws(summary: Summary) -> Iterator[str]:
    """Each test relies on those before it."""
    samples, rows = summary.per_sample, summary.results
    if summary.samples < 1 or not rows:
        yield "it has no samples or no results"
    if len(samples.outcomes) != len(rows) or len(samples.worst_scores or rows) != len(rows):
        yield "per_sample does not have an entry for each row of results"
    columns = [samples.id, samples.label, samples.prediction, samples.group, samples.score]
    columns_of_rows = [*samples.outcomes, *(samples.worst_scores or [])]
    if any(column is not None and len(column) != summary.samples for column in (*columns, *columns_of_rows)):
        yield "per_sample does not have an entry for each sample"
    if not 0 <= min(samples.label) <= max(samples.label) < summary.model.classes:
        yield "a label is not one of the model's classes"
    if len({(row.attack, row.eps) for row in rows}) != len(rows) or min(row.eps for row in rows) < 0:
        yield "an epsilon is repeated or negative"
    lacks_scores = any(None in scores for scores in samples.worst_scores or () if scores)
    if summary.status != "ok" and not any(row.inconclusive for row in rows) and not lacks_scores:
        yield f"its status is {summary.status}, but no row says why"
    wrong = np.array(samples.label) != np.array(samples.prediction)
    if summary.clean_correct != summary.samples - wrong.sum():
        yield "clean_correct does not match the predictions"
    for row, outcomes in zip(rows, samples.outcomes, strict=True):
        letters = np.frombuffer(outcomes.encode("ascii", "replace"), np.uint8)
        counts = {outcome: int(np.count_nonzero(letters == ord(outcome))) for outcome in Outcome}
        if (
            (counts[Outcome.ROBUST], counts[Outcome.INCONCLUSIVE]) != (row.robust, row.inconclusive)
            or sum(counts.values()) != summary.samples
            or not np.array_equal(letters == ord(Outcome.WRONG), wrong)
        ):
            yield f"the counts of {row.attack} at eps {row.eps:g} do not match its outcomes"


def require_same_question(one: Audit, other: Audit) -> None:
    """The same samples, attacked in the same way on the same grid."""
    require_same_data(str(one.path), one.summary.data, one.summary.samples, other)
    _require_same_threats(str(one.path), one.summary.settings, {unit: grid(one.summary, unit) for unit in UNITS}, other)


def require_same_data(name: str, data: DataRecord, samples: int, other: Audit) -> None:
    ours, theirs = (samples, data.sha256), (other.summary.samples, other.summary.data.sha256)
    if ours != theirs:
        found = "; ".join("{:,} samples, sha256 {:.8}".format(*each) for each in (ours, theirs))
        raise InputError(
            f"{name} and {other.path} are audits of different data ({found}). "
            "Audit both on the same data, with the same preprocessing, and any --limit with the same --seed."
        )


def require_like(name: str, settings: "Settings", other: Audit) -> None:
    """What can be told of an audit that has not been run yet."""
    grids = {attack.unit: settings.grid(attack.unit) or () for attack in settings.chosen_attacks}
    _require_same_threats(name, settings.model_dump(mode="json"), grids, other)


def _require_same_threats(
    name: str, settings: Mapping[str, object], grids: Mapping[Unit, Sequence[float]], other: Audit
) -> None:
    """Grids must match, since a search's result at one epsilon depends on the others that it tried."""
    shared = [unit for unit, eps in grids.items() if eps and grid(other.summary, unit)]
    has_axes = "degrees" in shared or settings.get("domain")
    for option in ("domain", "axes") if has_axes else ("domain",):
        if (ours := settings.get(option)) != (theirs := other.summary.settings.get(option)):
            raise InputError(
                f"{name} and {other.path} differ in --{option} ({ours or 'the default'}; {theirs or 'the default'}). "
                "Audit both with the same."
            )
    for unit in shared:
        if (ours := listed(grids[unit])) != (theirs := listed(grid(other.summary, unit))):
            raise InputError(
                f"{name} and {other.path} have different grids ({ours}; {theirs}). "
                f"Audit both with the same, such as --{UNITS[unit]} {theirs}."
            )


def differing_settings(one: Audit, other: Audit) -> dict[str, tuple[object, object]]:
    """Those that change results, though the two can still be set side by side."""
    pairs = {name: (_setting(one, name), _setting(other, name)) for name in _SETTINGS_OF_NOTE}
    return {name: (ours, theirs) for name, (ours, theirs) in pairs.items() if ours != theirs}


def grid(summary: Summary, unit: Unit) -> list[float]:
    return sorted({row.eps for row in summary.results if row.unit == unit})


def listed(eps: Iterable[float]) -> str:
    """As it would be typed."""
    return ",".join(f"{value:.12g}" for value in eps)


def _setting(audit: Audit, name: str) -> object:
    value = audit.summary.settings.get(name)
    return 0.5 if name == "threshold" and value is None else value
