"""`gallery.npz`: an audit's most fragile samples, kept for its reports. Every later release must open it."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray

from cvaudit.errors import InputError, describe
from cvaudit.files import replacing

FORMAT_VERSION = 1
GALLERY_NAME = "gallery.npz"


@dataclass(frozen=True)
class Exhibit:
    id: int
    label: int
    mistaken_for: int
    attack: str
    eps: float
    clean: NDArray[np.complex64]
    adversarial: NDArray[np.complex64]
    """Both in the samples' shape."""


_COLUMNS = [field.name for field in fields(Exhibit)]


def write_gallery(folder: Path, audit_id: str, exhibits: Sequence[Exhibit]) -> None:
    columns: dict[str, Any] = {name: [getattr(exhibit, name) for exhibit in exhibits] for name in _COLUMNS}
    with replacing(folder / GALLERY_NAME) as scratch, scratch.open("wb") as file:
        np.savez(file, cvaudit_format=FORMAT_VERSION, audit_id=audit_id, **columns)


def read_gallery(folder: Path, audit_id: str) -> list[Exhibit]:
    """Empty if this audit kept none."""
    path = folder / GALLERY_NAME
    if not path.exists():
        return []
    try:
        with np.load(path) as file:
            if (version := file["cvaudit_format"]) != FORMAT_VERSION:
                raise InputError(f"{path}: this gallery has format {version}, from a newer cvaudit. Upgrade it.")
            columns = [file[name] for name in _COLUMNS] if file["audit_id"] == audit_id else []
    except (OSError, ValueError, KeyError, EOFError, BadZipFile) as error:
        raise InputError(f"{path}: cannot read the gallery ({describe(error)}). Remove it.") from error
    return [Exhibit(*(value if value.ndim else value.item() for value in row)) for row in zip(*columns, strict=True)]
