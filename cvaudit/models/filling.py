"""Putting weights into a network, so that each one is accounted for."""

from collections import OrderedDict
from collections.abc import Iterable, Mapping
from os.path import commonprefix

import torch
from torch import Tensor, nn

from cvaudit.errors import InputError
from cvaudit.models.contents import LOSS, Weights, under

_WRAPPERS = {"module", "_orig_mod", "_fsdp_wrapped_module", "_checkpoint_wrapped_module"}
"""What DataParallel, torch.compile and their like put into keys."""


class Misfit(InputError):
    """The message is a clause about the weights, and the fix."""


def fill(network: nn.Module, weights: Weights) -> None:
    """Load every weight, whole, or refuse."""
    slots = network.state_dict(keep_vars=True)
    weights = OrderedDict(renamed(weights, slots))
    shared = [key for key in weights if isinstance(weights[key], Tensor) and isinstance(slots.get(key), Tensor)]
    filled: dict[int, str] = {}
    for key in shared:
        weights[key] = _of_the_same_kind(key, weights[key], slots[key])
        twin = filled.setdefault(id(slots[key]), key)
        if twin != key and not torch.equal(weights[twin], weights[key]):
            raise Misfit(f"'{twin}' and '{key}' differ, but are one weight in the network. Check --model.")
    if weights.keys() == slots.keys():  # some layers will not load without their version
        weights._metadata = getattr(slots, "_metadata", None)  # type: ignore[attr-defined]
    try:
        missing, unexpected = network.load_state_dict(weights, strict=False)
    except Exception as error:
        first = (str(error) or repr(error)).splitlines()[:2][-1].strip()
        raise Misfit(f"{first} Check --model.") from error
    # safetensors stores a weight that two layers share under one of its names.
    missing = [key for key in missing if id(slots.get(key)) not in filled]
    problems = [
        f"{len(keys)} {what}, such as {keys[0]!r}"
        for keys, what in ((missing, "of the network's weights are missing"), (unexpected, "weights have no place"))
        if keys
    ]
    if problems:
        raise Misfit(f"{'; '.join(problems)}. Check --model.")


def renamed(weights: Weights, slots: Mapping[str, object]) -> Weights:
    """The weights by the network's names for them, whichever of the two was inside wrappers."""
    weights = {key: weight for key, weight in weights.items() if key in slots or not _is_of_a_loss(key)}
    names, plain = {_plain(key): key for key in slots}, {_plain(key): weight for key, weight in weights.items()}
    if weights.keys() == slots.keys() or (len(names), len(plain)) != (len(slots), len(weights)):
        return weights
    # The network may be a part of what was saved, or the other way round.
    starts = {key.removesuffix(end) for key in plain for end in _ends(key) if end in names}
    readings = {start: under(start, plain) for start in sorted(starts, key=lambda start: (len(start), start))}
    scores = {start: len(part.keys() & names.keys()) for start, part in readings.items()}
    best = [start for start, score in scores.items() if score == max(scores.values())]
    if any(best) and len(readings[best[-1]]) < len(plain) and scores[best[0]] == len(names):
        raise Misfit(_name_the_part(best, weights))
    if best and len(readings[best[0]]) == len(plain):
        plain = readings[best[0]]
    elif start := next((s for s in _common_starts(names) if any(s + key in names for key in plain)), None):
        plain = {start + key: weight for key, weight in plain.items()}
    return {names.get(key, key): weight for key, weight in plain.items()}


def _name_the_part(starts: list[str], weights: Weights) -> str:
    parts = [_as_saved(start, weights) for start in starts if start]
    if len(starts) > 1:
        return f"it holds several sets of weights, such as {parts}. Name one with --weights-key."
    others = [key for key in weights if not _plain(key).startswith(starts[0])]
    return (
        f"{len(others)} weights outside {parts[0]!r} have no place, such as {others[0]!r}. "
        f"If they play no part in classifying, add --weights-key {parts[0]}."
    )


def _as_saved(start: str, weights: Weights) -> str:
    key = next(key for key in weights if _plain(key).startswith(start))
    return next(part[:-1] for part in _common_starts([key]) if _plain(part) == start)


def _of_the_same_kind(key: str, weight: Tensor, slot: Tensor) -> Tensor:
    """Strict loading reports success for a complex weight in a real layer, and keeps only the real part."""
    if weight.is_complex() and not slot.is_complex():
        raise Misfit(f"{key!r} is complex, but the layer is real: its imaginary part would be lost. Check --model.")
    if slot.is_complex() and weight.is_floating_point() and not nn.parameter.is_lazy(slot):
        if weight.shape == (*slot.shape, 2):
            return torch.view_as_complex(weight.to(slot.dtype.to_real()).contiguous())
        if isinstance(slot, nn.Parameter):
            raise Misfit(f"{key!r} is real, but the layer is complex: it has no imaginary part. Check --model.")
    return weight


def _is_of_a_loss(key: str) -> bool:
    owner, _, name = _plain(key).rpartition(".")
    return name in ("weight", "pos_weight") and LOSS.fullmatch(owner) is not None


def _plain(key: str) -> str:
    return ".".join(part for part in key.split(".") if part not in _WRAPPERS)


def _ends(key: str) -> list[str]:
    """Of `a.b.c`: itself, `b.c` and `c`."""
    return [key.split(".", count)[-1] for count in range(key.count(".") + 1)]


def _common_starts(keys: Iterable[str]) -> list[str]:
    """Of `a.b.c` and `a.b.d`: `a.` and `a.b.`."""
    common = commonprefix(list(keys))  # noqa: RUF071
    return [common[: index + 1] for index, letter in enumerate(common) if letter == "."]
