"""Bad or ambiguous data gets a message that names the cause."""

import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
from layouts import LAYOUTS, NAMED, NAMES, X, Y, save_hdf5, save_matlab5, save_npz, save_sigmf
from networks import LIN_LABELS, LIN_SAMPLES

from cvaudit.config.data import DataOptions
from cvaudit.data.discovery import open_dataset
from cvaudit.data.survey import Survey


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


_ONE_OF_EACH = [
    *("hdf5", "npz", "npz, compressed", "npy, with npy", "pt, pair", "pickle", "safetensors", "matlab 5", "matlab 7.3"),
    *("nifti, samples last", "bart, samples last", "sigmf", "s1slc"),
    *(f"folders of {kind}" for kind in ("npy", "nifti", "tiff", "mstar")),
]


@pytest.mark.parametrize("share", [0, 0.02, 0.5, 0.93])
@pytest.mark.parametrize("layout", _ONE_OF_EACH)
def test_a_truncated_file_is_named(cli, layout, share):
    options = LAYOUTS[layout]()
    path = max((path for path in Path().rglob("*") if path.is_file()), key=lambda p: (p.stat().st_size, p))
    path = path.with_suffix(".sigmf-data") if layout == "sigmf" else path
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    before = sorted(Path().iterdir())
    labels = ["--labels", options["labels"]] if "labels" in options else []
    assert cli("convert", options["data"], "out.h5", *labels).refuses(path.stem)
    assert sorted(Path().iterdir()) == before


@pytest.mark.parametrize(
    ("save", "words"),
    [
        (lambda path: save_npz(path, x=np.stack([X.real, X.imag], 1), y=Y), ["--complex-axis"]),
        (lambda path: save_npz(path, x=X, a=Y, b=Y[::-1]), ["'a'", "'b'", "--labels-key"]),
        (lambda path: save_npz(path, x=X, y=Y, patient=Y, scene=Y % 2), ["'patient'", "'scene'", "--groups-key"]),
        (lambda path: save_npz(path, x=X.T, y=Y), ["12 samples", "--sample-axis last"]),
        (lambda path: save_matlab5(path, x=X.T, y=Y[1:]), ["29", "(2, 30)", "--sample-axis last"]),
        (lambda path: save_npz(path, x=X, y=Y + 1, classes=NAMES), ["--label-base 1"]),
        (lambda path: save_npz(path, x=X, y=["1", "2", "l"] * 10), ["'1' for sample 0", "'l' for sample 2"]),
        (lambda path: save_npz(path, x=X, y=["a", "b", "A"] * 10), ["differ only in case"]),
        (lambda path: save_npz(path, x=X, y=["a", "b", " "] * 10), ["empty for sample 2"]),
        (lambda path: save_npz(path, x=X, y=np.array([Path(name) for name in NAMED])), ["pickled"]),
        (lambda path: save_matlab5(path, x=X[:12], y=Y[:12]), ["--sample-axis first", "--sample-axis last"]),
        (lambda path: save_npz(path, x=X, y=Y, patient=np.where(Y, 1, np.nan)), ["'patient' is empty for sample 0"]),
        (lambda path: save_npz(path, x=X, y=Y, patient=Y[1:]), ["30 samples", "'patient'", "(29,)"]),
        (lambda path: save_npz(path, magnitude=abs(X), phase=np.angle(X), y=Y), ["exp(1j * phase)"]),
        (lambda path: save_npz(path, re=X.real, im=X.imag[1:], y=Y), ["one shape", "'im'"]),
        (lambda path: Path(path).write_text("a letter"), ["no format"]),
    ],
)
def test_doubt_is_put_to_the_user(cli, save, words):
    save("d.mat")
    assert cli("convert", "d.mat", "out.h5").refuses("d.mat", *words)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (b"label\n0\n1\n", ["(2,)", "3 samples"]),
        (b"id,label\n0,1\n1,\n2,0\n", ["empty for sample 1"]),
        (b"id,label\n2,1\n0,0\n1,0\n", ["'id'", "out of order"]),
        (b"label,Label\n0,1\n0,1\n0,1\n", ["--labels-key"]),
        (b"label,label\n0,1\n0,1\n0,1\n", ["two columns"]),
        (b"id,label\n0,a\n1,b,c\n2,a\n", ["line 3"]),
        (b"label\nfor\xeat\na\nb\n", ["UTF-8"]),
        ("label\n0\n1\n0\n".encode("utf-16"), ["UTF-8"]),
        ("label\n0\n1\n0\n".encode("utf-16-le"), ["UTF-8"]),
        (b"image_id,label\n2,1\n0,0\n1,0\n", ["'image_id'", "out of order"]),
        (b"patient,label\nP1,0\n,0\nP2,1\n", ["'patient' is empty for sample 1"]),
        (b"label\n0\n#REF!\n1\n", ["'#REF!' for sample 1"]),
        (b"label\n\n", ["no rows"]),
    ],
)
def test_a_bad_label_file_is_named(run_lin, text, words):
    Path("y.csv").write_bytes(text)
    assert run_lin("--labels", "y.csv").refuses("y.csv", *words)


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("water/99.npy", X[0, :, :5], ["99.npy", "(2, 5)", "--crop"]),
        ("water/99.npy", abs(X[0, 0]), ["99.npy", "no complex array"]),
        ("water/99.npy", X[0] * np.nan, ["water/99.npy", "NaN"]),
        ("stray.npy", X[0], ["stray.npy", "Label it"]),
    ],
)
def test_a_bad_file_in_a_folder_is_named(cli, name, content, words):
    LAYOUTS["folders of npy"]()
    np.save(f"data/{name}", content)
    assert cli("convert", "data", "out.h5").refuses(*words)


