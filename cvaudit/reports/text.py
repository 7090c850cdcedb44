"""What every format needs in order to keep users' names as text, and to know its own files."""

import re

from rich.cells import cell_len

MARK = "Written by cvaudit, which replaces this file."
"""Near the top of a report, it tells ours from a user's file of the same name."""

_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def printable(text: str) -> str:
    """Spell out the characters that would end a line, drive a terminal, reverse the text or make XML invalid."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def roughly(number: float) -> str:
    """To three digits, but 1000 rather than 1e+03."""
    return format(float(f"{number:.3g}"), "g")


def shortened(text: str, most: int) -> str:
    """Printable, and about `most` letters wide. The middle goes, since names tend to differ at their ends."""
    text = printable(text)
    most = min(most, most * len(text) // max(cell_len(text), 1)) or most
    return text if len(text) <= most else f"{text[: (most - 1) // 2]}…{text[-(most // 2) :]}"
