"""The CSV files. Figures are shares from 0 to 1, and an empty cell is one that was not measured."""

import csv
from collections.abc import Iterable, Iterator, Sequence
from io import StringIO
from math import inf

from cvaudit.config.policy import Metric
from cvaudit.reports.text import printable
from cvaudit.results.compare import Comparison
from cvaudit.results.intervals import Estimate
from cvaudit.results.metrics import CLEAN, Metrics
from cvaudit.results.summary import Row

Sheet = Iterator[Sequence[object]]
"""Its headings, then its rows."""

_FIGURES = [metric for metric in Metric if metric != Metric.RECALL]
_LEVEL = ("attack", "threat", "eps", "unit", "eps_db")
SAMPLE_HEADINGS = ("id", "group", "label", "class", "prediction", "clean_correct")
FIRST_HEADINGS = tuple(",".join(headings) for headings in (_LEVEL, SAMPLE_HEADINGS))
"""Every sheet begins with one of these."""


def as_csv(rows: Iterable[Sequence[object]]) -> str:
    csv.writer(text := StringIO(), lineterminator="\n").writerows(rows)
    return text.getvalue()


def results_sheet(metrics: Metrics) -> Sheet:
    summary = metrics.summary
    figures = [heading for name in (*_FIGURES, "median_break_eps") for heading in _with_ends(name)]
    yield [*_LEVEL, "samples", "clean_correct", "robust", "inconclusive", *figures]
    for attack, rows in metrics.attacks.items():
        columns = [
            metrics.estimates(metric, rows) if metrics.has(metric, rows[0]) else [None] * len(rows)
            for metric in _FIGURES
        ]
        median = metrics.median_break(attack) if summary.clean_correct else (inf, inf, inf)
        medians = [None if eps == inf else eps for eps in median]
        for row, *estimates in zip((summary.results[row] for row in rows), *columns, strict=True):
            counts = summary.samples, summary.clean_correct, row.robust, row.inconclusive
            yield [*_level(row), *counts, *(number for each in estimates for number in _numbers(each)), *medians]


def classes_sheet(metrics: Metrics) -> Sheet:
    yield [*_LEVEL, "label", "class", "samples", *_with_ends("clean_recall"), *_with_ends("recall")]
    for rows in metrics.attacks.values():
        levels = [_level(metrics.summary.results[row]) for row in rows]
        for label, size in metrics.class_sizes.items():
            clean, *recalls = metrics.estimates(Metric.RECALL, [CLEAN, *rows], label)
            about = label, as_cell(metrics.class_name(label)), size, *_numbers(clean)
            yield from ([*level, *about, *_numbers(recall)] for level, recall in zip(levels, recalls, strict=True))


def differences_sheet(comparison: Comparison) -> Sheet:
    yield [*_LEVEL, "one", "other", "metric", *_with_ends("difference"), "inconclusive"]
    for contrast in comparison.contrasts:
        about = as_cell(contrast.one), as_cell(contrast.other), contrast.metric
        for row, difference, is_unjudged in zip(contrast.rows, contrast.differences, contrast.unjudged, strict=True):
            yield [*_level(row), *about, *_numbers(difference), int(is_unjudged)]


def models_sheet(comparison: Comparison) -> Sheet:
    """Every model's results, with its name last."""
    for number, (name, audit) in enumerate(comparison.audits.items()):
        headings, *rows = results_sheet(audit.metrics)
        if number == 0:
            yield [*headings, "model"]
        yield from ([*row, as_cell(name)] for row in rows)


def _level(row: Row) -> tuple[object, ...]:
    return as_cell(row.attack), as_cell(row.threat), row.eps, row.unit, row.eps_db


def _with_ends(name: str) -> tuple[str, ...]:
    return str(name), f"{name}_low", f"{name}_high"


def _numbers(estimate: Estimate | None) -> list[float | None]:
    return [None] * 3 if estimate is None else [round(number, 8) + 0.0 for number in estimate]


def as_cell(text: str) -> str:
    """A spreadsheet would run a cell that begins like a formula, unless an apostrophe comes first."""
    text = printable(text)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
