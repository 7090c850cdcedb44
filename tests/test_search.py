"""The default search, through the command line, against answers that are known."""

import numpy as np
import pytest
import torch
from networks import (
    LIN_BREAKS,
    LIN_LABELS,
    LIN_SAMPLES,
    Function,
    Lin,
    Linear,
    exact_survivors,
    random_problem,
    rough_problem,
    two_logits,
)

THREATS = ("regular", "phase", "magnitude")
GRID = np.array([0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2])


def listed(values):
    return ",".join(map(repr, map(float, values)))


def assert_closed_form(ran, network, samples, labels, grid):
    assert ran.code == 0
    for threat in THREATS:
        expected = np.array([exact_survivors(network, samples, labels, threat, eps) for eps in grid])
        assert expected[0].sum() > expected[-1].sum()
        np.testing.assert_array_equal(ran.survivors(threat), expected, err_msg=threat)


@pytest.mark.parametrize("batch_size", [1, 7, 64])
@pytest.mark.parametrize("scale", [1e-6, 1e-2, 1, 1e5, 1e12])
@pytest.mark.parametrize("classes", [2, 5])
def test_linear_models_give_the_closed_form(audit, classes, scale, batch_size):
    problem = random_problem(seed=classes + batch_size, classes=classes, scale=scale)
    ran = audit(*problem, "--eps", listed(GRID * scale), "--batch-size", batch_size)
    assert_closed_form(ran, *problem, GRID * scale)


@pytest.mark.parametrize("effort", ["quick", "standard", "thorough"])
@pytest.mark.parametrize(("classes", "shape"), [(3, (30,)), (7, (2, 3, 2, 3)), (24, (1, 5, 5))])
def test_any_shape_any_effort_and_a_fine_grid(audit, classes, shape, effort):
    problem, grid = random_problem(seed=1, classes=classes, shape=shape), np.geomspace(0.005, 3, 40)
    assert_closed_form(audit(*problem, "--eps", listed(grid), "--effort", effort), *problem, grid)


@pytest.mark.parametrize("threat", THREATS)
def test_lin_breaks_where_it_should(audit, threat):
    eps = listed([LIN_BREAKS[threat] * 0.999, LIN_BREAKS[threat] * 1.001])
    assert audit(Lin(), LIN_SAMPLES, LIN_LABELS, "--attacks", threat, "--eps", eps).column(threat) == [3, 0]


def test_linear_models_cost_few_gradients(audit):
    ran = audit(*random_problem(seed=0, classes=5, shape=(200,)), "--eps", listed(GRID / 4))
    assert 4 / 3 < ran.summary["gradients"] / (3 * ran.summary["clean_correct"]) < 8


def test_the_summary_counts_every_backward_pass(audit):
    network, samples, labels = rough_problem()
    seen = []

    def count(_module, _inputs, output):
        if output.requires_grad:
            output.register_hook(lambda weights: seen.append(int(weights.any(1).sum())))

    network.register_forward_hook(count)
    assert audit(network, samples, labels, "--attacks", "regular,phase:ifgsm").summary["gradients"] == sum(seen)


def test_the_reachable_rival_is_not_the_nearest(audit):
    weight = np.zeros((3, 16), np.complex64)
    weight[2] = 1
    network = Linear(weight, np.array([0, -0.01, -5 - LIN_SAMPLES[0].real.sum()], np.float32))
    assert audit(network, LIN_SAMPLES, LIN_LABELS, "--attacks", "regular", "--eps", "0.3,0.32").column("regular") == [
        3,
        0,
    ]


@pytest.mark.parametrize("threat", ["regular", "magnitude"])
def test_a_big_step_does_not_jump_over_a_break(audit, threat):
    """Misclassified only in a narrow band around modulus 1.1, with a gradient that promises nothing."""
    network = Function(lambda z: two_logits(0.5 - torch.exp(-(((z.abs().mean(1) - 1.1) / 0.03) ** 2))))
    ran = audit(network, LIN_SAMPLES, LIN_LABELS, "--attacks", threat, "--eps", "0.05,0.1,0.5,2,20")
    assert ran.column(threat) == [3, 0, 0, 0, 0]


def test_a_flat_spot_at_the_clean_input_is_left(audit):
    clean = torch.from_numpy(LIN_SAMPLES[0])
    network = Function(lambda z: two_logits(0.04 - (z - clean).abs().square().mean(1)))
    ran = audit(network, LIN_SAMPLES, LIN_LABELS, "--attacks", "regular", "--eps", "0.19,0.21")
    assert (ran.code, ran.column("regular")) == (0, [3, 0])


@pytest.mark.parametrize("threat", ["regular", "phase"])
@pytest.mark.parametrize(("degrees", "wrap"), [(180, lambda angle: angle), (0, lambda angle: angle % (2 * torch.pi))])
def test_a_break_across_the_branch_cut_is_found(audit, threat, degrees, wrap):
    """The score falls with the angle, which is 0.1 past the cut: the way to lose is backwards, against the gradient."""
    samples = np.full((2, 16), np.exp(1j * (np.radians(degrees) + 0.1)), np.complex64)
    start = wrap(torch.from_numpy(samples).angle())[0]
    network = Function(lambda z: two_logits(3 - (wrap(z.angle()) - start).mean(1)))
    ran = audit(network, samples, [0, 0], "--attacks", threat, "--eps", "0.09,0.11,0.5")
    assert ran.column(threat) == [2, 0, 0]
    assert ran.summary["model"]["branch_cuts"] == [degrees]


def test_an_angle_that_is_used_periodically_has_no_cut(audit):
    network = Lin(before=lambda z: torch.polar(z.abs(), z.angle()))
    assert audit(network, LIN_SAMPLES, LIN_LABELS).summary["model"]["branch_cuts"] == []


def test_the_laws_of_a_report_hold_on_a_rough_model(audit):
    ran = audit(*rough_problem(), "--attacks", "regular,phase,magnitude,paper", "--effort", "quick")
    for threat in THREATS:
        survivors = ran.survivors(threat)
        assert survivors[0].sum() > survivors[-1].sum()
        assert (survivors[1:] <= survivors[:-1]).all()
        assert (ran.survivors("regular") <= survivors).all()
        for method in ("fgsm", "ffgsm", "ifgsm", "mifgsm"):
            assert (survivors <= ran.survivors(f"{threat}:{method}")).all()


def test_the_search_alone_beats_the_papers_attacks(audit):
    problem = rough_problem()
    search, paper = audit(*problem), audit(*problem, "--attacks", "paper")
    for threat in THREATS:
        assert sum(search.column(threat)) < min(sum(paper.column(f"{threat}:{m}")) for m in ("ifgsm", "mifgsm"))


def test_outcomes_do_not_depend_on_batch_size_or_batch_mates(audit, monkeypatch):
    network, samples, labels = rough_problem()
    for layer in network[::2]:  # in double precision, so that rounding cannot tip a close call
        layer.weight.data, layer.bias.data = layer.weight.data.cdouble(), layer.bias.data.cdouble()
    options = "--attacks", "regular,phase,magnitude,pffgsm,cmifgsm", "--eps", "0.02,0.05,0.1,0.2"
    whole = audit(network, samples, labels, *options).summary["per_sample"]
    monkeypatch.setattr("cvaudit.auditing.feed._LARGEST_CHUNK", 17)
    assert audit(network, samples, labels, *options, "--batch-size", 5).summary["per_sample"] == whole
    subset = audit(network, samples, labels, *options, "--limit", 20).summary["per_sample"]
    assert subset["outcomes"] == ["".join(letters[i] for i in subset["id"]) for letters in whole["outcomes"]]
