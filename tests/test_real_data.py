"""Strength and cost on real SAR patches. CVAUDIT_REAL_DATA names a folder with data/, models/ and reference.json."""

import json
import os
from pathlib import Path

import pytest

pytestmark = [pytest.mark.real_data, pytest.mark.parametrize("model", ["cvnn", "rvnn", "rvnn_adv"])]


@pytest.fixture
def measure(cli, model):
    """Returns the survivors of ours, of a plain PGD sweep and of a long search, and our gradients per search."""
    folder = Path(os.environ["CVAUDIT_REAL_DATA"])
    reference = json.loads((folder / "reference.json").read_text())[model]

    def run(effort):
        ran = cli(
            *("run", folder / f"models/{model}.safetensors", "--model", folder / f"models/nets.py:{model[:4]}"),
            *("--data", folder / "data/sar_test.h5", "--effort", effort),
        )
        assert (ran.code, ran.diagnostics, ran.summary["clean_correct"]) == (0, set(), reference["clean_correct"])
        assert ran.column("phase", "eps") == reference["epsilons"]
        ours = sum(row["robust"] for row in ran.summary["results"])
        sweep, long_search = (sum(map(sum, reference[key].values())) for key in ("yardstick", "long_search"))
        return ours, sweep, long_search, ran.summary["gradients"] / (3 * reference["clean_correct"])

    return run


def test_standard_effort(measure):
    ours, sweep, long_search, gradients = measure("standard")
    assert sweep - ours >= 0.8 * (sweep - long_search)
    assert gradients <= 15


@pytest.mark.slow
def test_thorough_effort(measure):
    ours, _, long_search, _ = measure("thorough")
    assert ours <= long_search
