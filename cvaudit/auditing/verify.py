"""Checking a finished audit's evidence against the model and the data, loaded afresh."""

from collections.abc import Iterator, Mapping
from contextlib import chdir
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from cvaudit.auditing.bench import Bench, set_up
from cvaudit.auditing.confirm import is_allowed
from cvaudit.auditing.examples import EXAMPLES_NAME, Breaks, reading_examples
from cvaudit.choices import attacks_named
from cvaudit.config.audit import Settings
from cvaudit.config.model import split_model
from cvaudit.data.dataset import reading
from cvaudit.errors import InputError
from cvaudit.results.summary import SUMMARY_NAME, Outcome, Summary, read_summary
from cvaudit.threats import THREATS, counts_for


@dataclass(frozen=True)
class Verification:
    examples: int
    problems: list[str]


def verify_audit(folder: Path, given: Mapping[str, Any]) -> Verification:
    """`given` are options that replace the audit's own, with absolute paths: for files that have moved."""
    summary = read_summary(folder / SUMMARY_NAME)
    with reading_examples(folder) as examples:
        if examples.audit_id != summary.audit_id:
            raise InputError(f"{folder}: {EXAMPLES_NAME} is from another audit. Run this one with --save-examples.")
        here = {
            "device": "auto",
            "devices": None,
            "batch_size": None,
            "trust_checkpoint": None,
        }  # a summary must never grant trust
        settings = Settings.load({**summary.settings, **here, **given})
        if "model" not in given and not settings.trust_checkpoint:
            _require_plain(settings.model, folder)
        origin = examples.working_folder if examples.working_folder.is_dir() else Path.cwd()
        with chdir(origin), set_up(settings) as bench:
            _require_same_inputs(bench, summary)
            problems = [*_changed_predictions(bench, summary)]
            for name, breaks in examples.breaks.items():
                problems += _refuted(bench, name, breaks, folder / EXAMPLES_NAME)
        problems += _unsupported(summary, examples.breaks)
        return Verification(sum(len(breaks.ids) for breaks in examples.breaks.values()), problems)


def _require_plain(model: str | None, folder: Path) -> None:
    """With arguments, a summary alone could call any installed function to any end."""
    source, _, arguments = split_model(model) if model else ("", "", "")
    if arguments and source not in ("timm", "torchvision") and not source.endswith(".py"):
        raise InputError(f"{folder}: its summary would have `{model}` called. If you trust that, give it as --model.")


def _require_same_inputs(bench: Bench, summary: Summary) -> None:
    settings, now, then = bench.settings, bench.model_record, summary.model
    for path, option, same in (
        (settings.checkpoint, "--checkpoint", now.checkpoint_sha256 == then.checkpoint_sha256),
        (settings.model or "The code of the network's classes", "--model", now.source_sha256 == then.source_sha256),
        (settings.data, "--data", bench.surveyor.finish().sha256 == summary.data.sha256),
    ):
        if not same:
            raise InputError(f"{path} has changed since the audit. Name the audited one with {option}.")


def _changed_predictions(bench: Bench, summary: Summary) -> Iterator[str]:
    samples, labels = summary.per_sample, bench.feed.dataset.labels
    correct = torch.cat([*map(bench.predictions, bench.clean_logits())]).cpu().numpy() == labels
    if len(samples.prediction) != len(labels):
        raise InputError(f"The summary lists {len(samples.prediction)} samples, but the data has {len(labels)}.")
    recorded = np.equal(samples.prediction, labels)
    yield from _report(bench.feed.dataset.ids[correct != recorded], "the clean verdict differs")
    if summary.clean_correct != recorded.sum():
        yield "clean_correct is not the count of the correct predictions"


def _refuted(bench: Bench, name: str, breaks: Breaks, path: Path) -> Iterator[str]:
    dataset, attack = bench.feed.dataset, attacks_named(name)[0]
    geometry = bench.geometry(attack)
    threat = THREATS[attack.threat].on(geometry)
    positions = np.flatnonzero(np.isin(dataset.ids, breaks.ids))
    shapes = breaks.eps.shape, breaks.adversarial.shape
    if not np.array_equal(dataset.ids[positions], breaks.ids) or shapes != (
        (len(positions),),
        (len(positions), *dataset.sample_shape),
    ):
        raise InputError(f"{path}: the examples of '{name}' do not belong to the samples of {dataset.path}.")
    outside, correct, start = [], [], 0
    for targets in bench.in_chunks(positions):
        rows, start = slice(start, start + len(targets)), start + len(targets)
        with reading(path):
            points = torch.from_numpy(breaks.adversarial[rows]).to(targets.clean).flatten(1)
        eps = torch.from_numpy(breaks.eps[rows]).to(points.device)
        clean, moved = geometry.from_input(targets.clean), geometry.from_input(points)
        allowed = is_allowed(threat, clean, moved, eps, blur=2 * geometry.blur(moved))
        holds = bench.judge.errs(points, targets)
        outside += targets.ids[~allowed].tolist()
        correct += targets.ids[allowed & ~holds].tolist()
    yield from _report(np.array(outside), f"{name}: the example is outside the allowed set")
    yield from _report(np.array(correct), f"{name}: the example is classified correctly")


def _unsupported(summary: Summary, breaks: dict[str, Breaks]) -> Iterator[str]:
    """Every break in the summary needs an example, and no sample with an example may be robust in a search."""
    ids = np.array(summary.per_sample.id)
    for row, outcomes in zip(summary.results, summary.per_sample.outcomes, strict=True):
        is_search, letters = row.attack == row.threat, np.array(list(outcomes))
        shown = np.zeros(len(ids), bool)
        for name, found in breaks.items():
            if name == row.attack or (is_search and counts_for(attacks_named(name)[0].threat, row.threat)):
                shown |= np.isin(ids, found.ids[found.eps <= row.eps])
        where = f"{row.attack} at eps {row.eps:g}"
        yield from _report(ids[(letters == Outcome.BROKEN) & ~shown], f"{where}: a break has no example")
        yield from _report(ids[(letters == Outcome.ROBUST) & shown & is_search], f"{where}: robust despite an example")
        if (row.robust, row.inconclusive) != (outcomes.count(Outcome.ROBUST), outcomes.count(Outcome.INCONCLUSIVE)):
            yield f"{where}: the counts are not those of the samples' outcomes"


def _report(ids: NDArray[np.int64], problem: str) -> Iterator[str]:
    if len(ids):
        more = f" and {len(ids) - 5:,} more" if len(ids) > 5 else ""
        yield f"{problem} (sample {', '.join(map(str, ids[:5]))}{more})"
