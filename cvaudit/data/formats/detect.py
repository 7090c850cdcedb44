"""Telling a file's format, from its first bytes where it has a signature."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from zipfile import ZipFile

import h5py

from cvaudit.data.arrays import Arrays
from cvaudit.data.formats.bart import open_bart
from cvaudit.data.formats.hdf5 import open_hdf5
from cvaudit.data.formats.images import open_nifti, open_tiff
from cvaudit.data.formats.matlab import open_matlab5, open_matlab73
from cvaudit.data.formats.mstar import open_mstar
from cvaudit.data.formats.npy import open_npy, open_npz
from cvaudit.data.formats.sigmf import open_sigmf
from cvaudit.data.formats.tensors import open_pickled, open_safetensors
from cvaudit.errors import InputError
from cvaudit.files import require_file

Opener = Callable[[Path], AbstractContextManager[Arrays]]

COLUMN_MAJOR: set[Opener] = {open_matlab5, open_matlab73, open_bart, open_nifti}
"""Their users put samples on the last axis as readily as on the first."""
SINGLE_IMAGES: set[Opener] = {open_bart, open_nifti, open_tiff, open_mstar, open_sigmf}
"""Without labels that say otherwise, such a file is one sample."""

_BY_SUFFIX: dict[tuple[str, ...], Opener] = {
    (".nii", ".nii.gz"): open_nifti,
    (".cfl", ".hdr"): open_bart,
    (".sigmf", ".sigmf-meta", ".sigmf-data"): open_sigmf,
    (".safetensors",): open_safetensors,
}
_BY_SIGNATURE: dict[tuple[bytes, ...], Opener] = {
    (b"\x93NUMPY",): open_npy,
    (b"\x89HDF",): open_hdf5,
    (b"MATLAB 7.3",): open_matlab73,
    (b"MATLAB",): open_matlab5,
    (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"): open_tiff,
    (b"\x80", b"(dp"): open_pickled,
}


def opener_for(path: Path, role: str = "data file") -> Opener:
    require_file(path, role)
    name = path.name.lower()
    with path.open("rb") as file:
        head = file.read(64)
    found = [opener for suffixes, opener in _BY_SUFFIX.items() if name.endswith(suffixes)]
    found += [opener for signatures, opener in _BY_SIGNATURE.items() if head.startswith(signatures)]
    if found:
        return found[0]
    if name.endswith((".xlsx", ".xls", ".ods")):
        raise InputError(f"{path}: cvaudit reads no workbooks. Save the sheet as 'CSV UTF-8'.")
    if head.startswith(b"PK"):
        with ZipFile(path) as archive:
            return open_pickled if any(name.endswith("/data.pkl") for name in archive.namelist()) else open_npz
    if b"[PhoenixHeader" in head:
        return open_mstar
    if h5py.is_hdf5(path):  # after a block of the writer's own
        return open_hdf5
    raise InputError(
        f"{path}: this is no format that cvaudit knows. It reads HDF5, .npy, .npz, .pt, safetensors, MATLAB, NIfTI, "
        "TIFF, BART, MSTAR and SigMF files, class folders and CSV manifests."
    )
