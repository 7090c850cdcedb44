"""The attack that adversarial training learns from: the paper's IFGSM, in any threat model."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

from cvaudit.attacks.loop import Climb
from cvaudit.attacks.paper import Method, SignAscent
from cvaudit.config.training import Adversary
from cvaudit.lowering.affine import Window
from cvaudit.lowering.convolution import Convolution
from cvaudit.models.classifier import Classifier, Function, Workload
from cvaudit.models.networks.convolutions import Conv
from cvaudit.models.networks.network import Network
from cvaudit.threats import THREATS, Geometry


def attacked(network: Function, clean: Tensor, labels: Tensor, adversary: Adversary, steps: int, seed: int) -> Tensor:
    """`clean` is complex, shaped (samples, channels, *space). As in any attack, a sample stops once misclassified."""
    flat, rows = clean.flatten(1), torch.arange(len(clean), device=clean.device)
    threat = THREATS[adversary.threat].on(Geometry.of(clean.shape[1:], range(1, clean.ndim - 1)))
    region = threat.around(flat, flat.real.new_full((len(flat), 1), adversary.eps))
    generator = torch.Generator(clean.device).manual_seed(seed)
    start = region.sample(torch.rand(len(flat), 2, flat.shape[1], generator=generator, device=clean.device))
    classifier = Classifier(lambda points: network(points.view(-1, *clean.shape[1:])), Workload(len(clean)))
    method = Method(steps, alpha=min(1.25, 2.5 / steps), beta=0, random_start=True)  # enough to cross the region
    climb, active = Climb(classifier, region, labels, start, SignAscent(method, momentum=flat[:0])), rows
    for _ in range(steps):  # `finish` would also judge the last iterate, which training does anyway
        if len(active):
            active = active[climb.advance(active)]
    return climb.ascent(rows).point.view_as(clean)


@contextmanager
def steering(network: Network) -> Iterator[None]:
    """In eval mode, and with a lowered first layer, whose input gradient otherwise costs as much as all the rest."""
    conv = network.eval().stem.conv
    assert isinstance(conv, Conv)
    with torch.no_grad():
        weight, bias = conv.for_planes()
        network.stem.conv = Convolution(
            weight.detach(), bias, Window(conv.kernel_size, conv.stride, conv.padding, (1, 1), 1)
        )
    try:
        yield
    finally:
        network.stem.conv = conv
