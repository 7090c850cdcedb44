"""Giving a traced graph the gradient that the model itself lacks. Its output stays the same.

Tracing has already dropped custom backward functions and `no_grad` blocks, which leave no operator behind.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, fx

from cvaudit.lowering.operators import RESHAPES, is_affine, name_of
from cvaudit.lowering.trace import layout, without_dead_code

_ROUNDINGS = {"round", "floor", "ceil", "trunc"}
_STEPS = {"sign", "sgn", "heaviside", "remainder", "fmod", "frac"}
_POLES = {"sqrt", "rsqrt", "pow", "log", "log2", "log10", "div", "reciprocal", "atan2", "acos", "asin"}


def mend(graph: fx.Graph) -> fx.Graph:
    """Pass gradients through rounding and `detach`, and stop NaN and infinity at the pole they come from. Edits it."""
    for node in list(graph.nodes):
        name = name_of(node)
        if name == "detach":
            node.replace_all_uses_with(node.all_input_nodes[0])
        elif name in ("remainder", "fmod") and is_float(node):  # x - x % step is a rounding
            node.args = _before(node, torch.detach, node.args[0]), *node.args[1:]
        elif source := _rounded_from(node):
            with graph.inserting_after(node):
                through = graph.call_function(straight_through)
            through.meta.update(node.meta)
            node.replace_all_uses_with(through)
            through.args = node, source
        elif name in _POLES:
            for operand in filter(is_float, node.all_input_nodes):
                guarded = _before(node, _finite_gradient, operand)
                guarded.meta.update(operand.meta)
                node.replace_input_with(operand, guarded)
    return without_dead_code(graph)


def hides_gradient(graph: fx.Graph) -> bool:
    """Whether some of the input reaches the output through rounding or `detach`."""
    hiding = _ROUNDINGS | {"detach", "floor_divide"}
    return any(
        name_of(node) in hiding or node.kwargs.get("rounding_mode") or _cast_source(node) for node in graph.nodes
    )


def is_transparent(graph: fx.Graph) -> bool:
    """Whether a gradient can follow every path from the input: none leads through a sign, a mask or an index."""
    opaque = any(name_of(node) in _STEPS or (layout(node) and not is_float(node)) for node in graph.nodes)
    return not (opaque or hides_gradient(graph))


def drop_final_squashing(graph: fx.Graph) -> bool:
    """Have the graph return what goes into its last softmax or sigmoid, which never saturates. Says if it did."""
    (node,) = graph.output_node().all_input_nodes
    scalings = []
    while name_of(node) in RESHAPES | {"clone", "_to_copy"} or (name_of(node) in ("mul", "div") and is_affine(node)):
        scalings += [node] if name_of(node) in ("mul", "div") else []
        node = node.all_input_nodes[0]
    if squashes := name_of(node) in ("_softmax", "sigmoid"):
        for dropped in (*scalings, node):
            dropped.replace_all_uses_with(dropped.all_input_nodes[0])
        without_dead_code(graph)
    return squashes


def _rounded_from(node: fx.Node) -> fx.Node | None:
    """The input of a rounding, or of a cast to integers and back."""
    name, inputs = name_of(node), node.all_input_nodes
    if name in _ROUNDINGS and is_float(node):
        return inputs[0]
    if (name == "floor_divide" or node.kwargs.get("rounding_mode")) and is_float(node):
        return _before(node, torch.div, *node.args)
    return _cast_source(node)


def _cast_source(node: fx.Node) -> fx.Node | None:
    if name_of(node) == "_to_copy" and is_float(node):
        (whole,) = node.all_input_nodes
        if name_of(whole) == "_to_copy" and not is_float(whole):
            return next(filter(is_float, whole.all_input_nodes), None)
    return None


def _before(node: fx.Node, target: Callable[..., Any], *args: Any) -> fx.Node:
    with node.graph.inserting_before(node):
        return node.graph.call_function(target, args)


def is_float(node: object) -> bool:
    return bool((found := layout(node)) and (found.dtype.is_floating_point or found.dtype.is_complex))


def straight_through(rounded: Tensor, source: Tensor) -> Tensor:
    return rounded.detach() + (source - source.detach()).to(rounded.dtype)


class _FiniteGradient(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, values: Tensor) -> Tensor:
        return values.view_as(values)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        return gradient.masked_fill(~gradient.isfinite(), 0)


def _finite_gradient(values: Tensor) -> Any:
    return _FiniteGradient.apply(values)  # type: ignore[no-untyped-call]
