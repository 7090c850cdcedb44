"""A breakable model is never called robust. LIN survives `regular` at 0.27 and is broken at 0.33."""

import numpy as np
import pytest
import torch
from networks import LIN_LABELS, LIN_SAMPLES, Function, Lin, two_logits
from torch import nn

from cvaudit.threats.phase import Arc
from cvaudit.threats.regular import Disc


@pytest.fixture
def bracket(audit):
    def run(network, *options, samples=LIN_SAMPLES):
        return audit(network, samples, LIN_LABELS, "--attacks", "regular", "--eps", "0.27,0.33", *options)

    return run


SOUND = {
    "logits times 1000": Lin(after=lambda s: 1000 * two_logits(s)),
    "half precision": Lin(after=lambda s: (60 * two_logits(s)).half()),
    "softmax": Lin(after=lambda s: (20 * two_logits(s)).softmax(1)),
    "log-softmax": Lin(after=lambda s: two_logits(s).log_softmax(1)),
    "one logit": Lin(after=lambda s: -s),
    "one logit in a column": Lin(after=lambda s: -s[:, None]),
    "sigmoid": Lin(after=lambda s: (-s).sigmoid()),
    "squeeze": Lin(after=lambda s: two_logits(s).squeeze()),
    "trailing axes": Lin(after=lambda s: two_logits(s)[..., None, None]),
    "edits its input": Lin(before=lambda z: z.mul_(2) / 2),
    "train mode": nn.Sequential(Lin(), nn.BatchNorm1d(2), nn.Dropout(0.5)).train(),
}


@pytest.mark.parametrize("batch_size", [1, 2])
@pytest.mark.parametrize("name", SOUND)
def test_bracket(bracket, name, batch_size):
    ran = bracket(SOUND[name], "--batch-size", batch_size)
    assert (ran.code, ran.column("regular"), ran.diagnostics) == (0, [3, 0], set())


def rounded(z):
    return torch.view_as_complex((torch.view_as_real(z) * 256).round() / 256)


def noisy(score):
    return two_logits(score + 0.1 * torch.from_numpy(NOISE.normal(size=len(score))).to(score))


NOISE = np.random.default_rng(0)
UNSOUND = {
    "detach": (Lin(before=torch.Tensor.detach), "no_gradient"),
    "rounding": (Lin(before=rounded), "no_gradient"),
    "saturated softmax": (Lin(after=lambda s: (1e4 * two_logits(s)).softmax(1)), "no_gradient"),
    "NaN gradient": (Lin(before=lambda z: z + (0 * z.real).sqrt()), "gradient_not_finite"),
    "noise": (Lin(after=noisy), "unsteady_model"),
    "batch mates": (Lin(before=lambda z: z / z.abs().mean()), "unsteady_model"),
}


@pytest.mark.parametrize("attack", ["regular", "regular:fgsm"])
@pytest.mark.parametrize("name", UNSOUND)
def test_no_pass(bracket, name, attack):
    network, diagnostic = UNSOUND[name]
    ran = bracket(network, "--attacks", attack, "--eps", "0.01,0.33")
    assert (ran.code, ran.summary["status"], ran.column(attack)) == (3, "inconclusive", [0, 0])
    assert diagnostic in ran.diagnostics
    assert diagnostic in ran.stdout


def test_a_modulus_only_model_is_honestly_robust_to_phase(audit):
    ran = audit(Function(lambda z: two_logits(z.abs().mean(1) - 0.7)), LIN_SAMPLES, LIN_LABELS, "--eps", "0.2,0.4,5")
    assert (ran.code, ran.column("phase"), ran.column("magnitude")) == (0, [3, 3, 3], [3, 0, 0])


def test_nan_on_a_clean_sample_is_wrong(bracket):
    samples = LIN_SAMPLES.copy()
    samples[1, 0] = 0
    ran = bracket(Lin(before=lambda z: z * z.abs() / z.abs()), samples=samples)
    assert (ran.summary["clean_correct"], ran.summary["per_sample"]["prediction"]) == (2, [0, -1, 0])
    assert "no_prediction" in ran.diagnostics


def test_nan_under_attack_is_a_break(bracket):
    assert bracket(Lin(after=lambda s: two_logits(s + 0 * (s - 0.1).log()))).column("regular") == [0, 0]


def test_a_tie_is_not_correct(bracket):
    ran = bracket(Lin(after=lambda s: two_logits(0 * s)))
    assert (ran.summary["clean_correct"], ran.column("regular")) == (0, [0, 0])
    assert ran.diagnostics == {"no_prediction", "chance_accuracy"}


def test_nan_everywhere_is_refused(bracket):
    assert bracket(Lin(after=lambda s: two_logits(s) * torch.nan)).refuses("NaN for every sample")


@pytest.mark.parametrize(
    ("after", "words"),
    [
        (lambda s: (two_logits(s), s), "returns a tuple"),
        (lambda s: {"logits": two_logits(s)}, "returns a dict"),
        (lambda s: two_logits(s) + 0j, "complex64"),
        (lambda s: two_logits(s).argmax(1), "int64"),
        (lambda s: s.new_ones(len(s), 2, 3), "(2, 2, 3)"),
    ],
)
def test_an_output_that_is_not_logits_is_refused(bracket, after, words):
    assert bracket(Lin(after=after)).refuses(words)


def test_zero_epsilon_is_the_clean_accuracy(audit):
    ran = audit(Lin(), LIN_SAMPLES, [0, 0, 1], "--attacks", "phase,cfgsm", "--eps", "0")
    assert (ran.code, ran.column("phase"), ran.column("regular:fgsm"), ran.summary["gradients"]) == (0, [2], [2], 0)
    assert audit(Lin(), LIN_SAMPLES, [0, 0, 1], "--eps", "0.4,0,0.1").column("phase") == [2, 2, 0]


def test_epsilon_below_the_resolution_is_not_robustness(bracket):
    ran = bracket(Lin(before=lambda z: z / 1e4), "--eps", "1e-4,1", samples=1e4 * LIN_SAMPLES)
    assert (ran.code, ran.column("regular"), ran.column("regular", "inconclusive")) == (3, [0, 3], [3, 0])
    assert ran.diagnostics == {"below_resolution"}


@pytest.mark.parametrize("attack", ["regular", "regular:fgsm"])
def test_a_break_outside_the_bound_is_not_believed(bracket, monkeypatch, attack):
    monkeypatch.setattr(Disc, "place", lambda self, offset: self.clean + 1.41 * offset)
    ran = bracket(Lin(), "--attacks", attack, "--eps", "0.27")
    assert (ran.code, ran.column(attack, "inconclusive"), ran.diagnostics) == (3, [3], {"break_not_confirmed"})


def test_a_phase_break_that_changes_the_modulus_is_not_believed(bracket, monkeypatch):
    monkeypatch.setattr(Arc, "place", lambda self, offset: self.clean * 0.45)
    ran = bracket(Lin(), "--attacks", "phase", "--eps", "0.6")
    assert (ran.code, ran.diagnostics) == (3, {"break_not_confirmed"})


def test_a_break_that_the_model_does_not_repeat_is_not_believed(bracket):
    ran = bracket(Lin(after=lambda s: two_logits(s - 0.1 * s.requires_grad)), "--eps", "0.27")
    assert (ran.code, ran.diagnostics) == (3, {"break_not_confirmed"})


def test_labels_outside_the_models_classes_are_refused(audit):
    assert audit(Lin(), LIN_SAMPLES, [1, 2, 1]).refuses("sample 1 has label 2", "0 to 1")
