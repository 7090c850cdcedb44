"""Everything that an audit tells the user besides its counts."""

from collections import Counter
from collections.abc import Iterator
from enum import Enum

import numpy as np
from numpy.typing import NDArray

from cvaudit.results.summary import Diagnostic


class Doubt(Enum):
    """A reason why a sample that was not broken is inconclusive instead of robust."""

    UNSTEADY_MODEL = (
        "The model's output for a sample changes between calls or with the rest of the batch, so no verdict holds. "
        "Turn off noise, dropout and batch statistics in eval mode."
    )
    GRADIENT_NOT_FINITE = (
        "The gradient was NaN or infinite, so the attack could not steer. Look for sqrt, log or a division at zero: "
        "z.abs() and z.sgn() are safe there; sqrt(re**2 + im**2) and z / z.abs() are not."
    )
    NO_GRADIENT = (
        "The gradient was zero wherever the attack looked, so it could not steer. "
        "Look for detach, no_grad, rounding, or a saturated softmax or sigmoid (return the logits instead)."
    )
    BELOW_RESOLUTION = (
        "Epsilon is so small beside the data that rounding undoes the attack's steps. "
        "Epsilon is in the data's own units: choose a larger one, or leave out --eps."
    )
    BREAK_NOT_CONFIRMED = (
        "A break did not hold when it was checked again. "
        "The model's output may be random, or depend on the rest of the batch."
    )


def diagnose(doubts: Counter[Doubt], labels: NDArray[np.int64], predictions: NDArray[np.int64]) -> Iterator[Diagnostic]:
    for doubt in Doubt:
        if doubts[doubt]:
            yield Diagnostic(code=doubt.name.lower(), message=doubt.value, samples=doubts[doubt])
    if undecided := int((predictions < 0).sum()):
        message = "The model's output on the clean sample is NaN or a tie, which counts as wrong."
        yield Diagnostic(code="no_prediction", message=message, samples=undecided)
    correct, counts = int((predictions == labels).sum()), np.bincount(labels)
    if correct <= counts.max() and correct < len(labels):
        message = (
            f"Clean accuracy is {correct / len(labels):.1%}; always answering class {counts.argmax()} would score "
            f"{counts.max() / len(labels):.1%}. Check the class order, --input and the data's scale."
        )
        yield Diagnostic(code="chance_accuracy", message=message)
