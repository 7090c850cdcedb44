"""An audit from start to end: set up, claim a folder, work through the shards, and sum up."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
from numpy.typing import NDArray

import cvaudit
from cvaudit.auditing.auditor import Auditor
from cvaudit.auditing.battery import Meter
from cvaudit.auditing.bench import Bench, Live, set_up
from cvaudit.auditing.crew import Crew, Orders
from cvaudit.auditing.examples import writing_examples
from cvaudit.auditing.exhibits import most_fragile
from cvaudit.auditing.folder import Claim, audit_id, claiming
from cvaudit.auditing.journal import Header
from cvaudit.auditing.steering import disturbed
from cvaudit.auditing.summarise import Tally, summarise
from cvaudit.config.audit import Settings
from cvaudit.data.ahead import one_ahead
from cvaudit.data.survey import require_finite
from cvaudit.errors import InputError
from cvaudit.memory import return_freed_memory
from cvaudit.results.gallery import write_gallery
from cvaudit.results.gate import Gate
from cvaudit.results.summary import SUMMARY_NAME, Summary, write_summary
from cvaudit.usercode import imported_sources


def run_audit(settings: Settings, on_progress: Meter = lambda _: None) -> tuple[Summary, Path]:
    """Returns the summary and where it was written. `on_progress` is told of each further share of the work."""
    with starting(settings, Crew()) as job:
        write_summary(summary := job.finish(on_progress), job.path)
    return summary, job.path


@contextmanager
def starting(settings: Settings, crew: Crew, gate: Gate | None = None, live: Live | None = None) -> Iterator["Job"]:
    """For the crew's leader. The audit's folder is locked until the block ends."""
    started = time.perf_counter()
    with set_up(settings, live) as bench:
        if gate:
            gate.require_fits(bench.data_record(bench.glimpse), bench.feed.dataset.labels, bench.surveyor.has_seen_all)
        auditor = Auditor(bench)
        # No file shows whether a live model's code has changed.
        with claiming(bench, _header(bench, auditor), may_resume=live is None) as claim:
            yield Job(bench, auditor, claim, crew, started)


def follow(settings: Settings, crew: Crew) -> None:
    """For the crew's other ranks, which write nothing."""
    with set_up(settings) as bench:
        auditor = Auditor(bench)
        if change := _header(bench, auditor).change_from(crew.await_orders().header):
            raise InputError(f"Its audit is not that of rank 0: {change}. Give every rank the same files.")
        _work(bench, auditor, crew)


class Job:
    def __init__(self, bench: Bench, auditor: Auditor, claim: Claim, crew: Crew, started: float) -> None:
        self._bench, self._auditor, self._claim, self._crew, self._started = bench, auditor, claim, crew, started
        self._setting_up = replace(bench.workload)
        self.path = claim.folder / SUMMARY_NAME
        self.samples = len(bench.feed.dataset)
        self.done_before = self.samples - sum(map(len, claim.missing))

    def finish(self, on_progress: Meter) -> Summary:
        """Returns the summary, for the caller to write."""
        bench, claim, crew = self._bench, self._claim, self._crew
        on_progress(self.done_before / self.samples)
        orders = Orders(claim.journal.header, claim.missing)
        crew.give_orders(orders, claim.journal.add, lambda samples: on_progress(samples / self.samples))
        _work(bench, self._auditor, crew)
        survey = bench.surveyor.finish()
        crew.gather()
        tally = self._tally(audit_id(bench.settings, bench.model_record, survey.sha256))
        return_freed_memory()
        summary = summarise(bench, survey, self._auditor.steering, tally, time.perf_counter() - self._started)
        if bench.settings.gallery:
            write_gallery(claim.folder, summary.audit_id, most_fragile(bench, self._auditor, summary))
        return summary

    def _tally(self, identity: str) -> Tally:
        """Also moves the examples to their own file."""
        bench, folder, journal = self._bench, self._claim.folder, self._claim.journal
        tally = Tally(self._setting_up.gradients, self._setting_up.forward_passes)
        with ExitStack() as stack:
            examples = stack.enter_context(writing_examples(folder, identity)) if self._claim.lacks_examples else None
            for entry in journal.entries():
                if not bench.surveyor.agrees(entry.start, entry.checksums):
                    raise InputError(f"{bench.feed.dataset.path} changed during the audit, or differs between ranks.")
                tally.add(entry)
                if examples:
                    examples.add(entry.examples)
            if len(tally.letters) != len(journal.shards):
                raise InputError(f"{journal.folder} lost files during the audit. Run the same command again.")
        for entry in journal.entries() if bench.settings.save_examples else ():
            if entry.examples:
                journal.add(replace(entry, examples={}))
        return tally


def _work(bench: Bench, auditor: Auditor, crew: Crew) -> None:
    def read(shard: range) -> tuple[int, NDArray[Any]]:
        samples = bench.feed.read(slice(shard.start, shard.stop))
        if crew.is_leader:
            bench.surveyor.see(shard.start, samples)
        else:
            require_finite(bench.feed.dataset, shard.start, samples)
        return shard.start, samples

    shards = map(read, crew.claims())
    # On the CPU, reading ahead only takes a core from the model, and a shard from another rank.
    for start, samples in one_ahead(shards) if bench.feed.device.type == "cuda" else shards:
        crew.hand_in(auditor.audit(start, samples, crew.report))


def _header(bench: Bench, auditor: Auditor) -> Header:
    subject, judge = bench.subject, bench.judge
    examples = bench.feed.examples()
    points = torch.cat([examples, disturbed(examples, bench.glimpse.typical_rms / 4) * (0.6 + 0.8j)])
    logits = bench.workload.fitting(partial(judge.classifier.logits, points))
    return Header(
        key=audit_id(bench.settings, bench.model_record, bench.glimpse.sha256),
        edges=auditor.edges(),
        sources=imported_sources(),
        logits=[] if subject.is_random or subject.is_unsteady else logits.flatten().tolist(),
        manner=f"cvaudit {cvaudit.__version__}{' --eager' * bench.settings.eager}",
    )
