"""Reports for a terminal of 80 columns."""

from collections.abc import Iterable, Iterator

from rich import box
from rich.cells import cell_len
from rich.console import Group, RenderableType
from rich.table import Table as RichTable
from rich.text import Text

from cvaudit.reports.audit import audit_digest
from cvaudit.reports.blocks import Block, Cell, Facts, Note, Table
from cvaudit.reports.text import printable, shortened
from cvaudit.results.metrics import Metrics

_COLUMNS, _LONGEST_HEADING = 80, 24
_STYLES = {
    "plain": "",
    "quiet": "dim",
    "strong": "bold",
    "good": "bold green",
    "bad": "bold red",
    "doubt": "bold yellow",
}


def render(metrics: Metrics) -> Group:
    return render_blocks(audit_digest(metrics))


def render_blocks(blocks: Iterable[Block]) -> Group:
    """With an empty line between blocks, except between notes of one tone. Figures are left out."""
    parts: list[RenderableType] = []
    previous: object = None
    for block in blocks:
        kind = block.tone if isinstance(block, Note) and (not block.lead or block.tone == "plain") else block
        for part in _parts(block):
            parts += [Text(), part] if parts and (kind != previous or isinstance(block, Table)) else [part]
        previous = kind
    return Group(*parts)


def _parts(block: Block) -> Iterator[RenderableType]:
    match block:
        case Note(lead=""):
            yield Text(printable(block.text), _STYLES[block.tone])
        case Note():
            yield Text.assemble((printable(block.lead), _STYLES[block.tone] or "bold"), " ", printable(block.text))
        case Facts():
            grid = RichTable.grid(padding=(0, 2))
            grid.add_column(overflow="fold")
            grid.add_column(overflow="fold")
            for label, cell in block.items:
                grid.add_row(Text(printable(label)), _cell(cell))
            yield grid
        case Table():
            yield from _tables(block)


def _tables(table: Table) -> Iterator[RenderableType]:
    """Columns of figures with intervals that would not fit go on in a further table, beside the same keys."""
    columns = []
    for heading, *cells in zip(table.headings, *table.rows, strict=True):
        aside_width = max(len(_aside(cell)) for cell in cells)
        columns.append([Text(shortened(heading, _LONGEST_HEADING)), *(_cell(cell, aside_width) for cell in cells)])
    keys, part = columns[: table.keys], columns[: table.keys]
    for start in range(table.keys, len(columns), table.span):
        more = columns[start : start + table.span]
        if len(part) > len(keys) and _width(part + more) > _COLUMNS and table.rows[0][-table.span].aside:
            yield _table(table, part)
            part = [*keys]
        part += more
    yield _table(table, part)


def _table(table: Table, columns: list[list[Text]]) -> RenderableType:
    shown = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 0, 0, 1))
    for number, (heading, *_) in enumerate(columns):
        is_text = number < table.keys and heading.plain not in ("eps", "dB", "degrees")
        shown.add_column(heading, justify="left" if is_text else "right", overflow="fold")
    for row in zip(*(column[1:] for column in columns), strict=True):
        shown.add_row(*row)
    return Group(Text(printable(table.title), "bold"), shown) if table.title else shown


def _width(columns: list[list[Text]]) -> int:
    return sum(max(cell_len(text.plain) for text in column) + 2 for column in columns) - 2


def _cell(cell: Cell, aside_width: int = 0) -> Text:
    aside = f" {_aside(cell):>{aside_width}}" if cell.aside or aside_width else ""
    return Text.assemble((printable(cell.text), _STYLES[cell.tone]), (aside, "dim"))


def _aside(cell: Cell) -> str:
    """In brackets, which set it apart where there is no colour."""
    return cell.aside and f"({printable(cell.aside)})"
