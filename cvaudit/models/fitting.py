"""Making a network a function of flat complex samples, by trying what it takes."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

import torch
from torch import Tensor, nn

from cvaudit.choices import InputForm
from cvaudit.config.model import CallOptions
from cvaudit.errors import InputError
from cvaudit.models.classifier import Function, ModelFailure, blaming_model, in_batches_of
from cvaudit.models.device import weight_dtype
from cvaudit.models.inputs import InputAdapter
from cvaudit.models.outputs import as_scores

Draw = Callable[[int], tuple[Tensor, Tensor]]
"""Gives at most so many samples, in their stored shape and on the network's device, and their labels."""


def fit_to_data(network: nn.Module, draw: Draw, settings: CallOptions, names: str) -> Function:
    """Returns the function that gives the network's scores. `names` are those of model and data, for messages.

    Files often leave out a lone channel axis, so a network that refuses the stored shape is offered one.
    """
    example = draw(1)[0][0]
    mean, std = example.real.new_tensor(settings.input_mean), example.real.new_tensor(settings.input_std)
    normalises = any(settings.input_mean) or set(settings.input_std) != {1}
    refusals = []
    for shape in (tuple(example.shape), (1, *example.shape)):
        adapter = InputAdapter(shape, settings.input, mean, std, normalises, weight_dtype(network))
        scores: Function = partial(_scores, network, adapter, settings.output)
        if size := _exported_batch_size(network):
            scores = partial(in_batches_of, size, scores)
        try:
            for count in (2, 3):  # a layer may take a batch of one particular size for a lone sample's channels
                scores(example.reshape(1, -1).expand(count, -1))
        except InputError as error:
            refusals.append(error)
        else:
            return partial(_even_alone, scores)
    raise InputError(f"{names}: {_explain(settings.input, *refusals)}")


def _scores(network: nn.Module, adapter: InputAdapter, selector: tuple[str, ...], points: Tensor) -> Tensor:
    x = adapter(points)
    with blaming_model(f"on {str(x.dtype).removeprefix('torch.')} input shaped {tuple(x.shape)}"):
        output = network(x)
    return as_scores(output, len(points), selector)


def _even_alone(scores: Function, points: Tensor) -> Tensor:
    """A network that refuses a lone sample is given it twice."""
    if len(points) == 1:
        with suppress(InputError):
            return scores(points)
        return in_batches_of(2, scores, points)
    return scores(points)


def _exported_batch_size(network: nn.Module) -> int | None:
    """The only one that a module from `torch.export` takes, unless it was exported for any."""
    graphs = [module.graph for module in network.modules() if isinstance(module, torch.fx.GraphModule)]
    inputs = [node.meta.get("val") for graph in graphs for node in graph.find_nodes(op="placeholder")]
    size = inputs[0].shape[0] if inputs and isinstance(inputs[0], Tensor) else None
    return size if isinstance(size, int) else None


def _explain(form: InputForm, as_stored: InputError, with_channel: InputError) -> str:
    if not isinstance(as_stored, ModelFailure):
        return str(as_stored)
    forms = ", ".join(other for other in InputForm if other != InputForm.COMPLEX)
    fix = f"If it takes real channels, choose an --input: {forms}." if form == InputForm.COMPLEX else "Check --input."
    also = "" if isinstance(with_channel, ModelFailure) else f" With a channel axis added, it ran. {with_channel}"
    return f"{as_stored} {fix}{also}"
