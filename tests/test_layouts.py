"""One dataset gives the same samples, labels and survivors in every layout."""

import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import torch
from layouts import LAYOUTS, NETWORK, X, Y, save_hdf5, save_matlab73, save_nifti, save_npz
from networks import Function, exact_survivors
from safetensors.numpy import save_file

from cvaudit.config.data import DataOptions
from cvaudit.data.discovery import open_dataset

EPS = (2, 8, 32)


def as_arguments(options):
    return [
        part for key, value in options.items() for part in (f"--{key.replace('_', '-')}", value) if part is not True
    ]


def assert_is_the_dataset(options, is_exact):
    with open_dataset(DataOptions.load(options)) as dataset:
        assert (dataset.labels.tolist(), dataset.sample_shape) == (Y.tolist(), X.shape[1:])
        for positions in (np.array([3, 4, 5, 20, 29]), slice(0, 7), slice(28, 40), slice(0, 7)):
            samples = dataset.read(positions, np.complex64)
            np.testing.assert_allclose(samples, X.reshape(30, -1)[positions], rtol=0 if is_exact else 1e-6)
            samples[:] = 0  # they are the caller's to change


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_reads_and_converts_to_the_same(cli, layout):
    options, is_exact = LAYOUTS[layout](), "mstar" not in layout
    assert_is_the_dataset(options, is_exact)
    assert cli("convert", options.pop("data"), "out.h5", *as_arguments(options)).code == 0
    assert_is_the_dataset({"data": "out.h5"}, is_exact)


@pytest.mark.parametrize("layout", [name for name in LAYOUTS if any(s in name for s in ("major", "last", "compr"))])
def test_large_arrays_are_read_the_same(cli, monkeypatch, layout):
    for limit in ("spool._SLAB_BYTES", "formats.compressed.SMALL_BYTES", "formats.npy.SMALL_BYTES"):
        monkeypatch.setattr(f"cvaudit.data.{limit}", 400)
    monkeypatch.setattr("cvaudit.data.formats.compressed._PIECE_BYTES", 100)
    assert_is_the_dataset(LAYOUTS[layout](), is_exact=True)


_QUICK = ("hdf5, int16 r/i", "matlab 7.3, names", "folders of mstar", "manifest", "sigmf", "code, iterable")


@pytest.mark.parametrize("layout", [n if n in _QUICK else pytest.param(n, marks=pytest.mark.slow) for n in LAYOUTS])
def test_every_layout_gives_the_same_survivors(cli, monkeypatch, layout):
    monkeypatch.setattr("networks.UNDER_TEST", NETWORK)
    torch.save(NETWORK.state_dict(), "model.pt")
    data, eps = as_arguments(LAYOUTS[layout]()), ",".join(map(str, EPS))
    ran = cli("run", "model.pt", "--model", "networks:UNDER_TEST", "--attacks", "phase", "--eps", eps, "--eager", *data)
    expected = np.array([exact_survivors(NETWORK, X, Y, "phase", eps) for eps in EPS])
    assert 0 < expected.mean() < 1
    assert ran.code == 0, ran.stderr
    np.testing.assert_array_equal(ran.survivors("phase"), expected)


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("d.h5", lambda x: save_hdf5("d.h5", x=x)),
        ("d.npy", lambda x: np.save("d.npy", x)),
        ("d.npy", lambda x: np.save("d.npy", np.asfortranarray(x))),
        ("d.npz", lambda x: save_npz("d.npz", x=x)),
        ("d.npz", lambda x: save_npz("d.npz", np.savez_compressed, x=x)),
        ("d.pt", lambda x: torch.save(torch.from_numpy(x), "d.pt")),
        ("d.safetensors", lambda x: save_file({"x": x}, "d.safetensors")),
        ("d.mat", lambda x: save_matlab73("d.mat", x=x.T)),
        ("d.nii.gz", lambda x: save_nifti("d.nii.gz", x.T)),
    ],
)
def test_samples_stay_in_the_file(cli, monkeypatch, name, save):
    monkeypatch.setattr("cvaudit.data.spool._SLAB_BYTES", 2**19)
    samples = np.ones((600, 64, 64), np.complex64)
    save(samples)
    np.save("y.npy", np.zeros(600))
    tracemalloc.start()
    with open_dataset(DataOptions(data=name, labels="y.npy")) as dataset:
        assert (dataset.read(np.array([5, 599]), np.complex64) == 1).all()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < samples.nbytes / 5


def test_a_lone_last_channel_needs_no_option(audit):
    network = torch.nn.Sequential(torch.nn.Conv1d(1, 2, 24, dtype=torch.complex64), torch.nn.Flatten(), Function(abs))
    labels = network(torch.from_numpy(X).view(30, 1, 24)).argmax(1)
    assert audit(network, X.reshape(30, 24, 1), labels, "--attacks", "cfgsm").summary["clean_correct"] == 30


def test_inspect_and_convert_do_without_torch(cli):
    LAYOUTS["hdf5"]()
    Path("data").rename("data.h5")
    script = """
import contextlib, sys
from cvaudit.cli.app import main
for arguments in (["convert", "data.h5", "out.h5"], ["inspect", "out.h5"]):
    with contextlib.suppress(SystemExit):
        main(arguments)
assert "torch" not in sys.modules
"""
    assert "Default epsilons" in subprocess.check_output([sys.executable, "-c", script], text=True)
