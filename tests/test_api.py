"""`cvaudit.audit`, `cvaudit.Attack` and `cvaudit.Report`."""

import copy
import random
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from networks import LIN_LABELS, LIN_SAMPLES, Function, Lin, exact_survivors, random_problem, rough_problem
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import cvaudit
from cvaudit.auditing.confirm import is_allowed
from cvaudit.choices import STRUCTURED_THREATS, THREAT_NAMES, attacks_named
from cvaudit.threats import THREATS, Geometry


def tensors(problem):
    return problem[0], torch.from_numpy(problem[1]), torch.from_numpy(problem[2])


def test_any_kind_of_data_gives_the_commands_result(audit):
    network, x, y = tensors(rough_problem(count=20))
    expected = audit(network, x, y, "--attacks", "phase,global-phase").summary
    before, dataset = set(Path().iterdir()), TensorDataset(x, y)
    for data in (
        [x, y],
        [x.numpy(), y.tolist()],
        [(x, y)],
        [dataset],
        [DataLoader(dataset, 7, drop_last=True)],
        ["0.npz"],
    ):
        report = cvaudit.audit(network, *data, attacks=["phase", "global-phase"]).model_dump(mode="json")
        assert all(report[key] == expected[key] for key in ("results", "per_sample", "status"))
        assert report["data"]["sha256"] == expected["data"]["sha256"]
    assert set(Path().iterdir()) == before


def in_training():
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        network = nn.Sequential(nn.Flatten(), nn.Linear(32, 8), nn.BatchNorm1d(8), nn.Dropout(), nn.Linear(8, 3))
        x = torch.randn(12, 1, 16, dtype=torch.complex64)
    network[1].bias.requires_grad_(False)
    network[1].weight.grad = torch.ones(8, 32)
    labels = network.eval()(torch.cat([x.real, x.imag], 1)).argmax(1)
    network.train()[3].eval()
    return network, x, labels


def state(network):
    return (
        [layer.training for layer in network.modules()],
        [(p.requires_grad, p.grad is not None and p.grad.tolist()) for p in network.parameters()],
        {name: value.tolist() for name, value in network.state_dict().items()},
        (torch.get_rng_state().tolist(), np.random.get_state()[1].tolist(), random.getstate()),
        (torch.get_num_threads(), torch.is_grad_enabled(), torch.backends.cudnn.allow_tf32),
    )


@pytest.mark.parametrize(
    "context", [torch.enable_grad, torch.no_grad, torch.inference_mode, lambda: torch.autocast("cpu")]
)
def test_the_model_and_global_state_are_left_as_found(context):
    network, x, y = in_training()
    options = {"input": "re-im", "eps": 0.1}
    expected = cvaudit.audit(copy.deepcopy(network).eval(), x, y, attacks="phase", **options)
    assert 0 < expected.results[0].robust < 12
    with context():
        x, before = x.clone(), state(network)
        report = cvaudit.audit(network, x, y, attacks="phase", **options)
        moved = cvaudit.Attack(network, "phase", **options)(x, y)
        assert state(network) == before
    survivors = network.eval()(torch.cat([moved.real, moved.imag], 1)).argmax(1) == y
    assert (report.per_sample, survivors.sum()) == (expected.per_sample, expected.results[0].robust)


def test_a_callers_reduced_precision_is_turned_off_and_back_on():
    seen = set()
    network = Lin(before=lambda z: seen.add(torch.get_float32_matmul_precision()) or z)
    torch.set_float32_matmul_precision("medium")
    try:
        cvaudit.audit(network, LIN_SAMPLES, LIN_LABELS)
        assert (seen, torch.get_float32_matmul_precision()) == ({"highest"}, "medium")
    finally:
        torch.set_float32_matmul_precision("highest")


def test_a_report_shows_itself_and_saves_what_the_gate_reads(cli):
    report = cvaudit.audit(
        Lin(), LIN_SAMPLES, LIN_LABELS, eps=torch.tensor([0.1, 0.4]), class_names=np.array(["<b>", "a"])
    )
    assert (report.figure().value, report.figure("phase", 0.4).value, report.exit_code) == (1, 0, 0)
    assert report.figure("magnitude", 0.4, "recall", label=0).low < 1
    assert ("<table" in report._repr_html_(), "<b>" in report._repr_html_()) == (True, False)
    assert cvaudit.Report.load(report.save("saved")).results == report.results
    assert cli("report", "saved").stdout.startswith(str(report))
    Path("p.yaml").write_text("rules: [{attack: phase, eps: 0.4, metric: accuracy, min: 0.5}]")
    assert cli("gate", "saved/summary.json", "--policy", "p.yaml").code == 1
    assert cvaudit.audit(Lin(), LIN_SAMPLES, LIN_LABELS, policy="p.yaml").exit_code == 1
    with pytest.raises(cvaudit.InputError, match=r"not run at eps 0\.2"):
        report.figure("phase", 0.2)
    with pytest.raises(cvaudit.InputError, match="another audit"):
        cvaudit.audit(Lin(), LIN_SAMPLES, LIN_LABELS).save("saved")


