"""From a checkpoint, and the options that go with it, to a network that is ready to audit."""

import hashlib
import sys
from dataclasses import dataclass
from functools import partial

import torch
from torch import nn

from cvaudit.config.model import ModelOptions
from cvaudit.errors import InputError
from cvaudit.files import sha256_of
from cvaudit.models.checkpoint import Checkpoint, read_checkpoint
from cvaudit.models.factory import Factory
from cvaudit.models.filling import Misfit, fill
from cvaudit.models.modes import fix_in_eval_mode, unwrapped
from cvaudit.models.resemblance import command_to_try, looks_like
from cvaudit.models.trusted import load_trusted
from cvaudit.usercode import source_sha256

_CPU = torch.device("cpu")


@dataclass(frozen=True)
class LoadedModel:
    network: nn.Module
    """In eval mode, with its parameters frozen."""
    checkpoint_sha256: str
    source_sha256: str | None
    """Of the file that `--model` names, or of the user's files that define a pickled module's classes."""
    class_names: list[str] | None
    """In the order of the network's outputs, if the checkpoint has them."""
    preprocessing: list[str] | None = None
    """Of its training data, if `cvaudit train` recorded that."""


def load_model(options: ModelOptions, device: torch.device = _CPU) -> LoadedModel:
    """Name the device here: `.to()` does not move the constants of a traced or exported network."""
    path = options.checkpoint
    with torch.device("cpu"):
        factory = Factory.named(options.model) if options.model else None
        code = factory.module if factory else None
        run = partial(load_trusted, device=device, code=code) if options.trust_checkpoint else None
        checkpoint = read_checkpoint(path, options.weights_key, run)
        try:
            network = _network(checkpoint, factory, options)
        except Misfit as error:
            raise InputError(f"{path} does not fit {options.model or 'its own architecture'}: {error}") from error
    fix_in_eval_mode(network, str(path))
    for parameter in network.parameters():
        parameter.requires_grad_(False)
    is_pickled = checkpoint.network is not None and factory is None
    source = _classes_sha256(network) if is_pickled else source_sha256(code) if code else None
    steps = checkpoint.description and checkpoint.description.training.get("preprocessing")
    preprocessing = [*map(str, steps)] if isinstance(steps, list) else None
    return LoadedModel(network.to(device), sha256_of(path), source, checkpoint.class_names, preprocessing)


def _network(checkpoint: Checkpoint, factory: Factory | None, options: ModelOptions) -> nn.Module:
    if checkpoint.network is not None:
        whole = unwrapped(checkpoint.network)
        if factory is None or factory.is_class_of(whole):
            return whole
    if factory is not None:
        network = unwrapped(factory.build(checkpoint.weights))
    elif checkpoint.description is not None:
        network = checkpoint.description.build()
    else:
        given = options.model_dump(mode="json", exclude={"checkpoint"}, exclude_defaults=True)
        command = command_to_try(options.checkpoint, checkpoint.weights, given)
        raise InputError(
            f"{options.checkpoint}: this holds weights, but not the network that they belong to. They look like "
            f"{looks_like(checkpoint.weights)}. Name the class or function that builds it with --model FILE.py:NAME. "
            f"Try: {command}"
        )
    fill(network, checkpoint.weights)
    return network


def _classes_sha256(network: nn.Module) -> str | None:
    """A pickle holds no code, so the same file is another model once its classes are edited."""
    modules = {sys.modules.get(type(layer).__module__) for layer in network.modules()}
    own = [m for m in modules if m and "-packages" not in str(getattr(m, "__file__", ""))]
    hashes = sorted(filter(None, map(source_sha256, own)))
    return hashlib.sha256("".join(hashes).encode()).hexdigest() if len(hashes) > 1 else next(iter(hashes), None)
