"""What an audit gathers besides breaks: worst scores for AUROC, a decision threshold, and the gallery."""

from pathlib import Path

import numpy as np
import pytest
import torch
from networks import LIN_LABELS, LIN_SAMPLES, Function, Lin, random_problem, two_logits
from torch import nn

from cvaudit.results.gallery import read_gallery


def worst_scores(ran, attack):
    rows = zip(ran.summary["results"], ran.summary["per_sample"]["worst_scores"], strict=True)
    return np.array([scores for row, scores in rows if row["attack"] == attack], float)


def test_worst_scores_of_a_linear_model_are_the_closed_form(audit):
    network, samples, labels = random_problem(0, 2)
    options = "--attacks", "regular,global-phase,phase:fgsm", "--eps", "0,0.1,2", "--angles", "30", "--metric", "auroc"
    ran = audit(network, samples, labels, *options)
    weight, bias = (np.diff(values.numpy(), axis=0)[0] for values in (network.weight, network.bias))
    product, wrong_side = samples.reshape(len(samples), -1) @ weight.conj(), 1 - 2 * labels
    assert ran.summary["clean_correct"] < len(labels)
    np.testing.assert_allclose(ran.summary["per_sample"]["score"], product.real + bias, atol=1e-4)
    expected = product.real + bias + np.outer([0, 0.1, 2], wrong_side) * abs(weight).sum()
    np.testing.assert_allclose(worst_scores(ran, "regular"), expected, atol=1e-3)
    short = np.maximum(0, abs(np.angle(wrong_side * product)) - np.radians(30))
    expected = wrong_side * abs(product) * np.cos(short) + bias
    np.testing.assert_allclose(worst_scores(ran, "global-phase")[0], expected, atol=0.01)
    assert ran.summary["per_sample"]["worst_scores"][-1] is None


def test_scores_and_outcomes_tell_one_story(audit):
    network, samples, labels = random_problem(1, 2)
    bent = nn.Sequential(Function(lambda z: z + 0.5 * torch.sin(3 * z.abs()) * z.sgn()), network)
    ran = audit(bent, samples, labels, "--metric", "auroc")
    margins = {name: worst_scores(ran, name) * (1 - 2 * labels) for name in ("regular", "phase", "magnitude")}
    for name, margin in margins.items():
        np.testing.assert_array_equal(margin < 0, ran.survivors(name))
        assert (np.diff(margin, axis=0) >= 0).all()
        assert (margins["regular"] >= margin).all()


def test_a_sample_on_a_plateau_is_still_scored(audit):
    network = Function(lambda z: two_logits(0.1 - (z.real - 1.5).relu().sum(1)))
    ran = audit(
        network, np.ones((2, 8), np.complex64), [0, 0], "--metric", "auroc", "--attacks", "regular", "--eps", "0.1,2"
    )
    assert (ran.code, ran.column("regular")) == (0, [2, 0])
    assert (worst_scores(ran, "regular")[1] > 1).all()


def test_scores_that_no_gradient_found_are_unknown(audit):
    network = Lin(before=lambda z: torch.from_numpy(z.detach().numpy()))
    ran = audit(network, LIN_SAMPLES, [0, 0, 1], "--metric", "auroc", "--attacks", "regular", "--eps", 2)
    assert (ran.code, "scores_untrusted" in ran.diagnostics) == (3, True)
    assert np.isnan(worst_scores(ran, "regular")).all()


@pytest.mark.parametrize("option", [("--metric", "auroc"), ("--threshold", 0.3)])
def test_two_classes_are_needed(audit, option):
    assert audit(*random_problem(0, 3), *option).refuses("two classes", "has 3")


@pytest.mark.parametrize("after", [lambda s: -s, lambda s: torch.sigmoid(-s), lambda s: torch.stack([s, -s], 1) / 2])
def test_a_threshold_moves_the_break(audit, after):
    threshold = 1 / (1 + np.exp(0.2))  # class 1 wins once the score is below 0.2
    options = "--attacks", "regular", "--eps", "0.099,0.101", "--threshold", threshold, "--metric", "auroc"
    ran = audit(Lin(after=after), LIN_SAMPLES, LIN_LABELS, *options)
    assert ran.column("regular") == [3, 0]
    assert ran.summary["per_sample"]["score"] == pytest.approx([-0.3] * 3, abs=1e-5)
    assert audit(Lin(after=after), LIN_SAMPLES, LIN_LABELS, "--threshold", 0.4).summary["clean_correct"] == 0


@pytest.mark.parametrize("options", [(), ("--domain", "kspace")])
def test_the_gallery_shows_real_breaks_of_the_most_fragile(audit, options):
    network, samples, labels = random_problem(0, 4)
    ran = audit(network, samples, labels, "--attacks", "magnitude,phase", "--gallery", *options)
    exhibits = read_gallery(Path("0"), ran.summary["audit_id"])
    assert [exhibit.attack for exhibit in exhibits] == ["phase"] * 3 + ["magnitude"] * 3
    for exhibit in exhibits:
        np.testing.assert_array_equal(exhibit.clean, samples[exhibit.id])
        assert network(torch.from_numpy(exhibit.adversarial[None])).argmax() == exhibit.mistaken_for != exhibit.label
    levels = np.sort(ran.survivors("phase").sum(0)[np.array(ran.summary["per_sample"]["prediction"]) == labels])
    assert [exhibit.eps for exhibit in exhibits[:3]] == [ran.column("phase", "eps")[level] for level in levels[:3]]


def test_no_sample_is_written_unasked(run_lin):
    run_lin("--out", "out", "--gallery", "--eps", 1)
    assert Path("out/gallery.npz").exists()
    run_lin("--out", "out", "--eps", 1)
    assert not [*Path("out").glob("gallery*")]