@pytest.mark.parametrize(
    ("change", "words"),
    [(lambda rows: rows[:-1], ["no row for", "00.npy"]), (lambda rows: [*rows, "0,05"], ["twice"]),
     (lambda rows: [*rows, "0,77"], ["'77' matches 0 files"])],
)  # fmt: skip
def test_a_folder_and_its_labels_must_agree(cli, change, words):
    LAYOUTS["folder with labels"]()
    Path("list.csv").write_text("\n".join(change(Path("list.csv").read_text().splitlines())))
    assert cli("convert", "data", "out.h5", "--labels", "list.csv").refuses("list.csv", *words)


def test_splits_are_not_mixed_unasked(cli):
    for split in ("train", "val"):
        Path("data", split, "a").mkdir(parents=True)
        np.save(f"data/{split}/a/0.npy", X[0])
    assert cli("convert", "data", "out.h5").refuses("train, val", "--split")
    assert cli("convert", "data", "out.h5", "--split", "test").refuses("'test'")
    assert "2 samples" in cli("convert", "data", "out.h5", "--split", "all").stdout


def test_annotations_are_cut_only_on_request(cli):
    stream = np.arange(200, dtype="<i2")
    save_sigmf("r", stream, [(1000, 100, "tone"), (1010, 25, "a"), (1050, 10, "b")], "ci16_le", offset=1000)
    assert cli("convert", "r.sigmf-meta", "out.h5").refuses("--window", "a, b, tone")
    assert cli("convert", "r.sigmf-meta", "out.h5", "--window", 20).refuses("only 10 values")
    with open_dataset(DataOptions(data="r.sigmf-meta", window=10, where="label!=tone")) as dataset:
        assert (dataset.labels.tolist(), dataset.class_names) == ([0, 0, 1], ["a", "b"])
        assert (dataset.read(slice(None), complex)[:, 0] * 2**15).tolist() == [20 + 21j, 40 + 41j, 100 + 101j]
        assert "leaves out 5 values" in dataset.preprocessing[0]


@pytest.mark.parametrize(("name", "module"), [("a.nii", "nibabel"), ("a.tif", "tifffile"), ("a.sigmf", "sigmf")])
def test_a_missing_extra_gives_the_install_command(cli, monkeypatch, name, module):
    monkeypatch.setitem(sys.modules, module, None)
    Path(name).write_bytes(b"II*\0")
    assert cli("inspect", name).refuses(module, "pip install 'cvaudit[")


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
