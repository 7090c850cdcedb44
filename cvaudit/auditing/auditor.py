"""Everything that is done to one shard: classify, attack, and put the outcome in a journal's terms."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from cvaudit.attacks.effort import BUDGETS
from cvaudit.attacks.paper import paper_methods
from cvaudit.attacks.targets import Targets
from cvaudit.auditing import margins
from cvaudit.auditing.battery import Battery, Meter
from cvaudit.auditing.bench import Bench
from cvaudit.auditing.diagnostics import Doubt
from cvaudit.auditing.examples import example_columns
from cvaudit.auditing.journal import Entry
from cvaudit.auditing.shards import cut, effort_of_gradient
from cvaudit.auditing.steering import Steering
from cvaudit.auditing.verdict import Verdict
from cvaudit.auditing.volley import reach_verdicts
from cvaudit.choices import Attack
from cvaudit.data.survey import checksums
from cvaudit.models.device import seeded
from cvaudit.results.summary import Outcome

_ANY_ANGLE = 1 / 4
"""Of the data's typical RMS: how far from the data a copy is checked for a structured threat."""
_FAR_SCORE = 1e30
"""Stands for a score that is infinite or NaN."""


class Auditor:
    """Making one tries the model's gradient."""

    def __init__(self, bench: Bench) -> None:
        self._bench, settings = bench, bench.settings
        self._pushes = settings.metric == "auroc"
        by_unit = [[a for a in settings.chosen_attacks if a.unit == unit] for unit in ("data", "degrees")]
        self.batteries = [b for attacks in by_unit if attacks and (b := self._battery(attacks)).eps]
        self._gradients = sum(self._expected_gradients(battery) for battery in self.batteries)
        self.steering = None
        if self.batteries:
            reach = max(
                _ANY_ANGLE * bench.glimpse.typical_rms if b.is_structured else b.eps[-1] for b in self.batteries
            )
            job = bench.feed.examples(), reach, len(bench.feed.dataset) * self._gradients, settings.eager
            self.steering = bench.workload.fitting(partial(Steering, bench.subject, bench.workload, *job))

    def edges(self) -> list[int]:
        feed = self._bench.feed
        effort = (1 + self._gradients) * effort_of_gradient(self._bench.subject.logits, feed.examples())
        return cut(len(feed.dataset), effort, feed.device, feed.chunk_size)

    def audit(self, start: int, samples: NDArray[Any], on_samples: Meter) -> Entry:
        """`samples` begin at this position. `on_samples` is told how many more are done."""
        bench, work = self._bench, self._bench.workload
        targets, before = bench.targets(np.arange(start, start + len(samples)), samples), replace(work)
        with seeded(int(np.random.default_rng([targets.seed, start]).integers(2**62)), bench.feed.device):
            logits = work.fitting(partial(bench.judge.logits, targets.clean, targets))
            sheet = _Sheet(bench, targets, logits, self._pushes)
            for battery in self.batteries:
                work.fitting(partial(self._attack, battery, sheet, lambda done: on_samples(done / self._gradients)))
        return Entry(
            start=start,
            checksums=checksums(samples),
            predictions=sheet.predictions.cpu().numpy(),
            letters=sheet.letters,
            scores=sheet.scores,
            doubts=np.array([doubt.name for doubt, mask in sheet.doubted.items() for _ in range(int(mask.sum()))], str),
            has_mended=self.steering is not None and self.steering.has_mended,
            gradients=work.gradients - before.gradients,
            forward_passes=work.forward_passes - before.forward_passes,
            has_examples=bench.settings.save_examples,
            examples=sheet.examples,
        )

    def _attack(self, battery: Battery, sheet: "_Sheet", on_work: Meter) -> None:
        assert self.steering is not None
        targets, correct = replace(sheet.targets, clean=battery.geometry.from_input(sheet.targets.clean)), sheet.correct
        on_work((len(targets) - len(correct)) * sum(map(battery.expected_gradients, battery.attacks)))
        verdicts = reach_verdicts(battery, targets[correct], self.steering, on_work) if len(correct) else {}
        worst = (
            margins.worst_margins(battery, targets, correct, verdicts, self.steering, on_work) if self._pushes else {}
        )
        sheet.enter(battery, verdicts, worst)

    def _battery(self, attacks: Sequence[Attack]) -> Battery:
        bench, settings = self._bench, self._bench.settings
        eps, geometry = [eps for eps in settings.grid(attacks[0].unit) or () if eps], bench.geometry(attacks[0])
        methods = paper_methods(settings.steps, settings.alpha, settings.beta)
        battery = Battery(
            attacks, eps, BUDGETS[settings.effort], methods, bench.subject, bench.judge.within(geometry), geometry
        )
        for attack in attacks:
            battery.threat(attack.threat)  # one that does not fit the samples is refused before any work
        return battery

    def _expected_gradients(self, battery: Battery) -> int:
        return sum(map(battery.expected_gradients, battery.attacks)) + self._pushes * margins.expected_gradients(
            battery
        )


