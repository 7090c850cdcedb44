"""Recording a function of a batch as a graph of PyTorch's own operators, valid for any batch size.

`make_fx` and `torch.export` record the same operators, but their imports alone take over a second. The
function is run at two batch sizes: an integer that differs in proportion is a multiple of the batch size, and what
depends on neither that nor the input is a constant. Constants stand in the graph's arguments as plain tensors.
"""

from collections.abc import Callable
from dataclasses import dataclass
from operator import getitem, mul
from typing import Any

import torch
from torch import Tensor, fx, nn
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map

aten = torch.ops.aten

_SIZES = (2, 3)
SAMPLES_TO_TRACE = sum(_SIZES)
_MOST_CALLS = 50_000


class Untraceable(Exception):
    """The message says what the model does that a graph cannot hold."""


@dataclass(frozen=True)
class Layout:
    """Of a node's tensor."""

    dtype: torch.dtype
    sample_shape: tuple[int, ...] | None
    """Its shape after the batch axis; None if that is not its first axis."""


def layout(node: object) -> Layout | None:
    """None for a constant, a number or a tuple."""
    return node.meta.get("layout") if isinstance(node, fx.Node) else None


def trace(function: Callable[[Tensor], Tensor], points: Tensor) -> fx.Graph:
    """`points` are `SAMPLES_TO_TRACE` samples."""
    first, second = (_Recorder().record(function, batch) for batch in points.split(list(_SIZES)))
    if [call.target for call in first] != [call.target for call in second]:
        raise Untraceable("its operators depend on the batch")
    builder = _Builder(first[0].result, second[0].result)
    for call, twin in zip(first, second, strict=True):
        builder.add(call, twin)
    builder.graph.output(builder.argument(first[-1].result, second[-1].result))
    graph = without_dead_code(builder.graph)
    if graph.find_nodes(op="call_function", target=_outdated):
        raise Untraceable("it edits part of a tensor in place")
    return graph


def without_dead_code(graph: fx.Graph) -> fx.Graph:
    graph.eliminate_dead_code(lambda node: node.op in ("placeholder", "output"))
    return graph


def duplicate(graph: fx.Graph) -> fx.Graph:
    copy = fx.Graph()
    copy.output(copy.graph_copy(graph, {}))
    return copy


def as_module(graph: fx.Graph) -> fx.GraphModule:
    """Generate code for a copy of the graph."""
    constants, code = nn.Module(), fx.Graph()
    copies: dict[fx.Node, fx.Node] = {}

    def argument(value: Any) -> Any:
        if isinstance(value, Tensor | nn.Module):
            setattr(constants, name := f"constant_{len(code.nodes)}", value)
            return code.get_attr(name)
        return copies[value] if isinstance(value, fx.Node) else value

    for node in graph.nodes:
        args, kwargs = (fx.node.map_aggregate(part, argument) for part in (node.args, node.kwargs))
        copies[node] = code.create_node(node.op, node.target, args, kwargs)
    return fx.GraphModule(constants, code)


@dataclass(frozen=True)
class _Call:
    target: Any
    arguments: tuple[tuple[Any, ...], dict[str, Any]]
    result: Any


class _NoEscape(TorchFunctionMode):
    """These hand over a tensor's values without running an operator."""

    def __torch_function__(self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None) -> Any:
        if func in (Tensor.numpy, Tensor.tolist, Tensor.__array__, Tensor.__dlpack__):
            raise Untraceable("it computes with a tensor's values outside PyTorch")
        return func(*args, **kwargs or {})


class _Recorder(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._calls: list[_Call] = []

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Otherwise the first operator imports the compiler."""
        return False

    def record(self, function: Callable[[Tensor], Tensor], points: Tensor) -> list[_Call]:
        """The first call gives the input, and the last the output."""
        points = points.detach().requires_grad_()  # without gradients, layers take paths that have no derivative
        with torch.enable_grad(), _NoEscape(), self:
            function(points.clone()).clone()
        return self._calls

    def __torch_dispatch__(self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None) -> Any:
        if len(self._calls) == _MOST_CALLS:
            raise Untraceable(f"it runs more than {_MOST_CALLS:,} operators")
        self._calls.append(_Call(func, (args, kwargs or {}), func(*args, **kwargs or {})))
        return self._calls[-1].result


class _Builder:
    """Turns the calls of both runs into one graph without mutation."""

    def __init__(self, points: Tensor, twin: Tensor) -> None:
        self.graph = fx.Graph()
        self._nodes: dict[int, fx.Node] = {}
        self._edited: dict[int, int] = {}
        """By address of a storage: the node count when it was last written to."""
        self._bind(self.graph.placeholder("points"), points, twin)
        self._batch = self.graph.call_method("size", (self._nodes[id(points)], 0))

    def add(self, call: _Call, twin: _Call) -> None:
        leaves = zip(tree_leaves(call.arguments), tree_leaves(twin.arguments), strict=True)
        if not any(id(a) in self._nodes or (isinstance(a, int) and a != b) for a, b in leaves):
            return
        if not any(isinstance(leaf, Tensor) for leaf in tree_leaves(call.result)):
            raise Untraceable("it turns a tensor into a Python value")
        args, kwargs = tree_map(self.argument, call.arguments, twin.arguments)
        target = call.target
        if target._schema.is_mutable and isinstance(call.result, Tensor):
            target = _out_of_place(target)
            self._edited[_address(call.result)] = len(self.graph.nodes)
        self._bind(self.graph.call_function(target, args, kwargs), call.result, twin.result)

    def argument(self, value: Any, twin: Any) -> Any:
        if not isinstance(value, Tensor):
            if value is twin or value == twin:
                return value
            if not isinstance(value, int) or value * _SIZES[1] != twin * _SIZES[0]:
                raise Untraceable("it computes with the batch size, or with a tensor's values outside PyTorch")
            multiple = self.graph.call_function(mul, (self._batch, value // _SIZES[0]))
            multiple.meta["per_sample"] = value // _SIZES[0]
            return multiple
        node = self._nodes.get(id(value))
        if node is None and not (value is twin or torch.equal(value, twin)):
            raise Untraceable("it computes with a tensor's values outside PyTorch")
        if (node.meta["position"] if node else -1) < self._edited.get(_address(value), -1):
            return self.graph.call_function(_outdated)
        return node or value.detach()

    def _bind(self, node: fx.Node, value: Any, twin: Any) -> None:
        if isinstance(value, Tensor):
            batch_first = (value.shape[:1], twin.shape) == (_SIZES[:1], (_SIZES[1], *value.shape[1:]))
            node.meta["layout"] = Layout(value.dtype, tuple(value.shape[1:]) if batch_first else None)
            node.meta["position"] = len(self.graph.nodes)
            self._nodes[id(value)] = node
        elif isinstance(value, tuple | list):
            for index, items in enumerate(zip(value, twin, strict=True)):
                self._bind(self.graph.call_function(getitem, (node, index)), *items)


def _outdated() -> None:
    """Stands for a tensor that was edited through another view of it. Autograd reads those, to no effect."""


def _address(tensor: Tensor) -> int:
    return tensor.untyped_storage().data_ptr()


def _out_of_place(target: Any) -> Any:
    name, overload = target.overloadpacket.__name__, target._overloadname
    plain = getattr(getattr(aten, name.removesuffix("_"), None), overload, None)
    if plain is None or plain is target:
        raise Untraceable(f"it runs {name} in place")
    return plain
