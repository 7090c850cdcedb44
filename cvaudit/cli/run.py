"""`cvaudit run`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from cvaudit.cli.options.audit import ATTACKS, RESULTS, RUNNING
from cvaudit.cli.options.data import DATA
from cvaudit.cli.options.group import taking
from cvaudit.cli.options.model import MODEL
from cvaudit.cli.process import even_if_unread, importing
from cvaudit.errors import ExitCode

if TYPE_CHECKING:
    from cvaudit.config.audit import Settings


@taking(DATA, MODEL, ATTACKS, RESULTS, RUNNING)
def run(
    given: dict[str, Any],
    checkpoint: Annotated[Path | None, typer.Argument(help="The model's file.", show_default=False)] = None,
) -> None:
    """Attack a model at several epsilons, and report how much of its accuracy is left."""
    from cvaudit.config.audit import Settings

    raise typer.Exit(audit_and_report(Settings.load(given | {"checkpoint": checkpoint})))


def audit_and_report(settings: "Settings") -> ExitCode:
    from rich.console import Console

    from cvaudit.cli.progress import progress_bar
    from cvaudit.reports.terminal import render

    with progress_bar("Auditing") as advance:
        with importing():
            from cvaudit.audit.run import run_audit

        summary, path = run_audit(settings, advance)
    console = Console(markup=False, emoji=False, highlight=False)
    with console.capture() as report:
        console.print(render(summary))
        console.print(f"\nWrote {path}", soft_wrap=True)
    with even_if_unread():
        print(report.get(), end="")
    return ExitCode.OK if summary.status == "ok" else ExitCode.INCONCLUSIVE
