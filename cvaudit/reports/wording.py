"""How figures are named and written, in every report alike."""

from math import ceil, floor, isinf
from pathlib import Path

from cvaudit.config.policy import Metric
from cvaudit.reports.blocks import Cell, Tone
from cvaudit.results.intervals import Estimate
from cvaudit.results.metrics import Metrics
from cvaudit.results.summary import Row, Summary

TITLES = {
    Metric.ACCURACY: "Accuracy",
    Metric.BALANCED_ACCURACY: "Balanced accuracy",
    Metric.NORMALISED_ACCURACY: "Normalised accuracy",
    Metric.NORMALISED_BALANCED_ACCURACY: "Normalised balanced accuracy",
    Metric.RECALL: "Recall",
    Metric.AUROC: "AUROC",
}

UPPER_BOUND = "Each figure is an upper bound: no further break was found with this effort."


def percent(share: float) -> str:
    """Never 0 or 100 unless it is none or all."""
    return f"{min(max(100 * share, 0.1), 99.9) if 1e-9 < share < 1 - 1e-9 else abs(100 * share):.1f}"


def share_cell(estimate: Estimate, is_unjudged: bool = False, suffix: str = "") -> Cell:
    ends = "-".join(percent(end).replace("100.0", "100") for end in (estimate.low, estimate.high))
    return _cell(percent(estimate.value) + suffix, ends, is_unjudged)._replace(share=estimate.value)


def brief_cell(estimate: Estimate, is_unjudged: bool) -> Cell:
    """Its interval is widened to whole percentages."""
    ends = f"{floor(round(100 * estimate.low, 9))}-{ceil(round(100 * estimate.high, 9))}"
    return _cell(percent(estimate.value).replace("100.0", "100"), ends, is_unjudged)


def difference_cell(estimate: Estimate, is_unjudged: bool = False) -> Cell:
    """In percentage points."""
    value, low, high = (f"{100 * end:+z.1f}" for end in estimate)
    return _cell(value, f"{low} to {high}", is_unjudged, "strong" if estimate.low * estimate.high > 0 else "plain")


def median_cell(metrics: Metrics, attack: str) -> Cell:
    rows = [metrics.summary.results[row] for row in metrics.attacks[attack]]
    value, low, high = metrics.median_break(attack)
    text = f"over {amount(rows[-1])}" if isinf(value) else amount(rows[0], value)
    ends = f"{low:g} or more" if isinf(high) else f"{low:g} to {high:g}"
    return _cell(text, ends, any(row.inconclusive for row in rows))


def amount(row: Row, eps: float | None = None) -> str:
    """An epsilon in the row's unit; by default the row's own."""
    return ("{:g} deg" if row.unit == "degrees" else "eps {:g}").format(row.eps if eps is None else eps)


def level_headings(row: Row) -> list[str]:
    return ["degrees"] if row.unit == "degrees" else ["eps", "dB"]


def level_cells(row: Row) -> list[Cell]:
    decibels = Cell("" if row.eps_db is None else f"{row.eps_db:.1f}", tone="quiet")
    return [Cell(f"{row.eps:g}"), decibels][: len(level_headings(row))]


def axis_label(row: Row) -> str:
    return "Largest rotation, degrees" if row.unit == "degrees" else "ε, in the data's units"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def file_name(summary: Summary, setting: str) -> str:
    path = str(summary.settings.get(setting) or setting)
    return Path(path).name or path


def data_name(summary: Summary) -> str:
    domain = ", attacked in k-space" if summary.settings.get("domain") == "kspace" else ""
    return f"{file_name(summary, 'data')}{domain}"


def about_intervals(metrics: Metrics) -> str:
    if metrics.groups is None:
        return "Ranges are 95% intervals that take the samples as independent."
    return f"Ranges are 95% intervals over {counted(metrics.groups, 'group')} of related samples."


def _cell(text: str, aside: str, is_unjudged: bool, tone: Tone = "plain") -> Cell:
    return Cell(f"?{text}", aside, "doubt") if is_unjudged else Cell(text, aside, tone)
