"""Eval mode, also for a module that is somebody else's, or that was traced or exported while training."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
from torch import fx, nn

from cvaudit.errors import InputError

_IN_EVAL = {"train": False, "training": False, "use_input_stats": False, "dropout_p": 0.0}
"""The arguments by which PyTorch's operators are told the mode."""


def unwrapped(network: nn.Module) -> nn.Module:
    """Without `DataParallel` or `torch.compile` around it, which tie it to devices and hide its operators."""
    if isinstance(network, nn.DataParallel | nn.parallel.DistributedDataParallel):
        return unwrapped(network.module)
    inner = dict(network.named_children()).get("_orig_mod")
    return network if inner is None else unwrapped(inner)


@contextmanager
def evaluating(network: nn.Module) -> Iterator[None]:
    """Each layer gets its own mode back afterwards."""
    modes = {layer: layer.training for layer in network.modules() if hasattr(layer, "training")}
    _set_mode(network, False)
    try:
        yield
    finally:
        _set_mode(network, modes.get(network, False))
        for layer, mode in modes.items():
            layer.training = mode


def fix_in_eval_mode(network: nn.Module, name: str) -> None:
    """For good. A recorded graph has its mode built in, so it is edited."""
    stuck = []
    for place, layer in network.named_modules():
        if isinstance(layer, torch.jit.ScriptModule) and getattr(layer, "training", False):
            stuck += [] if _switch_traced(layer) else [place or "its top layer"]
        elif isinstance(layer, fx.GraphModule):
            stuck += _switch_exported(layer)
    if stuck:
        raise InputError(
            f"{name}: it was traced or exported in training mode, which is built into {stuck[0]!r}. "
            "Call model.eval() first, and save it again."
        )
    _set_mode(network, False)


def _set_mode(network: nn.Module, training: bool) -> None:
    try:
        network.train(training)
    except NotImplementedError:  # an exported module has no switch, but layers beside it do
        for layer in network.modules():
            layer.training = training


def _switch_traced(layer: torch.jit.ScriptModule) -> bool:
    """Returns False for a norm of the user's own that was recorded taking a batch's statistics."""
    graphs = [layer._c._get_method(name).graph for name in layer._c._method_names()]
    can_switch = not graphs or not any(name.startswith("running_") for name, _ in layer.named_buffers(recurse=False))
    for graph, node in [(each, node) for each in graphs for node in each.nodes()]:
        can_switch |= node.kind() == "prim::GetAttr" and node.s("name") == "training"
        if node.kind().startswith("aten::") and node.schema() != "(no schema)":
            names = [argument.name for argument in torch._C.parse_schema(node.schema()).arguments]
            inputs = dict(zip(names, node.inputs(), strict=False))
            given = {name: None if value.type().kind() == "NoneType" else value for name, value in inputs.items()}
            for name, value in _switches(given).items():
                can_switch = True
                if inputs[name].toIValue():
                    with graph.insert_point_guard(node):
                        node.replaceInput(names.index(name), graph.insertConstant(value))
    return can_switch


def _switch_exported(module: fx.GraphModule) -> list[str]:
    """Returns the running statistics that it still updates."""
    updated = []
    for node in module.graph.nodes:
        if schema := getattr(node.target, "_schema", None):
            names = [argument.name for argument in schema.arguments]
            for name, value in _switches(dict(zip(names, node.args, strict=False)) | node.kwargs).items():
                if name in node.kwargs:
                    node.update_kwarg(name, value)
                else:
                    node.update_arg(names.index(name), value)
            if schema.name == "aten::copy_" and "running_" in (target := str(getattr(node.args[0], "target", ""))):
                if any("batch_norm" in str(n.target) for n in node.args[1].all_input_nodes):
                    module.graph.erase_node(node)
                else:
                    updated.append(target)
    module.recompile()
    return updated


def _switches(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """A norm that keeps no statistics takes those of its input in either mode."""
    if "momentum" in arguments and arguments.get("running_mean") is None:
        return {}
    return {name: value for name, value in _IN_EVAL.items() if name in arguments}
