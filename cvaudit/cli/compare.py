"""`cvaudit compare`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from cvaudit.cli.options.audit import ATTACKS, RESULTS, RUNNING
from cvaudit.cli.options.data import DATA
from cvaudit.cli.options.group import taking
from cvaudit.cli.options.model import MODEL
from cvaudit.errors import ExitCode, InputError

if TYPE_CHECKING:
    from cvaudit.config.audit import Settings
    from cvaudit.results.agreement import Audit
    from cvaudit.results.compare import Comparison

_PER_MODEL = MODEL.repeated()
_FOR_SUMMARIES = ("out", "overwrite", "gallery")


@taking(DATA, _PER_MODEL, ATTACKS, RESULTS.without("policy", "baseline"), RUNNING)
def compare(
    given: dict[str, Any],
    models: Annotated[list[Path], typer.Argument(help="Two or more summaries, or checkpoints with --data.")],
) -> None:
    """Tell which model is more robust. Give each Model option once for all checkpoints, or once for each."""
    from cvaudit.cli.run import conduct
    from cvaudit.results import lineup
    from cvaudit.results.agreement import open_audit
    from cvaudit.results.compare import compare

    if len(models) < 2:
        raise InputError("`compare` needs two or more summaries or checkpoints.")
    stored = {path: open_audit(path) for path in models if lineup.is_summary(path)}
    pending = _audits_to_run([path for path in models if path not in stored], given, [*stored.values()])
    if pending:  # a config file may have given these
        given |= {"overwrite": pending[0].overwrite, "gallery": pending[0].gallery}
        given |= {"out": pending[0].out and pending[0].out.parent}
    if given.get("out"):
        require_room(Path(given["out"]), bool(given.get("overwrite")))
    fresh = (conduct(settings, f"Auditing {number} of {len(pending)}") for number, settings in enumerate(pending, 1))
    comparison = compare(lineup.named([stored.get(path) or next(fresh) for path in models]))
    folder = Path(given.get("out") or Path("cvaudit-runs") / f"compare-{comparison.identity}")
    raise typer.Exit(report_comparison(comparison, folder, bool(given.get("gallery")), bool(given.get("overwrite"))))


def report_comparison(comparison: "Comparison", folder: Path, with_galleries: bool, overwrite: bool) -> ExitCode:
    from cvaudit.cli.output import show
    from cvaudit.reports.comparison import comparison_digest
    from cvaudit.reports.files import PAGE_NAME, write_comparison_reports
    from cvaudit.reports.terminal import render_blocks
    from cvaudit.results.comparison_file import COMPARISON_NAME, write_comparison

    require_room(folder, overwrite)
    write_comparison(comparison, folder, with_galleries)
    write_comparison_reports(comparison, folder, with_galleries)
    show(
        render_blocks(comparison_digest(comparison)),
        f"Wrote {folder / COMPARISON_NAME}",
        f"Report: {folder / PAGE_NAME}",
    )
    return ExitCode.OK if comparison.is_conclusive else ExitCode.INCONCLUSIVE


def require_room(folder: Path, overwrite: bool) -> None:
    """An earlier comparison may be replaced, since its summaries can give it again."""
    from cvaudit.reports.files import COMPARISON_NAMES, require_replaceable
    from cvaudit.results.comparison_file import COMPARISON_NAME, read_record
    from cvaudit.results.summary import SUMMARY_NAME

    if (folder / SUMMARY_NAME).exists():
        raise InputError(f"{folder} holds an audit, whose reports a comparison would replace. Choose another --out.")
    if not overwrite:
        require_replaceable(folder, COMPARISON_NAMES)
        if (folder / COMPARISON_NAME).exists():
            read_record(folder)


def _audits_to_run(checkpoints: list[Path], given: dict[str, Any], stored: "list[Audit]") -> "list[Settings]":
    from cvaudit.results.lineup import matched, settings_of_each

    if not checkpoints:
        if idle := [name for name in given if name not in _FOR_SUMMARIES]:
            raise InputError(f"--{idle[0].replace('_', '-')} applies to checkpoints, but all are summaries. Remove it.")
        return []
    if not given.keys() & {"data", "config"}:
        raise InputError(f"{checkpoints[0]} is not a summary or an audit's folder. For checkpoints, give --data.")
    own = [option.name for option in _PER_MODEL.options if option.is_repeated]
    return [matched(settings, stored) for settings in settings_of_each(checkpoints, given, own)]
