"""A model and its data, loaded and fitted to each other. Auditing and verifying both start here."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from math import log
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from cvaudit.attacks.targets import Targets
from cvaudit.auditing.confirm import Judge
from cvaudit.auditing.diagnostics import other_preprocessing, unused
from cvaudit.auditing.feed import Feed
from cvaudit.auditing.subject import Subject, examine
from cvaudit.choices import Attack
from cvaudit.config.audit import DEFAULT_ANGLES, Settings
from cvaudit.data.classes import confirm_order
from cvaudit.data.dataset import Dataset
from cvaudit.data.discovery import open_dataset
from cvaudit.data.survey import Survey, Surveyor
from cvaudit.errors import InputError
from cvaudit.models.classifier import Classifier, Workload, is_correct
from cvaudit.models.device import choose_device, differentiable, full_precision, seeded, weight_dtype
from cvaudit.models.fitting import fit_to_data
from cvaudit.models.loading import LoadedModel, load_model
from cvaudit.results.summary import DataRecord, Diagnostic, ModelRecord
from cvaudit.threats import Geometry

_SHAPING_OPTIONS = ("eps", "angles", "domain")
"""Each applies to the threats of one unit."""


@dataclass(frozen=True)
class Live:
    """A caller's objects, in place of the files that the settings name. The network is on the settings' device."""

    model: LoadedModel
    dataset: Dataset


@dataclass(frozen=True)
class Bench:
    settings: Settings
    """With the grids and axes that the data decides."""
    remarks: list[Diagnostic]
    """On the options."""
    feed: Feed
    surveyor: Surveyor
    glimpse: Survey
    subject: Subject
    judge: Judge
    model_record: ModelRecord

    @property
    def workload(self) -> Workload:
        return self.judge.classifier.workload

    def geometry(self, attack: Attack) -> Geometry:
        in_kspace = self.settings.domain == "kspace" and attack.unit == "data"
        return Geometry.of(self.feed.dataset.sample_shape, self.settings.axes, in_kspace)

    def data_record(self, survey: Survey) -> DataRecord:
        dataset = self.feed.dataset
        return DataRecord(
            sha256=survey.sha256,
            data_key=dataset.data_key,
            labels_key=dataset.labels_key,
            sample_shape=dataset.sample_shape,
            rms=survey.rms,
            class_names=dataset.class_names,
            groups_key=dataset.groups_key,
            preprocessing=list(dataset.preprocessing),
        )

    def targets(self, positions: NDArray[np.intp], samples: NDArray[Any]) -> Targets:
        dataset = self.feed.dataset
        arrays = samples, dataset.labels[positions], dataset.ids[positions]
        clean, labels, ids = (torch.from_numpy(array).to(self.feed.device) for array in arrays)
        return Targets(clean, labels, ids, self.settings.seed)

    def in_chunks(self, positions: NDArray[np.intp]) -> Iterator[Targets]:
        """The samples at these rising positions."""
        return (self.targets(chunk, self.feed.read(chunk)) for chunk in self.feed.split(positions))

    def clean_logits(self) -> Iterator[Tensor]:
        for targets in self.in_chunks(np.arange(len(self.feed.dataset))):
            yield self.workload.fitting(partial(self.judge.logits, targets.clean, targets))

    @staticmethod
    def predictions(logits: Tensor) -> Tensor:
        """-1 for a tie or NaN."""
        leader = logits.argmax(1)
        return torch.where(is_correct(logits, leader), leader, -1)


@contextmanager
def set_up(settings: Settings, live: Live | None = None) -> Iterator[Bench]:
    """Checks the inputs as far as a glimpse of the data can, and writes nothing."""
    device = choose_device(settings.device)
    with seeded(settings.seed, device), ExitStack() as stack:
        if device.type == "cuda":  # for a model that says `.cuda()`
            stack.enter_context(torch.cuda.device(device))
        model = live.model if live else load_model(settings, device)
        whole = live.dataset if live else stack.enter_context(open_dataset(settings, class_order=model.class_names))
        dataset = whole.subset(settings.limit or len(whole), settings.seed)
        surveyor, network = Surveyor(dataset), model.network
        glimpse = surveyor.glimpse()
        with full_precision(), differentiable(network):
            feed = Feed(dataset, device, weight_dtype(network))
            scores = fit_to_data(network, partial(_draw, feed), settings, f"{settings.checkpoint} on {dataset.path}")
            bias = log(1 / settings.threshold - 1) if settings.threshold else 0
            subject = examine(scores, feed.examples(), bias)
            _check_classes(whole, subject, settings, model.class_names)
            workload = Workload(settings.batch_size or feed.batch_size(subject.logits))
            judge, record = Judge(Classifier(subject.logits, workload), subject.is_random), _record(model, subject)
            final = _completed(settings, glimpse, dataset)
            bench = Bench(
                final, [*_remarks(settings, final, model, dataset)], feed, surveyor, glimpse, subject, judge, record
            )
            _require_numbers(bench)
            if dataset.is_order_assumed:
                _confirm_order(feed, judge.classifier)
            yield bench


def _completed(settings: Settings, glimpse: Survey, dataset: Dataset) -> Settings:
    units, decided = {attack.unit for attack in settings.chosen_attacks}, dict.fromkeys([*_SHAPING_OPTIONS, "axes"])
    if "data" in units:
        decided |= {"eps": settings.eps or glimpse.default_epsilons(), "domain": settings.domain}
    if "degrees" in units:
        decided["angles"] = settings.angles or DEFAULT_ANGLES
    if decided["angles"] or decided["domain"]:
        decided["axes"] = Geometry.of(dataset.sample_shape, settings.axes).axes or None
    return settings.model_copy(update=decided)


def _remarks(given: Settings, final: Settings, model: LoadedModel, dataset: Dataset) -> Iterator[Diagnostic]:
    yield from (unused(name) for name in _SHAPING_OPTIONS if getattr(given, name) and not getattr(final, name))
    if model.preprocessing not in (None, list(dataset.preprocessing)):
        yield other_preprocessing(model.preprocessing or [], dataset.preprocessing)


def _draw(feed: Feed, most: int) -> tuple[Tensor, Tensor]:
    dataset = feed.dataset
    positions = np.searchsorted(dataset.ids, dataset.subset(most, seed=0).ids)
    samples, labels = (torch.from_numpy(a).to(feed.device) for a in (feed.read(positions), dataset.labels[positions]))
    return samples.view(-1, *dataset.sample_shape), labels


def _confirm_order(feed: Feed, classifier: Classifier) -> None:
    samples, labels = _draw(feed, min(512, max(32, 2**23 // feed.dataset.elements)))
    logits = classifier.workload.fitting(partial(classifier.logits, samples.flatten(1)))
    confirm_order(feed.dataset, labels.cpu().numpy(), logits.cpu().numpy())


def _record(model: LoadedModel, subject: Subject) -> ModelRecord:
    return ModelRecord(
        checkpoint_sha256=model.checkpoint_sha256,
        source_sha256=model.source_sha256,
        output=subject.output,
        classes=subject.classes,
        branch_cuts=subject.branch_cuts,
    )


def _require_numbers(bench: Bench) -> None:
    examples = bench.workload.fitting(partial(bench.judge.classifier.logits, bench.feed.examples()))
    if examples.isnan().any(1).all() and all(logits.isnan().any(1).all() for logits in bench.clean_logits()):
        raise InputError(
            f"{bench.settings.checkpoint}: the model's output is NaN for every sample of {bench.settings.data}. "
            "Check its weights, and look for a division by zero or a log of zero."
        )


def _check_classes(dataset: Dataset, subject: Subject, settings: Settings, model_names: list[str] | None) -> None:
    if (highest := int(dataset.labels.max())) >= subject.classes:
        raise InputError(
            f"{dataset.path}: {dataset.name_of(int(dataset.labels.argmax()))} has label {highest}, but the model's "
            f"classes are 0 to {subject.classes - 1}. Labels count from 0; if these count from 1, add --label-base 1."
        )
    for number, name in enumerate(dataset.class_names or []):
        if model_names and name in model_names and model_names.index(name) != number:
            raise InputError(
                f"{dataset.path}: '{name}' is class {number}, but class {model_names.index(name)} of the model. "
                f"Number the labels in the model's order: {', '.join(model_names)}."
            )
    if subject.classes != 2 and (settings.metric or settings.threshold):
        option = "AUROC" if settings.metric else "--threshold"
        raise InputError(f"{settings.checkpoint}: {option} needs two classes, but the model has {subject.classes}.")
