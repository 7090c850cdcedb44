"""Which number each class has. Names are matched by name, and an order that nothing gives is checked on the model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any
from unicodedata import normalize

import numpy as np
from numpy.typing import NDArray

from cvaudit.data.dataset import Dataset
from cvaudit.data.labels import as_numbers, as_text, class_numbers, is_text
from cvaudit.data.names import folded
from cvaudit.errors import InputError, suggest

_MOST_CLASSES_TO_MATCH = 2048


@dataclass(frozen=True)
class Naming:
    """Three lists of class names, each of which may be missing. Each outranks those below it."""

    given: Sequence[str] | None
    of_model: Sequence[str] | None
    stored: Sequence[str] | None


@dataclass(frozen=True)
class Classes:
    labels: NDArray[np.int64]
    names: list[str] | None
    is_order_assumed: bool = False


def number_classes(
    values: NDArray[Any], naming: Naming, base: int, where: str, name_of: Callable[[int], str]
) -> Classes:
    """From one label for each sample: a number, or a name."""
    order = naming.given or naming.of_model or naming.stored
    if not is_text(values):
        return _from_numbers(class_numbers(values, base, where, name_of), naming, where, name_of)
    texts = [normalize("NFC", text) for text in as_text(values)]  # macOS stores accents apart from their letters
    if "" in texts:
        raise InputError(f"{where} is empty for {name_of(texts.index(''))}. Label it, or leave it out with --where.")
    found = sorted(set(texts))
    places = _places(found, order or found)
    if (not order or None in places.values()) and (numbers := as_numbers(values)) is not None:
        return number_classes(numbers, naming, base, where, name_of)
    if unknown := [name for name in found if places[name] is None]:
        owner = "--classes" if naming.given else "the model's classes" if naming.of_model else "the file's classes"
        advice = suggest(unknown[0], order or ()) + " Or leave it out with --where"
        advice += "." if naming.given else ", or give the order with --classes."
        raise InputError(
            f"{where} has '{unknown[0]}' for {name_of(texts.index(unknown[0]))}, not one of {owner}. {advice}"
        )
    if not order and (odd := [name for name in found if as_numbers(np.array([name])) is not None]):
        named = next(name for name in found if name not in odd)
        raise InputError(
            f"{where} has '{odd[0]}' for {name_of(texts.index(odd[0]))}, but '{named}' for "
            f"{name_of(texts.index(named))}. Correct the wrong one or, if both are classes, give --classes."
        )
    if not order and len({folded(name) for name in found}) < len(found):
        raise InputError(
            f"{where} has names that differ only in case or spelling: {', '.join(found[:20])}. Give --classes."
        )
    return Classes(np.array([places[text] for text in texts], np.int64), list(order or found), not order)


def _from_numbers(labels: NDArray[np.int64], naming: Naming, where: str, name_of: Callable[[int], str]) -> Classes:
    own, wanted = naming.stored or naming.given, naming.given or naming.of_model
    if not own:
        return Classes(labels, None)
    if labels.max() >= len(own):
        advice = "If labels count from 1, add --label-base 1." if labels.min() else "Name them all with --classes."
        if not naming.given or labels.max() >= len(naming.given):
            raise InputError(
                f"{where}: {name_of(int(labels.argmax()))} has class {labels.max()}, "
                f"but only classes 0 to {len(naming.given or own) - 1} have names. {advice}"
            )
        own = naming.given
    if not wanted:
        return Classes(labels, list(own))
    places = _places(own, wanted)
    if unknown := [own[label] for label in np.unique(labels) if places[own[label]] is None]:
        if any(places[name] not in (None, number) for number, name in enumerate(own)):
            raise InputError(
                f"{where}: its class '{unknown[0]}' is not one of {', '.join(wanted)}, and the others are in another "
                "order. Give the data's names in the model's order with --classes."
            )
        if naming.given:  # new names for the same numbers
            return _from_numbers(labels, Naming(naming.given, None, None), where, name_of)
        return Classes(labels, list(own), is_order_assumed=True)
    renumbered = np.array([places[name] or 0 for name in own], np.int64)[labels]
    # Stored names that disagree with the model's may simply be wrong.
    return Classes(renumbered, list(wanted), not naming.given and bool((renumbered != labels).any()))


def _places(found: Sequence[str], order: Sequence[str]) -> dict[str, int | None]:
    exact = {name: number for number, name in enumerate(order)}
    similar = {folded(name): number for name, number in exact.items()}
    return {name: exact.get(name, similar.get(folded(name))) for name in found}


def confirm_order(dataset: Dataset, labels: NDArray[Any], logits: NDArray[Any]) -> None:
    """Refuse the dataset's assumed order, unless the model's `logits` for samples with these `labels` bear it out."""
    from scipy.optimize import linear_sum_assignment

    classes = logits.shape[1]
    names = dataset.class_names or [str(number) for number in range(classes)]
    fix = "Give all the names in the model's order with --classes"
    if len(names) != classes:
        raise InputError(f"{dataset.path}: it names {len(names)} classes, but the model has {classes}. {fix}.")
    if classes > _MOST_CLASSES_TO_MATCH:
        raise InputError(f"{dataset.path}: nothing says in which order the model numbers its classes. {fix}.")
    counts = np.zeros((classes, classes), np.int64)
    np.add.at(counts, (logits.argmax(1), labels), 1)
    # A model that is eager to find a rare class can be right more often with the classes swapped.
    recalls = counts / np.maximum(counts.sum(0), 1) / np.count_nonzero(counts.any(0))
    for figure, shares in (("balanced accuracy", recalls), ("accuracy", counts / len(labels))):
        outputs, order = linear_sum_assignment(shares, maximize=True)
        if (best := shares[outputs, order].sum()) > shares.trace() + 1e-9:
            raise InputError(
                f"{dataset.path}: it is unclear in which order the model numbers the classes. "
                f"On {len(labels)} samples, its {figure} is {shares.trace():.1%} as {','.join(names)}, "
                f"but {best:.1%} as {','.join(names[label] for label in order)}. {fix}."
            )
