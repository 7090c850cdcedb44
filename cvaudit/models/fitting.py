"""Making a network a function of flat complex samples, by trying what it takes."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial

import torch
from torch import Tensor, nn

from cvaudit.choices import InputForm
from cvaudit.config.model import CallOptions
from cvaudit.errors import InputError
from cvaudit.models.batching import batchings
from cvaudit.models.classifier import Function, ModelFailure, blaming_model, in_batches_of
from cvaudit.models.device import weight_dtype
from cvaudit.models.inputs import ChannelMismatch, InputAdapter
from cvaudit.models.modes import evaluating, unwrapped
from cvaudit.models.outputs import as_logits, as_scores, kind_of

Draw = Callable[[int], tuple[Tensor, Tensor]]
"""Gives at most so many samples, in their stored shape and on the network's device, and their labels."""

_MOST_SAMPLES, _MOST_ELEMENTS, _BATCH_SIZE = 256, 2**23, 16
"""For comparing input forms."""
_FAR_BETTER = 0.2


class _Unfit(Exception):
    """Its arguments are the network's refusals, one for each shape that it was offered."""


def fit_to_data(network: nn.Module, draw: Draw, settings: CallOptions, names: str) -> Function:
    """Returns the function that gives the network's scores. `names` are those of model and data, for messages.

    The network is left as it was found. One that is in training mode is in eval mode for the length of each call.
    """
    network, example = unwrapped(network), draw(1)[0][0]
    try:
        return _fit(network, example, settings)
    except _Unfit as unfit:
        samples = draw(max(2, min(_MOST_SAMPLES, _MOST_ELEMENTS // example.numel())))
        raise InputError(f"{names}: {_explain(network, *samples, settings, *unfit.args)}") from unfit.args[0]


def _fit(network: nn.Module, example: Tensor, settings: CallOptions) -> Function:
    """Files often leave out a lone channel axis, or have one too many, so both are offered after the stored shape."""
    mean, std = example.real.new_tensor(settings.input_mean), example.real.new_tensor(settings.input_std)
    normalises = any(settings.input_mean) or set(settings.input_std) != {1}
    is_training = any(getattr(layer, "training", False) for layer in network.modules())
    call = partial(_in_eval_mode, network) if is_training else network
    stored, flat = tuple(example.shape), example.reshape(1, -1)
    refusals = []
    lone_first, lone_last = (stored[end] == 1 < len(stored) for end in (0, -1))
    for shape in (stored, (1, *stored), *[stored[1:]] * lone_first, *[(1, *stored[:-1])] * lone_last):
        adapter = InputAdapter(shape, settings.input, mean, std, normalises, weight_dtype(network))
        errors = []
        for scores in batchings(network, partial(_scores, call, adapter, settings.output)):
            try:
                _try(scores, flat)
            except InputError as error:
                errors.append(error)
            else:
                return partial(_even_alone, scores)
        refusals.append(next((error for error in errors if not isinstance(error, ModelFailure)), errors[0]))
    raise _Unfit(*refusals)


def _in_eval_mode(network: nn.Module, x: Tensor) -> object:
    with evaluating(network):
        return network(x)


def _scores(
    network: Callable[[Tensor], object], adapter: InputAdapter, selector: tuple[str, ...], points: Tensor
) -> Tensor:
    x = adapter(points)
    with blaming_model(f"on {str(x.dtype).removeprefix('torch.')} input shaped {tuple(x.shape)}"):
        output = network(x)
    return as_scores(output, len(points), selector)


@torch.no_grad()
def _try(scores: Function, sample: Tensor) -> None:
    with _noting_casts() as casts:
        for count in (2, 3):  # a layer may take a batch of one particular size for a lone sample's channels
            scores(sample.expand(count, -1))
        pair = sample.expand(2, -1)
        if casts() and torch.equal(scores(pair), scores(torch.complex(pair.real, pair.real.flip(1) - pair.imag))):
            raise ModelFailure(
                "The model casts its complex input to real, which drops the imaginary part "
                "(if that is meant, take `.real` in its forward)."
            )


@contextmanager
def _noting_casts() -> Iterator[Callable[[], bool]]:
    """Yields whether a complex tensor was cast to real. PyTorch only warns of that, and by default only once."""
    before = torch.is_warn_always_enabled()
    torch.set_warn_always(True)
    try:
        with warnings.catch_warnings(record=True, action="always") as caught:
            yield lambda: any("discards the imaginary part" in str(warning.message) for warning in caught)
    finally:
        torch.set_warn_always(before)


def _even_alone(scores: Function, points: Tensor) -> Tensor:
    """A network that refuses a lone sample is given it twice."""
    if len(points) == 1:
        with suppress(InputError):
            return scores(points)
        return in_batches_of(2, scores, points)
    return scores(points)


def _explain(
    network: nn.Module, samples: Tensor, labels: Tensor, settings: CallOptions, refusal: InputError, *others: InputError
) -> str:
    if not isinstance(refusal, ModelFailure | ChannelMismatch):
        return str(refusal)
    remarks = [f"With another channel axis, it ran. {other}" for other in others if type(other) is InputError]
    answers: dict[InputForm, Tensor] = {}
    seen: list[Tensor] = []
    for form in [form for form in InputForm if form != settings.input]:
        try:
            scores = _fit(network, samples[0], settings.model_copy(update={"input": form}))
            with torch.no_grad():
                table = torch.cat([scores(batch) for batch in samples.flatten(1).split(_BATCH_SIZE)])
        except (_Unfit, InputError) as unfit:
            ran = [error for error in unfit.args if "--output" in str(error)]
            remarks += [f"With --input {form}, it ran. {error}" for error in ran]
            continue
        if form != InputForm.INTERLEAVED or not any(torch.equal(table, other) for other in seen):
            answers[form] = as_logits(kind_of(table), torch.clone)(table).argmax(1).cpu()
        seen.append(table)
    if answers:
        return f"{refusal} Name the input form that it was trained on. {_accuracies(answers, labels.cpu())}"
    shape = tuple(samples.shape[1:])
    advice = f"No --input form makes samples shaped {shape} fit. Check that this is the model's data, and its size."
    advice += " If the channels come last, add --channels-last." * (len(shape) > 1 and shape[-1] < shape[0])
    return f"{refusal} {remarks[0] if remarks else advice}"


def _accuracies(answers: dict[InputForm, Tensor], labels: Tensor) -> str:
    """A wrong order of the classes would make the right form look the worst."""
    shares = {form: float((answer == labels).float().mean()) for form, answer in answers.items()}
    findings = ", ".join(f"--input {form} ({share:.1%})" for form, share in shares.items())
    best, form = max((_accuracy_in_best_order(answer, labels), form) for form, answer in answers.items())
    aside = f" With the classes in another order (--classes), {form} gets {best:.1%}."
    is_far_better = best > max(shares.values()) + _FAR_BETTER
    return f"These fit, with their clean accuracy on {len(labels)} samples: {findings}.{aside * is_far_better}"


def _accuracy_in_best_order(answers: Tensor, labels: Tensor) -> float:
    from scipy.optimize import linear_sum_assignment

    one, other = ((each.unique()[:, None] == each).float() for each in (answers, labels))
    counts = (one @ other.T).numpy()
    return float(counts[linear_sum_assignment(counts, maximize=True)].sum() / len(labels))
