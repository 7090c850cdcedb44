"""fastMRI Prostate, on a simulated multi-coil phantom whose true image is known."""

import os
from pathlib import Path

import h5py
import numpy as np
import pytest

from cvaudit.config.data import DataOptions
from cvaudit.data.discovery import open_dataset

HEADER = """<ismrmrdHeader xmlns="http://www.ismrm.org/ISMRMRD"><encoding><trajectoryDescription>{}
</trajectoryDescription></encoding></ismrmrdHeader>"""
RAMPS = {"rampUpTime": 140, "rampDownTime": 140, "flatTopTime": 380, "acqDelayTime": 40}
COLUMNS = ",fastmri_pt_id,slice,PIRADS,fastmri_rawfile,data_split,folder"


def phantom(shape, index, coils):
    """A smooth body with an off-centre spot and a phase of its own, and coils whose squares sum to 1."""
    y, x = np.meshgrid(*((np.arange(n) - n // 2) / n for n in shape), indexing="ij")
    body = np.exp(-(((y / 0.17) ** 2 + (x / 0.25) ** 2) ** 2))
    spot = np.exp(-((y - 0.08) ** 2 + (x + 0.05 - 0.02 * index) ** 2) / 0.003)
    turns = np.exp(2j * np.pi * (np.arange(coils) + 0.3) / coils)[:, None, None]
    maps = np.exp(-3 * abs(x + 1j * y - 0.5 * turns) ** 2 + 1j * (x * turns.imag + y * turns.real)) * turns
    return 1e-4 * body * (1 + spot) * np.exp(1j * (9 * y + 2 * spot)), maps / np.linalg.norm(maps, axis=0)


def transform(values, axis, frequencies):
    """The centred Fourier transform, at any frequencies."""
    size = values.shape[axis]
    matrix = np.exp(-2j * np.pi * np.outer(frequencies, np.arange(size) - size // 2) / size) / np.sqrt(size)
    return np.moveaxis(np.tensordot(matrix, values, (1, axis)), 0, axis)


def centred(size):
    return np.arange(size) - size // 2


def middle(values, rows, columns):
    top, left = (values.shape[-2] - rows) // 2, (values.shape[-1] - columns) // 2
    return values[..., top : top + rows, left : left + columns]


def save_t2(path, slices=2, readout=64, phase=45, coils=4, mix=lambda kspace: kspace):
    truths, maps = zip(*(phantom((readout, readout), index, coils) for index in range(slices)), strict=True)
    images = np.array(truths)[:, None] * maps
    full = mix(transform(transform(images, 2, centred(readout)), 3, centred(phase)))
    kspace = np.zeros((3, *full.shape), np.complex64)
    kspace[::2, ..., 1::2], kspace[1, ..., 2::2] = full[..., 1::2], full[..., 2::2]
    truths = middle(np.array(truths)[:, ::-1], readout // 2, readout // 2)
    with h5py.File(path, "w") as file:
        file["kspace"], file["calibration_data"] = kspace, middle(full, readout, 32).astype(np.complex64)
        file["reconstruction_rss"], file["ismrmrd_header"] = abs(truths).astype(np.float32), HEADER.format("")
    return truths


def save_diffusion(path, slices=2, readout=64, phase=48, coils=6, ramps=RAMPS):
    truths, maps = zip(*(phantom((readout, phase), index, coils) for index in range(slices)), strict=True)
    frequencies = centred(readout)
    if ramps:  # the integral of the gradient's trapezoid, by small steps
        fine = np.linspace(0, 660, 66001)
        area = np.cumsum(np.interp(fine, [0, 140, 520, 660], [0, 1, 1, 0]))
        reached = np.interp(np.linspace(40, 620, readout), fine, area)
        frequencies = np.interp(reached, reached[[0, -1]], frequencies[[0, -1]])
    full = transform(transform(np.array(truths)[:, None] * maps, 2, frequencies), 3, centred(phase))
    kspace = np.zeros((50, *full.shape), np.complex64)
    kspace[..., 1::2] = np.linspace(1.5, 0.5, 50).reshape(50, 1, 1, 1, 1) * full[..., 1::2]
    entry = "<userParameterLong><name>{}</name><value>{}</value></userParameterLong>"
    truths = middle(np.array(truths)[:, ::-1], readout // 2, readout // 2)
    with h5py.File(path, "w") as file:
        file["kspace"], file["calibration_data"] = kspace, middle(full, readout, 32).astype(np.complex64)
        file["coil_sens_maps"], file["trace_b50"] = maps, abs(truths)
        file["ismrmrd_header"] = HEADER.format("".join(entry.format(*item) for item in ramps.items()))
    return truths


def save_labels(path, sequence, rows):
    """Rows of (patient, slice, score, split)."""
    lines = [
        f"{n},{p},{s},{c},file_prostate_AX{sequence}_{p:03}.h5,{split},f" for n, (p, s, c, split) in enumerate(rows)
    ]
    Path(path).write_text("\n".join([COLUMNS, *lines]))


def images_of(path, **options):
    with h5py.File(path) as file:
        count = file["kspace"].shape[1]
    save_labels("all.csv", "T2" if "T2" in path else "DIFF", [(1, n + 1, 1, "test") for n in range(count)])
    with open_dataset(DataOptions(data=path, labels="all.csv", **options)) as dataset:
        return dataset.read(slice(None), np.complex64).reshape(count, *dataset.sample_shape[1:])


def error(found, truth):
    """Relative, after the best global phase."""
    return max(
        np.linalg.norm(image * np.exp(1j * np.angle(np.vdot(image, true))) - true) / np.linalg.norm(true)
        for image, true in zip(found, truth, strict=True)
    )


T2, DIFFUSION = "file_prostate_AXT2_001.h5", "file_prostate_AXDIFF_0001.h5"


@pytest.mark.parametrize("sizes", [{}, pytest.param({"readout": 640, "phase": 451}, marks=pytest.mark.slow)])
def test_t2_gives_the_true_image(cli, sizes):
    truth = save_t2(T2, **sizes)
    found = images_of(T2)
    assert error(abs(found), abs(truth)) < 0.001
    assert error(found, truth) < 0.1  # the coils leave a little phase of their own
    assert error(abs(found), truth) > 0.5


def test_the_phase_does_not_depend_on_the_coils_order(cli):
    save_t2(T2)
    before = images_of(T2)
    save_t2(T2, mix=lambda kspace: kspace[:, [2, 0, 3, 1]] * np.exp(1j * np.arange(4))[:, None, None])
    assert np.linalg.norm(images_of(T2) - before) < 1e-5 * np.linalg.norm(before)


@pytest.mark.parametrize(
    "sizes", [{}, {"ramps": {}}, pytest.param({"readout": 200, "phase": 150}, marks=pytest.mark.slow)]
)
def test_grappa_gives_the_true_image_and_aliased_does_not(cli, sizes):
    truth = save_diffusion(DIFFUSION, **sizes)
    assert error(images_of(DIFFUSION), truth) < 0.03
    aliased = images_of(DIFFUSION, diffusion="aliased")
    assert 0.05 < error(2 * aliased, truth) < 0.5


@pytest.fixture
def scans(cli):
    Path("scans/more").mkdir(parents=True)
    save_t2("scans/file_prostate_AXT2_010.h5")
    save_t2("scans/more/file_prostate_AXT2_0002.h5")
    save_diffusion("scans/file_prostate_AXDIFF_010.h5")
    return [(10, 2, 3, "test"), (10, 1, 2, "test"), (2, 1, 5, "training"), (2, 2, 1, "training"), (7, 1, 4, "test")]


def test_labels_are_joined_by_patient_and_slice(cli, scans):
    save_labels("t2.csv", "T2", scans)
    assert cli("convert", "scans", "prostate.h5", "--labels", "t2.csv").code == 0
    for options in ({"data": "scans", "labels": "t2.csv"}, {"data": "prostate.h5"}):
        with open_dataset(DataOptions(**options)) as dataset:
            assert (dataset.labels.tolist(), dataset.groups.tolist()) == ([1, 0, 0, 1], [0, 0, 1, 1])
            assert (dataset.class_names, dataset.sample_shape) == (["PI-RADS 1-2", "PI-RADS 3-5"], (1, 32, 32))
            assert "T2 reconstruction" in dataset.preprocessing[0]
        with open_dataset(DataOptions(**options, split="test", labels_key="pirads", label_base=1)) as dataset:
            assert (dataset.labels.tolist(), dataset.class_names) == ([1, 2], None)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda rows: rows[1:], ["file_prostate_AXT2_010.h5 slice 2", "--where"]),
        (lambda rows: rows[2:], ["no row for patient 10"]),
        (lambda rows: [*rows, (10, 0, 1, "test")], ["slice 0 of patient 10", "slices 1 to 2"]),
        (lambda rows: [*rows, (10, 3, 1, "test")], ["slice 3 of patient 10", "slices 1 to 2"]),
        (lambda rows: [*rows, rows[0]], ["twice"]),
        (lambda rows: [(10, 2, 0, "test"), *rows[1:]], ["PI-RADS 0"]),
    ],
)
def test_labels_that_do_not_fit_are_refused(cli, scans, change, words):
    save_labels("t2.csv", "T2", change(scans))
    assert cli("convert", "scans", "out.h5", "--labels", "t2.csv").refuses("t2.csv", *words)


def test_the_sequences_are_not_mixed_up(cli, scans):
    save_labels("t2.csv", "T2", scans)
    assert cli("convert", "scans", "out.h5").refuses("--data-key T2")
    assert cli("convert", "scans/file_prostate_AXDIFF_010.h5", "out.h5", "--labels", "t2.csv").refuses("dwi_slice")
    assert "2 samples" in cli("convert", "scans", "out.h5", "--data-key", "diffusion").stdout


def test_nan_is_traced_to_its_slice(cli):
    for path, save in ((T2, save_t2), (DIFFUSION, save_diffusion)):
        save(path)
        with h5py.File(path, "r+") as file:
            file["kspace"][0, 1, 0, 5, 5] = np.nan
        assert cli("convert", path, "out.h5").refuses(f"{path} slice 2", "NaN")


@pytest.mark.real_data
@pytest.mark.parametrize(("name", "path", "save"), [("t2", T2, save_t2), ("dwi", DIFFUSION, save_diffusion)])
def test_the_official_labels(cli, name, path, save):
    labels = Path(os.environ["CVAUDIT_REAL_DATA"], "formats", f"{name}_slice_level_labels.csv")
    rows = [line.split(",") for line in labels.read_text().splitlines()[1:]]
    patient = next(row[1] for row in rows if row[5] == "test" and row[3] == "3")
    expected = [int(row[3]) >= 3 for row in rows if row[1] == patient]
    path = path.replace("001.h5", f"{patient}.h5")
    save(path, slices=len(expected), coils=2)
    with open_dataset(DataOptions(data=path, labels=labels, split="test")) as dataset:
        assert dataset.labels.tolist() == expected
