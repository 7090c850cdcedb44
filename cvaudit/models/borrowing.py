"""Auditing a module that belongs to the caller, and giving it back as it was."""

import hashlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain

import torch
from torch import Tensor, nn

from cvaudit.errors import InputError
from cvaudit.models.modes import evaluating, unwrapped


def home_of(network: nn.Module) -> torch.device:
    return next((tensor.device for tensor in chain(network.parameters(), network.buffers())), torch.device("cpu"))


def weights_sha256(network: nn.Module) -> str:
    """Stands in for the hash of a checkpoint."""
    digest = hashlib.sha256(repr(type(network).__name__).encode())
    for name, value in network.state_dict(keep_vars=True).items():
        if nn.parameter.is_lazy(value):
            raise InputError(f"The model's '{name}' has no values yet. Load its weights first.")
        if isinstance(value, Tensor):
            dense = value.detach().to_dense().cpu().resolve_conj().resolve_neg().flatten().contiguous()
            digest.update(f"{name} {tuple(value.shape)} {value.dtype}".encode())
            digest.update((dense.dequantize() if dense.is_quantized else dense).view(torch.uint8).numpy().data)
    return digest.hexdigest()


@contextmanager
def borrowed(model: nn.Module, device: torch.device) -> Iterator[nn.Module]:
    """On the device, frozen and in eval mode."""
    network = unwrapped(model)
    with ExitStack() as restore:
        for parameter in network.parameters():
            if parameter.is_inference():
                raise InputError(
                    "The model was built under inference_mode, which allows no gradient. Build it outside."
                )
            restore.callback(parameter.requires_grad_, parameter.requires_grad)
            parameter.requires_grad_(False)
        restore.callback(_refill, network, {name: buffer.clone() for name, buffer in network.named_buffers()})
        if (home := home_of(network)) != device:
            restore.callback(network.to, home)
            network.to(device)
        restore.enter_context(evaluating(network))
        yield network


@torch.no_grad()
def _refill(network: nn.Module, saved: dict[str, Tensor]) -> None:
    """Some layers update their statistics in either mode."""
    for name, buffer in network.named_buffers():
        if name in saved and buffer.shape == saved[name].shape and not torch.equal(buffer, saved[name]):
            buffer.copy_(saved[name])
