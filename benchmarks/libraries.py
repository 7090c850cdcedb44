"""Networks built from other people's layers: `pip install --no-deps torchcvnn complexPyTorch complextorch`.

Each is put together as its library's examples are. Inputs and classes are those of zoo.py.
"""

from itertools import pairwise

import torch
from torch import nn
from zoo import C64, Apply


def sar_torchcvnn():
    """Whitening norms and modReLU."""
    import torchcvnn.nn as c

    layers = [Apply(lambda z: z / 256)]
    for inputs, outputs in pairwise((1, 16, 32, 32, 64)):
        layers += [nn.Conv2d(inputs, outputs, 3, 2, 1, dtype=C64), c.BatchNorm2d(outputs), c.modReLU()]
    return nn.Sequential(*layers, c.Mod(), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, 8))


def sar_complexpytorch():
    """Four real convolutions for each complex one, and pooling by the largest modulus."""
    from complexPyTorch import complexLayers as c

    layers = [Apply(lambda z: z / 256)]
    for inputs, outputs, stride in ((1, 12, 2), (12, 24, 1), (24, 32, 1)):
        layers += [c.ComplexConv2d(inputs, outputs, 3, stride, 1), c.ComplexBatchNorm2d(outputs)]
        layers += [c.ComplexReLU(), c.ComplexMaxPool2d(2, 2)]
    return nn.Sequential(*layers, Apply(lambda z: z.mean((2, 3))), c.ComplexLinear(32, 8), Apply(torch.abs))


def sar_complextorch():
    """Whitening norms, cardioids and average pooling."""
    import complextorch.nn as c

    layers = [Apply(lambda z: z / 256)]
    for inputs, outputs, stride in ((1, 16, 2), (16, 32, 1), (32, 48, 1)):
        layers += [c.Conv2d(inputs, outputs, 3, stride, 1), c.BatchNorm2d(outputs), c.CVCardiod(), c.AvgPool2d(2)]
    return nn.Sequential(*layers, c.AdaptiveAvgPool2d(1), nn.Flatten(), c.Linear(48, 8), Apply(torch.abs))


def uwb_torchcvnn():
    import torchcvnn.nn as c

    layers = [Apply(lambda z: z / 4096)]
    for inputs, outputs in pairwise((1, 16, 32, 32)):
        layers += [nn.Conv1d(inputs, outputs, 5, 2, 2, dtype=C64), c.BatchNorm1d(outputs), c.CReLU()]
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(512, 3, dtype=C64), c.Mod())


def uwb_complextorch():
    """Pooling by the largest modulus is discontinuous: its gradient misses the jumps."""
    import complextorch.nn as c

    layers = [Apply(lambda z: z / 4096)]
    for inputs, outputs in pairwise((1, 16, 32, 32)):
        layers += [
            c.Conv1d(inputs, outputs, 5, 1, 2),
            c.BatchNorm1d(outputs),
            c.CReLU(inplace=False),
            c.MagMaxPool1d(2),
        ]
    return nn.Sequential(*layers, nn.Flatten(), c.Linear(512, 3), Apply(torch.abs))
