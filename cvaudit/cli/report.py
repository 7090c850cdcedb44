"""`cvaudit report`."""

from pathlib import Path
from typing import Annotated

import typer

from cvaudit.errors import InputError


def report(
    source: Annotated[Path, typer.Argument(metavar="DIR", help="Of an audit or a comparison; or a summary.json.")],
    overwrite: Annotated[
        bool, typer.Option("--overwrite", metavar="", help="Replace files that are not cvaudit's.")
    ] = False,
) -> None:
    """Write an audit's or a comparison's reports again. Needs neither the model nor the data."""
    from cvaudit.cli.compare import report_comparison
    from cvaudit.cli.output import show
    from cvaudit.reports.files import PAGE_NAME, require_replaceable, write_reports
    from cvaudit.reports.terminal import render
    from cvaudit.results.agreement import open_audit, summary_path
    from cvaudit.results.comparison_file import COMPARISON_NAME, reopen_comparison

    if (source / COMPARISON_NAME).exists() and not summary_path(source).exists():
        comparison, with_galleries = reopen_comparison(source)
        report_comparison(comparison, source, with_galleries, overwrite)
        return
    audit = open_audit(source)
    folder = audit.path.parent
    if summary_path(folder) != audit.path and summary_path(folder).exists():
        raise InputError(
            f"{folder} holds the reports of another summary. Move {audit.path.name} to a folder of its own."
        )
    if not overwrite:
        require_replaceable(folder)
    write_reports(audit.metrics, folder)
    show(render(audit.metrics), f"Report: {folder / PAGE_NAME}")
