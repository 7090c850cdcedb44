"""Making a module of a `torch.export` program, for any batch size if its operators allow that.

Most programs are exported for the size of their example. Called at that size only, they are slow, and cannot be traced.
"""

from contextlib import suppress
from functools import partial

import torch
from torch import Tensor, fx, nn
from torch.export import ExportedProgram
from torch.export.passes import move_to_device_pass
from torch.utils._pytree import tree_leaves

from cvaudit.models.modes import fix_in_eval_mode

_RESHAPES = torch.ops.aten.view.default, torch.ops.aten.reshape.default, torch.ops.aten._unsafe_view.default


def as_network(program: ExportedProgram, device: torch.device, name: str) -> nn.Module:
    program = move_to_device_pass(program, device)
    fixed = program.module()
    fix_in_eval_mode(fixed, name)
    with suppress(Exception):  # the program as it is will always do
        (example,) = (node.meta["val"] for node in fixed.graph.find_nodes(op="placeholder"))
        if all(isinstance(size, int) for size in example.shape):
            free = _for_any_batch(program.module(check_guards=False), example.shape)
            fix_in_eval_mode(free, name)
            if _agree(fixed, free, example, device):
                return free
    return fixed


def _for_any_batch(module: fx.GraphModule, shape: torch.Size) -> fx.GraphModule:
    for node in module.graph.nodes:
        if node.op == "placeholder":
            del node.meta["val"]
        elif node.target in _RESHAPES and node.args[1] and node.args[1][0] == shape[0]:
            node.update_arg(1, [-1, *node.meta["val"].shape[1:]])
    module.recompile()
    module.validate_inputs = False  # type: ignore[assignment]
    module.register_forward_pre_hook(partial(_require_sample_shape, shape[1:]))
    return module


def _require_sample_shape(shape: torch.Size, _: nn.Module, inputs: tuple[Tensor]) -> None:
    if inputs[0].shape[1:] != shape:
        raise ValueError(f"it was exported for samples shaped {tuple(shape)}")


@torch.no_grad()
def _agree(fixed: nn.Module, free: nn.Module, example: Tensor, device: torch.device) -> bool:
    """On three batches of noise: all at once, and their first samples alone."""
    size, generator = len(example), torch.Generator().manual_seed(0)
    noise = torch.randn(3 * size, *example.shape[1:], dtype=example.dtype, generator=generator, device="cpu").to(device)
    outputs = [tree_leaves(fixed(batch.clone())) for batch in noise.split(size)]
    expected = [torch.cat(parts) for parts in zip(*outputs, strict=True)]
    for count in (1, 2, 3 * size):
        for whole, seen in zip(expected, tree_leaves(free(noise[:count].clone())), strict=True):
            # Against how much samples differ, so that an output which hardly heeds the noise proves nothing.
            tolerance = 1e-3 * (whole - whole.mean(0)).abs().max()
            if seen.shape != whole[:count].shape or not (seen - whole[:count]).abs().max() < tolerance:
                return False
    return True
