"""`cvaudit run`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from cvaudit.cli.options.audit import ATTACKS, RESULTS, RUNNING
from cvaudit.cli.options.data import DATA
from cvaudit.cli.options.group import taking
from cvaudit.cli.options.model import MODEL
from cvaudit.cli.process import importing
from cvaudit.errors import ExitCode

if TYPE_CHECKING:
    from cvaudit.config.audit import Settings
    from cvaudit.results.agreement import Audit


@taking(DATA, MODEL, ATTACKS, RESULTS, RUNNING)
def run(
    given: dict[str, Any],
    checkpoint: Annotated[Path | None, typer.Argument(help="The model's file.", show_default=False)] = None,
) -> None:
    """Attack a model at several epsilons, and report how much of its accuracy is left."""
    from cvaudit.config.audit import Settings

    raise typer.Exit(audit_and_report(Settings.load(given | {"checkpoint": checkpoint})))


def audit_and_report(settings: "Settings") -> ExitCode:
    from cvaudit.cli.output import show
    from cvaudit.reports.files import PAGE_NAME
    from cvaudit.reports.terminal import render
    from cvaudit.results.gate import exit_code

    audit = conduct(settings)
    summary = audit.summary
    show(render(summary), f"Wrote {audit.path}", f"Report: {audit.path.with_name(PAGE_NAME)}")
    if summary.gate:
        return exit_code(summary.gate)
    return ExitCode.OK if summary.status == "ok" else ExitCode.INCONCLUSIVE


def conduct(settings: "Settings", title: str = "Auditing") -> "Audit":
    """Run the audit, judge it by its policy, and write its reports. `compare` and `demo` do this for each model."""
    from cvaudit.cli.progress import progress_bar
    from cvaudit.reports.files import require_replaceable, write_reports
    from cvaudit.results.agreement import Audit
    from cvaudit.results.metrics import Metrics
    from cvaudit.results.planning import plan
    from cvaudit.results.summary import write_summary

    settings, gate = plan(settings)
    if settings.out and not settings.overwrite:
        require_replaceable(settings.out)
    with progress_bar(title) as advance:
        with importing():
            from cvaudit.audit.run import run_audit

        summary, path = run_audit(settings, advance)
    try:
        if gate:
            summary = summary.model_copy(update={"gate": gate.judge(Audit(path, Metrics(summary)))})
            write_summary(summary, path)
    finally:  # an audit that the gate refuses still has its reports
        write_reports(summary, path.parent)
    return Audit(path, Metrics(summary))
