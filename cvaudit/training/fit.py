"""Training a reference network on samples that fit in memory."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from cvaudit.models.resnet import Architecture, ResNet

_BATCH_SIZE = 32
_PEAK_RATE = 0.01


def train(
    architecture: Architecture,
    samples: Tensor,
    labels: Tensor,
    epochs: int,
    seed: int,
    on_progress: Callable[[float], None],
) -> ResNet:
    """Adam with a one-cycle schedule, on the samples' device. `on_progress` is told of each further share."""
    with torch.random.fork_rng(devices=[]), torch.device("cpu"):
        torch.default_generator.manual_seed(seed)
        network = ResNet(architecture).to(samples.device)
        batches = [batch for _ in range(epochs) for batch in torch.randperm(len(labels)).split(_BATCH_SIZE)]
    optimizer = torch.optim.Adam(network.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, _PEAK_RATE, total_steps=len(batches))
    for batch in batches:
        optimizer.zero_grad()
        nn.functional.cross_entropy(network(samples[batch]), labels[batch]).backward()
        optimizer.step()
        schedule.step()
        on_progress(1 / len(batches))
    return network.eval()
