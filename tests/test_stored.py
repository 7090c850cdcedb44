"""Files that earlier releases wrote still open, whole."""

import json
from pathlib import Path

import pytest
import torch

from cvaudit.config.model import ModelOptions
from cvaudit.errors import InputError
from cvaudit.models.loading import load_model
from cvaudit.reports.terminal import render
from cvaudit.results.summary import read_summary

STORED = Path(__file__).with_name("stored")


def test_summary_version_1():
    summary = read_summary(STORED / "audit-1/summary.json")
    stored = json.loads((STORED / "audit-1/summary.json").read_text())
    assert summary.model_dump(mode="json", exclude_unset=True) == stored
    assert "Clean accuracy" in str(render(summary).renderables[1])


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


def test_examples_format_1(cli):
    ran = cli("verify", STORED / "audit-1")
    assert (ran.code, ran.stdout[:3]) == (0, "All"), ran.stderr
