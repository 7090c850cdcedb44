"""fastMRI Prostate: a file of raw k-space for each patient and sequence, and a CSV file of labels for each sequence."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from cvaudit.config.data import DataOptions
from cvaudit.data import names
from cvaudit.data.arrays import Arrays, row_by_row
from cvaudit.data.dataset import Undecided, reading
from cvaudit.data.labels import require_numbers
from cvaudit.data.mri import diffusion_image, image_shape, t2_image
from cvaudit.data.preprocessing import require_size
from cvaudit.data.source import Source
from cvaudit.data.spool import made_once
from cvaudit.data.tables import Table, read_table
from cvaudit.errors import InputError

_NAME = re.compile(r"prostate_AX(T2|DIFF)_(\d+)[^/]*\.h(?:df)?5$", re.IGNORECASE)
_LABEL_FILES = {"T2": "t2_slice_level_labels.csv", "diffusion": "dwi_slice_level_labels.csv"}
_MOST_T2_AVERAGES = 4
_LEAST_POSITIVE = 3
_RECIPES = {
    "T2": "averages merged, root sum of squares over coils with the phase of their first principal component",
    "grappa": "volumes averaged, regridded, filled by GRAPPA, coils combined by the stored sensitivities",
    "aliased": "volumes averaged, regridded, left aliased, coils combined by the stored sensitivities",
}


@dataclass(frozen=True)
class _Scan:
    path: Path
    sequence: str
    slices: int
    image_shape: tuple[int, int]


def is_scan_name(name: str) -> bool:
    return bool(_NAME.search(name))


def is_scan(arrays: Arrays) -> bool:
    return "calibration_data" in arrays and "kspace" in arrays and len(arrays["kspace"].shape) == 5


def from_scans(paths: list[Path], options: DataOptions) -> Source:
    """Each slice is reconstructed when it is first read."""
    scans = [_examine(path) for path in paths]
    table = read_table(options.labels, "label file") if options.labels else None
    sequence = _sequence({scan.sequence for scan in scans}, table, options)
    scans = [scan for scan in scans if scan.sequence == sequence]
    labels_path = options.labels or next(iter(sorted(options.data.rglob(_LABEL_FILES[sequence]))), None)
    table = table or (read_table(labels_path, "label file") if labels_path else None)
    by_patient = _by_patient(scans, is_needed=table is not None)
    slices = [(patient, number) for patient, scan in by_patient.items() for number in range(1, scan.slices + 1)]
    columns: dict[str, NDArray[Any]] = dict(zip(("patient", "slice"), np.array(slices).T, strict=True))
    if table is not None and labels_path:
        columns = _labels(table, slices, by_patient, labels_path) | columns
    shape = scans[0].image_shape
    if odd := [scan for scan in scans if scan.image_shape != shape]:
        raise InputError(
            f"{odd[0].path}: its images are {odd[0].image_shape}, but those of {scans[0].path} are {shape}."
        )

    def reconstruct(row: int) -> NDArray[Any]:
        scan, index = by_patient[slices[row][0]], slices[row][1] - 1
        with reading(scan.path), h5py.File(scan.path) as file:
            image = t2_image(file, index) if sequence == "T2" else diffusion_image(file, index, recipe == "grappa")
        return image.astype(np.complex64)[None]

    recipe = "T2" if sequence == "T2" else options.diffusion or "grappa"
    return Source(
        options.data,
        f"{sequence} k-space",
        row_by_row((len(slices), 1, *shape), np.dtype(np.complex64), made_once(reconstruct)),
        columns,
        ["label"] if table else [],
        labels_path,
        preprocessing=(f"fastMRI Prostate {sequence} reconstruction: {_RECIPES[recipe]}",),
        name_of_row=lambda row: f"{by_patient[slices[row][0]].path.name} slice {slices[row][1]}",
        usual_names=["PI-RADS 1-2", "PI-RADS 3-5"],
    )


def _examine(path: Path) -> _Scan:
    with reading(path), h5py.File(path) as file:
        kspace = file.get("kspace")
        if kspace is None or kspace.ndim != 5 or kspace.dtype.kind != "c":
            raise InputError(f"{path}: it has no complex 'kspace' with five axes, as raw fastMRI Prostate files do.")
        require_size((kspace.shape[1], *kspace.shape[2:]), f"{path}: 'kspace'")
        is_t2 = "coil_sens_maps" not in file and len(kspace) <= _MOST_T2_AVERAGES
        for key in () if is_t2 else ("calibration_data", "coil_sens_maps"):
            if key not in file or file[key].shape[:3] != kspace.shape[1:4]:
                raise InputError(f"{path}: '{key}' is missing, or does not fit 'kspace', shaped {kspace.shape}.")
        return _Scan(path, "T2" if is_t2 else "diffusion", kspace.shape[1], image_shape(file, is_t2))


def _sequence(found: set[str], table: Table | None, options: DataOptions) -> str:
    """The two label files have the same columns, but not the same labels."""
    cells = [_NAME.search(values[0]) for values in (table or {}).values()]
    meant = {"T2" if match[1].upper() == "T2" else "diffusion" for match in cells if match}
    asked = {"diffusion"} if options.diffusion else set()
    if options.data_key and options.data_key != "kspace":
        asked = {names.key_for(options.data_key, _LABEL_FILES, options.data)}
    if not (chosen := found & (asked or found)):
        raise InputError(f"{options.data}: it holds no {asked.pop()} scan. Leave out --diffusion and --data-key.")
    if meant and not chosen & meant:
        sequence = chosen.pop()
        raise InputError(
            f"{options.labels}: it labels {meant.pop()} scans, not {sequence}. Use {_LABEL_FILES[sequence]}."
        )
    if len(chosen := chosen & (meant or chosen)) > 1:
        raise Undecided(f"{options.data}: it holds two sequences. Choose with --data-key T2 or --data-key diffusion.")
    return chosen.pop()


def _by_patient(scans: list[_Scan], is_needed: bool) -> dict[int, _Scan]:
    found: dict[int, _Scan] = {}
    for scan in scans:
        match = _NAME.search(scan.path.name) or re.search(r"()(?<![A-Za-z\d])(\d+)$", scan.path.stem)
        if not match and is_needed:
            raise InputError(f"{scan.path}: its name gives no patient. Name it like file_prostate_AXT2_001.h5.")
        if (other := found.setdefault(int(match[2]) if match else 0, scan)) is not scan:
            raise InputError(f"{scan.path}: it is of the same patient as {other.path}. Remove one.")
    return dict(sorted(found.items()))


def _labels(
    table: Table, slices: list[tuple[int, int]], scans: dict[int, _Scan], path: Path
) -> dict[str, NDArray[Any]]:
    """A slice without a row gets no label, which is refused unless `--where` leaves it out."""
    keys = [names.key_for(name, table, path) for name in ("fastmri_pt_id", "slice", "PIRADS")]
    patients, numbers, scores = (require_numbers(table[key], f"{path}: '{key}'") for key in keys)
    rows: dict[tuple[int, int], int] = {}
    for row in np.flatnonzero(np.isin(patients, list(scans))).tolist():
        scan, number = scans[patients[row]], numbers[row]
        where = f"{path}: slice {number:g} of patient {patients[row]:g}"
        if number not in range(1, scan.slices + 1):
            raise InputError(f"{where} is not in {scan.path}, which has slices 1 to {scan.slices}.")
        if scores[row] not in range(1, 6):
            raise InputError(f"{where} has PI-RADS {scores[row]:g}, but scores are 1 to 5.")
        if rows.setdefault((patients[row], number), row) != row:
            raise InputError(f"{where} is listed twice. Remove one row.")
    of_patient = {patient: row for (patient, _), row in rows.items()}
    if missing := scans.keys() - of_patient.keys():
        raise InputError(f"{path}: it has no row for patient {min(missing)}, {scans[min(missing)].path}.")
    taken = [rows.get(place, of_patient[place[0]]) for place in slices]
    scores = np.where([place in rows for place in slices], scores[taken], np.nan)
    splits = {key: values[taken] for key, values in table.items() if names.names_splits(key)}
    return splits | {"PIRADS": scores, "label": np.where(np.isnan(scores), np.nan, scores >= _LEAST_POSITIVE)}
