"""The paper's architectures at full size, real and complex, for 1 or 2 complex channels. They are not trained."""

from functools import partial

import torch
from torch import nn
from zoo import C64, Apply


class Parts(nn.Module):
    """A real layer on the real part, and another on the imaginary part."""

    def __init__(self, make):
        super().__init__()
        self.re, self.im = make(), make()

    def forward(self, z):
        return torch.complex(self.re(z.real), self.im(z.imag))


class Layers:
    def __init__(self, is_complex):
        self.is_complex = is_complex
        dtype = C64 if is_complex else torch.float32
        self.conv, self.linear = partial(nn.Conv2d, dtype=dtype), partial(nn.Linear, dtype=dtype)

    def real(self, layer, *arguments):
        return Parts(partial(layer, *arguments)) if self.is_complex else layer(*arguments)

    def network(self, channels, stem, body, width):
        both = Apply(lambda z: torch.cat([z.real, z.imag], 1))
        first, last = (nn.Identity(), both) if self.is_complex else (both, nn.Identity())
        head = nn.Linear(width * (1 + self.is_complex), 2)
        pool = Apply(lambda x: x.mean((2, 3)))
        return nn.Sequential(first, *stem(channels * (2 - self.is_complex)), *body, pool, last, head)


class Residual(nn.Module):
    def __init__(self, body, skip=None):
        super().__init__()
        self.body, self.skip = nn.Sequential(*body), nn.Sequential(*skip or [])

    def forward(self, x):
        return self.body(x) + self.skip(x)


def resnet18(layers, channels):
    def conv(inputs, outputs, size, stride):
        return layers.conv(inputs, outputs, size, stride, size // 2, bias=False), layers.real(nn.BatchNorm2d, outputs)

    body, inputs = [], 64
    for outputs in (64, 64, 128, 128, 256, 256, 512, 512):
        stride = outputs // inputs
        main = [*conv(inputs, outputs, 3, stride), layers.real(nn.ReLU), *conv(outputs, outputs, 3, 1)]
        body += [Residual(main, conv(inputs, outputs, 1, 2) if stride > 1 else None), layers.real(nn.ReLU)]
        inputs = outputs
    after_stem = layers.real(nn.ReLU), layers.real(nn.MaxPool2d, 3, 2, 1)
    return layers.network(channels, lambda inputs: (*conv(inputs, 64, 7, 2), *after_stem), body, 512)


def convnext(layers, channels):
    def last(*inner):
        return Apply(lambda x: x.permute(0, 2, 3, 1)), *inner, Apply(lambda x: x.permute(0, 3, 1, 2))

    body = []
    for width, depth in ((96, 3), (192, 3), (384, 9), (768, 3)):
        if body:
            body += [*last(layers.real(nn.LayerNorm, width // 2)), layers.conv(width // 2, width, 2, 2)]
        for _ in range(depth):
            mlp = layers.linear(width, 4 * width), layers.real(nn.GELU), layers.linear(4 * width, width)
            depthwise = layers.conv(width, width, 7, padding=3, groups=width)
            body.append(Residual([depthwise, *last(layers.real(nn.LayerNorm, width), *mlp)]))
    return layers.network(channels, lambda inputs: [layers.conv(inputs, 96, 4, 4)], body, 768)


SHAPES = {100: (2, 100, 100), 224: (1, 224, 224)}
BUILDERS = {
    f"{build.__name__}_{kind}_{size}": partial(build, Layers(kind == "complex"), shape[0])
    for build in (resnet18, convnext)
    for kind in ("real", "complex")
    for size, shape in SHAPES.items()
}
globals().update(BUILDERS)


@torch.no_grad()
def make(name, count):
    """A network, and smooth random images that it splits into two classes of equal size."""
    torch.manual_seed(0)
    network, shape = BUILDERS[name](), SHAPES[int(name[-3:])]
    coarse = nn.functional.interpolate(torch.randn(2 * count, shape[0], 7, 7), shape[1:], mode="bilinear")
    samples = torch.complex(*coarse.chunk(2)) + 0.3 * torch.randn(count, *shape, dtype=C64)
    for norm in network.modules():
        norm.momentum = 1.0
    network(samples[:8])
    logits = torch.cat([network.eval()(batch) for batch in samples.split(16)])
    lead = logits[:, 1] - logits[:, 0]
    network[-1].bias[1] -= lead.quantile(0.5)
    return network, samples, (lead > lead.quantile(0.5)).long()
