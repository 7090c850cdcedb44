"""An audit with all that goes with it: its policy's verdict, and its reports."""

from collections.abc import Callable
from pathlib import Path

from cvaudit.auditing.bench import Live
from cvaudit.auditing.crew import Crew
from cvaudit.auditing.run import starting
from cvaudit.config.audit import Settings
from cvaudit.errors import InputError
from cvaudit.reports.files import remove_reports, require_replaceable, write_reports
from cvaudit.results.agreement import Audit
from cvaudit.results.gate import Gate
from cvaudit.results.metrics import Metrics
from cvaudit.results.summary import Summary, write_summary


def conduct(
    settings: Settings,
    gate: Gate | None,
    crew: Crew,
    on_progress: Callable[[float], None],
    on_notice: Callable[[str], None],
    live: Live | None = None,
    with_reports: bool = True,
) -> Audit:
    """`settings` and `gate` are as `plan` gives them."""
    if settings.out and not settings.overwrite:
        require_replaceable(settings.out)
    with starting(settings, crew, gate, live) as job:
        remove_reports(job.path.parent)
        if job.done_before:
            on_notice(f"Resuming {job.path.parent}: {job.done_before:,} of {job.samples:,} samples are done.")
        summary = job.finish(on_progress)
        try:
            if gate:
                summary = summary.model_copy(update={"gate": gate.judge(Audit(job.path, Metrics(summary)))})
        except InputError:  # an audit that the gate refuses is still worth keeping
            _write(summary, job.path, with_reports)
            raise
        return _write(summary, job.path, with_reports)


def _write(summary: Summary, path: Path, with_reports: bool) -> Audit:
    write_summary(summary, path)
    audit = Audit(path, Metrics(summary))
    if with_reports:
        write_reports(audit.metrics, path.parent)
    return audit