class _Sheet:
    """One shard's outcomes. A correct sample is inconclusive until its verdict arrives, never robust by mistake."""

    def __init__(self, bench: Bench, targets: Targets, logits: Tensor, with_scores: bool) -> None:
        self.targets, self._bench, self._rows = targets, bench, bench.settings.rows
        self.predictions = bench.predictions(logits)
        self.correct = (self.predictions == targets.labels).nonzero()[:, 0]
        self.doubted = {doubt: torch.zeros_like(self.correct, dtype=torch.bool) for doubt in Doubt}
        self.examples: dict[str, NDArray[Any]] = {}
        self.letters = np.full((len(self._rows), len(targets)), ord(Outcome.WRONG), np.uint8)
        self.scores = np.full((with_scores * (1 + len(self._rows)), len(targets)), np.nan)
        unattacked = np.array([eps == 0 for _, eps in self._rows])
        marks = np.where(unattacked, ord(Outcome.ROBUST), ord(Outcome.INCONCLUSIVE))
        self.letters[:, self.correct.cpu().numpy()] = marks[:, None]
        if with_scores:
            self.scores[[True, *unattacked]] = self._scores(bench.judge.margins_of(logits, targets)[:, None])

    def enter(self, battery: Battery, verdicts: dict[Attack, Verdict], worst: dict[Attack, Tensor]) -> None:
        shared = battery.doubts_of_any_attack(self.targets)
        for attack, margin in worst.items():
            unsound = torch.stack(list(shared.values())).any(0)
            self.scores[1 + self._rows_of(attack)] = self._scores(margin.masked_fill(unsound, torch.nan))
        for attack, verdict in verdicts.items():
            letters = torch.where(verdict.broken, ord(Outcome.BROKEN), ord(Outcome.ROBUST))
            for doubt, mask in (verdict.doubts | {d: mask[self.correct] for d, mask in shared.items()}).items():
                letters.masked_fill_(mask & ~verdict.broken, ord(Outcome.INCONCLUSIVE))
                self.doubted[doubt] |= (mask & ~verdict.broken).any(1)
            self.letters[np.ix_(self._rows_of(attack), self.correct.cpu().numpy())] = letters.T.cpu().numpy()
            if self._bench.settings.save_examples:
                self.examples |= example_columns(attack, self.targets.ids[self.correct], verdict, battery)
        if len(self.scores):
            self.scores[1:][self.letters == ord(Outcome.INCONCLUSIVE)] = np.nan

    def _rows_of(self, attack: Attack) -> NDArray[np.intp]:
        return np.flatnonzero([other == attack and eps > 0 for other, eps in self._rows])

    def _scores(self, margin: Tensor) -> NDArray[np.float64]:
        """From margins shaped (samples, levels), to the model's own logit of class 1 minus that of class 0."""
        score = margin.cpu().double().clamp(-_FAR_SCORE, _FAR_SCORE).T * (1 - 2 * self.targets.labels.cpu())
        return (score - self._bench.subject.bias).numpy()
