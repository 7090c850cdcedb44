"""Rewriting moduli and angles as plain arithmetic.

Complex `abs`, `angle`, `exp` and `sgn` cost more than the convolutions between them. Most networks take an angle only
to turn it back into a direction, and that is a division by the modulus.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch import Tensor, fx

from cvaudit.lowering.operators import RESHAPES, name_of
from cvaudit.lowering.trace import layout, without_dead_code

_FLOOR = 1e-18
"""Added to a modulus before it is divided by, where PyTorch's own operator is defined at zero."""


def simplify_polar(graph: fx.Graph) -> fx.Graph:
    """Edits the graph."""
    rewriter = _Rewriter(graph)
    for node in list(graph.nodes):
        with graph.inserting_before(node):
            simpler = rewriter.rewrite(node)
        if simpler is not None:
            simpler.meta.update(node.meta)
            node.replace_all_uses_with(simpler)
    return without_dead_code(graph)


class _Rewriter:
    def __init__(self, graph: fx.Graph) -> None:
        self._graph = graph
        self._angle_of: dict[object, fx.Node] = {}
        self._exponent_of: dict[object, fx.Node] = {}
        """For `1j * angle(z)`."""
        self._products: dict[object, tuple[fx.Node, fx.Node]] = {}
        """For a complex node times a real one."""
        self._once = cache(self._call)

    def rewrite(self, node: fx.Node) -> fx.Node | None:
        name = name_of(node)
        first, second, *_ = (*(a if isinstance(a, fx.Node | complex) else None for a in node.args), None, None)
        if name == "abs" and _is_complex(first):
            return self._once(modulus, first)
        if name == "sgn" and _is_complex(first):
            return self._scaled(first, self._inverse(first))
        if name == "exp" and (z := self._exponent_of.get(first)):
            return self._scaled(z, self._inverse(z))
        if name == "polar" and (z := self._angle_of.get(second)):
            return self._scaled(z, self._call(torch.mul, node.args[0], self._inverse(z)))
        if name in ("cos", "sin") and (z := self._angle_of.get(first)):
            return self._call(torch.mul, self._call(torch.real if name == "cos" else torch.imag, z), self._inverse(z))
        if name == "mul":
            for one, other in ((first, second), (second, first)):
                if _is_complex(one) and (factor := _real(other)):
                    return self._scaled(one, factor)
        if name == "div" and _is_complex(first) and (divisor := _real(second)):
            return self._scaled(first, self._call(torch.reciprocal, divisor))
        self._follow_angles(node, first, second)
        return None

    def _follow_angles(self, node: fx.Node, first: Any, second: Any) -> None:
        name = name_of(node)
        if name == "angle" and _is_complex(first):
            self._angle_of[node] = first
        elif name == "atan2" and (z := _whole(first, 1)) and z is _whole(second, 0):
            self._angle_of[node] = z
        elif z := self._angle_of.get(first):
            if name == "mul" and second == 1j:
                self._exponent_of[node] = z
            elif name in RESHAPES | {"gather"}:
                self._angle_of[node] = self._graph.create_node("call_function", node.target, (z, *node.args[1:]))

    def _inverse(self, z: Any) -> fx.Node:
        return self._once(torch.reciprocal, self._once(torch.add, self._once(modulus, z), _FLOOR))

    def _scaled(self, z: Any, factor: fx.Node) -> fx.Node:
        """Real factors are multiplied first, so that a chain of them costs one complex product."""
        if z in self._products:
            z, earlier = self._products[z]
            factor = self._call(torch.mul, earlier, factor)
        product = self._call(torch.mul, z, factor)
        self._products[product] = z, factor
        return product

    def _call(self, target: Callable[..., Any], *args: Any) -> fx.Node:
        return self._graph.call_function(target, args)


def _is_complex(node: object) -> bool:
    return bool((found := layout(node)) and found.dtype.is_complex)


def _real(node: Any) -> fx.Node | None:
    """The real node that this is, or is a cast of."""
    if name_of(node) == "_to_copy" and _is_complex(node):
        node = node.args[0]
    return node if layout(node) and not _is_complex(node) else None


def _whole(part: Any, index: int) -> fx.Node | None:
    """`z`, if the node is `z.real` (index 0) or `z.imag` (index 1)."""
    if name_of(part) != "select" or name_of(pairs := part.args[0]) != "view_as_real":
        return None
    shape = pairs.meta["layout"].sample_shape
    return pairs.args[0] if shape and part.args[1] in (-1, len(shape)) and part.args[2] == index else None


class _Modulus(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, z: Tensor) -> Tensor:
        squares = torch.view_as_real(z.resolve_conj()).square()
        length = torch.add(*squares.unbind(-1)).sqrt_()
        context.save_for_backward(z, length)
        return length

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Any:
        z, length = context.saved_tensors
        return z * (gradient / (length + _FLOOR))


def modulus(z: Tensor) -> Any:
    return _Modulus.apply(z)  # type: ignore[no-untyped-call]
