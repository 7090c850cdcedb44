"""Giving a traced graph's steps the slope of a smooth step. Its output stays the same.

A gradient is exact beside a step and yet says nothing of what lies across it. The softened gradient is no derivative of
the model, so it is only ever a second opinion.
"""

from typing import Any

import torch
from torch import Tensor, fx

from cvaudit.lowering.mend import is_float, straight_through
from cvaudit.lowering.operators import name_of
from cvaudit.lowering.trace import layout, without_dead_code

_DIRECTIONS = {"gt": 1, "ge": 1, "lt": -1, "le": -1}
_CONJUNCTIONS = {"mul", "bitwise_and", "logical_and"}


def soften(graph: fx.Graph, saturations: bool) -> bool:
    """Edits signs and masks, and on request clamps and tanh. Returns whether it found any."""
    size = len(graph.nodes)
    for node in list(graph.nodes):
        name = name_of(node)
        if not is_float(node):
            continue
        with graph.inserting_before(node):
            masks = [earlier for earlier in node.all_input_nodes if name in ("mul", "_to_copy") and _is_mask(earlier)]
            for mask in masks:
                node.replace_input_with(mask, _soft_mask(graph, mask))
        is_sign = name in ("sign", "sgn") and not node.meta["layout"].dtype.is_complex
        is_clamp = name in ("clamp", "hardtanh") and sum(isinstance(bound, int | float) for bound in node.args) == 2
        if is_sign or (saturations and (is_clamp or name == "tanh") and not node.meta["layout"].dtype.is_complex):
            low, high = node.args[1:] if is_clamp else (-1, 1)
            with graph.inserting_after(node):
                soft = graph.call_function(_soft_step)
            soft.meta.update(node.meta)
            node.replace_all_uses_with(soft)
            soft.args = node, node.args[0], low, high, not is_sign, _is_batch_first(node)
    changed = len(graph.nodes) > size
    without_dead_code(graph)
    return changed


def _is_mask(node: fx.Node) -> bool:
    """A comparison of floats, or the conjunction of some."""
    inputs = node.all_input_nodes
    if name_of(node) in _CONJUNCTIONS:
        return not is_float(node) and len(inputs) == 2 and all(map(_is_mask, inputs))
    return name_of(node) in _DIRECTIONS and is_float(node.args[0])


def _soft_mask(graph: fx.Graph, mask: fx.Node) -> fx.Node:
    if name_of(mask) in _CONJUNCTIONS:
        return graph.call_function(torch.mul, tuple(_soft_mask(graph, part) for part in mask.all_input_nodes))
    excess = graph.call_function(torch.mul, (graph.call_function(torch.sub, mask.args), _DIRECTIONS[name_of(mask)]))
    return graph.call_function(_soft_step, (mask, excess, 0, 1, False, _is_batch_first(mask)))


def _is_batch_first(node: fx.Node) -> bool:
    return bool((found := layout(node)) and found.sample_shape)


def _soft_step(hard: Tensor, source: Tensor, low: Any, high: Any, is_clamp: bool, by_sample: bool) -> Tensor:
    """The values of `hard`, with the slope of a step from `low` to `high` that is as wide as `source` is spread."""
    half = (high - low) / 2
    centred = source - (low + half) * is_clamp
    axes = tuple(range(1, source.ndim)) if by_sample else None
    spread = centred.detach().abs().mean(axes, keepdim=True).clamp(min=half if is_clamp else 1e-30)
    return straight_through(hard.to(source.dtype), half * (centred / spread).tanh())
