"""Norms over planes. In eval mode each reads one sample only.

Whitening standardises both parts and then takes out of the imaginary part what the real part explains (Cholesky's
factor, where the symmetric root is more usual). The covariance is the identity either way, but this leaves the real
part as a real network's norm has it, so that a complex network can start as a real one's twin. It is never done
in bfloat16, where a correlation can exceed 1.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

_LAYER_EPS = 1e-6
_LEAST_UNEXPLAINED = 1e-3
"""Of the imaginary part's variance. Where the parts are proportional, only rounding is left to amplify."""


class LayerNorm(nn.Module):
    """Over the channels at each position; real and imaginary parts separately."""

    def __init__(self, width: int, planes: int) -> None:
        super().__init__()
        self.width = width
        self.weight, self.bias = nn.Parameter(torch.ones(planes)), nn.Parameter(torch.zeros(planes))

    def forward(self, planes: Tensor) -> Tensor:
        return self.standardise(planes) * per_plane(self.weight) + per_plane(self.bias)

    def standardise(self, planes: Tensor) -> Tensor:
        parts = planes.movedim(1, -1).unflatten(-1, (-1, self.width))
        return functional.layer_norm(parts, (self.width,), eps=_LAYER_EPS).flatten(-2).movedim(-1, 1)


class WhiteningLayerNorm(LayerNorm):
    def __init__(self, width: int) -> None:
        super().__init__(width, 2 * width)
        self.cross = nn.Parameter(torch.zeros(2 * width))

    def forward(self, planes: Tensor) -> Tensor:
        real, imag = self.standardise(planes.to(self.weight.dtype)).chunk(2, 1)
        return _recoloured(self, real, _decorrelated(real, imag, (real * imag).mean(1, keepdim=True)))


class WhiteningBatchNorm(nn.BatchNorm2d):
    running_correlation: Tensor
    momentum: float

    def __init__(self, width: int) -> None:
        super().__init__(2 * width)
        self.cross = nn.Parameter(torch.zeros(2 * width))
        self.register_buffer("running_correlation", torch.zeros(width))

    def forward(self, planes: Tensor) -> Tensor:
        planes = planes.to(self.weight.dtype)
        statistics = self.running_mean, self.running_var
        real, imag = functional.batch_norm(planes, *statistics, None, None, self.training, self.momentum).chunk(2, 1)
        correlation = self.running_correlation
        if self.training:
            correlation = (real * imag).mean((0, 2, 3))
            self.running_correlation.lerp_(correlation.detach(), self.momentum)
        return _recoloured(self, real, _decorrelated(real, imag, per_plane(correlation)))


def per_plane(values: Tensor) -> Tensor:
    return values[:, None, None]


def _decorrelated(real: Tensor, imag: Tensor, correlation: Tensor) -> Tensor:
    return (imag - correlation * real) * (1 - correlation.square() + _LEAST_UNEXPLAINED).rsqrt()


def _recoloured(norm: WhiteningBatchNorm | WhiteningLayerNorm, real: Tensor, imag: Tensor) -> Tensor:
    """A learned 2x2 matrix and a complex bias for each channel."""
    straight, swapped = torch.cat([real, imag], 1), torch.cat([imag, real], 1)
    return straight * per_plane(norm.weight) + swapped * per_plane(norm.cross) + per_plane(norm.bias)
