"""Annotated SigMF recordings. Each annotation is a sample, or is cut into several."""

from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cvaudit.config.data import DataOptions
from cvaudit.data.arrays import row_by_row
from cvaudit.data.columns import selected
from cvaudit.data.dataset import Undecided, reading
from cvaudit.data.formats.sigmf import channels_of, load_recording, read_stretch
from cvaudit.data.source import Source
from cvaudit.errors import InputError

ANNOTATIONS = "annotations"
"""The key of such samples."""
_OPEN_RECORDINGS = 64


def is_recording(name: str) -> bool:
    return name.lower().endswith((".sigmf", ".sigmf-meta", ".sigmf-data"))


def from_recordings(paths: list[Path], options: DataOptions) -> Source | None:
    """None if there is neither an annotation nor a `--window`, so that each recording is one sample."""
    load = lru_cache(_OPEN_RECORDINGS)(load_recording)
    if not options.window and not any(load(path).get_annotations() for path in paths):
        return None
    if options.labels:
        raise InputError(f"{options.data}: its annotations label it. To label whole files, add --sample-axis none.")
    stretches = [(path, fields) for path in paths for fields in _annotations(path, load(path), options.data)]
    keys = dict.fromkeys(key for _, fields in stretches for key in fields)
    table = {key: np.array([str(fields.get(key, "")) for _, fields in stretches]) for key in keys}
    rows = selected(table, len(stretches), options, options.data)
    lengths = table["sample_count"][rows].astype(np.int64)
    window = _window(lengths, [stretches[row] for row in rows], options)
    owners = np.repeat(rows, lengths // window)
    offsets = np.concatenate([np.arange(length // window) * window for length in lengths])
    starts = table["sample_start"].astype(np.int64)[owners] + offsets
    shape = (*channels_of(load(paths[0])), window)

    def read_row(row: int) -> NDArray[Any]:
        path = stretches[owners[row]][0]
        with reading(path):
            return read_stretch(load(path), int(starts[row]), window).reshape(shape)

    left = int((lengths % window).sum())
    cutting = f"annotations cut into windows of {window}" + f", which leaves out {left:,} values at their ends" * (
        left > 0
    )
    return Source(
        options.data,
        ANNOTATIONS,
        row_by_row((len(owners), *shape), np.dtype(np.complex64), read_row),
        {key: values[owners] for key, values in table.items() if key != "recording" or len(paths) > 1},
        ["label"] if "label" in table else [],
        preprocessing=(cutting,) if options.window else (),
        name_of_row=lambda row: f"{stretches[owners[row]][0].name} at {starts[row]}",
    )


def _annotations(path: Path, recording: Any, root: Path) -> list[dict[str, Any]]:
    """Their fields without `core:`. A recording without any is one stretch. A class folder stands in for a label."""
    offset, total = recording.get_global_field("core:offset", 0), recording.sample_count
    folders = path.relative_to(root).parts[:-1] if root.is_dir() else ()
    found = []
    for number, annotation in enumerate(recording.get_annotations() or [{"core:sample_start": offset}]):
        fields = {key.removeprefix("core:"): value for key, value in annotation.items()}
        start = fields["sample_start"] = int(fields["sample_start"]) - offset
        count = fields["sample_count"] = int(fields.get("sample_count", total - start))
        if start < 0 or count < 1 or start + count > total:
            raise InputError(
                f"{path}: annotation {number} covers {count:,} values from {start:,}, but the recording has {total:,}. "
                "Is it cut short?"
            )
        found.append(({"label": folders[0]} if folders else {}) | fields | {"recording": str(path)})
    return found


def _window(lengths: NDArray[np.int64], stretches: list[tuple[Path, dict[str, Any]]], options: DataOptions) -> int:
    if options.window is None and lengths.min() < lengths.max():
        labels = ", ".join(sorted({str(fields.get("label", "no label")) for _, fields in stretches})[:20])
        raise Undecided(
            f"{options.data}: its annotations ({labels}) are {lengths.min():,} to {lengths.max():,} values long. "
            "Cut them into samples with --window N, or choose among them with --where.",
            [] if options.data.is_dir() else [{"sample_axis": "none"}],
        )
    if (window := options.window or int(lengths[0])) > lengths.min():
        path, fields = stretches[lengths.argmin()]
        raise InputError(
            f"{path}: the annotation at {fields['sample_start']:,} has only {lengths.min():,} values. "
            f"Choose a smaller --window, or leave such ones out with --where 'sample_count>={window}'."
        )
    return window
