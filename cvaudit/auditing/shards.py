"""Cutting the data into pieces of a few seconds' work.

The cut follows from counts and never from a clock, so that every run of an audit attacks the same samples together.
"""

from collections.abc import Iterator
from contextlib import suppress
from itertools import accumulate

import torch
from torch import Tensor

from cvaudit.models.classifier import Function

_EFFORT = {"cpu": 4e9, "cuda": 4e11}
"""In one shard. The unit is a value that is kept for a backward pass."""
_PER_ELEMENT, _PER_WEIGHT, _PER_GRADIENT = 20, 0.01, 5000
"""What the search's own arithmetic, a weight and the planning cost in that unit."""
_FEWEST = 4
_UNCUT, _UNTAPERED = 4, 8
"""Up to so many shards' work, a job is left whole, or cut evenly: each shard ends in batches that are not full."""


def effort_of_gradient(function: Function, examples: Tensor) -> float:
    """For one sample."""
    pair, kept = examples[[0, -1]].requires_grad_(), [0.0]

    def count(tensor: Tensor) -> None:
        kept[0] += tensor.numel() * (1 + tensor.is_complex()) * (1 / len(pair) if tensor.requires_grad else _PER_WEIGHT)

    # Nothing is really kept, so a model that differentiates inside its forward pass fails here.
    with suppress(Exception), torch.enable_grad(), torch.autograd.graph.saved_tensors_hooks(count, lambda kept: kept):
        function(pair)
    return kept[0] + _PER_ELEMENT * pair.shape[1] + _PER_GRADIENT


def cut(samples: int, effort: float, device: torch.device, most: int) -> list[int]:
    """The positions at which shards start, and the end. `effort` is a sample's, and `most` of them fit in memory."""
    fitting = max(_FEWEST, int(_EFFORT[device.type] / max(effort, 1)))
    if samples <= min(_UNCUT * fitting, most):
        return [0, samples]
    if (count := -(-samples // min(fitting, most))) <= _UNTAPERED:
        return [samples * number // count for number in range(count + 1)]
    return list(accumulate(_sizes(samples, min(fitting, most)), initial=0))


def _sizes(samples: int, largest: int) -> Iterator[int]:
    """The last ones shrink, so that all ranks finish together."""
    smallest = min(largest, max(_FEWEST, largest // 8))
    while samples:
        size = min(largest, max(smallest, samples // 3))
        size = samples if samples - size < smallest and samples <= largest else size
        yield size
        samples -= size
