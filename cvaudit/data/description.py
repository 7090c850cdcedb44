"""What `cvaudit inspect` says of data."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from math import ceil

import numpy as np

from cvaudit.config.data import DataOptions
from cvaudit.data.arrays import summarise
from cvaudit.data.dataset import Dataset, Undecided
from cvaudit.data.discovery import open_source
from cvaudit.data.labelling import labelled
from cvaudit.data.survey import survey

Rows = Iterator[tuple[str, str]]

_PERCENTILES = (1, 25, 50, 75, 99)
_MOST_MODULI = 2**21
"""Percentiles are exact up to this many elements, and beyond it come from a random draw of as many."""
_MOST_LISTED = 40
_MOST_READINGS = 8


def describe_data(options: DataOptions, limit: int | None, advance: Callable[[float], None]) -> Rows:
    """Rows of a heading and a line of plain text. Where it takes an option to read the data, each reading is shown."""
    try:
        yield from _describe(options, limit, advance)
    except Undecided as question:
        yield "To decide", str(question).removeprefix(f"{options.data}: ")
        readings = question.readings[:_MOST_READINGS]
        for reading in readings:
            yield "", ""
            yield "With", " ".join(f"--{key.replace('_', '-')} {value}" for key, value in reading.items())
            yield from describe_data(options.model_copy(update=reading), limit, lambda s: advance(s / len(readings)))


def _describe(options: DataOptions, limit: int | None, advance: Callable[[float], None]) -> Rows:
    with open_source(options) as source:
        if not options.data_key or len(source.contents) <= _MOST_READINGS:
            yield from _some("Arrays", [f"{key}: {summarise(array)}" for key, array in source.contents.items()])
        try:
            dataset = labelled(source, options, needs_labels=False)
        except Undecided as question:
            yield "To decide", str(question).removeprefix(f"{options.data}: ")
            dataset = labelled(replace(source, columns={}, label_keys=[]), DataOptions(data=options.data), None, False)
        yield (
            "Samples",
            f"{len(dataset):,} shaped {dataset.sample_shape}, {dataset.array.dtype}, from {dataset.data_key}",
        )
        yield from _some("Preprocessing", list(dataset.preprocessing))
        yield from _classes(dataset)
        if dataset.groups is not None:
            yield "Groups", f"{dataset.groups.max() + 1:,}, from {dataset.groups_key}"
        if limit and limit < len(dataset):
            yield "Values", f"of {limit:,} samples"
        yield from _values(dataset.subset(limit or len(dataset), seed=0), advance)


def _classes(dataset: Dataset) -> Rows:
    if not dataset.labels_key:
        yield "Labels", "none. An audit needs them; until then, the axis of the samples is a guess (--sample-axis)."
        return
    counts = dict(zip(*np.unique(dataset.labels, return_counts=True), strict=True))
    names = dict(enumerate(dataset.class_names)) if dataset.class_names else dict.fromkeys(counts, "")
    yield "Labels", f"from {dataset.labels_key}"
    yield from _some("Classes", [f"{f'{n} {name}'.strip()}: {counts.get(n, 0):,}" for n, name in names.items()])
    if dataset.is_order_assumed:
        yield "", "This order is assumed. If the model has another, give it with --classes."
    elif not dataset.class_names and dataset.labels.min() == 1:
        yield "", "No sample has class 0. If labels count from 1, add --label-base 1."


def _values(dataset: Dataset, advance: Callable[[float], None]) -> Rows:
    total, generator = len(dataset) * dataset.elements, np.random.default_rng(0)
    drawn, zeros, largest = [], 0, 0.0
    for _, samples in dataset.sound_parts(np.complex64):
        moduli = np.abs(samples).ravel()
        zeros, largest = zeros + moduli.size - int(np.count_nonzero(moduli)), max(largest, moduli.max())
        drawn.append(
            generator.choice(moduli, ceil(moduli.size * _MOST_MODULI / total)) if total > _MOST_MODULI else moduli
        )
        advance(moduli.size / total)
    facts = survey(dataset)
    percentiles = zip(_PERCENTILES, np.percentile(np.concatenate(drawn), _PERCENTILES), strict=True)
    yield "Magnitude", ", ".join(f"{'median' if p == 50 else f'p{p}'} {_figure(value)}" for p, value in percentiles)
    yield "", f"max {_figure(largest)}, RMS {_figure(facts.rms)}"
    yield "Zeros", f"{100 * zeros / total:.3g}% of the elements"
    yield "Default epsilons", ", ".join(f"{eps:g}" for eps in facts.default_epsilons())


def _figure(value: float) -> str:
    return f"{value:.0f}" if 1e3 <= value < 1e7 else f"{value:.4g}"


def _some(heading: str, lines: list[str]) -> Rows:
    more = [f"and {len(lines) - _MOST_LISTED:,} more"] if len(lines) > _MOST_LISTED else []
    for number, line in enumerate(lines[:_MOST_LISTED] + more):
        yield "" if number else heading, line
