from pathlib import Path

import h5py
import torch

from cvaudit.config.model import ModelOptions
from cvaudit.models.loading import load_model


def test_the_demo_leaves_what_a_plain_run_needs(cli, monkeypatch):
    assert cli("demo", "--out", "here").code == 0
    monkeypatch.chdir("here")
    for name, is_complex in (("model.pt", True), ("rvnn.pt", False)):
        assert load_model(ModelOptions(checkpoint=Path(name))).network.stem.conv.weight.is_complex() == is_complex
        ran = cli("run", name, "--data", "data.h5", "--attacks", "phase,magnitude")
        assert (ran.code, ran.diagnostics) == (0, set())
        for threat in ("phase", "magnitude"):
            assert ran.column(threat)[0] > 180 > 40 > ran.column(threat)[-1]

    with h5py.File("data.h5", "r+") as file:
        images, labels = torch.from_numpy(file["images"][:]), torch.from_numpy(file["labels"][:])
        file.attrs["classes"] = file.attrs["classes"][::-1]
    network = load_model(ModelOptions(checkpoint=Path("model.pt"))).network
    for half in (images.abs() + 0j, images.sgn() * images.abs().mean(0)):  # either half alone is not enough
        assert (network(half).argmax(1) == labels).float().mean() < 0.7
    assert cli("run", "model.pt", "--data", "data.h5").refuses("model's order")


def test_the_demo_replaces_only_its_own_files(cli, monkeypatch):
    monkeypatch.setattr("cvaudit.demo.build._TRAINING_SAMPLES", 64)
    monkeypatch.setattr("cvaudit.demo.build._TEST_SAMPLES", 4)
    assert [cli("demo", "--out", ".", "--seed", seed).code for seed in (0, 1)] == [0, 0]
    Path("audit-rvnn/summary.json").write_text("{}")
    assert cli("demo", "--out", ".").refuses("summary.json", "--overwrite")
    Path("model.pt").write_text("a year of training")
    assert cli("demo", "--out", ".").refuses("model.pt", "--overwrite")
    assert Path("model.pt").read_text() == "a year of training"
    assert cli("demo", "--out", ".", "--overwrite").code == 0
