"""Everything that an audit tells the user besides its counts."""

from collections import Counter
from collections.abc import Iterator, Sequence
from enum import Enum

import numpy as np
from numpy.typing import NDArray

from cvaudit.results.summary import Diagnostic


class Doubt(Enum):
    """A reason why a sample that was not broken is inconclusive instead of robust."""

    UNSTEADY_MODEL = (
        "The model's output for a sample depends on the rest of the batch, and a lone sample gets NaN or a constant, "
        "so no verdict holds. Use norms that take their statistics from the sample alone, or from training."
    )
    GRADIENT_MISLEADS = (
        "The gradient disagrees with how the output really changes, so a failed attack shows nothing. "
        "Look for a custom backward, detach, rounding or comparisons, or a step computed outside PyTorch."
    )
    GRADIENT_NOT_FINITE = (
        "The gradient was NaN or infinite, so the attack could not steer. Look for sqrt, log or a division at zero: "
        "z.abs() and z.sgn() are safe there; sqrt(re**2 + im**2) and z / z.abs() are not."
    )
    NO_GRADIENT = (
        "The gradient was zero wherever the attack looked, or a probability was exactly 0 or 1, so it could not steer. "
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


class Repair(Enum):
    """Something that was done about a model's quirk. The verdicts hold."""

    RANDOM_MODEL = (
        "The model's output is random. Attacks averaged its gradient over draws, and each sample was then judged on "
        "one fresh draw. If that is not meant, turn off noise and dropout in eval mode."
    )
    SAMPLES_ISOLATED = (
        "The model's output for a sample depends on the rest of the batch, so it was shown one sample at a time. "
        "The verdicts hold for that use alone."
    )
    GRADIENT_MENDED = (
        "The model's own gradient was zero, wrong or not finite, so a mended copy of it steered. "
        "Every break was confirmed on the model itself."
    )


def diagnose(
    repairs: list[Repair],
    doubts: Counter[Doubt],
    unscored: int,
    labels: NDArray[np.int64],
    predictions: NDArray[np.int64],
) -> Iterator[Diagnostic]:
    for repair in repairs:
        yield Diagnostic(code=repair.name.lower(), message=repair.value)
    for doubt in Doubt:
        if doubts[doubt]:
            yield Diagnostic(code=doubt.name.lower(), message=doubt.value, samples=doubts[doubt])
    if unscored:
        message = (
            "The search for the worst score could not be trusted, so AUROC under attack is not known. "
            "The model's gradient is missing or rough away from the data. Its accuracy is searched by other means."
        )
        yield Diagnostic(code="scores_untrusted", message=message, samples=unscored)
    if undecided := int((predictions < 0).sum()):
        message = "The model's output on the clean sample is NaN or a tie, which counts as wrong."
        yield Diagnostic(code="no_prediction", message=message, samples=undecided)
    correct, counts = int((predictions == labels).sum()), np.bincount(labels)
    recalls = np.bincount(labels, predictions == labels)[counts > 0] / counts[counts > 0]
    # Where one class is rare, a useful model may still score below that answer.
    if correct <= counts.max() and correct < len(labels) and recalls.mean() < 1 / len(recalls) + 0.1:
        message = (
            f"Clean accuracy is {correct / len(labels):.1%}; always answering the commonest class would score "
            f"{counts.max() / len(labels):.1%}. Check the class order, --input and the data's scale."
        )
        yield Diagnostic(code="chance_accuracy", message=message)


def unused(option: str) -> Diagnostic:
    message = (
        f"--{option} applies to none of these attacks. Threats such as phase take --eps and --domain; "
        "structured ones, such as global-phase, take --angles in degrees."
    )
    return Diagnostic(code="option_unused", message=message)


def other_preprocessing(trained: Sequence[str], audited: Sequence[str]) -> Diagnostic:
    then, now = ("; ".join(steps) or "none" for steps in (trained, audited))
    message = (
        f"The model was trained on data with other preprocessing ({then}) than this has ({now}). "
        "Unless the file was prepared alike, give `run` the options that `train` had."
    )
    return Diagnostic(code="other_preprocessing", message=message)
