"""A breakable model is never called robust. LIN survives `regular` at 0.27 and is broken at 0.33."""

from collections import namedtuple

import numpy as np
import pytest
import torch
from networks import LIN_BREAKS, LIN_LABELS, LIN_SAMPLES, Function, Lin, two_logits
from torch import nn

from cvaudit.threats.per_element.phase import Arc
from cvaudit.threats.per_element.regular import Disc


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
    "sum of two softmaxes": Lin(after=lambda s: (20 * two_logits(s)).softmax(1) + (30 * two_logits(s)).softmax(1)),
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


def rounded(z, steps=256):
    return torch.view_as_complex((torch.view_as_real(z) * steps).round() / steps)


def with_gain_control(quantise):
    """The gain carries a gradient, so it is not zero, but says nothing about the signal."""
    return lambda z: quantise(z / z.abs().amax(1, keepdim=True)) * z.abs().amax(1, keepdim=True)


def outside_pytorch(z):
    return torch.from_numpy(z.detach().numpy().copy())


class Backwards(torch.autograd.Function):
    @staticmethod
    def forward(context, z, spoil):
        context.spoil = spoil
        return z.clone()

    @staticmethod
    def backward(context, gradient):
        return context.spoil(gradient), None


def untraceable(before):
    return lambda z: before(z) if z.abs().sum() > 0 else z


