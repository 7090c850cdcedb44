"""The journal: each shard's outcome, on disk as soon as it is known. Every later release must open it."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, fields
from itertools import pairwise
from pathlib import Path
from shutil import rmtree
from typing import Any, Self
from zipfile import BadZipFile
from zlib import error as ZlibError

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, ValidationError

from cvaudit.errors import InputError
from cvaudit.files import replacing, sha256_of

FORMAT_VERSION = 1
JOURNAL_NAME = ".journal"
_HEADER_NAME = "header.json"
_EXAMPLES = "examples/"
_SAME_LOGITS = 0.01
"""Of the largest: what another device, or half precision, may change."""


class _Version(BaseModel):
    format_version: int = FORMAT_VERSION


class Header(_Version):
    model_config = ConfigDict(ser_json_inf_nan="constants")

    key: str
    """The audit's id, had its data been only glimpsed. Each entry vouches for its own samples."""
    edges: list[int]
    """The positions at which shards start, and the end."""
    sources: dict[str, str]
    """The hash of each of the user's Python files that was imported."""
    logits: list[float]
    """Of a few samples, clean and disturbed: these show a change that no file does. Empty for a random model."""
    manner: str
    """What may differ between the shards of one audit, but is worth a new run once it has finished."""

    def change_from(self, earlier: "Header") -> str | None:
        """What makes this another audit, as a clause."""
        if self.key != earlier.key:
            return "its checkpoint, model, data or settings have changed"
        then, now = set(earlier.sources.values()), set(self.sources.values())
        new_names = {Path(name).name for name, digest in self.sources.items() if digest not in then}
        for name, digest in earlier.sources.items():
            # A file may lie elsewhere now, or be imported only later.
            if (digest not in now and Path(name).name in new_names) or _has_changed(Path(name), digest):
                return f"{Path(name).name} has changed"
        before, after = np.nan_to_num(earlier.logits), np.nan_to_num(self.logits)
        if before.shape != after.shape or (abs(before - after) > _SAME_LOGITS * abs(before).max(initial=0)).any():
            return "the model's output has changed"
        return None


@dataclass(frozen=True)
class Entry:
    """What became of one shard. The last axis of each array runs over its samples."""

    start: int
    checksums: NDArray[np.uint32]
    predictions: NDArray[np.int64]
    letters: NDArray[np.uint8]
    """One `Outcome` for each row of the results."""
    scores: NDArray[np.float64]
    """For AUROC: the clean score, then the worst for each row of the results. Otherwise empty."""
    doubts: NDArray[np.str_]
    """The name of each `Doubt`, once for every sample that it left inconclusive."""
    has_mended: bool
    gradients: int
    forward_passes: int
    has_examples: bool
    examples: dict[str, NDArray[Any]] = field(default_factory=dict)
    """As `examples.h5` has them, until they move there."""


_COLUMNS = [column.name for column in fields(Entry) if column.name != "examples"]


@dataclass(frozen=True)
class Journal:
    folder: Path
    header: Header

    @classmethod
    def open(cls, out: Path) -> Self | None:
        """None if the folder has none that can be read."""
        path = out / JOURNAL_NAME / _HEADER_NAME
        try:
            if (version := _Version.model_validate_json(text := path.read_bytes()).format_version) > FORMAT_VERSION:
                raise InputError(f"{path}: this journal has format {version}, from a newer cvaudit. Upgrade it.")
            return cls(path.parent, Header.model_validate_json(text))
        except (OSError, ValidationError):
            return None

    @classmethod
    def begin(cls, out: Path, header: Header) -> Self:
        journal = cls(out / JOURNAL_NAME, header)
        journal.remove()
        with replacing(journal.folder / _HEADER_NAME) as scratch:
            scratch.write_text(header.model_dump_json(), encoding="utf-8")
        return journal

    def remove(self) -> None:
        (self.folder / _HEADER_NAME).unlink(missing_ok=True)  # first, so that a kill leaves no part of a journal
        with suppress(FileNotFoundError):
            rmtree(self.folder)

    @property
    def shards(self) -> list[range]:
        return [range(start, stop) for start, stop in pairwise(self.header.edges)]

    def add(self, entry: Entry) -> None:
        arrays = {name: getattr(entry, name) for name in _COLUMNS}
        arrays |= {_EXAMPLES + key: values for key, values in entry.examples.items()}
        with replacing(self._path(entry.start)) as scratch, scratch.open("wb") as file:
            (np.savez if entry.examples else np.savez_compressed)(file, **arrays)

    def entries(self) -> Iterator[Entry]:
        """In order. One that a crash of the machine has damaged counts as missing."""
        for shard in self.shards:
            try:
                with self._path(shard.start).open("rb") as stream, np.load(stream) as file:
                    arrays = {name: file[name] for name in _COLUMNS}
                    examples = {key.removeprefix(_EXAMPLES): file[key] for key in file if key.startswith(_EXAMPLES)}
            except (OSError, ValueError, KeyError, EOFError, BadZipFile, ZlibError):
                continue
            values: dict[str, Any] = {name: array if array.ndim else array.item() for name, array in arrays.items()}
            yield Entry(**values, examples=examples)

    def _path(self, start: int) -> Path:
        return self.folder / f"{start}.npz"


def _has_changed(path: Path, digest: str) -> bool:
    return path.is_file() and sha256_of(path) != digest
