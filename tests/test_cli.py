"""Options, config files, folders and exit codes."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from conftest import NETWORKS
from networks import LIN_LABELS, LIN_SAMPLES

from cvaudit.config.audit import Settings

CONFIGS = sorted((Path(__file__).parents[1] / "configs").glob("*.yaml"))


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "cvaudit", "run", "--help"]
    ran = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in ran.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"torch", "numpy", "h5py"}


def test_every_setting_is_an_option_and_is_documented(cli):
    shown = cli("run", "--help").stdout
    manual = "".join(page.read_text() for page in (Path(__file__).parents[1] / "docs").glob("*.md"))
    for name in Settings.model_fields.keys() - {"checkpoint"}:
        assert name.replace("_", "-") in shown
        assert f"`--{name.replace('_', '-')}" in manual


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--attacks", "phse"], ["'phse'", "Did you mean 'phase'?"]),
        (["--attacks", ""], ["--attacks"]),
        (["--eps", "0.1,x"], ["--eps", "'x'"]),
        (["--eps", "nan"], ["--eps"]),
        (["--eps", "-1"], ["--eps"]),
        (["--eps", ","], ["--eps"]),
        (["--steps", "0"], ["--steps"]),
        (["--limit", "0"], ["--limit"]),
        (["--batch-size", "0"], ["--batch-size"]),
        (["--batch-size", "1" + "0" * 30], ["--batch-size"]),
        (["--device", "gpu"], ["--device", "auto, cpu, cuda"]),
        (["--device", "cuda:99"], ["--device cuda:99"]),
        (["--data", "absent.h5"], ["absent.h5"]),
        (["--data", "."], ["labels"]),
        (["--out", "lin.pt"], ["lin.pt", "cannot write"]),
    ],
)
def test_bad_options_are_named(run_lin, options, words):
    assert run_lin(*options).refuses(*words)


def test_bad_usage_exits_2(cli):
    assert cli("run", "model.pt").refuses("Missing --data")
    assert cli("run", "--nonsense").code == 2


def test_a_fault_of_ours_exits_4(run_lin, monkeypatch):
    monkeypatch.setattr("cvaudit.auditing.volley.find_rivals", None)
    ran = run_lin("--out", "out")
    assert (ran.code, "Traceback" in ran.stderr, list(Path("out").glob("[!.]*"))) == (4, True, [])


def test_an_interrupt_is_not_mistaken_for_a_verdict(run_lin, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("cvaudit.auditing.volley.find_rivals", interrupt)
    assert run_lin().code == 130


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_config_file_gives_every_option(cli, run_lin, encoding):
    Path("sub").mkdir()
    lines = ["checkpoint: ../lin.pt", "data: ../lin.npz", f"model: {NETWORKS}:Lin", "out: 2027", "limit:"]
    lines += ["attacks: [phase, 'phase:fgsm']", "eps: [1e-3, 1]", "Batch-Size: 2", "seed: 5"]
    Path("sub/c.yaml").write_text("\r\n".join(lines), encoding=encoding)
    ran = cli("run", "--config", "sub/c.yaml", "--seed", 0)
    assert (ran.column("phase", "eps"), ran.column("phase:fgsm")) == ([0.001, 1], [3, 0])
    assert (ran.summary["settings"]["batch_size"], ran.summary["settings"]["seed"]) == (2, 0)
    assert Path("sub/2027/summary.json").exists()


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("efort: quick", ["unknown key 'efort'", "Did you mean 'effort'?"]),
        ("effort: slow", ["effort", "'thorough'", "'slow'"]),
        ("eps: 1\neps: 2", ["twice"]),
        ("eps: [true]", ["eps", "true and false"]),
        ("eps: [1", ["not valid YAML"]),
        ("eps: !!python/name:os.getcwd", ["not valid YAML"]),
        ("- eps", ["option: value"]),
        ("#" * 70000, ["at most 64 KiB"]),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_config_file_is_named(run_lin, text, words):
    Path("c.yaml").write_text(text)
    assert run_lin("--config", "c.yaml").refuses("c.yaml", *words)


@pytest.mark.parametrize("config", CONFIGS, ids=lambda path: path.name)
def test_the_example_configs_work(run_lin, config):
    ran = run_lin("--config", config)
    assert (ran.code, ran.summary["clean_correct"]) == (0, 3)


def test_each_distinct_audit_gets_its_own_folder(run_lin):
    for options in ([], ["--batch-size", 1], ["--seed", 1], ["--eps", 1], []):
        assert run_lin(*options).code == 0
    assert len(list(Path("cvaudit-runs").glob("lin-*/summary.json"))) == 3


def test_another_audits_folder_is_refused(run_lin):
    first = run_lin("--out", "out")
    assert run_lin("--out", "out").summary["results"] == first.summary["results"]
    before = Path("out/summary.json").read_bytes()
    np.savez("lin.npz", x=1.01 * LIN_SAMPLES, y=LIN_LABELS)
    assert run_lin("--out", "out").refuses("out", "--overwrite")
    assert run_lin("--out", "out", "--overwrite", "--model", "absent.py:f").code == 2
    assert Path("out/summary.json").read_bytes() == before
    assert run_lin("--out", "out", "--overwrite").summary["data"]["sha256"] != first.summary["data"]["sha256"]


def test_someone_elses_summary_is_not_replaced(run_lin):
    Path("summary.json").write_text('{"mine": true}')
    assert run_lin("--out", ".").refuses("--overwrite")


def test_a_reader_that_leaves_does_not_change_the_exit_code(run_lin):
    command = [sys.executable, "-m", "cvaudit", "run", "lin.pt", "--model", f"{NETWORKS}:Lin", "--data", "lin.npz"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        process.stdout.close()
    assert process.returncode == 0
