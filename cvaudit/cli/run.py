"""`cvaudit run`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from cvaudit.cli.options.audit import ATTACKS, RANKS, RESULTS, RUNNING
from cvaudit.cli.options.data import DATA
from cvaudit.cli.options.group import taking
from cvaudit.cli.options.model import MODEL
from cvaudit.cli.process import importing
from cvaudit.errors import ExitCode

if TYPE_CHECKING:
    from cvaudit.config.audit import Settings
    from cvaudit.results.agreement import Audit


@taking(DATA, MODEL, ATTACKS, RESULTS, RUNNING, RANKS)
def run(
    given: dict[str, Any],
    checkpoint: Annotated[Path | None, typer.Argument(help="The model's file.", show_default=False)] = None,
) -> None:
    """Attack a model at several epsilons, and report how much of its accuracy is left."""
    from cvaudit.config.audit import Settings

    raise typer.Exit(_report(conduct(Settings.load(given | {"checkpoint": checkpoint}), may_join=True)))


def conduct(settings: "Settings", title: str = "Auditing", may_join: bool = False) -> "Audit":
    """`compare` and `demo` do this for each model. A rank other than the first ends here."""
    from cvaudit.cli.launch import crew_for
    from cvaudit.progress import notify, progress_bar
    from cvaudit.results.planning import plan

    settings, gate = plan(settings)
    with crew_for(settings, may_join) as (crew, settings):
        with importing():
            from cvaudit.auditing.run import follow
            from cvaudit.conduct import conduct

        if crew.is_leader:
            with progress_bar(title) as advance:
                return conduct(settings, gate, crew, advance, notify)
        follow(settings, crew)
    raise typer.Exit


def _report(audit: "Audit") -> ExitCode:
    from cvaudit.auditing.folder import EXIT_CODE_NAME
    from cvaudit.cli.launch import is_launched
    from cvaudit.cli.output import show
    from cvaudit.files import replacing
    from cvaudit.reports.files import PAGE_NAME
    from cvaudit.reports.terminal import render
    from cvaudit.results.gate import exit_code_of

    code = exit_code_of(audit.summary)
    if is_launched():  # torchrun turns every code but 0 into 1
        with replacing(audit.path.with_name(EXIT_CODE_NAME)) as scratch:
            scratch.write_text(f"{code:d}\n")
    show(render(audit.metrics), f"Wrote {audit.path}", f"Report: {audit.path.with_name(PAGE_NAME)}")
    return code
