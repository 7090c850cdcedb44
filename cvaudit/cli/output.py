"""Printing a report."""

from rich.console import Console, RenderableType

from cvaudit.cli.process import even_if_unread
from cvaudit.reports.text import printable


def show(report: RenderableType, *lines: str, width: int | None = None) -> None:
    """`lines` follow it unwrapped, so that a path can be copied."""
    console = Console(markup=False, emoji=False, highlight=False, width=width)
    with console.capture() as captured:
        console.print(report)
    text = "\n".join([*map(str.rstrip, captured.get().split("\n")), *map(printable, lines)]).strip("\n")
    with even_if_unread():
        print(text.encode(console.encoding, "backslashreplace").decode(console.encoding))
