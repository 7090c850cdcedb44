"""`--save-examples` and `cvaudit verify`."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
import torch
from conftest import NETWORKS
from networks import LIN_LABELS, LIN_SAMPLES, Lin


@pytest.fixture
def saved(run_lin):
    options = "--attacks", "regular,phase,magnitude,cifgsm", "--eps", "0.1,0.32,0.4,0.6"
    return run_lin(*options, "--save-examples", "--out", "out")


def test_each_samples_smallest_break_is_stored(saved):
    with h5py.File("out/examples.h5") as file:
        assert [file[f"{name}/eps"][:].tolist() for name in ("phase", "magnitude")] == [[0.4] * 3, [0.6] * 3]
        assert file["phase/id"][:].tolist() == [0, 1, 2]
        points = file["phase/adversarial"][:]
    np.testing.assert_allclose(abs(points), 1, rtol=1e-6)
    assert (Lin()(torch.from_numpy(points)).argmax(1) == 1).all()


def test_a_summary_cannot_have_a_modules_function_called(saved, cli):
    summary = saved.summary
    summary["settings"]["model"] = "os:mkdir('made')"
    Path("out/summary.json").write_text(json.dumps(summary))
    assert (cli("verify", "out").refuses("--model"), Path("made").exists()) == (True, False)


def test_a_new_process_verifies_it_from_another_folder(saved):
    ran = subprocess.run([sys.executable, "-m", "cvaudit", "verify", "."], cwd="out", capture_output=True, text=True)
    assert (ran.returncode, ran.stdout[:14]) == (0, "All 9 examples"), ran.stderr


@pytest.mark.parametrize(
    ("key", "change", "words"),
    [
        ("phase/adversarial", lambda points: 0.99 * points, "phase: the example is outside"),
        ("phase/adversarial", lambda points: np.nan * points, "phase: the example is outside"),
        ("magnitude/adversarial", lambda points: LIN_SAMPLES[1], "classified correctly (sample 1)"),
        ("phase/eps", lambda eps: 0.32, "outside"),
        ("phase/eps", lambda eps: 0.6, "phase at eps 0.4: a break has no example (sample 1)"),
    ],
)
def test_a_false_example_fails(cli, saved, key, change, words):
    with h5py.File("out/examples.h5", "r+") as file:
        file[key][1] = change(file[key][1])
    ran = cli("verify", "out")
    assert (ran.code, words in ran.stdout) == (1, True), ran.stdout


@pytest.mark.parametrize(("letters", "words"), [("bbb", "counts"), ("rrr", "robust despite an example")])
def test_a_flattering_summary_fails(cli, saved, letters, words):
    saved.summary["results"][3]["robust"], saved.summary["per_sample"]["outcomes"][3] = 3, letters
    Path("out/summary.json").write_text(json.dumps(saved.summary))
    ran = cli("verify", "out")
    assert (ran.code, words in ran.stdout) == (1, True)


def test_changed_inputs_are_refused_and_moved_ones_can_be_named(cli, saved):
    shutil.copy("lin.npz", "moved.npz")
    np.savez("lin.npz", x=1.01 * LIN_SAMPLES, y=LIN_LABELS)
    assert cli("verify", "out").refuses("lin.npz has changed", "--data")
    assert cli("verify", "out", "--data", "moved.npz", "--model", f"{NETWORKS}:Lin").code == 0
    torch.save({"direction": -Lin().direction}, "lin.pt")
    assert cli("verify", "out", "--data", "moved.npz").refuses("lin.pt has changed")


def test_missing_foreign_or_newer_examples_are_refused(cli, run_lin, saved):
    assert run_lin("--out", "plain").code == 0
    assert cli("verify", "plain").refuses("--save-examples")
    shutil.copy("out/examples.h5", "plain")
    assert cli("verify", "plain").refuses("another audit")
    assert run_lin("--out", "plain", "--save-examples").refuses("examples.h5", "--overwrite")
    with h5py.File("out/examples.h5", "r+") as file:
        file.attrs["cvaudit_format"] = 2
    assert cli("verify", "out").refuses("format 2")


def test_a_random_models_breaks_verify(cli, run_lin):
    Path("noisy.py").write_text(
        "import torch\nfrom networks import Lin\nnet = Lin(lambda z: z + torch.randn_like(z) / 4)\n"
    )
    np.savez("lin.npz", x=LIN_SAMPLES.repeat(9, 0), y=LIN_LABELS.repeat(9))
    ran = run_lin("--model", "noisy.py:net", "--eps", "0.3", "--save-examples", "--out", "out")
    assert 0 < ran.column("regular")[0] < 27
    assert cli("verify", "out").code == 0
