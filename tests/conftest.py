import json
import os
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import settings

from cvaudit.cli.app import main

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")

if "PYTEST_XDIST_WORKER" in os.environ:  # the other cores have workers of their own
    os.environ["OMP_NUM_THREADS"] = "1"
    torch.set_num_threads(1)

NETWORKS = Path(__file__).with_name("networks.py")


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not torch.cuda.is_available():
        pytest.skip("no GPU")
    if item.get_closest_marker("real_data") and not os.environ.get("CVAUDIT_REAL_DATA"):
        pytest.skip("CVAUDIT_REAL_DATA is not set")


@dataclass
class Ran:
    code: int
    stdout: str
    stderr: str
    summary: dict | None = None

    def column(self, attack, key="robust"):
        return [row[key] for row in self.summary["results"] if row["attack"] == attack]

    def survivors(self, attack):
        """Shaped (levels, samples)."""
        rows = zip(self.summary["results"], self.summary["per_sample"]["outcomes"], strict=True)
        return np.array([list(letters) for row, letters in rows if row["attack"] == attack]) == "r"

    @property
    def diagnostics(self):
        return {diagnostic["code"] for diagnostic in self.summary["diagnostics"]}

    def refuses(self, *words):
        """Exit 2, with one line that has these words in it."""
        assert (self.code, self.stderr.count("\n")) == (2, 1), self.stderr
        assert all(word in self.stderr for word in words), self.stderr
        return True


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Runs the program in an empty working folder, 80 columns wide."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "80")

    def run(*arguments):
        with pytest.raises(SystemExit) as exit:
            main([str(argument) for argument in arguments])
        ran = Ran(exit.value.code, *capsys.readouterr())
        if "\nWrote " in ran.stdout:
            written = Path(ran.stdout.rpartition("\nWrote ")[2].splitlines()[0])
            ran.summary = json.loads(written.read_text(), parse_constant=pytest.fail)
        return ran

    return run


@pytest.fixture
def audit(cli, tmp_path, monkeypatch):
    """Saves a network and samples, and audits them through the command line."""
    numbers = count()

    def run(network, samples, labels, *options):
        number = next(numbers)
        checkpoint, data = tmp_path / f"{number}.pt", tmp_path / f"{number}.npz"
        torch.save(network.state_dict(), checkpoint)
        np.savez(data, x=np.asarray(samples), y=np.asarray(labels))
        monkeypatch.setattr("networks.UNDER_TEST", network)
        return cli("run", checkpoint, "--model", "networks:UNDER_TEST", "--data", data, "--out", number, *options)

    return run


@pytest.fixture
def run_lin(cli):
    """Audits LIN from `lin.pt` and `lin.npz`, which a test may replace or override."""
    import networks

    torch.save(networks.Lin().state_dict(), "lin.pt")
    np.savez("lin.npz", x=networks.LIN_SAMPLES, y=networks.LIN_LABELS)

    def run(*options, checkpoint="lin.pt"):
        return cli("run", checkpoint, "--model", f"{NETWORKS}:Lin", "--data", "lin.npz", *options)

    return run
