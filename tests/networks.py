"""Networks whose robustness is known exactly."""

import numpy as np
import torch
from torch import nn

UNDER_TEST = None

LIN_SAMPLES = np.exp(1j * np.arange(16)).astype(np.complex64)[None].repeat(3, 0)
LIN_LABELS = np.zeros(3, np.int64)
LIN_BREAKS = {"regular": 0.3, "phase": 0.33719, "magnitude": 0.5}


class Lin(nn.Module):
    """A linear score of 0.3 on `LIN_SAMPLES`. `before` and `after` wrap it in a fault."""

    def __init__(self, before=lambda z: z, after=lambda score: torch.stack([score, -score], 1) / 2):
        super().__init__()
        self.register_buffer("direction", torch.from_numpy((0.6 + 0.8j) * LIN_SAMPLES[0]))
        self.before, self.after = before, after

    def forward(self, z):
        return self.after((self.direction.conj() * self.before(z)).real.flatten(1).mean(1) - 0.3)


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, z):
        return self.function(z)


def two_logits(score):
    """Class 0 wins while the score is positive."""
    return torch.stack([score, torch.zeros_like(score)], 1)


class Linear(nn.Module):
    def __init__(self, weight, bias):
        super().__init__()
        self.register_buffer("weight", torch.as_tensor(weight))
        self.register_buffer("bias", torch.as_tensor(bias))

    def forward(self, z):
        return (z.flatten(1) @ self.weight.conj().T).real + self.bias


def random_problem(seed, classes, scale=1.0, shape=(2, 12), count=40):
    """A linear network, and samples with exact zeros and tiny elements, most of which it gets right."""
    generator = np.random.default_rng(seed)

    def normal(*size):
        return generator.normal(size=size) + 1j * generator.normal(size=size)

    samples = normal(count, *shape) * generator.choice([0, 1e-3, 0.05, 1, 1, 1, 4], (count, *shape))
    weight = normal(classes, int(np.prod(shape))) * generator.uniform(0.3, 2, (classes, 1))
    network = Linear((weight / scale).astype(np.complex64), generator.normal(size=classes).astype(np.float32))
    samples = (samples * scale).astype(np.complex64)
    labels = network(torch.from_numpy(samples)).argmax(1).numpy()
    labels[::9] = (labels[::9] + 1) % classes
    return network, samples, labels


def exact_survivors(network, samples, labels, threat, eps):
    """The closed form, in double precision and with nothing from cvaudit: each rival's best point in turn."""
    weight, bias = network.weight.numpy().astype(complex), network.bias.numpy().astype(float)
    x = samples.reshape(len(samples), 1, -1).astype(complex)
    gradient = weight - weight[labels][:, None]
    radius, ray = abs(x), np.exp(1j * np.angle(x)) * (x != 0)
    if threat == "regular":
        z = x + eps * np.exp(1j * np.angle(gradient))
    elif threat == "phase":
        half_angle = 2 * np.arcsin(np.minimum(1, eps / (2 * np.where(radius > 0, radius, 1))))
        z = x * np.exp(1j * np.clip(np.angle(gradient * x.conj()), -half_angle, half_angle))
    else:
        z = ray * np.maximum(0, radius + eps * np.sign((gradient * x.conj()).real))
    lead = (gradient.conj() * z).real.sum(2) + bias - bias[labels][:, None]
    lead[np.arange(len(labels)), labels] = -np.inf
    return lead.max(1) < 0


def rough_problem(seed=0, count=60):
    """A small untrained network with modulus activations, and samples labelled by it."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        network = nn.Sequential(
            nn.Linear(24, 32, dtype=torch.complex64),
            Function(lambda z: (z.abs() - 0.3).relu() * z.sgn()),
            nn.Linear(32, 4, dtype=torch.complex64),
            Function(torch.abs),
        )
        samples = torch.randn(count, 24, dtype=torch.complex64)
    return network, samples.numpy(), network(samples).argmax(1).numpy()
