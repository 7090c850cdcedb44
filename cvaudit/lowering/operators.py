"""What is known about PyTorch's operators. One that is not named here is run as it is."""

from collections.abc import Callable
from operator import getitem
from typing import Any

import torch
from torch import Tensor, fx

from cvaudit.lowering.trace import aten, layout


def _named(names: str) -> set[str]:
    return set(names.split())


RESHAPES = _named("view _unsafe_view _reshape_alias squeeze unsqueeze")
_AFFINE = RESHAPES | _named(
    "alias clone _to_copy view_as_real view_as_complex complex _conj conj_physical _conj_physical _neg_view neg add sub"
    " rsub permute transpose t expand select slice split split_with_sizes unbind cat stack"
)
_PRODUCTS = _named("mul mm bmm addmm baddbmm")
_BATCH_NORMS = _named("native_batch_norm cudnn_batch_norm miopen_batch_norm")
_ACTIVATIONS = _named("relu leaky_relu gelu silu elu celu mish softplus hardtanh hardswish hardsigmoid sigmoid tanh")
_POOLS = _named(
    "avg_pool2d avg_pool3d _adaptive_avg_pool2d _adaptive_avg_pool3d max_pool2d_with_indices max_pool3d_with_indices"
    " adaptive_max_pool2d adaptive_max_pool3d"
)
_REDUCTIONS = _named("mean sum amax")


def name_of(node: object) -> str:
    """The operator's name without its overload; empty for anything else."""
    packet = getattr(getattr(node, "target", None), "overloadpacket", None)
    return str(packet.__name__) if packet else ""


def is_affine(node: fx.Node) -> bool:
    name, found = name_of(node), layout(node)
    if found and not (found.dtype.is_floating_point or found.dtype.is_complex):
        return False
    if node.target is getitem:
        earlier = node.all_input_nodes[0]
        return is_affine(earlier) and (name_of(earlier) not in _BATCH_NORMS or node.args[1:] == (0,))
    varying = [isinstance(argument, fx.Node) for argument in node.args]
    if name in _PRODUCTS:
        return not all(varying[-2:])
    if name == "div":
        return not varying[1] and node.kwargs.get("rounding_mode") is None
    if name in _BATCH_NORMS:
        return not node.args[5] and not any(varying[1:])  # not training
    return name in _AFFINE


def is_convolution(node: fx.Node) -> bool:
    """A real one with fixed weights. PyTorch spells a complex one with three of them."""
    return name_of(node) == "convolution" and node.all_input_nodes == [node.args[0]] and not node.args[6]


def is_windowed(node: fx.Node) -> bool:
    return is_convolution(node) or name_of(node) in _POOLS


def treats_channels_alike(node: fx.Node) -> bool:
    """Whether it does one thing to each channel of its input's planes, by itself. That input must be planar."""
    name, source = name_of(node), node.all_input_nodes[0].meta["layout"]
    if name in _REDUCTIONS:
        axes: Any = node.args[1] if len(node.args) > 1 else None
        return bool(axes) and all(axis % (len(source.sample_shape) + 1) > 1 for axis in axes)
    if name in RESHAPES:
        return bool(node.meta["layout"].sample_shape[0] == source.sample_shape[0])
    if name in _POOLS:
        return len(source.sample_shape) == int(name.removesuffix("_with_indices")[-2]) + 1
    return name in _ACTIVATIONS and not source.dtype.is_complex


def replayable(node: fx.Node) -> Callable[..., Any]:
    """The node's operator, in a form that takes tensors with other strides than were traced."""
    assert callable(node.target)
    return _STRIDE_FREE.get(node.target, node.target)


def _view_as_complex(pairs: Tensor) -> Tensor:
    fits = pairs.stride(-1) == 1 and not any(step % 2 for step in (*pairs.stride()[:-1], pairs.storage_offset()))
    return torch.view_as_complex(pairs if fits else pairs.clone(memory_format=torch.contiguous_format))


def _reshape(values: Tensor, shape: list[int], _strides: list[int] | None = None) -> Tensor:
    return values.reshape(shape)


_STRIDE_FREE: dict[object, Callable[..., Any]] = {
    aten.view.default: _reshape,
    aten._unsafe_view.default: _reshape,
    aten._reshape_alias.default: _reshape,
    aten.view_as_complex.default: _view_as_complex,
}
