"""Where, and at what precision, the model runs."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from cvaudit.errors import InputError


def choose_device(name: str) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    kind, _, index = name.partition(":")
    if kind == "cuda" and int(index or 0) >= (count := torch.cuda.device_count()):
        raise InputError(f"--device {name}: PyTorch {torch.__version__} sees {count} GPUs here. Use --device auto.")
    return torch.device(kind, int(index)) if index else torch.device(kind)


def describe_device(device: torch.device) -> str:
    return f"{device} ({torch.cuda.get_device_name(device)})" if device.type == "cuda" else str(device)


def sample_dtype(network: nn.Module) -> torch.dtype:
    """Double precision for a network whose weights are all double; otherwise single."""
    weights: list[Tensor] = [*network.parameters()] or [*network.buffers()]
    kinds = {weight.dtype.to_real() for weight in weights if weight.is_floating_point() or weight.is_complex()}
    return torch.complex128 if kinds == {torch.float64} else torch.complex64


@contextmanager
def full_precision() -> Iterator[None]:
    """Turn off TF32, which rounds CUDA convolutions to 10 bits by default and would flip close verdicts."""
    cudnn, matmul = torch.backends.cudnn, torch.backends.cuda.matmul
    # PyTorch has two sets of flags and raises if they disagree. The new can always be read; the old set both.
    before = cudnn.conv.fp32_precision == "tf32", matmul.fp32_precision == "tf32"  # type: ignore[attr-defined]
    cudnn.allow_tf32 = matmul.allow_tf32 = False
    try:
        yield
    finally:
        cudnn.allow_tf32, matmul.allow_tf32 = before
