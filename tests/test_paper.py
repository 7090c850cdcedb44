"""The twelve attacks against a plain transcription of the paper, one sample and one element at a time."""

from cmath import exp, phase, rect
from math import asin, cos, pi, sqrt

import numpy as np
import pytest
import torch
from networks import LIN_LABELS, LIN_SAMPLES, Lin, rough_problem

from cvaudit.attacks.paper import PaperAttacks, paper_methods
from cvaudit.attacks.targets import Targets
from cvaudit.choices import THREAT_NAMES
from cvaudit.models.classifier import Classifier, Workload
from cvaudit.threats import THREATS


def sign(value):
    return value / abs(value) if value else 0


def half_angle(x, eps):
    return 2 * asin(min(1, eps / (2 * abs(x))))


def start(threat, x, eps, u, v):
    if threat == "regular":
        return x + rect(eps * sqrt(u), 2 * pi * v)
    if threat == "phase":
        return x and x * exp(1j * (2 * u - 1) * half_angle(x, eps))
    low = max(0, abs(x) - eps)
    return sign(x) * (low + u * (abs(x) + eps - low))


def step(threat, x, z, g, alpha, eps):
    if threat == "regular":
        delta = z + alpha * sign(g) - x  # Eq. 15
        return x + sign(delta) * min(abs(delta), eps)
    if threat == "magnitude":
        radius = max(0, abs(z) + alpha * sign((g * x.conjugate()).real))  # Eq. 45
        return sign(x) * min(max(radius, abs(x) - eps), abs(x) + eps)
    if x == 0:
        return 0
    if 2 * abs(z) > alpha:
        z = z * exp(1j * sign((g * z.conjugate()).imag) * half_angle(z, alpha))  # Eq. 42
    elif (g * z.conjugate()).real >= 0:
        z = sign(z + g) * abs(z)  # Eq. 30
    else:
        z = z - 2 * abs(z) * cos(phase(g) - phase(z)) * sign(g)  # Eq. 31, 32
    return x * exp(1j * np.clip(phase(z / x), -half_angle(x, eps), half_angle(x, eps)))


def transcription(network, clean, label, threat, method, eps, uniform):
    steps, alpha = (10, eps / 4) if method in ("ifgsm", "mifgsm") else (1, eps)
    beta = 1 if method == "mifgsm" else 0
    z = clean if method == "fgsm" else [start(threat, x, eps, u, v) for x, u, v in zip(clean, *uniform, strict=True)]
    momentum = np.zeros(len(clean), complex)
    for t in range(steps + 1):
        point = torch.tensor([z], dtype=torch.complex128, requires_grad=True)
        logits = network(point)
        if logits.argmax() != label or t == steps:
            break
        (gradient,) = torch.autograd.grad(torch.nn.functional.cross_entropy(logits, torch.tensor([label])), point)
        derivative = gradient[0].numpy() / 2  # Eq. 10
        momentum += beta * np.array([sign(g) for g in derivative])  # Eq. 14
        z = [step(threat, *element, alpha, eps) for element in zip(clean, z, derivative + momentum, strict=True)]
    return z, bool(logits.argmax() != label)


@pytest.mark.parametrize("method", ["fgsm", "ffgsm", "ifgsm", "mifgsm"])
@pytest.mark.parametrize("threat", THREAT_NAMES)
def test_step_for_step(threat, method):
    network, samples, _ = rough_problem(count=24)
    for parameter in network.parameters():
        parameter.data = parameter.data.cdouble()
    # Zeros, and elements small enough for Eq. 30 and 31 to apply at a quarter of eps.
    clean = torch.from_numpy(samples).cdouble() * torch.tensor([0, 0.003, 0.01, 0.05, 1, 2]).repeat(4)
    labels, eps = network(clean).argmax(1), 0.08
    targets = Targets(clean, labels, torch.arange(24), seed=0)

    ascent = PaperAttacks(Classifier(network, Workload(7)), targets).run(
        THREATS[threat], paper_methods(10, 0.25, 1)[method], eps
    )

    draws = targets.uniform(["paper"] * 24).tolist()
    points, broken = zip(
        *(
            transcription(network, x, label, threat, method, eps, uniform)
            for x, label, uniform in zip(clean.tolist(), labels.tolist(), draws, strict=True)
        ),
        strict=True,
    )
    assert 0 < sum(broken) < 24
    assert ascent.broken.tolist() == list(broken)
    np.testing.assert_allclose(ascent.point.numpy(), points, atol=1e-9)


def test_names_in_any_case_mean_the_same_attacks(audit):
    ran = audit(Lin(), LIN_SAMPLES, LIN_LABELS, "--attacks", "CFGSM, pMiFgsm,regular:fgsm,paper", "--eps", "0.6")
    attacks = [(row["attack"], row["threat"]) for row in ran.summary["results"]]
    assert attacks[:2] == [("regular:fgsm", "regular"), ("phase:mifgsm", "phase")]
    assert len(attacks) == len(set(attacks)) == 12


def test_a_confident_model_does_not_blind_cross_entropy(audit):
    network = Lin(after=lambda score: 1000 * torch.stack([score, -score], 1))
    ran = audit(network, LIN_SAMPLES, LIN_LABELS, "--attacks", "cfgsm", "--eps", "0.27,0.33")
    assert (ran.code, ran.column("regular:fgsm")) == (0, [3, 0])


def test_steps_and_alpha_are_settable(audit):
    def robust(*options):
        ran = audit(Lin(), LIN_SAMPLES, LIN_LABELS, "--attacks", "cifgsm", "--eps", "0.6", *options)
        return ran.column("regular:ifgsm")

    assert (robust(), robust("--steps", 2, "--alpha", 0.01), robust("--steps", 2, "--alpha", 1)) == ([0], [3], [0])
