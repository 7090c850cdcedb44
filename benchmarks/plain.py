"""The baselines, as anyone would write them: every step at every epsilon, through eager autograd.

    python benchmarks/plain.py sweep|paper|torchattacks-pgd|torchattacks-apgd CHECKPOINT --model … --data … --eps …

Prints survivors, gradients and the seconds spent attacking, as JSON.
"""

import argparse
import json
import time
from pathlib import Path

import torch
import zoo
from torch import nn

from cvaudit.config.model import ModelOptions
from cvaudit.models.loading import load_model


def half_angle(clean, chord):
    return 2 * (chord / (2 * clean.abs())).clamp(max=1).asin()


def unit(angle):
    return torch.complex(angle.cos(), angle.sin())


def nearest(threat, clean, z, eps):
    if threat == "regular":
        return clean + (z - clean).sgn() * (z - clean).abs().clamp(max=eps)
    seen = z * clean.sgn().conj()
    if threat == "phase":
        return clean * unit(seen.angle().clamp(-half_angle(clean, eps), half_angle(clean, eps)))
    return clean.sgn() * seen.real.clamp(clean.abs() - eps, clean.abs() + eps).relu()


def stepped(threat, z, gradient, size):
    if threat == "regular":
        return z + size * gradient.sgn()
    seen = gradient * z.conj()
    if threat == "phase":
        return z * unit(seen.imag.sign() * half_angle(z, size))
    return z + size * seen.real.sign() * z.sgn()


def ascend(model, clean, labels, threat, eps, steps, size, beta=0, at_random=True):
    z = nearest(threat, clean, clean + at_random * eps * torch.randn_like(clean), eps)
    momentum = torch.zeros_like(clean)
    for _ in range(steps):
        loss = nn.functional.cross_entropy(model(z.requires_grad_()), labels, reduction="sum")
        (gradient,) = torch.autograd.grad(loss, z)
        if beta:
            momentum += beta * gradient.sgn()
            gradient = gradient + momentum
        z = nearest(threat, clean, stepped(threat, z.detach(), gradient, size * eps), eps)
    return z


def sweep(model, clean, labels, threat, eps, steps):
    yield ascend(model, clean, labels, threat, eps, steps, 1 / 4)


def paper(model, clean, labels, threat, eps, _steps):
    for method in ((1, 1, 0, False), (1, 1), (10, 1 / 4), (10, 1 / 4, 1)):
        yield ascend(model, clean, labels, threat, eps, *method)


class Turned(nn.Module):
    """The phase threat as a box: z = x exp(i (2u - 1) h), with u in [0, 1]."""

    def __init__(self, model, clean, eps):
        super().__init__()
        self.model, self.clean, self.half_angle = model, clean, half_angle(clean, eps)

    def point(self, u):
        return self.clean * unit((2 * u.view(self.clean.shape) - 1) * self.half_angle)

    def forward(self, u):
        return self.model(self.point(u))


def with_torchattacks(run):
    def attack(model, clean, labels, _threat, eps, steps):
        import torchattacks

        turned = Turned(model, clean, eps).eval()
        middle = torch.full_like(clean.real, 0.5).view(len(clean), 1, 1, -1)
        yield turned.point(run(torchattacks, turned, steps)(middle, labels))

    return attack


def apgd(library, model, steps):
    # Its usual entry drops samples from the batch, which would part them from their clean values.
    attack = library.APGD(model, eps=0.5, steps=steps)
    return lambda u, labels: attack.attack_single_run(u, labels)[3]


ATTACKS = {
    "sweep": sweep,
    "paper": paper,
    "torchattacks-pgd": with_torchattacks(lambda library, model, steps: library.PGD(model, 0.5, 0.125, steps)),
    "torchattacks-apgd": with_torchattacks(apgd),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("attack", choices=ATTACKS)
    parser.add_argument("checkpoint", type=Path)
    for name in ("--model", "--data", "--eps"):
        parser.add_argument(name, required=True)
    parser.add_argument("--threats", default="regular,phase,magnitude")
    parser.add_argument("--steps", type=int, default=40)
    parser.add_argument("--batch-size", type=int, default=64)
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()

    torch.manual_seed(0)
    model = load_model(ModelOptions(checkpoint=options.checkpoint, model=options.model)).network.to(options.device)
    clean, labels = (tensor.to(options.device) for tensor in zoo.read(options.data))
    correct = torch.cat([model(batch).argmax(1) for batch in clean.split(options.batch_size)]) == labels
    batches = list(zip(*(tensor[correct].split(options.batch_size) for tensor in (clean, labels)), strict=True))
    gradients = []
    model.register_forward_hook(lambda _module, _inputs, output: gradients.append(len(output) * output.requires_grad))

    start = time.perf_counter()
    survivors = sum(
        int((model(point.detach()).argmax(1) == y).sum())
        for threat in options.threats.split(",")
        for eps in options.eps.split(",")
        for x, y in batches
        for point in ATTACKS[options.attack](model, x, y, threat, float(eps), options.steps)
    )
    print(json.dumps({"survivors": survivors, "gradients": sum(gradients), "seconds": time.perf_counter() - start}))


if __name__ == "__main__":
    main()
