"""Files that earlier releases wrote still open, whole."""

import json
import shutil
from pathlib import Path

import pytest
import torch

from cvaudit.config.model import ModelOptions
from cvaudit.errors import InputError
from cvaudit.models.loading import load_model
from cvaudit.results.gallery import read_gallery
from cvaudit.results.summary import read_summary

STORED = Path(__file__).with_name("stored")


def test_summary_version_1():
    summary = read_summary(STORED / "audit-1/summary.json")
    stored = json.loads((STORED / "audit-1/summary.json").read_text())
    assert summary.model_dump(mode="json", exclude_unset=True) == stored


def test_summary_version_1_can_be_reported_gated_and_compared(cli):
    shutil.copytree(STORED / "audit-1", "old")
    Path("policy.yaml").write_text("rules: [{attack: regular, eps: 0.1, min: 0.8, max_drop: 0}]")
    assert "83.3" in cli("report", "old").stdout
    assert cli("gate", "old", "--policy", "policy.yaml", "--baseline", "old").code == 0
    assert "phase: no detectable difference" in cli("compare", "old", "old").stdout


def test_a_newer_summary_is_refused_by_name(tmp_path):
    (tmp_path / "summary.json").write_text('{"schema_version": 99}')
    with pytest.raises(InputError, match="schema version 99"):
        read_summary(tmp_path / "summary.json")


@pytest.mark.parametrize("kind", ["complex", "real"])
def test_checkpoint_format_1(kind):
    model = load_model(ModelOptions(checkpoint=STORED / f"checkpoint-1-{kind}.pt"))
    samples = torch.polar(torch.arange(128.0) % 7, torch.arange(128.0)).view(2, 1, 8, 8)
    expected = json.loads((STORED / "checkpoint-1-logits.json").read_text())[kind]
    assert model.class_names == ["a", "b"]
    torch.testing.assert_close(model.network(samples), torch.tensor(expected), atol=1e-4, rtol=1e-4)


def test_journal_format_1_is_resumed(cli):
    shutil.copytree(STORED / "journal-1", "out/.journal")
    command = (
        "run",
        STORED / "checkpoint-1-complex.pt",
        "--data",
        STORED / "data.npz",
        "--eps",
        "0.1,1",
        "--metric",
        "auroc",
    )
    resumed, fresh = cli(*command, "--out", "out"), cli(*command)
    assert "4 of 6 samples are done" in resumed.stderr
    assert resumed.summary["per_sample"]["outcomes"] == fresh.summary["per_sample"]["outcomes"]


def test_gallery_format_1():
    (exhibit,) = read_gallery(STORED / "gallery-1", "an id")
    assert (exhibit.id, exhibit.attack, exhibit.adversarial.tolist()) == (7, "phase", [1j, -1])


def test_examples_format_1(cli):
    ran = cli("verify", STORED / "audit-1")
    assert (ran.code, ran.stdout[:3]) == (0, "All"), ran.stderr
