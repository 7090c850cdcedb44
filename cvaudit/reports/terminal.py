"""The report for a terminal of 80 columns."""

from collections.abc import Iterator
from itertools import groupby

from rich import box
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from cvaudit.results.summary import Diagnostic, Row, Summary


def render(summary: Summary) -> Group:
    return Group(*_parts(summary))


def _parts(summary: Summary) -> Iterator[RenderableType]:
    settings = summary.settings
    yield Text.assemble((str(settings["checkpoint"]), "bold"), " on ", (str(settings["data"]), "bold"))
    accuracy = summary.clean_correct / summary.samples
    yield Text(f"Clean accuracy {accuracy:.1%} ({summary.clean_correct:,} of {summary.samples:,} samples)")
    for title, rows in groupby(sorted(summary.results, key=_table_title), _table_title):
        yield Text()
        yield _table(title, list(rows), summary)
    yield Text()
    yield Text("Robust accuracy in %, and in brackets as a share of the clean accuracy.", "dim")
    yield Text("Each is an upper bound: no break was found with this effort.", "dim")
    yield Text(f"dB is against the data's RMS of {summary.data.rms:.4g}.", "dim")
    yield Text(f"Samples are '{summary.data.data_key}', and labels '{summary.data.labels_key}'.", "dim")
    if steering := summary.steering:
        extras = f" ({', '.join(steering.extras)})" if steering.extras else ""
        guide = "the model itself" if steering.path == "eager" else f"a {steering.path} copy{extras}"
        yield Text(f"Gradients came from {guide}: {steering.reason}.", "dim")
    for degrees in summary.model.branch_cuts:
        yield Text(f"The output jumps where the phase wraps at {degrees} degrees; the search uses that.", "dim")
    if summary.status == "inconclusive":
        yield Text("\nInconclusive: figures marked ? leave out samples that could not be judged.", "bold yellow")
    yield from map(_diagnostic, summary.diagnostics)


def _table_title(row: Row) -> str:
    return "Strongest search" if row.attack == row.threat else f"The paper's {row.threat} attacks"


def _table(title: str, rows: list[Row], summary: Summary) -> Table:
    """At most four attacks wide, however many epsilons long."""
    table = Table(title=title, title_justify="left", title_style="bold", box=box.SIMPLE_HEAD, show_edge=False)
    table.pad_edge, table.padding, table.min_width = False, (0, 0, 0, 1), len(title)
    attacks = list(dict.fromkeys(row.attack for row in rows))
    for heading in ("eps", "dB", *(attack.rpartition(":")[2] for attack in attacks)):
        table.add_column(heading, justify="right", overflow="fold")
    for eps, group in groupby(sorted(rows, key=lambda row: row.eps), lambda row: row.eps):
        level = list(group)
        decibels = "" if level[0].eps_db is None else f"{level[0].eps_db:.1f}"
        table.add_row(f"{eps:g}", decibels, *(_cell(row, summary) for row in level))
    return table


def _cell(row: Row, summary: Summary) -> Text:
    normalised = f"({_percent(row.robust, summary.clean_correct)})"
    mark = "?" if row.inconclusive else ""
    return Text.assemble((mark, "bold yellow"), _percent(row.robust, summary.samples), (f"{normalised:>8}", "dim"))


def _percent(count: int, total: int) -> str:
    """Never 100.0 unless it is all of them."""
    if not total:
        return "-"
    return f"{100 * count / total if count == total else min(100 * count / total, 99.9):.1f}"


def _diagnostic(diagnostic: Diagnostic) -> Text:
    count = diagnostic.samples
    scope = "" if count is None else f" ({count:,} sample{'' if count == 1 else 's'})"
    return Text.assemble("\n", (f"{diagnostic.code}{scope}: ", "yellow"), diagnostic.message)