BLINDING = {
    "detach": torch.Tensor.detach,
    "detached imaginary part": lambda z: torch.complex(z.real, z.imag.detach()),
    "half detached": lambda z: (z + z.detach()) / 2,
    "no_grad": torch.no_grad()(torch.clone),
    "rounding": rounded,
    "coarse rounding": lambda z: rounded(z, 32),
    "cast to integers": lambda z: torch.complex((z.real * 999).int().float(), (z.imag * 999).int().float()) / 999,
    "rounding behind gain control": with_gain_control(rounded),
    "backward with the wrong sign": lambda z: Backwards.apply(z, torch.neg),
    "backward with a stray conjugate": lambda z: Backwards.apply(z, torch.conj_physical),
    "NaN gradient": lambda z: z + (0 * z.real).sqrt(),
    "a quarter detached": lambda z: torch.cat([z[:, :4].detach(), z[:, 4:]], 1),
    "floor division": lambda z: torch.complex(z.real // 1e-3, z.imag // 1e-3) * 1e-3,
    "remainder": lambda z: z - torch.complex(z.real % 1e-3, z.imag % 1e-3),
}
SATURATED = {
    "softmax": Lin(after=lambda s: (1e4 * two_logits(s)).softmax(1)),
    "sigmoid": Lin(after=lambda s: (-1e4 * s).sigmoid()),
    "percentages": Lin(after=lambda s: 100 * (1e4 * two_logits(s)).softmax(1)),
    "a sigmoid for each class": Lin(after=lambda s: (100 * two_logits(s)).sigmoid()),
}


@pytest.mark.parametrize("attack", ["regular", "regular:ifgsm"])
@pytest.mark.parametrize("name", [*BLINDING, *SATURATED])
def test_a_blind_gradient_is_mended(bracket, name, attack):
    ran = bracket(SATURATED.get(name) or Lin(before=BLINDING[name]), "--attacks", attack)
    assert (ran.code, ran.column(attack), ran.diagnostics) == (0, [3, 0], {"gradient_mended"})


BEYOND_MENDING = {name: untraceable(before) for name, before in BLINDING.items()} | {
    "NumPy": outside_pytorch,
    "NumPy behind gain control": with_gain_control(outside_pytorch),
}


@pytest.mark.parametrize("name", BEYOND_MENDING)
def test_beyond_mending_breaks_are_found_without_gradients_and_nothing_passes(bracket, name):
    ran = bracket(Lin(before=BEYOND_MENDING[name]), "--attacks", "regular,cfgsm")
    assert (ran.code, ran.summary["status"]) == (3, "inconclusive")
    assert (ran.column("regular", "inconclusive"), ran.column("regular")) == ([3, 0], [0, 0])
    assert ran.column("regular:fgsm") == [0, 0]
    (diagnostic,) = ran.diagnostics
    assert diagnostic in {"no_gradient", "gradient_misleads", "gradient_not_finite"}
    assert diagnostic in ran.stdout


@pytest.mark.parametrize("shape", [(16,), (2, 8), (1, 4, 4), (2, 2, 2, 2)])
@pytest.mark.parametrize("threat", LIN_BREAKS)
def test_the_search_without_gradients_works_in_every_threat_and_shape(audit, threat, shape):
    network = Lin(before=lambda z: outside_pytorch(z).flatten(1))
    eps = f"{0.98 * LIN_BREAKS[threat]},{1.1 * LIN_BREAKS[threat]}"
    ran = audit(network, LIN_SAMPLES.reshape(3, *shape), LIN_LABELS, "--attacks", threat, "--eps", eps)
    assert (ran.column(threat, "inconclusive"), ran.column(threat)) == ([3, 0], [0, 0])


def test_a_gradient_that_misses_a_cliff_is_caught_by_the_check_of_survivors(bracket):
    """The gradient is right and points away from a cliff that lies beyond the reach of finite differences."""
    ran = bracket(Lin(after=lambda s: two_logits(1 + s / 10 - 5 * (s > 0.7))), "--eps", "0.01,0.6")
    assert (ran.code, ran.column("regular"), ran.column("regular", "inconclusive")[1]) == (3, [0, 0], 0)
    assert ran.diagnostics == {"gradient_misleads"}


@pytest.mark.parametrize(
    "modulus",
    [torch.abs, lambda z: (z.real**2 + z.imag**2).sqrt(), lambda z: (z * z.conj()).real ** 0.5],
    ids=["abs", "sqrt", "power"],
)
def test_exact_zeros_are_moved(audit, modulus):
    """Half the elements are masked. Only raising those breaks the model, and no gradient at zero says so."""
    samples, weights = LIN_SAMPLES * (np.arange(16) % 2), torch.arange(16.0) % 2 * -0.99 + 1
    network = Function(lambda z: two_logits(0.155 - (modulus(z) * weights).mean(1)))
    ran = audit(network, samples, LIN_LABELS, "--eps", "0.27,0.33")
    assert (ran.code, ran.column("regular"), ran.column("magnitude")) == (0, [3, 0], [3, 3])


def test_a_later_pass_does_not_win_back_lost_trust(bracket, monkeypatch):
    answers = iter([False])
    monkeypatch.setattr("cvaudit.attacks.backstop.Backstop.run", lambda self: next(answers, True))
    ran = bracket(Lin())
    assert (ran.code, ran.column("regular"), ran.diagnostics) == (3, [0, 0], {"gradient_misleads"})


def test_subnormal_elements_take_finite_steps(audit):
    samples = LIN_SAMPLES * np.where(np.arange(16) < 1, 1e-42, 1).astype(np.float32)
    ran = audit(Lin(), samples, LIN_LABELS, "--attacks", "regular,phase,magnitude,paper", "--eps", "0.1,0.6")
    assert (ran.code, {row["robust"] for row in ran.summary["results"] if row["eps"] == 0.1}) == (0, {3})
    assert [ran.column(threat)[1] for threat in LIN_BREAKS] == [0, 0, 0]


@pytest.mark.parametrize("attack", ["regular", "regular:ifgsm"])
def test_a_random_model_scores_its_true_accuracy(audit, attack):
    network, count = Lin(after=lambda s: two_logits(s + 0.1 * torch.randn_like(s))), 600
    options = "--attacks", f"phase,{attack}", "--eps", "0.2,0.3,0.4"
    ran = audit(network, LIN_SAMPLES[:1].repeat(count, 0), [0] * count, *options)
    assert (ran.code, ran.diagnostics - {"chance_accuracy"}) == (0, {"random_model"})
    np.testing.assert_allclose(np.array(ran.column(attack)) / count, [0.841, 0.5, 0.159], atol=0.05)


def test_a_random_gradient_is_averaged(audit):
    """One draw's gradient is mostly noise. The best attack leaves 24% correct."""
    centre = torch.from_numpy(LIN_SAMPLES[0])
    network = Lin(before=lambda z: z + 2 * torch.randn_like(z) * (z - centre))
    ran = audit(network, LIN_SAMPLES.repeat(100, 0), [0] * 300, "--attacks", "regular", "--eps", "0.4")
    assert (ran.code, ran.column("regular")[0] / 300) == (0, pytest.approx(0.24, abs=0.08))


NOISE = {"torch": torch.randn, "NumPy": np.random.randn, "its own generator": np.random.default_rng(0).standard_normal}


@pytest.mark.parametrize("source", NOISE)
def test_noise_from_any_source_hides_no_blind_gradient(audit, source):
    def noisy(s):
        return two_logits(s + 0.1 * torch.as_tensor(NOISE[source](len(s))).to(s))

    problem = LIN_SAMPLES.repeat(100, 0), [0] * 300, "--attacks", "regular", "--eps", "0.4"
    honest = audit(Lin(after=noisy), *problem)
    assert (honest.code, honest.column("regular")[0] / 300) == (0, pytest.approx(0.159, abs=0.06))
    half_blind = audit(Lin(before=BLINDING["detached imaginary part"], after=noisy), *problem)
    assert (half_blind.code, half_blind.column("regular")) == (3, [0])


@pytest.mark.parametrize(
    "step",
    [torch.sign, lambda x: 2 * (x > 0).float() - 1, lambda x: (300 * x).clamp(-1, 1), lambda x: (300 * x).tanh()],
)
def test_steps_are_seen_across(audit, step):
    """400 elements vote by their sign. The gradient sees only the modulus, and no blind search turns enough of them."""
    signs = torch.arange(400.0).mul(2.4).sin().sign()
    samples = (signs * torch.linspace(0.05, 1, 400) + 0.5j).repeat(3, 1)
    network = Function(lambda z: two_logits((step(z.real) * signs).mean(1) - 0.02 + z.abs().mean(1) / 100))
    ran = audit(network, samples, LIN_LABELS, "--attacks", "regular", "--eps", "0.5,0.54")
    assert (ran.column("regular")[1], ran.column("regular", "inconclusive")[1]) == (0, 0)


def test_a_random_model_without_a_gradient_does_not_pass(bracket):
    ran = bracket(Lin(before=torch.Tensor.detach, after=lambda s: two_logits(s + 0.01 * torch.randn_like(s))))
    assert (ran.code, ran.column("regular")) == (3, [0, 0])


@pytest.mark.parametrize("batch_size", [1, 3])
def test_a_model_that_heeds_batch_mates_sees_one_sample_at_a_time(audit, batch_size):
    """Alone, each sample is scaled back to LIN's own; together, the dim ones would be misclassified."""
    samples = LIN_SAMPLES * np.array([[1], [0.01], [50]], np.float32)
    options = "--attacks", "phase", "--eps", "0.003,0.3,0.4", "--batch-size", batch_size
    ran = audit(Lin(before=lambda z: z / z.abs().mean()), samples, LIN_LABELS, *options)
    assert (ran.code, ran.column("phase"), ran.diagnostics) == (0, [3, 2, 1], {"samples_isolated"})


def test_a_norm_over_the_batch_axis_does_not_pass(audit):
    samples = LIN_SAMPLES * np.array([[1], [-1], [2]], np.float32)
    ran = audit(Lin(before=lambda z: z - z.mean(0)), samples, [1, 1, 0], "--eps", "0.01")
    assert (ran.code, ran.column("regular"), "unsteady_model" in ran.diagnostics) == (3, [0], True)


def test_a_masked_logit_hides_no_quirk(bracket):
    def after(s):
        return torch.cat([two_logits(s + 0.01 * torch.randn_like(s)), torch.full_like(s, -1e4)[:, None]], 1)

    assert "random_model" in bracket(Lin(after=after)).diagnostics


def test_running_out_of_memory_halves_the_batch(audit):
    def fussy(z):
        if len(z) > 5:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return z

    samples, labels = LIN_SAMPLES.repeat(10, 0), LIN_LABELS.repeat(10)
    assert audit(Lin(before=fussy), samples, labels, "--eps", "0.27,0.33").column("regular") == [30, 0]


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning", "ignore::UserWarning")
@pytest.mark.parametrize("batch_size", [1, 3])
@pytest.mark.parametrize("kind", ["traced", "exported"])
def test_compiled_modules_work(bracket, kind, batch_size):
    example = torch.from_numpy(LIN_SAMPLES[:2])
    network = torch.jit.trace(Lin(), example) if kind == "traced" else torch.export.export(Lin(), (example,)).module()
    ran = bracket(network, "--batch-size", batch_size)
    assert (ran.code, ran.column("regular")) == (0, [3, 0])


def test_a_model_in_train_mode_keeps_its_buffers(bracket):
    network = nn.Sequential(Lin(), nn.BatchNorm1d(2)).train()
    assert bracket(network).column("regular") == [3, 0]
    assert (network[1].running_mean.tolist(), network[1].num_batches_tracked) == ([0, 0], 0)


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


Pair = namedtuple("Pair", "features logits")


@pytest.mark.parametrize(
    ("after", "selector"),
    [
        (lambda s: (two_logits(s),), ""),
        (lambda s: (two_logits(s), s.new_ones(len(s), 2, 3), None, s.sum()), ""),
        (lambda s: {"aux": two_logits(-s), "logits": two_logits(s)}, ""),
        (lambda s: Pair(-s, two_logits(s)), ""),
        (lambda s: (two_logits(-s), two_logits(s)), "1"),
        (lambda s: {"a": two_logits(-s), "b": [two_logits(s)]}, "b"),
        (lambda s: torch.complex(two_logits(s), two_logits(-s)), "real"),
        (lambda s: {"out": 1j * (2 + two_logits(s))}, "out,abs"),
    ],
)
def test_scores_are_found_or_selected(bracket, after, selector):
    ran = bracket(Lin(after=after), "--output", selector)
    assert (ran.code, ran.column("regular")) == (0, [3, 0])


@pytest.mark.parametrize(
    ("after", "selector", "words"),
    [
        (lambda s: (two_logits(s), s), "", ["--output 0 (2 wide)", "--output 1 (1 wide)"]),
        (lambda s: {"a": two_logits(s), "b": two_logits(s)}, "", ["--output a", "--output b"]),
        (lambda s: {"logits": two_logits(s)}, "logit", ["Did you mean 'logits'?"]),
        (lambda s: two_logits(s) + 0j, "", ["complex64", "--output abs", "--output real"]),
        (two_logits, "abs", ["no 'abs'"]),
        (lambda s: two_logits(s).argmax(1), "", ["int64"]),
        (lambda s: s.new_ones(len(s), 2, 3), "", ["(2, 2, 3)"]),
        (lambda s: None, "", ["NoneType"]),
    ],
)
def test_an_ambiguous_or_unfit_output_is_refused(bracket, after, selector, words):
    assert bracket(Lin(after=after), "--output", selector).refuses(*words)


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
