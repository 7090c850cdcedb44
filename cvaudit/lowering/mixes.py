"""Finding the stretches of a graph that only mix channels, and measuring their matrices.

Libraries spell a norm, or the sums inside a complex convolution, in dozens of ways. None is recognised here. A stretch
of operators that are each affine is run on impulses, which gives its matrix, and on noise, which shows whether that
matrix holds at every position.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from math import prod
from typing import Any

import torch
from torch import Tensor, fx

from cvaudit.lowering.affine import from_planes, to_planes
from cvaudit.lowering.operators import is_affine, is_windowed, replayable
from cvaudit.lowering.trace import layout

_MOST_CHANNELS = 4096
_IMPULSE = 2.0**60
"""So large that no bias disturbs it, and a power of two so that dividing by it is exact."""


@dataclass(frozen=True)
class Mix:
    """At each position, a node's planes are `bias` plus the sum of `matrix @ planes` of some earlier nodes."""

    matrices: dict[fx.Node, Tensor]
    bias: Tensor


def width(node: fx.Node) -> int:
    """Its channels as planes."""
    found = node.meta["layout"]
    return int(found.sample_shape[0] * (1 + found.dtype.is_complex))


def space(node: fx.Node) -> tuple[int, ...]:
    return tuple(node.meta["layout"].sample_shape[1:])


class Mixes:
    def __init__(self, graph: fx.Graph, device: torch.device) -> None:
        self._device = device
        windowed = [node for node in graph.nodes if is_windowed(node)]
        ends = [end for node in windowed for end in (node, node.args[0], *node.users) if _has_channels(end)]
        self._spaces = {(), *map(space, ends)}
        self._is_rooted = cache(self._is_rooted)  # type: ignore[method-assign]
        for node in graph.nodes:  # in order, so that it never recurses far
            for known in self._spaces:
                self._is_rooted(node, known)
        self.shared = set(self._forks(graph))
        """Nodes that are read by more than one other. Folding such a node into each would repeat its work."""

    def is_planar(self, node: object) -> bool:
        """Whether it is (samples, channels, *space), for a space that the network's windows work in."""
        return isinstance(node, fx.Node) and _has_channels(node) and space(node) in self._spaces

    def behind(self, node: fx.Node) -> Mix | None:
        """The node as a mix of earlier ones, as far back as is worth folding."""
        if not self._passes(node, space(node)):
            return None
        return self._measure(node, lambda earlier: earlier in self.shared)

    def part_of(self, node: fx.Node) -> tuple[fx.Node, Tensor] | None:
        """The nearest node with more channels of which this is a mix without bias, as `z.real` is of `z`."""
        frontier = {node}
        while self._passes(latest := max(frontier), space(node)):
            frontier = frontier - {latest} | set(_tensors(latest))
            whole = next(iter(frontier))
            if len(frontier) == 1 and self._lies_in(whole, space(node)) and _is_wider(whole, node):
                mix = self._measure(node, frontier.__contains__)
                return (whole, mix.matrices[whole]) if mix and not mix.bias.any() else None
        return None

    def _lies_in(self, node: fx.Node, within: tuple[int, ...]) -> bool:
        return self.is_planar(node) and space(node) == within

    def _passes(self, node: fx.Node, within: tuple[int, ...]) -> bool:
        """Whether it is affine in nodes of that space, however it arranges their elements."""
        return is_affine(node) and all(self._is_rooted(earlier, within) for earlier in _tensors(node))

    def _is_rooted(self, node: fx.Node, within: tuple[int, ...]) -> bool:
        return self._lies_in(node, within) or self._passes(node, within)

    def _forks(self, graph: fx.Graph) -> Iterator[fx.Node]:
        readers: dict[fx.Node, set[fx.Node]] = {}
        for node in reversed(graph.nodes):
            reached = {reader for user in node.users for reader in readers[user]}
            forks = self.is_planar(node) and len(reached) > 1
            readers[node] = reached if is_affine(node) and not forks else {node}
            if forks:
                yield node

    def _measure(self, node: fx.Node, stops: Callable[[fx.Node], bool]) -> Mix | None:
        inner, starts, pending = {node}, set(), _tensors(node)
        while pending:
            earlier = pending.pop()
            if self._lies_in(earlier, space(node)) and (stops(earlier) or not self._passes(earlier, space(node))):
                starts.add(earlier)
            elif earlier not in inner:
                inner.add(earlier)
                pending += _tensors(earlier)
        if max(sum(map(width, starts)), width(node)) > _MOST_CHANNELS:
            return None
        return _response(sorted(starts), sorted(inner), self._device)


def _response(starts: list[fx.Node], inner: list[fx.Node], device: torch.device) -> Mix | None:
    """Feed the starts an impulse in each channel, then a sample of zeros, then one of noise."""
    shape, widths = space(inner[-1]), [width(start) for start in starts]
    channels, positions = sum(widths), prod(shape)
    samples = -(-channels // positions) + 2
    rows = torch.zeros(samples * positions, channels, device=device)
    rows[:channels].fill_diagonal_(1)
    noise = rows[-positions:].normal_(generator=torch.Generator(device).manual_seed(0))
    planes = (rows * _IMPULSE).view(samples, *shape, channels).movedim(-1, 1).split(widths, 1)
    values = {start: from_planes(part, start.meta["layout"].dtype) for start, part in zip(starts, planes, strict=True)}

    answers = to_planes(_evaluate(inner, values, samples)).movedim(1, -1).reshape(len(rows), -1)
    biases = answers[-2 * positions : -positions]
    matrix = ((answers[:channels] - biases[0]) / _IMPULSE).T
    expected = noise.to(matrix.dtype) @ matrix.T
    error = ((answers[-positions:] - biases) / _IMPULSE - expected).abs()
    if not ((error <= 1e-4 * matrix.abs().sum(1)).all() and torch.allclose(biases, biases[0], atol=0)):
        return None
    return Mix(dict(zip(starts, matrix.split(widths, 1), strict=True)), biases[0].clone())


def _evaluate(nodes: list[fx.Node], values: dict[fx.Node, Any], samples: int) -> Any:
    def value(node: fx.Node) -> Any:
        return samples * node.meta["per_sample"] if "per_sample" in node.meta else values[node]

    for node in nodes:
        args, kwargs = fx.map_arg((node.args, node.kwargs), value)
        values[node] = replayable(node)(*args, **kwargs)
    return values[nodes[-1]]


def _tensors(node: fx.Node) -> list[fx.Node]:
    """Its inputs, without the multiples of the batch size."""
    return [earlier for earlier in node.all_input_nodes if "per_sample" not in earlier.meta]


def _has_channels(node: object) -> bool:
    found = layout(node)
    return bool(found and found.sample_shape and found.dtype.to_real() in (torch.float32, torch.float64))


def _is_wider(whole: fx.Node, part: fx.Node) -> bool:
    return width(whole) > width(part) or (width(whole) == width(part) and whole.meta["layout"].dtype.is_complex)
