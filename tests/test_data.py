"""Data files: every layout gives the same dataset, and a bad one a clear message."""

import tracemalloc
from pathlib import Path

import h5py
import numpy as np
import pytest
from networks import LIN_LABELS, LIN_SAMPLES, random_problem

from cvaudit.config.data import DataOptions
from cvaudit.data.discovery import open_dataset
from cvaudit.data.survey import Survey, survey

_, X, Y = random_problem(seed=0, classes=3, count=30)
NAMES = ["water", "forêt", "[city]"]


def save_hdf5(path, compression=None, **arrays):
    with h5py.File(path, "w") as file:
        for key, array in arrays.items():
            file.create_dataset(key, data=array, compression=compression)


def save_npz(path, save=np.savez, **arrays):
    with path.open("wb") as file:
        save(file, **arrays)


LAYOUTS = {
    "hdf5": lambda path: save_hdf5(path, images=X, labels=Y, patient=Y[::-1]),
    "hdf5, compressed": lambda path: save_hdf5(path, "gzip", kspace=X, target=Y.astype(np.uint8)),
    "hdf5, in groups": lambda path: save_hdf5(path, **{"test/x": X, "test/y": Y, "other/y": 0 * Y}),
    "hdf5, big-endian doubles": lambda path: save_hdf5(path, x=X.astype(">c16"), y=Y.astype(">i2")),
    "hdf5, names": lambda path: save_hdf5(path, x=X, y=[NAMES[y] for y in Y], classes=NAMES),
    "hdf5, names in the group": lambda path: save_hdf5(
        path, **{"test/x": X, "test/y": [NAMES[y] for y in Y], "test/classes": NAMES}
    ),
    "npz, with lookalikes": lambda path: save_npz(
        path, x_test=X, y_test=Y, y_train=0 * Y, y_pred=0 * Y, class_weights=np.ones(3), target=np.ones(2)
    ),
    "npz": lambda path: save_npz(path, x=X, y=Y, groups=Y[::-1], rate=5),
    "npz, compressed": lambda path: save_npz(path, np.savez_compressed, X_test=X, y_test=Y),
    "npz, column-major": lambda path: save_npz(path, x=np.asfortranarray(X), y=Y[None]),
    "npz, whole floats in a column": lambda path: save_npz(path, x=X, y=Y[:, None].astype(float)),
    "npz, one-hot": lambda path: save_npz(path, x=X, y=np.eye(3)[Y]),
    "npz, names": lambda path: save_npz(path, x=X, y=np.array(NAMES)[Y], classes=NAMES),
    "npz, pickled class names": lambda path: save_npz(path, x=X, y=Y, classes=np.array(NAMES, object)),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_reads_the_same(tmp_path, layout):
    LAYOUTS[layout](tmp_path / "data")
    save_npz(tmp_path / "plain", x=X, y=Y)
    with (
        open_dataset(DataOptions(data=tmp_path / "data")) as dataset,
        open_dataset(DataOptions(data=tmp_path / "plain")) as plain,
    ):
        np.testing.assert_array_equal(dataset.labels, Y)
        for positions in (np.array([3, 4, 5, 20, 29]), slice(0, 7)):
            np.testing.assert_array_equal(dataset.read(positions, np.complex64), X.reshape(30, -1)[positions])
        assert survey(dataset) == survey(plain)


@pytest.mark.parametrize("save", [save_hdf5, save_npz, lambda path, **a: save_npz(path, np.savez_compressed, **a)])
def test_samples_stay_in_the_file(tmp_path, save):
    samples = np.ones((400, 128, 128), np.complex64)
    save(tmp_path / "data", x=samples, y=np.zeros(400))
    tracemalloc.start()
    with open_dataset(DataOptions(data=tmp_path / "data")) as dataset:
        assert dataset.read(slice(5, 7), np.complex64).shape == (2, 128 * 128)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < samples.nbytes / 10


def with_element(value):
    samples = LIN_SAMPLES.copy()
    samples[2, 5] = value
    return samples


@pytest.mark.parametrize("save", [save_hdf5, save_npz])
@pytest.mark.parametrize(
    ("arrays", "words"),
    [
        ({"x": abs(LIN_SAMPLES)}, ["no complex array", "float32"]),
        ({"x": LIN_SAMPLES[:0], "y": LIN_LABELS[:0]}, ["nothing to audit"]),
        ({"x": with_element(np.nan)}, ["sample 2", "NaN"]),
        ({"x": with_element(np.inf)}, ["sample 2", "infinity"]),
        ({"x": 0 * LIN_SAMPLES}, ["zero throughout"]),
        ({"x": LIN_SAMPLES[:, :5]}, ["shaped (2, 5)"]),
        ({"noisy": LIN_SAMPLES}, ["'noisy'", "'x'", "--data-key"]),
        ({"label": LIN_LABELS}, ["'label'", "'y'", "--labels-key"]),
        ({"y": LIN_LABELS[:2]}, ["3 samples", "(2,)"]),
        ({"y": [0, 0.5, 1]}, ["sample 1 has 0.5"]),
        ({"y": [0, 0, np.nan]}, ["sample 2 has nan"]),
        ({"y": [1, -1, 1]}, ["sample 1 has -1"]),
        ({"y": [[1, 0], [1, 1], [0, 1]]}, ["not one-hot", "sample 1"]),
        ({"y": [b"b", b"a", b"b"]}, ["which order", "--classes"]),
        ({"y": [b"a", b"b", b"a"], "classes": [b"a", b"c"]}, ["'b'"]),
    ],
)
def test_bad_data_is_named(run_lin, save, arrays, words):
    save(Path("bad"), **{"x": LIN_SAMPLES, "y": LIN_LABELS, **arrays})
    assert run_lin("--data", "bad").refuses("bad", *words)
    assert not Path("cvaudit-runs").exists()


@pytest.mark.parametrize("save", [save_hdf5, save_npz])
def test_a_truncated_file_is_named(run_lin, save):
    save(Path("cut"), x=LIN_SAMPLES, y=LIN_LABELS)
    Path("cut").write_bytes(Path("cut").read_bytes()[:-200])
    assert run_lin("--data", "cut").refuses("cut: ")


def test_an_oversized_sample_is_refused_unread(run_lin):
    with h5py.File("huge.h5", "w") as file:
        file.create_dataset("x", (1, 2**20, 2**20), np.complex64, chunks=(1, 8, 8))
        file["y"] = [0]
    assert run_lin("--data", "huge.h5").refuses("one sample may have")


def test_keys_choose_and_labels_are_never_guessed(run_lin):
    np.savez("lin.npz", a=-LIN_SAMPLES, b=LIN_SAMPLES, scene=LIN_LABELS)
    assert run_lin("--data-key", "b").refuses("--labels-key", "'scene'")
    assert run_lin("--data-key", "b", "--labels-key", "sene").refuses("Did you mean 'scene'?")
    assert run_lin("--data-key", "b", "--labels-key", "scene").summary["clean_correct"] == 3


@pytest.mark.parametrize("wrong", ["train/y", "test/y_pred"])
def test_labels_of_something_else_are_not_taken(run_lin, wrong):
    save_hdf5("d.h5", **{"test/x": LIN_SAMPLES, wrong: LIN_LABELS})
    assert run_lin("--data", "d.h5").refuses("found no array of labels", "--labels-key")


def test_a_virtual_dataset_needs_its_sources(run_lin):
    save_hdf5("part.h5", x=LIN_SAMPLES)
    layout = h5py.VirtualLayout(LIN_SAMPLES.shape, LIN_SAMPLES.dtype)
    layout[:] = h5py.VirtualSource("part.h5", "x", LIN_SAMPLES.shape)
    with h5py.File("d.h5", "w") as file:
        file.create_virtual_dataset("x", layout)
        file["y"] = LIN_LABELS
    assert run_lin("--data", "d.h5").summary["clean_correct"] == 3
    Path("part.h5").unlink()
    assert run_lin("--data", "d.h5").refuses("part.h5", "missing")


def test_a_subset_keeps_the_shares_of_a_sorted_file(tmp_path):
    save_npz(tmp_path / "data", x=np.ones((100, 1), complex), y=np.repeat([0, 1, 2], [70, 20, 10]))
    with open_dataset(DataOptions(data=tmp_path / "data")) as dataset:
        assert np.bincount(dataset.subset(10, seed=0).labels).tolist() == [7, 2, 1]
        assert dataset.subset(10, seed=0).ids.tolist() == dataset.subset(10, seed=0).ids.tolist()
        assert dataset.subset(10, seed=0).ids.tolist() != dataset.subset(10, seed=1).ids.tolist()


@pytest.mark.parametrize(
    ("rms", "first", "last"), [(70, 0.1, 20), (2, 0.005, 1), (1.9, 0.002, 0.5), (1e-5, 2e-8, 5e-6), (3e13, 5e10, 1e13)]
)
def test_the_default_grid_follows_the_data(rms, first, last):
    grid = Survey("", rms, rms).default_epsilons()
    assert (len(grid), grid[0], grid[-1]) == (8, first, last)
