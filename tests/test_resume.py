"""Shards and their journal: a run that is broken off ends as if it had not been."""

import errno
import json
import os
import random
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import torch
from filelock import FileLock
from networks import rough_problem
from torch import nn

from cvaudit.auditing.auditor import Auditor
from cvaudit.auditing.journal import Journal
from cvaudit.data.dataset import Dataset

SOURCE = """
import os, sys, time
import cvaudit.auditing.feed, networks
from knob import GAIN

cvaudit.auditing.feed._LARGEST_CHUNK = 10

def build():
    network = networks.rough_problem()[0]
    network.register_forward_pre_hook(lambda _, inputs: time.sleep(float(os.environ.get("PAUSE", 0))))
    network.register_forward_hook(lambda _, inputs, output: output * GAIN * float(os.environ.get("GAIN", 1)))
    return network
"""
COMMAND = ["run", "m.pt", "--model", "slow.py:build", "--data", "d.npz", "--attacks", "phase,regular:ifgsm"]
COMMAND += ["--eps", "0.05,0.2", "--effort", "quick", "--steps", "3", "--out", "out"]


def outcome(summary):
    return {key: summary[key] for key in ("status", "results", "per_sample", "diagnostics", "data", "audit_id")}


def written(folder="out"):
    return json.loads(Path(folder, "summary.json").read_text())


def finished_shards():
    return len([*Path("out/.journal").glob("*.npz")])


def wait_for(condition, process):
    deadline = time.monotonic() + 120
    while not condition():
        assert process.poll() is None
        assert time.monotonic() < deadline
        time.sleep(0.005)


@pytest.fixture
def unbroken(cli, monkeypatch):
    """The outcome of `COMMAND`, which has twelve shards."""
    monkeypatch.setattr("cvaudit.auditing.feed._LARGEST_CHUNK", 10)
    monkeypatch.setattr("cvaudit.data.survey._GLIMPSE_SAMPLES", (4, 4))
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.delitem(sys.modules, "knob", raising=False)
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(Path(__file__).parent), *sys.path]))
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    network, samples, labels = rough_problem(count=100)
    torch.save(network.state_dict(), "m.pt")
    np.savez("d.npz", x=samples, y=labels)
    Path("slow.py").write_text(SOURCE + "import cvaudit.data.survey as s; s._GLIMPSE_SAMPLES = 4, 4")
    Path("knob.py").write_text("GAIN = 1")
    return outcome(cli(*COMMAND, "--out", "unbroken").summary)


@pytest.fixture
def audited(monkeypatch):
    """The starts of the shards that are audited."""
    starts, audit = [], Auditor.audit
    monkeypatch.setattr(Auditor, "audit", lambda self, start, *rest: starts.append(start) or audit(self, start, *rest))
    return starts


@pytest.fixture
def broken_off(cli, unbroken):
    """A run whose disk was full after five shards."""

    def fill_up(descriptor):
        if finished_shards() == 5:
            raise OSError(errno.ENOSPC, "No space left on device")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "fsync", fill_up)
        assert cli(*COMMAND).refuses("No space left", "same command again")
    assert not Path("out/summary.json").exists()


def test_a_run_that_is_killed_again_and_again_ends_the_same(cli, unbroken):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job would pass on that it ignores this
    moments = random.Random(0)
    for kill in (signal.SIGKILL, signal.SIGTERM, signal.SIGINT):
        goal, command = finished_shards() + 1, [sys.executable, "-m", "cvaudit", *COMMAND]
        with subprocess.Popen(command, env=os.environ | {"PAUSE": "0.005"}, stderr=subprocess.PIPE) as process:
            wait_for(lambda goal=goal: finished_shards() >= goal, process)
            time.sleep(moments.uniform(0, 0.1))
            process.send_signal(kill)
            assert b"Traceback" not in process.stderr.read()
        assert process.returncode in (-kill, 128 + kill)
        assert not Path("out/summary.json").exists()
    ran = cli(*COMMAND)
    assert ("Resuming out" in ran.stderr, outcome(ran.summary)) == (True, unbroken)


@pytest.mark.parametrize("options", [(), ("--overwrite",), ("--batch-size", 3)])
def test_only_the_missing_shards_are_run(cli, unbroken, broken_off, audited, options):
    Path("out/.journal/10.npz").write_bytes(Path("out/.journal/10.npz").read_bytes()[:100])
    assert outcome(cli(*COMMAND, *options).summary) == unbroken
    assert audited[:3] == [10, 50, 60]


def change_a_finished_sample():
    with np.load("d.npz") as file:
        samples, labels = file["x"], file["y"]
    samples[7] = samples[7].conj()
    np.savez("d.npz", x=samples, y=labels)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda _: torch.save(rough_problem(seed=1)[0].state_dict(), "m.pt"), "checkpoint"),
        (lambda _: Path("slow.py").write_text(Path("slow.py").read_text() + " "), "model"),
        (lambda _: Path("knob.py").write_text("GAIN = 1.0"), "knob.py has changed"),
        (lambda patch: patch.setenv("GAIN", "2"), "output has changed"),
        (lambda _: change_a_finished_sample(), "its data has changed"),
        (lambda _: Path("c.yaml").write_text("seed: 1"), "settings"),
    ],
)
def test_nothing_changed_is_resumed(cli, broken_off, audited, monkeypatch, change, words):
    Path("c.yaml").write_text("seed: 0")
    change(monkeypatch)
    assert cli(*COMMAND, "--config", "c.yaml").refuses("unfinished audit", words, "--overwrite")
    assert (finished_shards(), audited) == (5, [])
    assert (cli(*COMMAND, "--config", "c.yaml", "--overwrite").code, audited[:2]) == (0, [0, 10])


