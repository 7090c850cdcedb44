"""Rewriting a traced graph to run on planes, with everything affine folded into its convolutions."""

from collections.abc import Callable
from operator import getitem
from typing import Any

import torch
from torch import Tensor, fx

from cvaudit.lowering.affine import Affine, Tap, Window, from_planes, to_planes
from cvaudit.lowering.emit import emit_affine, reuse_memory
from cvaudit.lowering.mixes import Mixes, space, width
from cvaudit.lowering.operators import RESHAPES, is_convolution, name_of, replayable, treats_channels_alike
from cvaudit.lowering.trace import without_dead_code


@torch.no_grad()
def lower(traced: fx.Graph, device: torch.device, precision: torch.dtype | None = None) -> fx.Graph:
    """`precision` is that of the planes which have a space; by default, and elsewhere, the model's own."""
    lowering = _Lowering(Mixes(traced, device), device, precision)
    for node in traced.nodes:
        # In order, so that no request recurses further than one layer. What nothing reads is removed below.
        if not lowering.mixes.is_planar(node) or node in lowering.mixes.shared:
            lowering.plain(node)
    return reuse_memory(without_dead_code(lowering.graph))


class _Lowering:
    """Each traced node can be had in three forms, which are made on demand and once."""

    def __init__(self, mixes: Mixes, device: torch.device, precision: torch.dtype | None) -> None:
        self.graph, self.mixes = fx.Graph(), mixes
        self._device, self._precision = device, precision
        self._plain: dict[fx.Node, fx.Node] = {}
        self._planes: dict[fx.Node, fx.Node] = {}
        self._affine: dict[fx.Node, Affine | None] = {}
        self._calls: dict[tuple[Any, ...], fx.Node] = {}

    def plain(self, node: fx.Node) -> fx.Node:
        """Its value as the model has it."""
        if node not in self._plain:
            if self.affine(node):
                self._plain[node] = self._call(from_planes, self.planes(node), node.meta["layout"].dtype)
            else:
                self._plain[node] = self.graph.node_copy(node, self.plain)
                if node.op == "call_function":
                    self._plain[node].target = replayable(node)
        return self._plain[node]

    def planes(self, node: fx.Node) -> fx.Node:
        if node not in self._planes:
            if affine := self.affine(node):
                dtype = self._precision if self._precision and space(node) else node.meta["layout"].dtype.to_real()
                self._planes[node] = emit_affine(self.graph, affine, len(space(node)), dtype)
            else:
                self._planes[node] = self._call(to_planes, self.plain(node))
        return self._planes[node]

    def affine(self, node: fx.Node) -> Affine | None:
        """Its planes as weights that later nodes can fold into; None if the node stays as it is."""
        if node not in self._affine:
            planar = self.mixes.is_planar(node)
            self._affine[node] = (self._convolved(node) or self._mixed(node) or self._mapped(node)) if planar else None
        return self._affine[node]

    def _convolved(self, node: fx.Node) -> Affine | None:
        if not is_convolution(node) or not self.mixes.is_planar(source := node.all_input_nodes[0]):
            return None
        arguments: Any = node.args
        weight, bias, *steps = arguments[1:6]
        axes = weight.ndim - 2
        stride, padding, dilation = (tuple(step * (axes // len(step))) for step in steps)
        window = Window(tuple(weight.shape[2:]), stride, padding, dilation, groups=arguments[8])

        def reading(whole: fx.Node, matrix: Tensor) -> Affine | None:
            return Affine.convolution(Tap(self.planes(whole), window), weight, bias, matrix)

        part = self.mixes.part_of(source)
        return (part and reading(*part)) or reading(source, self._identity(source))

    def _mixed(self, node: fx.Node) -> Affine | None:
        if not (mix := self.mixes.behind(node)):
            return None
        total = Affine({}, mix.bias)
        for start, matrix in mix.matrices.items():
            earlier = None if start in self.mixes.shared else self.affine(start)
            total += (earlier and earlier.then(matrix)) or Affine.mix(self.planes(start), matrix)
        return total

    def _mapped(self, node: fx.Node) -> Affine | None:
        """An operator that treats all channels alike runs once on all planes, not on `z.real` and then on `z.imag`."""
        first_of_pair = node.target is getitem and node.args[1] == 0
        call = node.all_input_nodes[0] if first_of_pair else node
        source = call.args[0] if call.args else None
        if not (isinstance(source, fx.Node) and self.mixes.is_planar(source) and treats_channels_alike(call)):
            return None
        if any(user is not node and user.args[1] != 0 for user in call.users if first_of_pair):
            return None  # a pool whose indices are read too
        part = self.mixes.part_of(source)
        whole, choice = part if part and _is_choice(part[1]) else (source, self._identity(source))
        if name_of(call) in RESHAPES:
            mapped = self._call(torch.reshape, self.planes(whole), (-1, width(whole), *space(node)))
        else:
            mapped = self._call(replayable(call), self.planes(whole), *call.args[1:], **call.kwargs)
        return Affine.mix(self._call(getitem, mapped, 0) if first_of_pair else mapped, choice)

    def _identity(self, node: fx.Node) -> Tensor:
        return torch.eye(width(node), dtype=node.meta["layout"].dtype.to_real(), device=self._device)

    def _call(self, target: Callable[..., Any], source: fx.Node, *args: Any, **kwargs: Any) -> fx.Node:
        key = target, source, repr((args, kwargs))
        if key not in self._calls:
            self._calls[key] = self.graph.call_function(target, (source, *args), kwargs)
        return self._calls[key]


def _is_choice(matrix: Tensor) -> bool:
    """Whether each output is one of the inputs."""
    return bool(((matrix == 1).sum(1) == 1).all() and matrix.count_nonzero() == len(matrix))
