"""Classes are matched by name, and an order that nothing gives is never taken on trust."""

import pickle
from pathlib import Path

import numpy as np
import pytest
import torch
from layouts import NETWORK, X, Y, files

from cvaudit.config.data import DataOptions
from cvaudit.data.classes import confirm_order
from cvaudit.data.discovery import dataset_from, open_dataset
from cvaudit.errors import InputError


@pytest.mark.parametrize(
    ("labels", "stored", "given", "of_model", "numbers", "names", "is_assumed"),
    [
        ("bab", None, None, None, [1, 0, 1], "ab", True),
        ("bab", "ba", None, None, [0, 1, 0], "ba", False),
        ("bab", "ba", None, "cAB", [2, 1, 2], "cAB", False),
        ("bab", None, "bca", None, [0, 2, 0], "bca", False),
        ("121", None, None, "21", [1, 0, 1], "21", False),
        ("121", None, None, "abc", [1, 2, 1], None, False),
        ([1, 0, 1], None, "ba", None, [1, 0, 1], "ba", False),
        ([1, 0, 1], "ab", None, "ab", [1, 0, 1], "ab", False),
        ([1, 0, 1], "ab", "ba", None, [0, 1, 0], "ba", False),
        ([1, 0, 1], "ab", "xy", None, [1, 0, 1], "xy", False),
        ([1, 0, 1], "ab", None, "ba", [0, 1, 0], "ba", True),
        ([1, 0, 1], "ab", None, "xy", [1, 0, 1], "ab", True),
    ],
)
def test_how_classes_are_numbered(labels, stored, given, of_model, numbers, names, is_assumed):
    source = {"x": X[:3], "y": list(labels)} | ({"classes": list(stored)} if stored else {})
    dataset = dataset_from(source, class_names=given, class_order=of_model and list(of_model))
    assert dataset.labels.tolist() == numbers
    assert (dataset.class_names, dataset.is_order_assumed) == (names and list(names), is_assumed)


@pytest.mark.parametrize("source", [{"y": ["a", "b", "a"]}, {"y": [0, 1, 0], "classes": ["a", "b"]}])
def test_names_that_the_model_lacks_are_refused(source):
    with pytest.raises(InputError, match=r"'b'.*--classes"):
        dataset_from({"x": X[:3]} | source, class_order=["c", "a"])


@pytest.fixture
def run(cli, monkeypatch):
    monkeypatch.setattr("networks.UNDER_TEST", NETWORK)
    torch.save(NETWORK.state_dict(), "model.pt")
    common = "run", "model.pt", "--model", "networks:UNDER_TEST", "--attacks", "cfgsm", "--eps", 1
    return lambda *options: cli(*common, "--data", *options)


def test_a_sorted_order_that_the_model_contradicts_is_refused(cli, run):
    files(".npy", np.save, ["water", "city", "forest"])()
    assert cli("convert", "data", "data.h5").code == 0
    for data in ("data", "data.h5"):
        assert run(data).refuses("0.0% as city", "100.0% as water,city,forest", "--classes")
        summary = run(data, "--classes", "water,city,forest").summary
        assert (summary["clean_correct"], summary["data"]["class_names"]) == (30, ["water", "city", "forest"])


def test_an_eager_detector_of_a_rare_class_is_not_read_backwards():
    dataset = dataset_from(X[:20], ["lesion"] * 2 + ["normal"] * 18)
    says_lesion = np.arange(20) < 12  # as class 1, which the sorted order takes for "normal"
    with pytest.raises(InputError, match="as normal,lesion"):
        confirm_order(dataset, dataset.labels, np.eye(2)[says_lesion * 1])


def test_a_missing_class_does_not_shift_the_others(run):
    np.savez("d.npz", x=X[Y != 1], y=np.array(list("abc"))[Y[Y != 1]])
    assert run("d.npz").refuses("2 classes", "model has 3")


def test_labels_from_1_are_not_shifted_unasked(run):
    np.savez("d.npz", x=X, y=Y + 1)
    assert run("d.npz").refuses("label 3", "--label-base 1")
    np.savez("d.npz", x=X, y=[1] * 29 + [3])
    assert run("d.npz", "--limit", 2).refuses("label 3", "--label-base 1")


def test_radioml(cli):
    snr = np.tile([-20, 10, 30], 24)[:, None]
    np.savez("2018.npz", X=np.ones((72, 8, 2), "f4"), Y=np.eye(24, dtype=int).repeat(3, 0), Z=snr)
    with open_dataset(DataOptions(data=Path("2018.npz"), where="snr>=10")) as dataset:
        assert dataset.labels.tolist() == np.arange(24).repeat(2).tolist()
        assert (dataset.class_names[3], dataset.sample_shape) == ("BPSK", (8,))
    frames = {(name, snr): np.full((2, 2, 8), [[snr], [1]], "f4") for name in ("QPSK", "8PSK") for snr in (-2, 4)}
    Path("2016.pkl").write_bytes(pickle.dumps(frames, 2))
    with open_dataset(DataOptions(data=Path("2016.pkl"), where="snr=4")) as dataset:
        assert (dataset.labels.tolist(), dataset.class_names) == ([0, 0, 1, 1], ["8PSK", "QPSK"])
        assert (dataset.read(slice(None), complex) == 4 + 1j).all()
