"""Small networks that are harder to attack than a ResNet with ReLUs, and how to train them.

The `sar_` networks take 1x64x64 radar patches in 8 classes, the `uwb_` ones 1x128 impulse responses in 3.
"""

from itertools import pairwise

import h5py
import numpy as np
import torch
from safetensors.torch import save_file
from torch import nn

C64 = torch.complex64


class Apply(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, z):
        return self.function(z)


class ModReLU(nn.Module):
    def __init__(self, channels, axes):
        super().__init__()
        self.bias = nn.Parameter(torch.full((channels, *[1] * axes), -0.2))

    def forward(self, z):
        return (z.abs() + self.bias).relu() * z.sgn()


class PowerNorm(nn.Module):
    """Divides each channel by its running mean modulus."""

    def __init__(self, channels, axes):
        super().__init__()
        self.register_buffer("scale", torch.ones(channels, *[1] * axes))

    def forward(self, z):
        if not self.training:
            return z / self.scale
        scale = z.abs().transpose(0, 1).flatten(1).mean(1).view_as(self.scale) + 1e-5
        self.scale.lerp_(scale.detach(), 0.1)
        return z / scale


def split_relu(_channels, _axes):
    return Apply(lambda z: torch.complex(z.real.relu(), z.imag.relu()))


def cardioid(_channels, _axes):
    return Apply(lambda z: 0.5 * (1 + z.sgn().real) * z)


def z_relu(_channels, _axes):
    return Apply(lambda z: z * ((z.real > 0) & (z.imag > 0)))


def complex_trunk(scale, widths, axes, activation):
    conv = (nn.Conv1d, nn.Conv2d)[axes - 1]
    layers = [Apply(lambda z: z / scale)]
    for inputs, outputs in pairwise((1, *widths)):
        size = 5 if inputs == 1 or axes == 1 else 3
        layers += [conv(inputs, outputs, size, 2, size // 2, bias=False, dtype=C64)]
        layers += [PowerNorm(outputs, axes), activation(outputs, axes)]
    return layers


def sar_modrelu():
    """modReLU activations; the pooled moduli feed a real layer."""
    trunk = complex_trunk(256, (8, 12, 24), 2, ModReLU)
    return nn.Sequential(*trunk, Apply(lambda z: z.abs().mean((2, 3))), nn.Linear(24, 8))


def sar_cardioid():
    """Cardioid activations; the logits are the moduli of a complex layer."""
    trunk = complex_trunk(256, (8, 12, 24), 2, cardioid)
    return nn.Sequential(*trunk, Apply(lambda z: z.mean((2, 3))), nn.Linear(24, 8, dtype=C64), Apply(torch.abs))


def sar_polar():
    """A real network with max pooling on log-magnitude and phase."""
    layers = [Apply(lambda z: torch.cat([z.abs().log1p(), z.angle()], 1))]
    for inputs, outputs, stride in ((2, 12, 2), (12, 24, 1), (24, 32, 1)):
        layers += [nn.Conv2d(inputs, outputs, 3, stride, 1), nn.BatchNorm2d(outputs), nn.ReLU(), nn.MaxPool2d(2)]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(32, 8))


def uwb(activation):
    trunk = complex_trunk(4096, (12, 16, 24), 1, activation)
    return nn.Sequential(*trunk, nn.Flatten(), nn.Linear(384, 3, dtype=C64), Apply(torch.abs))


def uwb_crelu():
    return uwb(split_relu)


def uwb_modrelu():
    return uwb(ModReLU)


def uwb_zrelu():
    """zReLU is discontinuous: its gradient misses the jumps."""
    return uwb(z_relu)


def uwb_real():
    """A real network with max pooling on I and Q, each sample scaled by its own peak."""
    layers = [Apply(lambda z: torch.cat([z.real, z.imag], 1) / z.abs().amax(2, keepdim=True))]
    for inputs, outputs in ((2, 16), (16, 32), (32, 32)):
        layers += [nn.Conv1d(inputs, outputs, 5, 1, 2), nn.BatchNorm1d(outputs), nn.GELU(), nn.MaxPool1d(2)]
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(512, 3))


def read(path):
    if path.endswith(".npz"):
        with np.load(path) as arrays:
            return torch.from_numpy(arrays["x"]), torch.from_numpy(arrays["y"])
    with h5py.File(path) as file:
        return torch.from_numpy(file["images"][:]), torch.from_numpy(file["labels"][:])


def train(build, data, out, epochs=12, batch_size=64):
    torch.manual_seed(0)
    model = build()
    clean, labels = read(data)
    optimizer = torch.optim.Adam(model.parameters())
    steps = epochs * -(-len(labels) // batch_size)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 1e-2, total_steps=steps)
    for _ in range(epochs):
        for batch in torch.randperm(len(labels)).split(batch_size):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(clean[batch]), labels[batch]).backward()
            optimizer.step()
            schedule.step()
    save_file({key: weight.contiguous() for key, weight in model.state_dict().items()}, out)
