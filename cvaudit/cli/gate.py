"""`cvaudit gate`."""

from pathlib import Path
from typing import Annotated

import typer

from cvaudit.cli.process import importing
from cvaudit.errors import ExitCode, InputError

_UNWRAPPED = 10_000
"""A width at which each limit keeps to one line."""


def gate(
    summary: Annotated[Path, typer.Argument(help="An audit's summary.json, or its folder.", show_default=False)],
    policy: Annotated[Path, typer.Option(metavar="FILE", help="The rules, in YAML.", show_default=False)],
    baseline: Annotated[Path | None, typer.Option(metavar="FILE", help="The summary for rules with max_drop.")] = None,
    junit: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write JUnit XML.")] = None,
    markdown: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write a job summary.")] = None,
) -> None:
    """Check an audit against a policy. Exits 0 only if every rule holds."""
    with importing():  # which is most of this command's time
        raise typer.Exit(_judge(summary, policy, baseline, junit, markdown))


def _judge(summary: Path, policy: Path, baseline: Path | None, junit: Path | None, markdown: Path | None) -> ExitCode:
    from cvaudit.cli.output import show
    from cvaudit.reports.gate import gate_blocks, gate_verdict
    from cvaudit.reports.gate_files import GateFiles
    from cvaudit.reports.terminal import render_blocks
    from cvaudit.results.agreement import open_audit
    from cvaudit.results.gate import Gate, exit_code

    files = GateFiles(junit, markdown)
    files.require_apart_from(summary, policy, baseline)
    try:
        judge, audit = Gate.open(policy, baseline), open_audit(summary)
        record = judge.judge(audit)
    except InputError as error:
        files.write_refusal(str(summary), str(error))
        raise
    files.write(audit.summary, record)
    show(render_blocks([*gate_blocks(record), gate_verdict(record)]), width=_UNWRAPPED)
    return exit_code(record)
