"""Preprocessing, `cvaudit inspect` and `cvaudit convert`."""

from pathlib import Path

import h5py
import numpy as np
import pytest
import torch
from layouts import NAMES, NETWORK, X, Y
from networks import LIN_BREAKS, LIN_LABELS, LIN_SAMPLES

from cvaudit.config.data import DataOptions
from cvaudit.data.discovery import dataset_from, open_dataset

STORED = Path(__file__).with_name("stored") / "converted-1.h5"
IMAGES = np.random.default_rng(0).normal(size=(3, 2, 7, 18)).view(complex)


def rms(values):
    return np.sqrt((abs(values) ** 2).mean((1, 2, 3), keepdims=True))


def to_kspace(images, axes):
    return np.fft.fftshift(np.fft.fftn(np.fft.ifftshift(images, axes), axes=axes, norm="ortho"), axes)


@pytest.mark.parametrize(
    ("stored", "options", "expected"),
    [
        (IMAGES, {"data_scale": "1e-3"}, IMAGES / 1000),
        (IMAGES, {"crop": 4}, IMAGES[..., 1:5, 2:6]),
        (IMAGES, {"crop": "7x3"}, IMAGES[..., 3:6]),
        (IMAGES, {"normalize": "max"}, IMAGES / abs(IMAGES).max((1, 2, 3), keepdims=True)),
        ((1e-30 * IMAGES).astype(np.complex64), {"normalize": "rms", "data_scale": 2}, 2 * IMAGES / rms(IMAGES)),
        (0 * IMAGES, {"normalize": "rms"}, 0 * IMAGES),
        (to_kspace(IMAGES, (2, 3)), {"ifft": True, "crop": 5}, IMAGES[..., 1:6, 2:7]),
        (to_kspace(IMAGES[:, :, 0], (2,)), {"ifft": True}, IMAGES[:, :, 0]),
        (np.moveaxis(IMAGES, 1, -1), {"channels_last": True}, IMAGES),
    ],
)
def test_preprocessing(stored, options, expected):
    dataset = dataset_from(stored, [0, 1, 0], options=DataOptions(data=Path("data"), **options))
    assert (dataset.sample_shape, len(dataset.preprocessing)) == (expected.shape[1:], len(options))
    np.testing.assert_allclose(dataset.read(slice(None), complex).reshape(expected.shape), expected, atol=1e-6)


def test_epsilon_follows_the_preprocessing_through_convert(cli, run_lin):
    np.savez("lin.npz", x=500 * LIN_SAMPLES, y=LIN_LABELS)
    assert cli("convert", "lin.npz", "lin.h5", "--normalize", "rms").code == 0
    eps = f"{0.9 * LIN_BREAKS['regular']},{1.1 * LIN_BREAKS['regular']}"
    for number, options in enumerate((["--normalize", "rms"], ["--data", "lin.h5"])):
        ran = run_lin(*options, "--eps", eps, "--attacks", "regular", "--out", number)
        assert ran.column("regular") == [3, 0]
        assert ran.summary["data"]["preprocessing"] == ["each sample divided by its RMS"]


def test_a_crop_evens_out_files_of_several_sizes(cli):
    Path("chips/tank").mkdir(parents=True)
    np.save("chips/tank/a.npy", IMAGES[0, 0])
    np.save("chips/tank/b.npy", IMAGES[0, 0, 1:-1, 2:-2])
    assert cli("convert", "chips", "out.h5", "--crop", 6).refuses("b.npy", "--crop")
    assert cli("convert", "chips", "out.h5", "--crop", 3).code == 0
    with h5py.File("out.h5") as file:
        np.testing.assert_array_equal(file["images"], [IMAGES[0, 0, 2:5, 3:6]] * 2)


def test_convert_replaces_nothing_unasked(cli):
    np.savez("d.npz", x=X, y=Y)
    np.savez("bad.npz", x=X * np.nan, y=Y)
    Path("out.h5").write_text("mine")
    assert cli("convert", "d.npz", "out.h5").refuses("--overwrite")
    assert cli("convert", "bad.npz", "out.h5", "--overwrite").refuses("NaN")
    assert cli("convert", "d.npz", "d.npz", "--overwrite").refuses(".h5")
    assert (Path("out.h5").read_text(), len(list(Path().iterdir()))) == ("mine", 3)
    assert cli("convert", "d.npz", "out.h5", "--overwrite").code == 0
    assert cli("convert", "out.h5", "out.h5", "--overwrite").refuses("to be read")


def test_a_file_of_format_1_opens_whole():
    with open_dataset(DataOptions(data=STORED, split="test", where="snr>0")) as dataset:
        assert dataset.read(slice(None), complex).tolist() == [[4 + 2j, 6 + 2j], [12 + 2j, 14 + 2j]]
        assert (dataset.labels.tolist(), dataset.class_names, dataset.is_order_assumed) == ([0, 1], ["a", "b"], True)
        assert (dataset.groups.tolist(), dataset.preprocessing) == ([0, 1], ("multiplied by 2.0",))


def test_a_newer_format_is_refused(cli):
    Path("new.h5").write_bytes(STORED.read_bytes())
    with h5py.File("new.h5", "r+") as file:
        file.attrs["cvaudit_data_format"] = 2
    assert cli("inspect", "new.h5").refuses("new.h5", "Upgrade")


def test_inspect(cli):
    moduli = np.arange(101, dtype=complex).reshape(101, 1)
    np.savez("d.npz", x=1j * moduli, y=np.arange(101) // 100 * 2, classes=NAMES, patient=np.arange(101) % 7)
    shown = " ".join(cli("inspect", "d.npz").stdout.split())
    for fact in ("101 shaped (1,)", "0 [city]: 100 1 forêt: 0 2 water: 1", "Groups 7", "p25 25, median 50", "0.99%"):
        assert fact in shown
    assert shown.endswith("Default epsilons 0.1, 0.2, 0.5, 1, 2, 5, 10, 20")


def test_inspect_shows_each_reading_and_knows_a_checkpoint(cli):
    np.savez("d.npz", a=X, b=X[:, 0])
    shown = cli("inspect", "d.npz").stdout
    assert ("--data-key b" in shown, shown.count("Default epsilons")) == (True, 2)
    torch.save(NETWORK.state_dict(), "model.pt")
    assert "state dict" in cli("inspect", "model.pt").stdout
