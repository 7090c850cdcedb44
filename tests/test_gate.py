"""`gate` and `run --policy` fail closed, and agree."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import h5py
import numpy as np
import pytest
import torch
import yaml
from conftest import NETWORKS
from networks import LIN_LABELS, LIN_SAMPLES, Lin, random_problem
from summaries import curve, save

ROWS = {("phase", 1e-3): "rrrrrrrrrw", ("phase", 2): "rrrrrrrrbw", ("phase:fgsm", 1e-3): "rrrrrrrrrw"}
LABELS = [0] * 8 + [1] * 2


def write_policy(*rules):
    Path("policy.yaml").write_text("rules:\n" + "".join(f"  - {{{rule}}}\n" for rule in rules))


@pytest.fixture
def gate(cli):
    save("new", ROWS, LABELS, names=["healthy", "tumour"])

    def run(*rules, options=()):
        write_policy(*rules)
        return cli("gate", "new/summary.json", "--policy", "policy.yaml", *options)

    return run


@pytest.mark.parametrize(
    ("rule", "code", "shown"),
    [
        ("eps: 2, metric: accuracy, min: 0.8", 0, "PASS phase 2 accuracy 0.8000 >= 0.8 +0.0000"),
        ("eps: 2, min: 0.800001", 1, "FAIL phase 2 accuracy 0.800000 >= 0.800001 -0.000001"),
        ("eps: 1e-3, min: 85%", 0, "0.9000 >= 0.85 +0.0500"),
        ("eps: 2, metric: balanced_accuracy, min: 0.6", 1, "0.5000"),
        ("eps: 2, metric: normalized_accuracy, min: 0.85", 0, "0.8889"),
        ("eps: 2, min_lower: 0.5", 1, "lower end 0.4439"),
        ("eps: 2, metric: recall, class: healthy, min: 1", 0, "recall of healthy 1.0000"),
        ("eps: 1e-3, class: 1, min: 0.6", 1, "recall of tumour 0.5000"),
        ("eps: 1e-3, metric: recall, min: 0.6", 1, "recall of tumour 0.5000"),
    ],
)
def test_a_floor(gate, rule, code, shown):
    ran = gate(f"attack: phase, {rule}")
    assert ran.code == code
    assert any(shown in " ".join(line.split()) for line in ran.stdout.splitlines()), ran.stdout


@pytest.mark.parametrize(
    ("rule", "words"),
    [
        ("attack: phase, eps: 2", ["no limit"]),
        ("attack: phase, min: 0", ["Missing eps"]),
        ("attack: phase, eps: 2, mni: 0.5", ["'mni'", "'min'"]),
        ("attack: phase, eps: 2, min: .nan", ["min"]),
        ("attack: phase, eps: 2, min: nan", ["min"]),
        ("attack: phase, eps: .nan, min: 0", ["eps"]),
        ("attack: phase, eps: 2, min: 80", ["from 0 to 1"]),
        ("attack: phase, eps: 2, min: no", ["min"]),
        ("attack: phase, eps: 2, min: 0, max_drop: ", ["max_drop has no value"]),
        ("attack: phase, eps: 2, metric: acuracy, min: 0", ["'accuracy'"]),
        ("attack: phase, eps: 3, min: 0", ["eps 3", "0.001,2"]),
        ("attack: regular, eps: 2, min: 0", ["no attack regular"]),
        ("attack: pfgsm, eps: 1e-3, min: 0", ["allow_weak"]),
        ("attack: 'phase:noise', eps: 1e-3, min: 0", ["allow_weak"]),
        ("attack: phase, eps: 2, metric: auroc, min: 0", ["--metric auroc"]),
        ("attack: phase, eps: 2, class: tumor, min: 0", ["'tumour'"]),
        ("attack: phase, eps: 2, class: 2, min: 0", ["class 2"]),
        ("attack: phase, eps: 2, max_drop: 1", ["--baseline"]),
    ],
)
def test_a_rule_that_cannot_be_judged_is_refused(gate, rule, words):
    assert gate("attack: phase, eps: 2, min: 0", rule).refuses("policy.yaml, rule 2", *words)


@pytest.mark.parametrize("text", ["", "rules:", "rules: []", "rules: [3]", "rule: []", "- attack: phase"])
def test_a_policy_without_rules_is_refused(cli, text):
    Path("policy.yaml").write_text(text)
    assert cli("gate", save("new", ROWS), "--policy", "policy.yaml").refuses("policy.yaml")


def test_a_weak_attack_needs_its_opt_in(gate):
    assert gate("attack: PFGSM, eps: 1e-3, min: 0.9, allow_weak: true").code == 0


@pytest.mark.parametrize(
    ("limits", "code"),
    [([(1, 1)], 0), ([(2, 0.1)], 3), ([(2, 0.75)], 3), ([(2, 0.76)], 1), ([(2, 0.1), (5, 0.5)], 1)],
)
def test_the_order_of_exit_codes(gate, limits, code):
    save("new", {("phase", 1): "rrrr", ("phase", 2): "rr?b", ("phase", 5): "rbbb"})
    assert gate(*(f"attack: phase, eps: {eps}, min: {floor}" for eps, floor in limits)).code == code


@pytest.mark.parametrize(
    ("outcomes", "limit", "code"),
    [("rrrrrrrrrw", 0.1, 0), ("rrrrrrrrrw", 0.09, 1), ("rrrrrbbbbw", 0, 0), ("rrrrr????w", 0, 3)],
)
def test_a_drop_from_the_baseline(gate, outcomes, limit, code):
    baseline = save("old", ROWS | {("phase", 2): outcomes}, LABELS, effort="thorough")
    ran = gate(f"attack: phase, eps: 2, max_drop: {limit}", options=["--baseline", baseline])
    assert ran.code == code
    assert "more effort (thorough)" in ran.stdout


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"sha": "e" * 64}, "different data"),
        ({"domain": "kspace"}, "--domain"),
        ({"rows": ROWS | {("phase", 5): "bbbbbbbbbw"}}, "different grids"),
    ],
)
def test_a_baseline_that_does_not_belong_is_refused(gate, change, words):
    baseline = save("old", **{"rows": ROWS, "labels": LABELS} | change)
    assert gate("attack: phase, eps: 2, max_drop: 1", options=["--baseline", baseline]).refuses(words)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"robust": 8', '"robust": 9'),
        ('"robust": 8', '"robust": NaN'),
        ('"eps": 2.0', '"eps": NaN'),
        ('"status": "ok"', '"status": "running"'),
        ('"status": "ok"', '"status": "inconclusive"'),
        ('"samples": 10', '"samples": 8'),
        ("rrrrrrrrbw", "rrrrrrrr"),
        ("\n}\n", ""),
    ],
)
def test_a_damaged_summary_never_passes(gate, old, new):
    path = Path("new/summary.json")
    path.write_text(path.read_text().replace(old, new))
    assert gate("attack: phase, eps: 2, min: 0").refuses("summary.json")


def test_degrees_and_data_units_are_told_apart(gate):
    save("new", {("phase", 2): "rr", ("global-phase", 2): "rb", ("global-phase", 20): "bb"})
    ran = gate("attack: phase, eps: 2, min: 1", "attack: global-phase, eps: 2, min: 0.5")
    assert (ran.code, "2 deg" in ran.stdout) == (0, True)
    assert gate("attack: global-phase, eps: 5, min: 0").refuses("--angles")


def test_junit_and_markdown_never_keep_an_earlier_pass(gate):
    options = "--junit", "ci/junit.xml", "--markdown", "job.md"
    assert gate("attack: phase, eps: 2, min: 0.5", "attack: phase, eps: 2, min: 0.9", options=options).code == 1
    suite = ElementTree.parse("ci/junit.xml").find("testsuite")
    assert (suite.get("tests"), suite.get("failures"), suite.get("errors")) == ("2", "1", "0")
    assert "margin -0.1000" in suite.find("testcase[2]/failure").get("message")
    assert "| **FAIL** | phase | 2 | accuracy | 0.8000 |" in Path("job.md").read_text("utf-8")

    assert gate("attack: phase, eps: 7, min: 0", options=options).code == 2
    assert "eps 7" in ElementTree.parse("ci/junit.xml").find(".//error").text
    assert "Gate refused" in Path("job.md").read_text("utf-8")
    assert gate("attack: phase, eps: 2, min: 0", options=["--junit", "new/summary.json"]).refuses("Write to another")


def test_summaries_are_handled_without_torch(gate):
    gate("attack: phase, eps: 2, min: 0")
    commands = "['gate', 'new', '--policy', 'policy.yaml'], ['report', 'new'], ['compare', 'new', 'new']"
    code = f"""if True:
        import sys
        from cvaudit.cli.app import app
        for command, unwanted in zip([{commands}], [{{'scipy', 'jinja2'}}, {{'matplotlib'}}, {{'torch'}}]):
            assert not app(command, standalone_mode=False) and not unwanted & sys.modules.keys(), command"""
    subprocess.run([sys.executable, "-c", code], check=True, stdout=subprocess.DEVNULL)


@pytest.mark.parametrize(("eps", "code"), [(0.3, 0), (0.4, 1), (1e-12, 3)])
def test_run_takes_its_grid_from_the_policy_and_agrees_with_gate(cli, run_lin, eps, code):
    write_policy(f"attack: phase, eps: {eps}, min: 0.9")
    ran = run_lin("--policy", "policy.yaml", "--out", "out")
    assert [(row["attack"], row["eps"]) for row in ran.summary["results"]] == [("phase", eps)]
    assert ran.code == cli("gate", "out", "--policy", "policy.yaml").code == code
    assert len(ElementTree.parse("out/junit.xml").findall(".//testcase")) == 1

    run_lin("--attacks", "phase", "--eps", eps, "--out", "out")
    assert not Path("out/junit.xml").exists()
    assert json.loads(Path("out/summary.json").read_text())["gate"] is None


def test_a_rule_on_auroc_has_run_measure_it(cli, audit):
    write_policy(
        "attack: regular, eps: 0.01, metric: auroc, min: 0.6", "attack: regular, eps: 9, metric: auroc, min: 0.01"
    )
    ran = audit(*random_problem(0, 2), "--policy", "policy.yaml")
    assert [check["outcome"] for check in ran.summary["gate"]["checks"]] == ["pass", "fail"]
    assert ran.code == cli("gate", "0", "--policy", "policy.yaml").code == 1
    assert "AUROC, %: regular" in cli("compare", "0", "0").stdout


def test_an_untrusted_score_never_passes(gate):
    save("new", {("phase", 2): "rbr"}, [0, 0, 1], score=[-2, -1, 1], worst=[[-1, None, 0.5]])
    assert gate("attack: phase, eps: 2, metric: auroc, min: 0").code == 3


def test_run_refuses_before_it_attacks(run_lin, monkeypatch):
    write_policy("attack: phase, eps: 0.3, max_drop: 0")
    assert run_lin("--attacks", "phase", "--eps", 0.3, "--out", "old").code == 0
    gated = "--policy", "policy.yaml", "--baseline", "old/summary.json"
    assert run_lin(*gated).code == 0

    monkeypatch.setattr("cvaudit.auditing.volley.find_rivals", None)
    assert run_lin("--baseline", "old").refuses("--policy")
    assert run_lin("--policy", "policy.yaml").refuses("--baseline")
    assert run_lin(*gated, "--eps", 1).refuses("eps 0.3 would not be run")
    assert run_lin(*gated, "--attacks", "regular").refuses("phase would not be run")
    assert run_lin(*gated, "--eps", "0.3,1").refuses("different grids")
    assert run_lin(*gated, "--out", "old", "--overwrite").refuses("its own baseline")
    np.savez("lin.npz", x=2 * LIN_SAMPLES, y=LIN_LABELS)
    assert run_lin(*gated).refuses("different data")
    write_policy("attack: phase, eps: 0.3, class: 1, min: 0")
    assert run_lin("--policy", "policy.yaml").refuses("class 1")


def test_the_manuals_policy_and_ci_commands_work(cli):
    manual = (Path(__file__).parents[1] / "docs/gate.md").read_text("utf-8")
    policy, *pipelines = re.findall(r"```yaml\n(.*?)```", manual, re.DOTALL)
    Path("policy.yaml").write_text(policy)
    torch.save(Lin().state_dict(), "model.pt")
    with h5py.File("test.h5", "w") as file:
        file["x"], file["y"] = 20 * LIN_SAMPLES.repeat(9, 0), LIN_LABELS.repeat(9)
        file.attrs["classes"] = ["container", "water"]
    model = "--model", f"{NETWORKS}:Lin"
    cli("run", "model.pt", *model, "--data", "test.h5", "--eps", "1,2", "--out", "baseline")
    for pipeline, written in zip(pipelines, ("audit/gate.md", "junit.xml"), strict=True):
        assert yaml.safe_load(pipeline)
        for command, *arguments in map(str.split, re.findall(r"cvaudit ([^|\n]*)", pipeline)):
            assert cli(command, *arguments, *model * (command == "run")).code == 0
        assert written in pipeline
        assert Path(written).exists()
        shutil.rmtree("audit")


def test_a_summary_may_have_a_bom_but_no_version_before_the_first(cli):
    path = Path("a/summary.json")
    save("a", curve("phase", [4] * 10))
    Path("p.yaml").write_text("rules: [{attack: phase, eps: 1, min: 0.5}]")
    path.write_text(path.read_text(), "utf-8-sig")
    assert cli("gate", path, "--policy", "p.yaml").code == 0
    path.write_bytes(path.read_bytes().replace(b'"schema_version": 1', b'"schema_version": 0'))
    assert cli("gate", path, "--policy", "p.yaml").refuses("schema_version")
