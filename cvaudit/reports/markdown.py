"""A page as GitHub-flavoured Markdown."""

import re
from collections.abc import Iterable, Iterator
from html import escape

from cvaudit.reports.blocks import Block, Cell, Facts, Figure, Note, Page, Table
from cvaudit.reports.text import MARK, printable

_SIGNS = {"good": "✅", "bad": "❌", "doubt": "⚠️"}
_MARKUP = re.compile(
    r"[\\`*\[\]|~#$@]"
    r"|(?<![^\W_])_|_(?![^\W_])"  # not within a word
    r"|:(?=//)|(?<=www)\."  # bare links
    r"|^[-+](?=[- ]|$)|(?<=\d)[.)](?= )"  # lists and rules
)


def markdown(page: Page) -> str:
    parts = [f"<!-- {MARK} -->", f"# {_text(page.title)}"]
    parts += [f"> {_SIGNS.get(verdict.tone, '')} {_note(verdict)}" for verdict in page.verdicts]
    for section in (section for section in page.sections if not section.holds_data):
        parts += [f"## {_text(section.title)}"] if section.title else []
        parts += [part for block in section.blocks for part in _block(block)]
    return "\n\n".join(parts) + "\n"


def _block(block: Block) -> Iterator[str]:
    match block:
        case Note():
            yield _note(block)
        case Facts():
            yield "\n".join(f"- **{_text(label)}:** {_cell(cell)}" for label, cell in block.items)
        case Figure():
            yield f"![{block.file_name}]({block.file_name})"
        case Table(is_folded=True):
            yield f"<details><summary>{escape(printable(block.title))}</summary>\n\n{_table(block)}\n\n</details>"
        case Table():
            yield from [f"### {_text(block.title)}", _table(block)] if block.title else [_table(block)]


def _table(table: Table) -> str:
    rule = [":--" if column < table.keys else "--:" for column in range(len(table.headings))]
    lines: list[Iterable[str]] = [map(_text, table.headings), rule, *(map(_cell, row) for row in table.rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _note(note: Note) -> str:
    return f"**{_text(note.lead)}** {_text(note.text)}" if note.lead else _text(note.text)


def _cell(cell: Cell) -> str:
    text = f"**{_text(cell.text)}**" if cell.tone in (*_SIGNS, "strong") else _text(cell.text)
    return f"{text} ({_text(cell.aside)})" if cell.aside else text


def _text(text: str) -> str:
    return escape(_MARKUP.sub(r"\\\g<0>", printable(text).strip()), quote=False)
