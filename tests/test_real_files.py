"""Files as others saved them convert to the values that their own libraries read."""

import os
from pathlib import Path

import h5py
import numpy as np
import pytest
import scipy.io

pytestmark = pytest.mark.real_data
SHARED = Path(os.environ.get("CVAUDIT_REAL_DATA", "."))
SLC, RSLC = "science/LSAR/SLC/swaths/frequencyB/HH", "science/LSAR/RSLC/swaths/frequencyA/HV"


def from_hdf5(path, key):
    with h5py.File(path) as file:
        values = file[key][:]
    real, imag = values.dtype.names or (None, None)
    return values[real].astype(float) + 1j * values[imag].astype(float) if real else values


def from_sigmf(path):
    return pytest.importorskip("sigmf").sigmffile.fromfile(str(path)).read_samples()


FILES = [
    ("Brain_cdata1.mat", [], lambda path: from_hdf5(path, "im_ori").T[None]),
    ("complex_v7.mat", [], lambda path: scipy.io.loadmat(path)["imaginary"][None]),
    ("complex_v73.mat", [], lambda path: scipy.io.loadmat(path.with_name("complex_v7.mat"))["imaginary"][None]),
    ("data_3dsar_pass1_az001_HH.mat", [], lambda path: scipy.io.loadmat(path)["data"]["fp"][0, 0][None]),
    ("SanAnd_129.h5", ["--data-key", "frequencyB/HH"], lambda path: from_hdf5(path, SLC)),
    ("calib_RSLC_ALPSRP025826990_RIO_BRANCO_CR.h5", ["--data-key", "HV"], lambda path: from_hdf5(path, RSLC)),
    ("cartesian_ksp.npy", [], np.load),
    ("metab.nii.gz", [], lambda path: np.asarray(pytest.importorskip("nibabel").load(path).dataobj)[None]),
    ("cint16.tif", [], lambda path: pytest.importorskip("tifffile").imread(path)[None]),
    ("bpsk_01.sigmf-meta", ["--where", "label=bpsk"], lambda path: from_sigmf(path)[None, 1024:21504]),
    ("qpsk_01.sigmf-data", ["--sample-axis", "none"], lambda path: from_sigmf(path)[None]),
    ("../data/sar_folders", [], lambda path: np.array([np.load(file) for file in sorted(path.glob("*/*.npy"))])),
    ("../data/uwb_test.npz", [], lambda path: dict(np.load(path))["x"]),
]


@pytest.mark.parametrize(("name", "options", "read"), FILES, ids=[name for name, *_ in FILES])
def test_values_are_those_of_the_library(cli, name, options, read):
    path = SHARED / "formats" / name
    expected = read(path)
    assert "Default epsilons" in cli("inspect", path).stdout
    assert cli("convert", path, "out.h5", *options).code == 0
    np.testing.assert_array_equal(from_hdf5("out.h5", "images"), expected)
