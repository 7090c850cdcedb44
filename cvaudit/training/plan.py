"""What the options and the data decide, before any weight exists."""

import hashlib
import json
from dataclasses import dataclass

import numpy as np
from pydantic import JsonValue

from cvaudit.config.data import DataOptions
from cvaudit.config.training import FRESH_TWIN, TrainingOptions
from cvaudit.data.dataset import Dataset
from cvaudit.data.survey import Survey
from cvaudit.errors import InputError
from cvaudit.files import require_file, sha256_of
from cvaudit.models.networks.architecture import MOST_CLASSES, MOST_WIDTH, Architecture
from cvaudit.models.networks.build import count_parameters
from cvaudit.models.networks.presets import PRESETS, narrowed, preset_name, scaled
from cvaudit.threats.geometry import channel_axis
from cvaudit.training.split import held_out

_FINE_TUNING = 0.2
"""The share of the usual learning rate for a network that has already learned something."""
_INCIDENTAL = {*DataOptions.model_fields, "real", "out", "device", "overwrite"}


@dataclass(frozen=True)
class Plan:
    options: TrainingOptions
    architecture: Architecture
    shape: tuple[int, ...]
    """Of a sample, with a channel axis."""
    training: Dataset
    validation: Dataset
    class_weights: list[float]
    learning_rate: float
    record: dict[str, JsonValue]
    """All that decides the result, with files known by their hashes."""

    @property
    def id(self) -> str:
        """Equal for two runs of the same training."""
        return hashlib.sha256(json.dumps(self.record, sort_keys=True).encode()).hexdigest()[:16]


def plan_training(options: TrainingOptions, dataset: Dataset, facts: Survey) -> Plan:
    shape, classes = _with_channels(dataset, options.dims), _count_classes(dataset)
    arch, architecture = preset_name(options.arch), _architecture(options, shape, classes, facts.typical_rms)
    held = held_out(dataset, options.validation, options.seed)
    training, validation = dataset.at(np.flatnonzero(~held)), dataset.at(np.flatnonzero(held))
    usual_rate = PRESETS[arch].learning_rate * (1 if options.init in (None, FRESH_TWIN) else _FINE_TUNING)
    rate = options.learning_rate or usual_rate
    # Options that are not set are left out, so that adding one to cvaudit leaves every training its id.
    recipe = options.model_dump(mode="json", exclude=_INCIDENTAL, exclude_none=True)
    recipe |= {"arch": arch, "complex": options.is_complex, "learning_rate": rate}
    if options.init_file:
        require_file(options.init_file, "checkpoint for --init")
        recipe["init"] = sha256_of(options.init_file)
    record: dict[str, JsonValue] = {
        "options": recipe,
        "data_sha256": facts.sha256,
        "split_sha256": hashlib.sha256(held.tobytes()).hexdigest(),
        "preprocessing": list(dataset.preprocessing),
    }
    weights = _class_weights(options, training, classes)
    return Plan(options, architecture, shape, training, validation, weights, rate, record)


def _with_channels(dataset: Dataset, dims: int | None) -> tuple[int, ...]:
    stored = dataset.sample_shape
    if dims is None:
        if (axis := channel_axis(stored)) not in (None, 0):
            raise InputError(
                f"{dataset.path}: samples shaped {stored} seem to end in their channels. Add --channels-last, here and "
                "in audits. If the channels come first, say so with --dims."
            )
        dims = min(2, max(1, len(stored) - (axis == 0)))
    shape = (1, *stored) if len(stored) == dims else stored
    if len(shape) != dims + 1 or shape[0] > MOST_WIDTH:
        raise InputError(
            f"{dataset.path}: samples shaped {stored} do not suit a {dims}-D network. It takes (channels, "
            f"{'length' if dims == 1 else 'height, width'}), with at most {MOST_WIDTH} channels. Check --dims."
        )
    return shape


def _count_classes(dataset: Dataset) -> int:
    lowest, highest = int(dataset.labels.min()), int(dataset.labels.max())
    if lowest == highest:
        raise InputError(f"{dataset.path}: every sample has label {lowest}. Training needs at least two classes.")
    if (classes := max(highest + 1, len(dataset.class_names or []))) > MOST_CLASSES:
        raise InputError(f"{dataset.path}: there are {classes:,} classes, of at most {MOST_CLASSES:,}. Count from 0.")
    return classes


def _architecture(options: TrainingOptions, shape: tuple[int, ...], classes: int, scale: float) -> Architecture:
    preset = PRESETS[preset_name(options.arch)]
    if min(shape[1:]) < preset.shortest_side:
        raise InputError(
            f"{options.data}: samples shaped {shape} are too small for {options.arch}, which needs sides of "
            f"{preset.shortest_side}. Choose a ResNet."
        )
    real = Architecture(
        name=preset.family,
        is_complex=False,
        dims=1 if len(shape) == 2 else 2,
        channels=shape[0],
        classes=classes,
        widths=scaled(preset.widths, options.width),
        depths=preset.depths,
        stem_size=preset.stem_size,
        pools=preset.pools,
        scale=scale,
    )
    if not options.is_complex:
        return real
    partner = real.model_copy(update={"is_complex": True, "norm": options.norm, "activation": options.activation})
    return partner if options.init or options.match == "width" else narrowed(partner, count_parameters(real))


def _class_weights(options: TrainingOptions, training: Dataset, classes: int) -> list[float]:
    if options.class_weights == ("balanced",):
        return [len(training) / max(1, int(count)) for count in np.bincount(training.labels, minlength=classes)]
    if options.class_weights == ("none",):
        return [1.0] * classes
    if len(options.class_weights) != classes:
        raise InputError(f"--class-weights: {options.data} has {classes} classes. Give one weight for each.")
    return [float(weight) for weight in options.class_weights]
