"""Giving a traced graph the gradient that the model itself lacks. Its output stays the same.

Tracing has already dropped custom backward functions and `no_grad` blocks, which leave no operator behind.
"""

from typing import Any

import torch
from torch import Tensor, fx

from cvaudit.lowering.operators import RESHAPES, name_of
from cvaudit.lowering.trace import layout, without_dead_code

_ROUNDINGS = {"round", "floor", "ceil", "trunc"}
_POLES = {"sqrt", "rsqrt", "pow", "log", "log2", "log10", "div", "reciprocal", "atan2", "acos", "asin"}


def mend(graph: fx.Graph) -> fx.Graph:
    """Pass gradients through rounding and `detach`, and stop NaN and infinity at the pole they come from. Edits it."""
    for node in list(graph.nodes):
        name = name_of(node)
        if name == "detach":
            node.replace_all_uses_with(node.all_input_nodes[0])
        elif source := _rounded_from(node):
            with graph.inserting_after(node):
                through = graph.call_function(_straight_through)
            through.meta.update(node.meta)
            node.replace_all_uses_with(through)
            through.args = node, source
        elif name in _POLES:
            for operand in filter(_is_float, node.all_input_nodes):
                with graph.inserting_before(node):
                    guarded = graph.call_function(_finite_gradient, (operand,))
                guarded.meta.update(operand.meta)
                node.replace_input_with(operand, guarded)
    return without_dead_code(graph)


def drop_final_squashing(graph: fx.Graph) -> bool:
    """Have the graph return what goes into its last softmax or sigmoid, which never saturates. Says if it did."""
    (node,) = graph.output_node().all_input_nodes
    while name_of(node) in RESHAPES | {"clone", "_to_copy"}:
        node = node.all_input_nodes[0]
    if squashes := name_of(node) in ("_softmax", "sigmoid"):
        node.replace_all_uses_with(node.all_input_nodes[0])
        without_dead_code(graph)
    return squashes


def _rounded_from(node: fx.Node) -> fx.Node | None:
    """The input of a rounding, or of a cast to integers and back."""
    name, inputs = name_of(node), node.all_input_nodes
    if name in _ROUNDINGS and _is_float(node):
        return inputs[0]
    if name == "_to_copy" and _is_float(node) and name_of(inputs[0]) == "_to_copy" and not _is_float(inputs[0]):
        return next(filter(_is_float, inputs[0].all_input_nodes), None)
    return None


def _is_float(node: fx.Node) -> bool:
    return bool((found := layout(node)) and (found.dtype.is_floating_point or found.dtype.is_complex))


def _straight_through(rounded: Tensor, source: Tensor) -> Tensor:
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
