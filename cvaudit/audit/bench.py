"""A model and its data, loaded and fitted to each other. Auditing and verifying both start here."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from cvaudit.attacks.targets import Targets
from cvaudit.audit.confirm import Judge
from cvaudit.audit.feed import Feed
from cvaudit.audit.subject import Subject, examine
from cvaudit.config.audit import Settings
from cvaudit.data.classes import confirm_order
from cvaudit.data.dataset import Dataset
from cvaudit.data.discovery import open_dataset
from cvaudit.data.survey import Survey, survey
from cvaudit.errors import InputError
from cvaudit.models.classifier import Classifier, Workload, is_correct
from cvaudit.models.device import choose_device, differentiable, full_precision, seeded, weight_dtype
from cvaudit.models.fitting import fit_to_data
from cvaudit.models.loading import LoadedModel, load_model
from cvaudit.results.summary import DataRecord, ModelRecord


@dataclass(frozen=True)
class Bench:
    settings: Settings
    feed: Feed
    facts: Survey
    subject: Subject
    judge: Judge
    model_record: ModelRecord

    @property
    def workload(self) -> Workload:
        return self.judge.classifier.workload

    @property
    def data_record(self) -> DataRecord:
        dataset = self.feed.dataset
        return DataRecord(
            sha256=self.facts.sha256,
            data_key=dataset.data_key,
            labels_key=dataset.labels_key,
            sample_shape=dataset.sample_shape,
            rms=self.facts.rms,
            class_names=dataset.class_names,
            groups_key=dataset.groups_key,
            preprocessing=list(dataset.preprocessing),
        )

    def targets(self, positions: NDArray[np.intp]) -> Iterator[tuple[NDArray[np.intp], Targets]]:
        """The samples at these rising positions, a chunk at a time."""
        dataset = self.feed.dataset
        for chunk, clean in self.feed.chunks(positions):
            labels, ids = (torch.from_numpy(v[chunk]).to(clean.device) for v in (dataset.labels, dataset.ids))
            yield chunk, Targets(clean, labels, ids, self.settings.seed)

    def predict(self) -> NDArray[np.int64]:
        """Each clean sample's class; -1 for a tie or NaN."""
        predictions, any_number = [], False
        for _, targets in self.targets(np.arange(len(self.feed.dataset))):
            logits: Tensor = self.judge.logits(targets.clean, targets)
            leader = logits.argmax(1)
            predictions.append(torch.where(is_correct(logits, leader), leader, -1).cpu().numpy())
            any_number |= not logits.isnan().any(1).all()
        if not any_number:
            raise InputError(
                f"{self.settings.checkpoint}: the model's output is NaN for every sample of {self.settings.data}. "
                "Check its weights, and look for a division by zero or a log of zero."
            )
        return np.concatenate(predictions)


@contextmanager
def set_up(settings: Settings) -> Iterator[Bench]:
    """Checks every input, and writes nothing."""
    device = choose_device(settings.device)
    with seeded(settings.seed, device), ExitStack() as stack:
        model = load_model(settings, device)
        whole = stack.enter_context(open_dataset(settings, model.class_names))
        dataset = whole.subset(settings.limit or len(whole), settings.seed)
        facts = survey(dataset)
        network = model.network
        with full_precision(), differentiable(network):
            feed = Feed(dataset, device, weight_dtype(network))
            scores = fit_to_data(network, partial(_draw, feed), settings, f"{settings.checkpoint} on {dataset.path}")
            subject = examine(scores, feed.examples())
            _check_classes(dataset, subject, model.class_names)
            workload = Workload(settings.batch_size or feed.batch_size(subject.logits))
            judge = Judge(Classifier(subject.logits, workload), subject.is_random)
            if dataset.is_order_assumed:
                _confirm_order(feed, judge.classifier)
            yield Bench(settings, feed, facts, subject, judge, _model_record(model, subject))


def _draw(feed: Feed, most: int) -> tuple[Tensor, Tensor]:
    dataset = feed.dataset
    positions = np.searchsorted(dataset.ids, dataset.subset(most, seed=0).ids)
    samples = torch.cat([clean for _, clean in feed.chunks(positions)])
    return samples.view(-1, *dataset.sample_shape), torch.from_numpy(dataset.labels[positions]).to(feed.device)


def _confirm_order(feed: Feed, classifier: Classifier) -> None:
    samples, labels = _draw(feed, min(512, max(32, 2**23 // feed.dataset.elements)))
    logits = classifier.workload.fitting(partial(classifier.logits, samples.flatten(1)))
    confirm_order(feed.dataset, labels.cpu().numpy(), logits.cpu().numpy())


def _model_record(model: LoadedModel, subject: Subject) -> ModelRecord:
    return ModelRecord(
        checkpoint_sha256=model.checkpoint_sha256,
        source_sha256=model.source_sha256,
        output=subject.output,
        classes=subject.classes,
        branch_cuts=subject.branch_cuts,
    )


def _check_classes(dataset: Dataset, subject: Subject, model_names: list[str] | None) -> None:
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
