"""One file for each sample: in class folders, or listed in a CSV manifest."""

import os
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cvaudit.config.data import DataOptions
from cvaudit.data import names
from cvaudit.data.arrays import one_sample, row_by_row
from cvaudit.data.columns import label_candidates, only_one, selected
from cvaudit.data.dataset import Undecided, reading
from cvaudit.data.formats.detect import Opener, opener_for
from cvaudit.data.parts import as_channels, choose_samples
from cvaudit.data.preprocessing import preprocess
from cvaudit.data.source import Source
from cvaudit.data.tables import Table, is_table, read_table
from cvaudit.errors import InputError

_COMPANIONS = (
    *(".hdr", ".sigmf-data", ".txt", ".md", ".csv", ".tsv", ".json", ".yaml", ".yml", ".xml", ".ini", ".log", ".py"),
    *(".png", ".jpg", ".jpeg", ".gif", ".pdf", ".htm", ".html", "thumbs.db", "readme", "license", "licence"),
)
"""The endings of files that are no samples. Any other file must be one."""


def sample_files(folder: Path) -> list[str]:
    """Below the folder, relative to it and sorted, so that their order is the same on every machine."""

    def walk(path: str, prefix: str) -> Iterator[str]:
        for entry in sorted(os.scandir(path), key=lambda entry: entry.name):
            if entry.name.startswith(".") or entry.name in ("__MACOSX", "__pycache__"):
                continue
            if entry.is_dir():
                yield from walk(entry.path, f"{prefix}{entry.name}/")
            elif not entry.name.lower().endswith(_COMPANIONS):
                yield prefix + entry.name

    if not (files := list(walk(str(folder), ""))):
        raise InputError(f"{folder}: found no data files in it. Check the path; a CSV manifest is given by its own.")
    return files


def from_folder(files: list[str], options: DataOptions) -> Source:
    folder = options.data
    if options.labels:
        return _from_table(_joined(files, folder, options.labels), files, folder, options)
    parts = [file.split("/")[:-1] for file in files]
    table: Table = {"file": np.array(files)}
    if all(folders and names.is_split_name(folders[0]) for folders in parts):
        table["split"] = np.array([folders.pop(0) for folders in parts])
        if len(splits := sorted(set(table["split"].tolist()))) > 1 and not options.split:
            raise Undecided(f"{folder}: it holds the splits {', '.join(splits)}. Choose one, or all, with --split.")
    if not options.classes and all(len(folders) > 1 and folders[0] == parts[0][0] for folders in parts):
        raise Undecided(
            f"{folder}: all its samples lie in folders below '{parts[0][0]}'. If those are the classes, give "
            f"--data {(folder / files[0]).parents[len(parts[0]) - 1]}; if it is the only class, give --classes."
        )
    if any(parts):
        table["class folder"] = np.array([folders[0] if folders else "" for folders in parts])
    source = _from_table(table, files, folder, options)
    # As numbers, 10 follows 9; torchvision's ImageFolder puts it after 1.
    return replace(source, is_order_assumed=any(folders[:1] == ["10"] for folders in parts))


def from_manifest(options: DataOptions) -> Source:
    if options.labels:
        raise InputError(f"{options.data}: a manifest holds its own labels. Put them in it, and leave --labels out.")
    table = read_table(options.data, "manifest")
    return _from_table(table, _paths(table, options.data), options.data.parent, options)


def _paths(table: Table, path: Path) -> list[str]:
    """Also renames the column, so that it is never taken for labels."""
    by_content = [key for key, values in table.items() if names.is_file_name(values[0])]
    by_name = [key for key in table if names.names_files(key)]
    keys = [key for key in by_content if key in by_name] or by_content or by_name or [*filter(names.names_rows, table)]
    if (key := only_one(keys, table, path, "column of files", "the header 'path' on one of them")) is None:
        raise InputError(f"{path}: found no column of files among {', '.join(table)}. Give it the header 'path'.")
    table["file"] = table.pop(key)
    return [file.replace("\\", "/") for file in table["file"].tolist()]


def _joined(files: list[str], folder: Path, path: Path) -> Table:
    """The rows of a label file, in the order of the files. It may leave out their folders and suffixes."""
    if not is_table(path):
        raise InputError(f"{path}: the labels of a folder must be a CSV file that names each sample's file.")
    table = read_table(path, "label file")
    by_name = defaultdict(list)
    for file in files:
        name = file.rpartition("/")[2]
        stem = name.partition(".")[0]  # a spreadsheet takes the leading zeros off a number
        for spelling in {file, name, name.rpartition(".")[0], stem, str(int(stem)) if stem.isdecimal() else stem}:
            by_name[spelling].append(file)
    rows: dict[str, int] = {}
    for row, name in enumerate(_paths(table, path)):
        parts = PurePosixPath(name).parts
        matches = next(filter(None, (by_name.get("/".join(parts[start:])) for start in range(len(parts)))), [])
        matches = [name] if name in matches else matches
        if len(matches) != 1 or rows.setdefault(matches[0], row) != row:
            problem = "is listed twice" if len(matches) == 1 else f"matches {len(matches)} files in {folder}"
            raise InputError(f"{path}: '{name}' {problem}. Give each file one row.")
    if missing := [file for file in files if file not in rows]:
        raise InputError(f"{path}: it has no row for {folder / missing[0]}. To take only its files, give it as --data.")
    return {key: values[[rows[file] for file in files]] for key, values in table.items()}


def _from_table(table: Table, files: list[str], folder: Path, options: DataOptions) -> Source:
    rows = selected(table, len(files), options, options.data)
    table, files = {key: values[rows] for key, values in table.items()}, [files[row] for row in rows]
    if "" in files:
        raise InputError(f"{options.data}: row {rows[files.index('')] + 1} names no file. Fill it in or remove it.")
    reader = _Reader(options)
    first, key, steps = reader.read(folder / files[0])

    def read_row(row: int) -> NDArray[Any]:
        values = reader.read(folder / files[row])[0] if row else first
        if values.shape != first.shape:
            raise InputError(
                f"{folder / files[row]}: it is shaped {values.shape}, but {files[0]} is {first.shape}. "
                "Samples need one shape; --crop cuts them to one."
            )
        return values

    samples = row_by_row((len(files), *first.shape), first.dtype, read_row)
    labels = label_candidates(table, "", len(files))
    return Source(options.data, key, samples, table, labels, options.labels, {}, steps, files.__getitem__)


class _Reader:
    def __init__(self, options: DataOptions) -> None:
        self._options = options
        self._openers: dict[str, Opener] = {}
        self._key: str | None = None

    def read(self, path: Path) -> tuple[NDArray[Any], str, tuple[str, ...]]:
        """The sample, its key and its preprocessing. That is done file by file, so `--crop` can even out sizes."""
        try:  # Files are nearly always alike, and to examine one costs as much as to read it.
            if opener := self._openers.get(path.suffix):
                return self._read(path, opener, self._key)
        except InputError:
            pass
        with reading(path):
            self._openers[path.suffix] = opener_for(path)
        return self._read(path, self._openers[path.suffix], None)

    def _read(self, path: Path, opener: Opener, key: str | None) -> tuple[NDArray[Any], str, tuple[str, ...]]:
        with reading(path), opener(path) as arrays:
            self._key, channels = choose_samples(arrays, self._options, path, least_axes=1, key=key)
            sample, steps = preprocess(as_channels([*map(one_sample, channels)]), self._options, path)
            return sample[:][0], self._key, steps
