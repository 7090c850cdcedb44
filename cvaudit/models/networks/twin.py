"""Twin initialisation: a complex network that starts out as a given real one.

The real network's first layer is A Re(z) + B Im(z), which is the real part of (A - iB) z. Every later weight stays
real, so the two parts never meet: the real parts run the real network on z, and the imaginary parts, its twin, run it
on -iz. The read-out starts by ignoring the twin. The logits are therefore the real network's on every input, real or
complex, and training is free to bring in the twin.
"""

from collections.abc import Mapping

import torch
from torch import Tensor, nn


def start_as_twin(network: nn.Module, real_weights: Mapping[str, Tensor]) -> None:
    """`network` is complex and new, with split activations and the real network's widths."""
    slots = network.state_dict()
    network.load_state_dict(slots | {key: _twinned(key, weight, slots[key]) for key, weight in real_weights.items()})


def _twinned(key: str, weight: Tensor, slot: Tensor) -> Tensor:
    if key == "stem.conv.weight":
        of_real, of_imag = weight.chunk(2, 1)
        return torch.complex(of_real, -of_imag)
    if key == "head.weight":
        return torch.cat([weight, torch.zeros_like(weight)], 1)
    if slot.is_complex():
        return torch.complex(weight, weight if key.endswith(".bias") else torch.zeros_like(weight))
    return weight if weight.shape == slot.shape else weight.repeat(2)
