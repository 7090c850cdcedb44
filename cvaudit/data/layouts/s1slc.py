"""S1SLC_CVDL: a folder for each city, with its HH patches, HV patches and labels from 1 to 7."""

import re
from collections import defaultdict
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np

from cvaudit.config.data import DataOptions
from cvaudit.data.arrays import Stored, joined
from cvaudit.data.columns import is_vector
from cvaudit.data.formats.npy import read_npy
from cvaudit.data.layouts.single import by_sample, from_arrays
from cvaudit.data.source import Source
from cvaudit.errors import InputError
from cvaudit.files import require_file

_FILE = re.compile(r"(?:(.*)/)?(HH|HV|Labels)(?:_Complex_Patches)?\.npy", re.IGNORECASE)
_PARTS = ("HH", "HV", "Labels")


def cities_in(files: list[str]) -> dict[str, dict[str, str]]:
    """The files of each folder by their parts. Empty unless some folder has labels and a polarisation."""
    cities: dict[str, dict[str, str]] = defaultdict(dict)
    for match in filter(None, map(_FILE.fullmatch, files)):
        cities[match[1] or ""][match[2].lower()] = match[0]
    return cities if any("labels" in parts and len(parts) > 1 for parts in cities.values()) else {}


def from_cities(cities: dict[str, dict[str, str]], options: DataOptions, stack: ExitStack) -> Source:
    """HH and HV are the channels. Cities come in sorted order, and are the groups."""
    names = sorted(cities)
    hh, hv, labels = zip(*(_city(options.data, name, cities[name]) for name in names), strict=True)
    if len({array.shape[1:] for array in hh}) > 1:
        raise InputError(f"{options.data}: the patches of its folders differ in shape: {[a.shape for a in hh]}.")
    counts = [array.shape[0] for array in hh]
    scenes, rows = np.repeat(names, counts), np.concatenate([np.arange(count) for count in counts])
    arrays: dict[str, Stored] = {"HH": joined(hh), "HV": joined(hv)}
    arrays["Labels"] = np.concatenate([array[:].ravel() for array in labels])
    if len(names) > 1:
        arrays["scene"] = scenes
    source = from_arrays(arrays, options.model_copy(update={"data_key": options.data_key or "HH,HV"}), stack)
    return replace(
        source,
        name_of_row=lambda row: f"{scenes[row]} patch {rows[row]}".lstrip(),
        label_base=0 if options.labels else 1,
        usual_names=None if options.labels else list("1234567"),
    )


def _city(root: Path, name: str, files: dict[str, str]) -> tuple[Stored, Stored, Stored]:
    for part in _PARTS:
        if part.lower() not in files:
            raise InputError(f"{root / name}: it has no {part} file. Each city needs HH, HV and Labels as .npy files.")
        require_file(root / files[part.lower()], "data file")
    hh, hv, labels = (read_npy(root / files[part.lower()]) for part in _PARTS)
    if hh.shape != hv.shape or not hh.shape or not is_vector(labels, hh.shape[0]):
        raise InputError(
            f"{root / name}: HH is shaped {hh.shape}, HV {hv.shape} and Labels {labels.shape}. "
            "They need a row for each patch."
        )
    return by_sample(hh, "first", hh), by_sample(hv, "first", hv), labels
