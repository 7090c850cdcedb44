"""An audit from start to end: load, examine, attack, record."""

import platform
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

import cvaudit
from cvaudit.attacks.effort import BUDGETS
from cvaudit.attacks.paper import paper_methods
from cvaudit.attacks.targets import Targets
from cvaudit.audit.battery import Battery
from cvaudit.audit.diagnostics import diagnose
from cvaudit.audit.feed import Feed
from cvaudit.audit.folder import audit_id, claim_folder
from cvaudit.audit.subject import Subject, examine
from cvaudit.audit.tally import Tally
from cvaudit.config import Settings
from cvaudit.data.dataset import Dataset
from cvaudit.data.discovery import open_dataset
from cvaudit.data.survey import survey
from cvaudit.errors import InputError
from cvaudit.models.classifier import Classifier, is_correct
from cvaudit.models.device import choose_device, describe_device, full_precision, sample_dtype
from cvaudit.models.loading import load_model
from cvaudit.results.summary import DataRecord, ModelRecord, PerSample, Summary, write_summary


def run_audit(settings: Settings, on_progress: Callable[[float], None] = lambda _: None) -> tuple[Summary, Path]:
    """Returns the summary and where it was written. `on_progress` is told of each further share of the work."""
    device = choose_device(settings.device)
    with open_dataset(settings.data, settings.data_key, settings.labels_key) as dataset, full_precision():
        audit = _Audit(settings, dataset.subset(settings.limit or len(dataset), settings.seed), device)
        path = claim_folder(audit.settings, audit.id)
        summary = audit.summarise(audit.attack(on_progress))
    write_summary(summary, path)
    return summary, path


class _Audit:
    """Making one checks every input and classifies the clean samples. It writes nothing."""

    def __init__(self, settings: Settings, dataset: Dataset, device: torch.device) -> None:
        self._started = time.perf_counter()
        model = load_model(settings.checkpoint, settings.model)
        facts = survey(dataset)
        self._eps = settings.eps or facts.default_epsilons()
        self.settings = settings.model_copy(update={"eps": self._eps})

        self._feed = Feed(dataset, device, sample_dtype(model.network), settings.batch_size)
        self._subject = examine(model.network.to(device), self._feed.examples(), settings)
        _check_classes(dataset, self._subject, model.class_names)
        self._classifier = Classifier(self._subject.logits, self._feed.batch_size)
        self._predictions = self._predict()

        self._model = ModelRecord(
            checkpoint_sha256=model.checkpoint_sha256,
            source_sha256=model.source_sha256,
            output=self._subject.output,
            classes=self._subject.classes,
            branch_cuts=self._subject.branch_cuts,
        )
        self._data = DataRecord(
            sha256=facts.sha256, sample_shape=dataset.sample_shape, rms=facts.rms, class_names=dataset.class_names
        )
        self.id = audit_id(self.settings, self._model, self._data)

    def attack(self, on_progress: Callable[[float], None]) -> Tally:
        settings, dataset = self.settings, self._feed.dataset
        correct = self._predictions == dataset.labels
        tally = Tally(settings.chosen_attacks, self._eps, correct)
        battery = Battery(
            self._classifier,
            settings.chosen_attacks,
            [eps for eps in self._eps if eps],
            BUDGETS[settings.effort],
            paper_methods(settings.steps, settings.alpha, settings.beta),
            self._subject,
        )
        if battery.eps:
            positions = np.flatnonzero(correct)
            for chunk, clean in self._feed.chunks(positions):
                labels, ids = (torch.from_numpy(v[chunk]).to(clean.device) for v in (dataset.labels, dataset.ids))
                targets = Targets(clean, labels, ids, settings.seed)
                tally.add(chunk, battery.run(targets, lambda samples: on_progress(samples / len(positions))))
        return tally

    def summarise(self, tally: Tally) -> Summary:
        dataset, rows = self._feed.dataset, tally.rows(self._data.rms)
        return Summary(
            status="inconclusive" if any(row.inconclusive for row in rows) else "ok",
            samples=len(dataset),
            clean_correct=int((self._predictions == dataset.labels).sum()),
            results=rows,
            diagnostics=list(diagnose(tally.doubts, dataset.labels, self._predictions)),
            gradients=self._classifier.gradients,
            forward_passes=self._classifier.forward_passes,
            seconds=round(time.perf_counter() - self._started, 2),
            audit_id=self.id,
            settings=self.settings.model_dump(mode="json"),
            versions={"cvaudit": cvaudit.__version__, "torch": torch.__version__, "python": platform.python_version()},
            device=describe_device(self._feed.device),
            model=self._model,
            data=self._data,
            per_sample=PerSample(
                id=dataset.ids.tolist(),
                label=dataset.labels.tolist(),
                prediction=self._predictions.tolist(),
                outcomes=tally.outcomes(),
            ),
        )

    def _predict(self) -> NDArray[np.int64]:
        """Each clean sample's class; -1 for a tie or NaN."""
        predictions, any_number = [], False
        for _, clean in self._feed.chunks(np.arange(len(self._feed.dataset))):
            logits = self._classifier.logits(clean)
            leader = logits.argmax(1)
            predictions.append(torch.where(is_correct(logits, leader), leader, -1).cpu().numpy())
            any_number |= not logits.isnan().any(1).all()
        if not any_number:
            raise InputError(
                f"{self.settings.checkpoint}: the model's output is NaN for every sample of {self.settings.data}. "
                "Check its weights, and look for a division by zero or a log of zero."
            )
        return np.concatenate(predictions)


def _check_classes(dataset: Dataset, subject: Subject, model_names: list[str] | None) -> None:
    if (highest := int(dataset.labels.max())) >= subject.classes:
        raise InputError(
            f"{dataset.path}: sample {dataset.ids[dataset.labels.argmax()]} has label {highest}, but the model's "
            f"classes are 0 to {subject.classes - 1}. Labels count from 0."
        )
    for number, name in enumerate(dataset.class_names or []):
        if model_names and name in model_names and model_names.index(name) != number:
            raise InputError(
                f"{dataset.path}: '{name}' is class {number}, but class {model_names.index(name)} of the model. "
                f"Number the labels in the model's order: {', '.join(model_names)}."
            )
