"""An audit from start to end: load, examine, attack, record."""

import platform
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

import cvaudit
from cvaudit.attacks.effort import BUDGETS
from cvaudit.attacks.paper import paper_methods
from cvaudit.attacks.targets import Targets
from cvaudit.audit.battery import Battery
from cvaudit.audit.bench import Bench, set_up
from cvaudit.audit.confirm import resolution
from cvaudit.audit.diagnostics import Doubt, Repair, diagnose
from cvaudit.audit.examples import ExampleWriter, writing_examples
from cvaudit.audit.folder import audit_id, claim_folder
from cvaudit.audit.steering import Steering
from cvaudit.audit.tally import Tally
from cvaudit.config.audit import Settings
from cvaudit.models.device import describe_device
from cvaudit.results.gate import Gate
from cvaudit.results.summary import SUMMARY_NAME, PerSample, Summary, write_summary


def run_audit(settings: Settings, on_progress: Callable[[float], None] = lambda _: None) -> tuple[Summary, Path]:
    """Returns the summary and where it was written. `on_progress` is told of each further share of the work."""
    started = time.perf_counter()
    with set_up(settings) as bench, ExitStack() as stack:
        if settings.policy:
            Gate.open(settings.policy, settings.baseline).require_fits(bench.data_record, bench.feed.dataset.labels)
        audit = _Audit(bench)
        folder = claim_folder(audit.settings, audit.id)
        examples = stack.enter_context(writing_examples(folder, audit.id)) if settings.save_examples else None
        tally = audit.attack(examples, on_progress)
        summary = audit.summarise(tally, time.perf_counter() - started)
    write_summary(summary, folder / SUMMARY_NAME)
    return summary, folder / SUMMARY_NAME


class _Audit:
    """Making one classifies the clean samples and tries the model's gradient. It writes nothing."""

    def __init__(self, bench: Bench) -> None:
        self._bench, dataset = bench, bench.feed.dataset
        self._eps = bench.settings.eps or bench.facts.default_epsilons()
        self.settings = settings = bench.settings.model_copy(update={"eps": self._eps})
        self.id = audit_id(settings, bench.model_record, bench.data_record)
        self._predictions = bench.workload.fitting(bench.predict)
        self._correct = self._predictions == dataset.labels
        self._battery = battery = Battery(
            settings.chosen_attacks,
            [eps for eps in self._eps if eps],
            BUDGETS[settings.effort],
            paper_methods(settings.steps, settings.alpha, settings.beta),
            bench.subject,
            bench.judge,
            dataset.sample_shape,
        )
        self._steering = None
        if battery.eps and self._correct.any():
            gradients = int(self._correct.sum()) * sum(map(battery.expected_gradients, battery.attacks))
            job = bench.feed.examples(), battery.eps[-1], gradients, settings.eager
            self._steering = bench.workload.fitting(partial(Steering, bench.subject, bench.workload, *job))

    def attack(self, examples: ExampleWriter | None, on_progress: Callable[[float], None]) -> Tally:
        tally = Tally(self._battery.attacks, self._eps, self._correct)
        positions, steering = np.flatnonzero(self._correct), self._steering
        if steering is None:
            return tally
        for chunk, targets in self._bench.targets(positions):
            run = partial(self._battery.run, targets, steering, lambda done: on_progress(done / len(positions)))
            verdicts = self._bench.workload.fitting(run)
            tally.add(chunk, verdicts, self._doubts_of_any_attack(targets))
            if examples:
                examples.add(targets, verdicts, self._battery.eps, self._battery.shape)
        return tally

    def _doubts_of_any_attack(self, targets: Targets) -> dict[Doubt, Tensor]:
        unresolved = targets.clean.real.new_tensor(self._battery.eps) < resolution(targets.clean)[:, None]
        unsteady = torch.full_like(unresolved, self._bench.subject.is_unsteady)
        return {Doubt.BELOW_RESOLUTION: unresolved, Doubt.UNSTEADY_MODEL: unsteady}

    def summarise(self, tally: Tally, seconds: float) -> Summary:
        bench, steering = self._bench, self._steering
        dataset, rows = bench.feed.dataset, tally.rows(bench.facts.rms)
        repairs = {
            Repair.RANDOM_MODEL: bench.subject.is_random,
            Repair.SAMPLES_ISOLATED: bench.subject.is_isolated,
            Repair.GRADIENT_MENDED: steering is not None and steering.has_mended,
        }
        made = [repair for repair, was_made in repairs.items() if was_made]
        return Summary(
            status="inconclusive" if any(row.inconclusive for row in rows) else "ok",
            samples=len(dataset),
            clean_correct=int(self._correct.sum()),
            results=rows,
            diagnostics=list(diagnose(made, tally.doubts, dataset.labels, self._predictions)),
            steering=steering.first.record if steering else None,
            gradients=bench.workload.gradients,
            forward_passes=bench.workload.forward_passes,
            seconds=round(seconds, 2),
            audit_id=self.id,
            settings=self.settings.model_dump(mode="json"),
            versions={"cvaudit": cvaudit.__version__, "torch": torch.__version__, "python": platform.python_version()},
            device=describe_device(bench.feed.device),
            model=bench.model_record,
            data=bench.data_record,
            per_sample=PerSample(
                id=dataset.ids.tolist(),
                label=dataset.labels.tolist(),
                prediction=self._predictions.tolist(),
                outcomes=tally.outcomes(),
                group=None if dataset.groups is None else dataset.groups.tolist(),
            ),
        )
