"""What a report says, apart from its format. All strings are plain text, which each format escapes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

Tone = Literal["plain", "quiet", "strong", "good", "bad", "doubt"]


class Cell(NamedTuple):
    text: str
    aside: str = ""
    """Shown smaller: an interval, as a rule."""
    tone: Tone = "plain"
    share: float | None = None
    """From 0 to 1, for formats that can shade a cell by its value."""


@dataclass(frozen=True)
class Table:
    title: str
    headings: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    keys: int = 1
    """How many of the first columns say what a row is about. The rest hold numbers."""
    is_folded: bool = False
    span: int = 1
    """How many columns of numbers belong together, where a table has to be split."""


@dataclass(frozen=True)
class Note:
    text: str
    lead: str = ""
    tone: Tone = "plain"


@dataclass(frozen=True)
class Facts:
    items: Sequence[tuple[str, Cell]]
    are_prominent: bool = False


class Drawing(NamedTuple):
    svg: str
    """Markup, unlike every other string here."""
    width: float
    height: float


@dataclass(frozen=True)
class Figure:
    file_name: str
    """Empty for one that gets no file of its own."""
    drawings: Sequence[Drawing]
    columns: int = 2


Block = Table | Note | Facts | Figure


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]
    holds_data: bool = False
    """Whether it shows the user's samples, which stay out of Markdown: that gets pasted into pull requests."""


@dataclass(frozen=True)
class Page:
    title: str
    verdicts: Sequence[Note]
    sections: Sequence[Section]
