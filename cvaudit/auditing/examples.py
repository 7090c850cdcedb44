"""`examples.h5`: the evidence for an audit's breaks. Every later release must open it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from cvaudit.auditing.battery import Battery
from cvaudit.auditing.verdict import Verdict
from cvaudit.choices import Attack
from cvaudit.data.arrays import LazyArray
from cvaudit.data.dataset import reading
from cvaudit.data.formats.hdf5 import replacing_hdf5
from cvaudit.errors import InputError

FORMAT_VERSION = 1
EXAMPLES_NAME = "examples.h5"


def example_columns(attack: Attack, ids: Tensor, verdict: Verdict, battery: Battery) -> dict[str, NDArray[Any]]:
    """By their keys in the file. An example is the model's input, in whichever domain it was found."""
    found, geometry = verdict.example_level < len(battery.eps), battery.geometry
    return {
        f"{attack}/id": ids[found].cpu().numpy(),
        f"{attack}/eps": np.array(battery.eps)[verdict.example_level[found].cpu().numpy()],
        f"{attack}/adversarial": geometry.to_input(verdict.example)[found].cpu().numpy().reshape(-1, *geometry.shape),
    }


@dataclass(frozen=True)
class ExampleWriter:
    file: h5py.File

    def add(self, columns: dict[str, NDArray[Any]]) -> None:
        for key, values in columns.items():
            self._append(key, values)

    def _append(self, key: str, values: NDArray[Any]) -> None:
        if key not in self.file:
            row = values.shape[1:]
            rows = max(1, 2**12 // (values.itemsize * int(np.prod(row))))
            self.file.create_dataset(key, (0, *row), values.dtype, maxshape=(None, *row), chunks=(rows, *row))
        stored = self.file[key]
        stored.resize(len(stored) + len(values), axis=0)
        stored[len(stored) - len(values) :] = values


@contextmanager
def writing_examples(folder: Path, audit_id: str) -> Iterator[ExampleWriter]:
    with replacing_hdf5(folder / EXAMPLES_NAME) as file:
        origin = os.path.relpath(Path.cwd(), folder.resolve())
        file.attrs.update(cvaudit_format=FORMAT_VERSION, audit_id=audit_id, working_folder=origin)
        yield ExampleWriter(file)


@dataclass(frozen=True)
class Breaks:
    """Of one attack: at most one for each sample."""

    ids: NDArray[np.int64]
    eps: NDArray[np.float64]
    adversarial: LazyArray


@dataclass(frozen=True)
class Examples:
    audit_id: str
    working_folder: Path
    """From which the audit's paths start."""
    breaks: dict[str, Breaks]
    """By the attack's name."""


@contextmanager
def reading_examples(folder: Path) -> Iterator[Examples]:
    path = folder / EXAMPLES_NAME
    if not path.exists():
        raise InputError(f"{folder} holds no {EXAMPLES_NAME}. Run the audit again with --save-examples.")
    with reading(path):
        file = h5py.File(path, "r")
    with file:
        with reading(path):
            if (version := file.attrs["cvaudit_format"]) != FORMAT_VERSION:
                raise InputError(f"{path}: these examples have format {version}, from a newer cvaudit. Upgrade it.")
            breaks = {name: Breaks(g["id"][:], g["eps"][:], g["adversarial"]) for name, g in file.items()}
            examples = Examples(file.attrs["audit_id"], folder.resolve() / file.attrs["working_folder"], breaks)
        yield examples


def examples_audit_id(folder: Path) -> str | None:
    try:
        with reading_examples(folder) as examples:
            return examples.audit_id
    except InputError:
        return None
