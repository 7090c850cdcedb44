import json
import re
import shutil
from functools import partial
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from test_training import killed_in_epoch, tones

from cvaudit.config.study import StudyOptions
from cvaudit.study.claims import CLAIMS
from cvaudit.study.curves import Network
from cvaudit.study.design import designed
from cvaudit.study.record import Member, read_record

STORED = Path(__file__).with_name("stored")
OPTIONS = "--arch", "resnet6", "--epochs", 2, "--batch-size", 16, "--eps", "0.6,3", "--phase-training", "none"


@pytest.fixture
def study(cli):
    for name, count, seed in (("train", 64, 0), ("test", 6, 1)):
        np.savez(f"{name}.npz", **dict(zip("xy", tones(count, seed=seed), strict=True)))
    return lambda *options: cli("study", "--data", "train.npz", "--test-data", "test.npz", "--out", "s", *options)


def test_a_stopped_study_goes_on_and_reports_what_its_audits_found(study, monkeypatch):
    run = partial(study, *OPTIONS, "--seeds", 1, "--effort", "quick")
    started = killed_in_epoch(monkeypatch, 2)
    assert run().code != 0
    assert run().code == 0
    assert started == [1, 2, 2] + [1, 2] * 3
    report = Path("s/report.md").read_text()
    shutil.rmtree("s/audits/resnet6-real-plain-0")
    assert run().stderr.count("audited") == 1
    assert (len(started), Path("s/report.md").read_text()) == (9, report)

    summary = json.loads(Path("s/audits/resnet6-complex-regular-0/summary.json").read_text())
    assert len({row["attack"] for row in summary["results"]}) == 15
    left = [[row["robust"] for row in summary["results"] if row["attack"] == threat] for threat in ("regular", "phase")]
    figures = summary["clean_correct"] / 6, *np.mean(left, 1) / summary["clean_correct"]
    assert "| resnet6 | complex | regular | {:.1f} | {:.1f} | {:.1f} |".format(*100 * np.array(figures)) in report
    assert len(re.findall(r"\*\*(held|mixed|failed)\*\*:", report)) == 16
    for name, words in (("figure-3", "complex MIFGSM"), ("figure-4", "magnitude FFGSM")):
        assert "".join(ElementTree.parse(f"s/{name}.svg").getroot().itertext()).count(words) >= 2

    assert run("--epochs", 3).refuses("differs in epochs", "--overwrite")
    assert Path("s/report.md").read_text() == report


def test_the_default_design_is_the_papers_with_phase_trained_resnets(study):
    with designed(StudyOptions(data="train.npz", test_data="test.npz")) as design:
        assert len(set(design.members)) == 3 * (2 * 2 * 2 + 2)
        assert {member.arch for member in design.members if member.training == "phase"} == {"resnet8"}
        plans = [design.plan(Member("resnet8", kind, "phase", 1)) for kind in ("real", "complex")]
    assert [plan.architecture.is_complex for plan in plans] == [False, True]
    assert {plan.options.adversarial for plan in plans} == {"phase:0.041"}
    assert np.array_equal(*(plan.validation.ids for plan in plans))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--test-data", "train.npz"], ["training samples"]),
        (["--test-data", "short.npz"], ["short.npz", "shaped (8,)"]),
        (["--arch", "resnet6,vit"], ["'vit'"]),
        (["--init", "timm:resnet18"], ["images"]),
        (["--data", "short.npz", "--test-data", "other.npz"], ["too small for convnext-mini"]),
    ],
)
def test_bad_input_is_refused_before_any_training(study, options, words):
    for name, seed in (("short", 0), ("other", 1)):
        np.savez(f"{name}.npz", x=tones(8, seed=seed)[0][:, :8], y=tones(8)[1])
    assert study(*options).refuses(*words)
    assert not Path("s").exists()


def test_somebody_elses_report_is_kept(study):
    Path("s").mkdir()
    Path("s/report.md").write_text("mine")
    assert study(*OPTIONS).refuses("report.md", "--overwrite")
    assert Path("s/report.md").read_text() == "mine"


@pytest.mark.parametrize(("signs", "verdict"), [([1, 1], "held"), ([1, -1], "mixed"), ([-1, -1], "failed")])
def test_each_claim_holds_in_the_papers_world_and_fails_in_its_mirror(signs, verdict):
    effects = {"complex": 1, "magnitude": 1, "phase": -1}
    trainings = {"plain": 0, "regular": 1, "phase": 2}

    def score(network, threat):
        return np.array(signs) * (effects.get(network.kind, 0) + effects.get(threat, 0) + trainings[network.training])

    for claim in CLAIMS:
        network = next(filter(claim.concerns, (Network("a", "complex", training) for training in trainings)))
        assert claim.verdict(claim.difference(score, network)) == verdict


def test_study_format_1():
    record = read_record(STORED / "study-1")
    assert record.model_dump(mode="json") == json.loads((STORED / "study-1/study.json").read_text())
    assert record.finished[0] == Member("resnet8", "real", "plain", 0)
