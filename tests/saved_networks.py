"""Small networks, written as their owners would, for the tests of checkpoints."""

import numpy as np
import torch
from torch import nn


class Net(nn.Module):
    """Its batch norm and dropout make it another function in training mode."""

    def __init__(self, width, classes=3, dtype=torch.complex64, activation=nn.Tanh):
        super().__init__()
        self.conv = nn.Conv1d(1, width, 3, dtype=dtype)
        self.norm = nn.BatchNorm1d(width)
        self.activation = activation()
        self.dropout = nn.Dropout(0.5)
        self.head = nn.Linear(width * 6, classes)

    def forward(self, z):
        return self.head(self.dropout(self.activation(self.norm(self.conv(z).abs()))).flatten(1))


class Rigid(Net):
    """A trace builds its batch size in."""

    def forward(self, z):
        return super().forward(z.reshape(int(z.shape[0]), 1, 8))


class OwnNorm(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("running_mean", torch.zeros(8))

    def forward(self, z):
        x = z.abs().flatten(1)
        if self.training:
            self.running_mean.copy_(0.9 * self.running_mean + 0.1 * x.mean(0))
        return x - (x.mean(0) if self.training else self.running_mean)


def problem(build, shape=(1, 8), count=12, form=lambda z: z):
    """Returns a network in eval mode, and saves samples that it classifies correctly as `data.npz`."""
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        torch.manual_seed(0)
        network, samples = build(), torch.randn(count, *shape, dtype=torch.complex64)
        for _ in range(20):
            network(form(1.3 * samples + 0.1))  # gives norms their statistics
        np.savez("data.npz", x=samples.numpy(), y=network.eval()(form(samples)).argmax(1).numpy())
    return network