def test_a_live_model_is_never_resumed(cli):
    network = Lin()
    assert cvaudit.audit(network, LIN_SAMPLES, LIN_LABELS, eps=0.1, out="out").results[0].robust == 3
    network.before = lambda z: z + 10 * (z - torch.from_numpy(LIN_SAMPLES[0]))
    assert cvaudit.audit(network, LIN_SAMPLES, LIN_LABELS, eps=0.1, out="out").results[0].robust == 0
    assert Path("out/report.html").exists()


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: cvaudit.audit(print, LIN_SAMPLES, LIN_LABELS), "nn.Module"),
        (lambda: cvaudit.audit(Lin(), LIN_SAMPLES, LIN_LABELS, efort="quick"), "Did you mean 'effort'"),
        (lambda: cvaudit.audit(Lin(), LIN_SAMPLES, [0, 0]), "3"),
        (lambda: cvaudit.audit(Lin(), LIN_SAMPLES, LIN_LABELS, gallery=True), "Give `out`"),
        (lambda: cvaudit.Attack(Lin(), "paper", 1), "12 attacks"),
        (lambda: cvaudit.Attack(Lin(), "global-phase", 200), "180"),
        (lambda: cvaudit.Attack(Lin(), "phase", 1, limit=3), "no option `limit`"),
        (lambda: cvaudit.Attack(Lin(), "phase", 1)(torch.ones(3, 16), LIN_LABELS), "complex"),
        (lambda: cvaudit.Attack(Lin(), "phase", 1)(torch.from_numpy(LIN_SAMPLES), [0, 1, 2]), "from 0 to 1"),
    ],
)
def test_bad_input_is_named(call, words):
    with pytest.raises(cvaudit.InputError, match=words):
        call()


@pytest.mark.parametrize("after", [nn.Identity(), nn.Softmax(1)])
@pytest.mark.parametrize("threat", THREAT_NAMES)
def test_a_search_breaks_what_can_be_broken(threat, after):
    problem = random_problem(0, 4, scale=0.1)
    network, x, y = tensors(problem)
    moved = cvaudit.Attack(nn.Sequential(network, Function(lambda s: s / 8), after), threat, eps=0.02)(x, y)
    np.testing.assert_array_equal(network(moved).argmax(1) == y, exact_survivors(*problem, threat, 0.02))
    assert (moved != x).flatten(1).any(1).tolist() == (network(x).argmax(1) == y).tolist()


@pytest.mark.parametrize("name", [*map(str, attacks_named("paper")), "phase:noise", *STRUCTURED_THREATS])
def test_each_attack_is_the_audits_own(name):
    network, x, y = tensors(random_problem(0, 2))
    attack, eps = attacks_named(name)[0], 30 if name in STRUCTURED_THREATS else 0.3
    moved = cvaudit.Attack(network, name, eps)(x.requires_grad_(), y)
    threat = THREATS[attack.threat].on(Geometry.of(x.shape[1:]))
    assert (moved.shape, moved.dtype, moved.requires_grad) == (x.shape, x.dtype, False)
    assert is_allowed(threat, x.flatten(1), moved.flatten(1), torch.full((len(x),), eps)).all()
    report = cvaudit.audit(network, x, y, attacks=name, **{"eps" if attack.unit == "data" else "angles": eps})
    assert ((network(moved).argmax(1) == y) & (network(x).argmax(1) == y)).sum() == report.results[0].robust


def test_random_starts_differ_between_calls_and_repeat_with_the_seed():
    network, x, y = tensors(random_problem(0, 2))
    attack = cvaudit.Attack(network, "regular:noise", 1)
    first, second, again = attack(x, y), attack(x, y), cvaudit.Attack(network, "regular:noise", 1)(x, y)
    assert (torch.equal(first, second), torch.equal(first, again)) == (False, True)


def test_the_manuals_examples_run(cli):
    page = (Path(__file__).parents[1] / "docs/python.md").read_text()
    names = {}
    with torch.random.fork_rng(devices=[]):
        exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), names)
    assert names["after"].figure("phase", 1.5).value > names["report"].figure("phase", 1.5).value


def test_a_report_is_read_without_torch():
    stored = next(Path(__file__).parent.glob("stored/**/summary*.json"))
    code = f"import sys, cvaudit; print(cvaudit.Report.load({str(stored)!r})); assert 'torch' not in sys.modules"
    assert "phase" in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
