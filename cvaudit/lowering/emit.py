"""Writing an affine map into a graph, with the cheapest operator for each term."""

from typing import Any

import torch
from torch import Tensor, fx
from torch.nn import functional

from cvaudit.lowering.affine import Affine, Tap
from cvaudit.lowering.convolution import Convolution
from cvaudit.lowering.trace import aten

_IN_PLACE = {torch.add: aten.add_.Tensor, aten.relu.default: aten.relu_.default}


def emit_affine(graph: fx.Graph, affine: Affine, axes: int, dtype: torch.dtype) -> fx.Node:
    """`axes` is the number of spatial ones."""
    bias = affine.bias.to(dtype) if affine.bias.any() else None
    total = None
    for tap, weight in sorted(affine.terms.items(), key=lambda term: term[0].window is None):
        term = _term(graph, tap, weight.to(dtype), bias if total is None else None, axes)
        total = term if total is None else graph.call_function(torch.add, (total, term))
    assert total is not None
    return total


def _term(graph: fx.Graph, tap: Tap, weight: Tensor, bias: Tensor | None, axes: int) -> fx.Node:
    source = graph.call_method("to", (tap.source, weight.dtype))
    if tap.window:
        convolution: Any = Convolution(weight, bias, tap.window)
        convolved = graph.call_method("forward", (convolution, source))
        convolved.meta["spare"] = axes > 1  # in 1-D it is a view, which autograd would copy
        return convolved
    if (run := _run_of_inputs(weight)) is None:
        return graph.call_function(_mix, (source, weight.contiguous(), bias))
    if len(weight) < weight.shape[1]:
        source = graph.call_function(aten.slice.Tensor, (source, 1, run.start, run.stop, run.step))
    if ((scale := weight.sum(1)) != 1).any():
        source = graph.call_function(torch.mul, (source, _per_channel(scale, axes)))
    return source if bias is None else graph.call_function(torch.add, (source, _per_channel(bias, axes)))


def _per_channel(values: Tensor, axes: int) -> Tensor | float:
    return float(values[0]) if (values == values[0]).all() else values.view(-1, *[1] * axes)


def _run_of_inputs(matrix: Tensor) -> range | None:
    """The evenly spaced inputs that the outputs read, one each, if that is all they do."""
    if not (matrix.count_nonzero(1) == 1).all():
        return None
    read = matrix.abs().argmax(1).tolist()
    run = range(read[0], read[-1] + 1, max(1, read[min(1, len(read) - 1)] - read[0]))
    return run if list(run) == read else None


def _mix(planes: Tensor, matrix: Tensor, bias: Tensor | None) -> Tensor:
    return functional.linear(planes.movedim(1, -1), matrix, bias).movedim(-1, 1)


def reuse_memory(graph: fx.Graph) -> fx.Graph:
    """Let sums and ReLUs overwrite a term that nothing else reads. No backward pass needs its value."""
    for node in graph.nodes:
        if node.target in _IN_PLACE and node.args[0].meta.get("spare") and len(node.args[0].users) == 1:
            node.meta["spare"] = node.target is torch.add
            node.target = _IN_PLACE[node.target]
    return graph