def test_another_checkouts_code_is_not_taken_for_the_same(cli, broken_off, monkeypatch):
    Path("elsewhere").mkdir()
    Path("elsewhere/slow.py").write_text(Path("slow.py").read_text())
    Path("elsewhere/knob.py").write_text("GAIN = 1.0")
    monkeypatch.delitem(sys.modules, "knob")
    assert cli(*COMMAND, "--model", "elsewhere/slow.py:build").refuses("knob.py has changed")


def test_a_finished_audit_is_run_again_only_if_asked(cli, unbroken, audited):
    assert (outcome(cli(*COMMAND, "--out", "unbroken").summary), audited) == (unbroken, [])
    for option in ("--eager", "--overwrite", "--save-examples"):
        assert (outcome(cli(*COMMAND, "--out", "unbroken", option).summary), audited[0]) == (unbroken, 0)
        audited.clear()
    assert (cli(*COMMAND, "--out", "unbroken", "--save-examples").code, audited) == (0, [])
    assert cli("verify", "unbroken").code == 0
    assert not any(entry.examples for entry in Journal.open(Path("unbroken")).entries())


def test_data_that_a_glimpse_cannot_tell_apart_gets_its_own_folder(cli, unbroken):
    first = cli(*COMMAND[:-2]).summary
    change_a_finished_sample()
    assert cli(*COMMAND[:-2]).summary["audit_id"] != first["audit_id"]
    assert sorted(path.name.count("-") for path in Path("cvaudit-runs").iterdir()) == [1, 2]


def test_two_runs_cannot_share_a_folder(cli, unbroken):
    with FileLock("unbroken/.cvaudit.lock"):
        assert cli(*COMMAND, "--out", "unbroken", "--overwrite").refuses("another run")
    assert outcome(written("unbroken")) == unbroken


def test_a_newer_journal_is_left_alone(cli, broken_off):
    Path("out/.journal/header.json").write_text('{"format_version": 2}')
    assert (cli(*COMMAND, "--overwrite").refuses("format 2"), finished_shards()) == (True, 5)


def test_the_data_is_read_once_and_known_by_all_of_it(cli, unbroken, monkeypatch):
    counts, read = [], Dataset.read
    monkeypatch.setattr(Dataset, "read", lambda *a: (lambda rows: counts.append(len(rows)) or rows)(read(*a)))
    cli(*COMMAND)
    assert 100 < sum(counts) < 115
    monkeypatch.setattr("cvaudit.data.survey._GLIMPSE_SAMPLES", (100, 100))
    Path("slow.py").write_text(SOURCE)
    assert cli(*COMMAND, "--overwrite").summary["data"] == unbroken["data"]


def test_a_late_nan_is_named(cli, unbroken):
    with np.load("d.npz") as file:
        np.savez("nan.npz", x=np.where(np.arange(100)[:, None] == 77, np.nan, file["x"]), y=file["y"])
    assert cli(*COMMAND, "--data", "nan.npz").refuses("sample 77", "NaN")


@pytest.mark.parametrize("most", [3, 5])
def test_running_out_of_memory_halves_the_batch(audit, most):
    class Hungry(nn.Sequential):
        def forward(self, z):
            if len(z) > most:
                raise torch.OutOfMemoryError("CUDA out of memory.")
            return super().forward(z)

    network, samples, labels = rough_problem(count=12)
    options = "--attacks", "phase,global-phase", "--eps", "0.05,0.2", "--angles", "5"
    expected = audit(network, samples, labels, *options).summary["per_sample"]
    assert audit(Hungry(*network), samples, labels, *options).summary["per_sample"] == expected


def test_progress_without_a_terminal_is_plain_lines(cli, unbroken, monkeypatch):
    monkeypatch.setattr("cvaudit.progress._PAUSES", (0, 0))
    lines = cli(*COMMAND).stderr.splitlines()
    assert (lines[-1], any("\x1b" in line for line in lines)) == ("Auditing: 100%, about 0:00:00 left", False)


def test_ranks_continue_a_run_and_a_lost_one_ends_it(cli, unbroken, broken_off):
    command = [sys.executable, "-m", "cvaudit", *COMMAND, "--devices", "cpu,cpu"]
    with subprocess.Popen(command, env=os.environ | {"PAUSE": "0.01"}, stderr=subprocess.PIPE, text=True) as process:
        wait_for(lambda: finished_shards() >= 7, process)
        children = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
        os.kill(int(children[-1]), signal.SIGKILL)
        assert "A rank was lost" in process.communicate(timeout=30)[1]
    assert (process.returncode, Path("out/summary.json").exists()) == (3, False)
    assert 7 <= len([*Journal.open(Path("out")).entries()]) < 12
    assert outcome(cli(*COMMAND).summary) == unbroken


def test_torchrun_gives_one_report_and_the_exit_code(unbroken):
    Path("p.yaml").write_text("rules: [{attack: phase, eps: 0.2, metric: accuracy, min: 0.99}]")
    launcher = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr", "127.0.0.1"]
    command = [*launcher, "--nproc-per-node", "2", "-m", "cvaudit", *COMMAND, "--policy", "p.yaml"]
    ran = subprocess.run(command, env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"}, capture_output=True, text=True)
    assert (ran.stdout.count("Wrote "), Path("out/exit-code").read_text()) == (1, "1\n")
    assert outcome(written()) == unbroken


def test_devices_are_checked(run_lin):
    assert run_lin("--devices", "gpu").refuses("--devices")
    assert run_lin("--devices", "all", "--device", "cpu").refuses("not both")
    assert run_lin("--devices", "all").code == 0
