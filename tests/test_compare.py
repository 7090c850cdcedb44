"""`compare`, of summaries and of checkpoints."""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from conftest import NETWORKS
from networks import Lin
from summaries import curve, save, summary_of

from cvaudit.results.agreement import Audit
from cvaudit.results.compare import compare
from cvaudit.results.metrics import Metrics

LEVELS = np.arange(200) % 5
STORED = Path(__file__).with_name("stored")


def said(ran):
    return " ".join(ran.stdout.split())


def test_a_verdict_for_each_threat(cli):
    one = curve("regular", LEVELS) | curve("phase", LEVELS) | curve("magnitude", [2] * 200)
    other = curve("regular", LEVELS[::-1]) | curve("phase", LEVELS.clip(max=2)) | curve("magnitude", LEVELS)
    ran = cli("compare", save("a", one), save("b", other | curve("phase:fgsm", LEVELS)), "--out", "out")
    assert ran.code == 0
    assert "regular: no detectable difference." in said(ran)
    assert "phase: a is more robust at eps 2 to 5." in said(ran)
    assert "magnitude: the curves cross: a is ahead at eps 0.5 to 1, and b is ahead at eps 2 to 5." in said(ran)
    assert "not every model was audited with them: phase:fgsm" in said(ran)
    assert ran.summary["verdicts"][2]["ahead"] == {"a": [2, 5]}
    rows = csv.DictReader(Path("out/differences.csv").read_text().splitlines())
    assert [float(row["difference"]) for row in rows if row["attack"] == "phase"] == [0, 0, 0.4, 0.2] * 2


def test_pairing_finds_what_overlapping_intervals_would_hide(cli):
    weaker = np.where(np.arange(200) < 70, LEVELS.clip(max=3), LEVELS)
    assert "a is more robust at eps 5" in said(
        cli("compare", save("a", curve("phase", LEVELS)), save("b", curve("phase", weaker)))
    )
    save("a", curve("phase", LEVELS), groups=np.arange(200) // 70)  # all of the lead is in one of three groups
    assert "no detectable difference" in said(cli("compare", "a", "b"))


def test_a_lower_clean_accuracy_is_told_from_lower_robustness(cli):
    poor = {level: letters[:100] + "w" * 100 for level, letters in curve("phase", LEVELS).items()}
    ran = cli("compare", save("a", curve("phase", LEVELS)), save("b", poor))
    assert "a is more robust at eps 0.5 to 5. Normalised accuracy: no detectable difference." in said(ran)


def test_many_epsilons_raise_few_false_alarms():
    generator, grid = np.random.default_rng(0), range(1, 21)

    def model():
        return Audit(Path(), Metrics(summary_of(curve("phase", generator.integers(21, size=300), grid))))

    assert sum(bool(compare({"a": model(), "b": model()}).contrasts[0].leads) for _ in range(100)) <= 5


def test_samples_that_were_not_judged_decide_nothing(cli):
    unjudged = {level: letters.replace("r", "?") for level, letters in curve("phase", LEVELS).items()}
    ran = cli("compare", save("a", curve("phase", LEVELS)), save("b", unjudged))
    assert (ran.code, "phase: inconclusive" in ran.stdout, "more robust" in ran.stdout) == (3, True, False)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"sha": "e" * 64}, "different data"),
        ({"domain": "kspace"}, "--domain"),
        ({"rows": curve("phase", LEVELS, (1, 2))}, "different grids"),
        ({"rows": curve("regular", LEVELS)}, "no attack in common"),
    ],
)
def test_summaries_that_do_not_belong_together_are_refused(cli, change, words):
    first = save("a", curve("phase", LEVELS))
    assert cli("compare", first, first, save("b", **{"rows": curve("phase", LEVELS)} | change)).refuses(words)


def test_bad_usage_is_refused_and_loses_nothing(cli):
    save("a", curve("phase", LEVELS))
    Path("report.md").write_text("my thesis")
    assert cli("compare", "a").refuses("two or more")
    assert cli("compare", "a", "a", "--eps", 1).refuses("--eps")
    assert cli("compare", "a", "b.pt").refuses("b.pt", "--data")
    assert cli("compare", "a", "a", "--out", "a").refuses("holds an audit")
    assert cli("compare", "a", "a", "--out", ".").refuses("report.md", "--overwrite")
    assert Path("report.md").read_text() == "my thesis"


@pytest.mark.usefixtures("run_lin")
def test_each_checkpoint_has_its_own_model_options(cli):
    Path("other").mkdir()
    torch.save(Lin().state_dict(), "other/lin.pt")
    common = "compare", "lin.pt", "other/lin.pt", "--data", "lin.npz", "--model", f"{NETWORKS}:Lin", "--eps", "0.2"
    ran = cli(*common, "--input-std", "-", "--input-std", "1.5", "--out", "out")
    assert ran.code == 0, ran.stderr
    summaries = [json.loads((Path("out") / model["summary"]).read_text()) for model in ran.summary["models"]]
    assert [summary["results"][0]["robust"] for summary in summaries] == [3, 0]
    assert [model["name"] for model in ran.summary["models"]] == ["lin", "other/lin"]
    assert cli(*common, *["--input", "complex"] * 3).refuses("--input", "3 times for 2")
    assert cli("compare", "lin.pt", "absent.pt", *common[3:], "--out", "new").refuses("absent.pt")
    assert not Path("new").exists()


def test_comparison_format_1(cli):
    shutil.copytree(STORED, "stored")
    assert "regular: no detectable difference" in cli("report", "stored/comparison-1").stdout
    assert Path("stored/comparison-1/report.html").exists()
    Path("stored/comparison-1/comparison.json").write_text('{"cvaudit_format": 7}')
    assert cli("report", "stored/comparison-1").refuses("format 7")


def test_a_checkpoint_is_attacked_as_the_summary_was(cli, run_lin):
    run_lin("--attacks", "phase", "--eps", "0.2,0.4", "--limit", 2, "--effort", "quick", "--out", "old")
    mixed = "compare", "old", "lin.pt", "--data", "lin.npz", "--model", f"{NETWORKS}:Lin", "--out", "out"
    assert cli(*mixed, "--eps", 0.3).refuses("different grids")
    assert cli(*mixed, "--attacks", "regular").refuses("--attacks")
    assert not Path("out").exists()
    ran = cli(*mixed)
    assert (ran.code, "phase: no detectable difference" in ran.stdout, "Note:" in ran.stdout) == (0, True, False)
