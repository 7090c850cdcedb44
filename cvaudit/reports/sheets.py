"""The CSV files. Figures are shares from 0 to 1, and an empty cell is one that was not measured."""

import csv
from collections.abc import Iterable, Iterator, Sequence
from math import inf
from typing import TextIO

import numpy as np

from cvaudit.config.policy import Metric
from cvaudit.reports.text import printable
from cvaudit.results.compare import Comparison
from cvaudit.results.intervals import Estimate
from cvaudit.results.metrics import CLEAN, Metrics
from cvaudit.results.summary import Outcome, Row

Sheet = Iterator[Sequence[object]]
"""Its headings, then its rows."""

_FIGURES = [metric for metric in Metric if metric != Metric.RECALL]
_LEVEL = ("attack", "threat", "eps", "unit", "eps_db")
_SAMPLE = ("id", "group", "label", "class", "prediction", "clean_correct")
FIRST_HEADINGS = tuple(",".join(headings) for headings in (_LEVEL, _SAMPLE))
"""Every sheet begins with one of these."""


def write_sheet(file: TextIO, sheet: Sheet) -> None:
    csv.writer(file, lineterminator="\n").writerows(sheet)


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
            about = label, _text(metrics.class_name(label)), size, *_numbers(clean)
            yield from ([*level, *about, *_numbers(recall)] for level, recall in zip(levels, recalls, strict=True))


def samples_sheet(metrics: Metrics) -> Sheet:
    """For each attack: the smallest epsilon that broke the sample, and its outcome at each epsilon."""
    samples = metrics.summary.per_sample
    names = {label: _text(metrics.class_name(label)) for label in metrics.class_sizes}
    yield [*_SAMPLE, *(_text(f"{attack}_{what}") for attack in metrics.attacks for what in ("break_eps", "outcomes"))]
    columns: list[Iterable[object]] = [samples.id, samples.group or [""] * len(samples.id), samples.label]
    columns += [map(names.get, samples.label), samples.prediction, metrics.correct.astype(int).tolist()]
    for rows in metrics.attacks.values():
        letters = np.ascontiguousarray(metrics.letters[rows].T)
        broken = letters == ord(Outcome.BROKEN)
        eps = [*(str(metrics.summary.results[row].eps) for row in rows), ""]
        columns.append(map(eps.__getitem__, np.where(broken.any(1), broken.argmax(1), -1).tolist()))
        columns.append(map(bytes.decode, letters.view(f"S{len(rows)}")[:, 0]))
    yield from zip(*columns, strict=True)


def differences_sheet(comparison: Comparison) -> Sheet:
    yield [*_LEVEL, "one", "other", "metric", *_with_ends("difference"), "inconclusive"]
    for contrast in comparison.contrasts:
        about = _text(contrast.one), _text(contrast.other), contrast.metric
        for row, difference, is_unjudged in zip(contrast.rows, contrast.differences, contrast.unjudged, strict=True):
            yield [*_level(row), *about, *_numbers(difference), int(is_unjudged)]


def models_sheet(comparison: Comparison) -> Sheet:
    """Every model's results, with its name last."""
    for number, (name, audit) in enumerate(comparison.audits.items()):
        headings, *rows = results_sheet(audit.metrics)
        if number == 0:
            yield [*headings, "model"]
        yield from ([*row, _text(name)] for row in rows)


def _level(row: Row) -> tuple[object, ...]:
    return _text(row.attack), _text(row.threat), row.eps, row.unit, row.eps_db


def _with_ends(name: str) -> tuple[str, ...]:
    return str(name), f"{name}_low", f"{name}_high"


def _numbers(estimate: Estimate | None) -> list[float | None]:
    return [None] * 3 if estimate is None else [round(number, 8) + 0.0 for number in estimate]


def _text(text: str) -> str:
    """A spreadsheet would run a cell that begins like a formula, unless an apostrophe comes first."""
    text = printable(text)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
