"""The time of one training step of our complex networks, against the same networks on PyTorch's complex layers.

python benchmarks/training.py [ARCH ...]

The native network has the same weights and gives the same logits. It keeps complex tensors throughout, as complex
networks are usually written, and is timed in both memory formats; the faster counts.
"""

import sys
from functools import partial
from time import perf_counter

import torch
from torch import nn
from torch.nn import functional

from cvaudit.memory import keep_freed_memory
from cvaudit.models.networks.architecture import Architecture
from cvaudit.models.networks.build import build_network, count_parameters
from cvaudit.models.networks.norms import LayerNorm
from cvaudit.models.networks.presets import PRESETS, narrowed
from cvaudit.training.descent import Descent

CASES = [
    ("resnet8", (32, 1, 64, 64)),
    ("resnet8", (32, 1, 128)),
    ("convnext-mini", (32, 1, 64, 64)),
    ("resnet18", (32, 2, 100, 100)),
    ("convnext-tiny", (8, 2, 100, 100)),
]
SECONDS_FOR_EACH = 1


def on_parts(function, z, *vectors):
    """Each vector holds its values for the real parts and then those for the imaginary parts."""
    halves = zip((z.real, z.imag), *(vector.chunk(2) for vector in vectors), strict=True)
    return torch.complex(*(function(*half) for half in halves))


def layer_norm(x, weight, bias):
    return functional.layer_norm(x.movedim(1, -1), weight.shape, weight, bias, 1e-6).movedim(-1, 1)


def natively(layer, z):
    if isinstance(layer, nn.Conv2d):
        return nn.Conv2d.forward(layer, z)
    if isinstance(layer, nn.BatchNorm2d):
        state = layer.running_mean, layer.running_var, layer.weight, layer.bias
        return on_parts(partial(functional.batch_norm, training=True), z, *state)
    if isinstance(layer, LayerNorm):
        return on_parts(layer_norm, z, layer.weight, layer.bias)
    if isinstance(layer, nn.ReLU | nn.GELU):
        activation = torch.relu if isinstance(layer, nn.ReLU) else layer
        return torch.view_as_complex(activation(torch.view_as_real(z)))
    if isinstance(layer, nn.MaxPool2d):
        return on_parts(layer, z)
    if hasattr(layer, "skip"):
        inner = natively(layer.inner, natively(layer.first, z))
        return natively(layer.outer, natively(layer.second, inner) + natively(layer.skip, z))
    if hasattr(layer, "branch"):
        gain = torch.stack(layer.gain.chunk(2), -1)[:, None, None]
        return z + torch.view_as_complex(gain * torch.view_as_real(natively(layer.branch, z)))
    for child in layer.children():
        z = natively(child, z)
    return z


def native_logits(network, memory_format, z):
    z = (z.unsqueeze(2) if z.ndim == 3 else z).contiguous(memory_format=memory_format)
    for name, layer in network.named_children():
        if name != "head":
            z = natively(layer, z)
        if name == "blocks":
            z = z.mean((2, 3), keepdim=True)
    return network.head(torch.cat([z.real, z.imag], 1).flatten(1))


def native_step(network, memory_format):
    optimizer = torch.optim.AdamW(network.parameters(), foreach=True)

    def step(samples, labels):
        functional.cross_entropy(native_logits(network, memory_format, samples), labels).backward()
        optimizer.step()
        optimizer.zero_grad()

    return step


def our_step(network, may_mix):
    return partial(Descent(network, torch.ones(8), 0, may_mix).step, rate=1e-3)


def seconds(step, samples):
    times = []
    while len(times) < 3 or sum(times[1:]) < SECONDS_FOR_EACH:
        start = perf_counter()
        step(samples, torch.arange(len(samples)) % 8)
        times.append(perf_counter() - start)
    return min(times)


def measure(name, shape):
    preset, samples = PRESETS[name], torch.randn(shape, dtype=torch.complex64)
    stages = {key: getattr(preset, key) for key in ("widths", "depths", "stem_size", "pools")}
    real = Architecture(
        name=preset.family, is_complex=False, dims=len(shape) - 2, channels=shape[1], classes=8, scale=1, **stages
    )
    network = build_network(narrowed(real.model_copy(update={"is_complex": True}), count_parameters(real)))
    layouts = torch.contiguous_format, torch.channels_last
    with torch.no_grad():
        torch.testing.assert_close(native_logits(network, layouts[0], samples), network(samples), atol=1e-3, rtol=1e-3)
    native = min(seconds(native_step(network, layout), samples) for layout in layouts)
    ours = [seconds(our_step(network, may_mix), samples) for may_mix in (False, True)]
    return " | ".join([f"{native * 1e3:.1f}", *(f"{each * 1e3:.1f} ({native / each:.1f}x)" for each in ours)])


def main(*names):
    keep_freed_memory()
    print("| Network | Batch | Native, ms | Ours in float32, ms | Ours by default, ms |\n|---|---|---|---|---|")
    for name, shape in CASES:
        if not names or name in names:
            print(f"| `{name}` | {shape} | {measure(name, shape)} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
