"""samples.csv, which may have millions of rows. They are put together as a matrix of bytes, padded with zeros."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from cvaudit.reports.sheets import SAMPLE_HEADINGS, as_cell, as_csv
from cvaudit.results.metrics import Metrics
from cvaudit.results.summary import Outcome

_ROWS_AT_ONCE = 2**14

_Cells = NDArray[np.uint8]
"""(rows, bytes)."""


def samples_csv(metrics: Metrics) -> Iterator[str]:
    """In parts. For each attack: the smallest epsilon that broke the sample, and its outcome at each epsilon."""
    further = (as_cell(f"{attack}_{what}") for attack in metrics.attacks for what in ("break_eps", "outcomes"))
    yield as_csv([[*SAMPLE_HEADINGS, *further]])
    names = (as_cell(metrics.class_name(label)) for label in range(max(metrics.class_sizes) + 1))
    classes = _cells([as_csv([[label, name]]).removesuffix("\n") for label, name in enumerate(names)])
    for start in range(0, len(metrics.labels), _ROWS_AT_ONCE):
        columns = list(_columns(metrics, slice(start, start + _ROWS_AT_ONCE), classes))
        commas = np.full((len(columns[0]), 1), ord(","), np.uint8)
        lines = np.hstack([part for column in columns for part in (column, commas)])
        lines[:, -1] = ord("\n")
        yield lines.tobytes().translate(None, b"\0").decode()


def _columns(metrics: Metrics, part: slice, classes: _Cells) -> Iterator[_Cells]:
    samples, labels = metrics.summary.per_sample, metrics.labels[part]
    yield _digits(np.array(samples.id[part]))
    yield _digits(np.array(samples.group[part])) if samples.group else np.empty((len(labels), 0), np.uint8)
    yield classes.take(labels, axis=0)
    yield _digits(np.array(samples.prediction[part]))
    yield _digits(metrics.correct[part].astype(np.int64))
    for rows in metrics.attacks.values():
        letters, first = metrics.letters[rows, part], np.full(len(labels), len(rows))
        for level in reversed(range(len(rows))):
            first[letters[level] == ord(Outcome.BROKEN)] = level
        yield _cells([*(str(metrics.summary.results[row].eps) for row in rows), ""]).take(first, axis=0)
        yield letters.T


def _cells(texts: Sequence[str]) -> _Cells:
    return np.array([text.encode() for text in texts]).view(np.uint8).reshape(len(texts), -1)


def _digits(numbers: NDArray[np.int64]) -> _Cells:
    rest = abs(numbers)
    places: list[NDArray[np.int64]] = []
    while not places or rest.any():
        places.append((rest % 10 + ord("0")) * (rest > 0 if places else 1))
        rest = rest // 10
    return np.stack([(numbers < 0) * ord("-"), *reversed(places)], 1).astype(np.uint8)
