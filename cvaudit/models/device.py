"""Where, and at what precision, the model runs."""

import random
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from cvaudit.errors import InputError


def choose_device(name: str) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    kind, _, index = name.partition(":")
    if kind == "cuda" and int(index or 0) >= (count := torch.cuda.device_count()):
        raise InputError(f"--device {name}: PyTorch {torch.__version__} sees {count} GPUs here. Use --device auto.")
    return torch.device(kind, int(index or torch.cuda.current_device())) if kind == "cuda" else torch.device(kind)


def describe_device(device: torch.device) -> str:
    return f"{device} ({torch.cuda.get_device_name(device)})" if device.type == "cuda" else str(device)


def weight_dtype(network: nn.Module) -> torch.dtype:
    """The real type that all of its weights have; single precision if they have several, or there are none."""
    weights: list[Tensor] = [*network.parameters()] or [*network.buffers()]
    kinds = {weight.dtype.to_real() for weight in weights if weight.is_floating_point() or weight.is_complex()}
    return kinds.pop() if len(kinds) == 1 else torch.float32


def has_fast_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    return torch.cpu._is_avx512_bf16_supported()


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Seed the global generators that a model on this device draws from, and restore them afterwards."""
    gpus = [device] if device.type == "cuda" else []
    with torch.random.fork_rng(devices=gpus), ExitStack() as restore:
        restore.callback(np.random.set_state, np.random.get_state())
        restore.callback(random.setstate, random.getstate())
        np.random.seed(seed % 2**32)
        random.seed(seed)
        torch.default_generator.manual_seed(seed % 2**63)
        for gpu in gpus:
            torch.cuda.default_generators[gpu.index].manual_seed(seed % 2**63)
        yield


@contextmanager
def differentiable(network: nn.Module) -> Iterator[None]:
    """Turn off two things that break gradients in eval mode: cuDNN's recurrent layers and TorchScript's optimiser."""
    cudnn = torch.backends.cudnn
    before = cudnn.enabled
    cudnn.enabled = before and not any("weight_hh_l0" in name for name, _ in network.named_parameters())
    try:
        with torch.jit.optimized_execution(False):  # type: ignore[attr-defined]
            yield
    finally:
        cudnn.enabled = before


@contextmanager
def plain_autograd() -> Iterator[None]:
    """Undo a caller's `no_grad`, `inference_mode` and `autocast` for the length of the block."""
    with torch.inference_mode(False), torch.enable_grad(), ExitStack() as stack:
        for kind in ("cpu", "cuda"):
            if torch.is_autocast_enabled(kind):
                stack.enter_context(torch.autocast(kind, enabled=False))
        yield


@contextmanager
def full_precision() -> Iterator[None]:
    """Turn off TF32, which rounds CUDA convolutions to 10 bits by default and would flip close verdicts."""
    backends: Any = torch.backends
    cudnn, onednn = backends.cudnn, backends.mkldnn
    switches = backends.cuda.matmul, cudnn.conv, cudnn.rnn, onednn.matmul, onednn.conv, onednn.rnn

    # PyTorch has two sets of switches and raises if they disagree. Only the new can always be read.
    def set_to(precisions: list[str]) -> None:
        cuda_matmul, cuda_conv, _, cpu_matmul, *_ = precisions
        torch.set_float32_matmul_precision(
            "medium" if cpu_matmul == "bf16" else "high" if cuda_matmul == "tf32" else "highest"
        )
        cudnn.allow_tf32 = cuda_conv == "tf32"
        for switch, precision in zip(switches, precisions, strict=True):
            switch.fp32_precision = "none"  # follows the switch above it
            if switch.fp32_precision != precision:
                switch.fp32_precision = precision

    before = [switch.fp32_precision for switch in switches]
    set_to(["none" if precision == "none" else "ieee" for precision in before])
    try:
        yield
    finally:
        set_to(before)
