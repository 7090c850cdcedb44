"""Calling a network that was traced or exported for some batch sizes with any other."""

from collections.abc import Iterator
from functools import partial

import torch
from torch import Tensor, fx, nn

from cvaudit.models.classifier import Function, in_batches_of

_USUAL_SIZES = (1, 2, 3, 4, 5, 8, 10, 16, 32, 64, 100, 128, 256)
_UNBOUNDED = 2**30


def batchings(network: nn.Module, scores: Function) -> Iterator[Function]:
    """Ways of calling `scores` that may work for any batch size, the likeliest first."""
    least, most = _exported_sizes(network)
    yield scores if (least, most) == (1, _UNBOUNDED) else partial(_within, least, most, scores)
    if isinstance(network, torch.jit.ScriptModule):  # a trace does not say whether its example's size got built in
        yield from (partial(_within, size, size, scores) for size in _USUAL_SIZES)


def _within(least: int, most: int, scores: Function, points: Tensor) -> Tensor:
    if least <= len(points) <= most:
        return scores(points)
    return torch.cat([in_batches_of(max(least, len(batch)), scores, batch) for batch in points.split(most)])


def _exported_sizes(network: nn.Module) -> tuple[int, int]:
    """The least and the most samples that a module from `torch.export` takes."""
    for module in network.modules():
        inputs = module.graph.find_nodes(op="placeholder") if isinstance(module, fx.GraphModule) else []
        if inputs and isinstance(example := inputs[0].meta.get("val"), Tensor) and example.ndim:
            if isinstance(size := example.shape[0], int):
                return size, size
            if bounds := getattr(module, "range_constraints", {}).get(size.node.expr):
                return max(1, int(bounds.lower)), int(min(bounds.upper, _UNBOUNDED))
    return 1, _UNBOUNDED
