"""CSV files as spreadsheets and editors save them."""

import csv
import re
from collections import Counter
from collections.abc import Collection
from io import StringIO
from itertools import islice, zip_longest
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from cvaudit.data import names
from cvaudit.data.labels import as_numbers
from cvaudit.errors import InputError
from cvaudit.files import require_file

Table = dict[str, NDArray[np.str_]]

MOST_BYTES = 2**29
_MOST_CELL = 4096
_LINES_TO_JUDGE = 50
_DECIMAL_COMMA = re.compile(r"[-+]?\d+,\d+([eE][-+]?\d+)?")


def is_table(path: Path) -> bool:
    return path.suffix.lower() in (".csv", ".tsv", ".txt")


def read_table(path: Path, role: str, counts: Collection[int] = ()) -> Table:
    """Columns of text by their headers, or as `column 1`, ... where there are none. It may have `counts` rows."""
    require_file(path, role)
    if path.stat().st_size > MOST_BYTES:
        raise InputError(f"{path}: a {role} may hold at most {MOST_BYTES // 2**20} MiB.")
    try:
        if "\0" in (text := path.read_text("utf-8-sig")):
            raise UnicodeError
        rows = _rows(text, path)
    except UnicodeError as error:
        raise InputError(f"{path}: the {role} is not UTF-8 text. Save it as 'CSV UTF-8'.") from error
    except csv.Error as error:
        raise InputError(f"{path}: the {role} is not valid CSV ({error}). Look for an unclosed quote.") from error
    start = _header_row([cells for _, cells in rows], counts) if rows else None
    header, body = ([], rows) if start is None else (rows[start][1], rows[start + 1 :])
    if not body:
        raise InputError(f"{path}: the {role} has no rows. Save it again.")
    if len(body) == 1 and not header and len(body[0][1]) in counts:
        body = [(body[0][0], [cell]) for cell in body[0][1]]
    for line, cells in body:
        if header and any(cells[len(header) :]):
            raise InputError(f"{path}, line {line}: it has more cells than the header. Quote those with separators.")
    table: Table = {}
    for number, (name, column) in enumerate(zip_longest(header, zip_longest(*(c for _, c in body), fillvalue=""))):
        if name in table:
            raise InputError(f"{path}: two columns are named '{name}'. Remove or rename one.")
        if name or any(column or ()):
            unnamed = "index" if header and not number else f"column {number + 1}"
            table[name or unnamed] = np.array(column or [""] * len(body))
    return table


def _rows(text: str, path: Path) -> list[tuple[int, list[str]]]:
    """Those that hold something, with their line numbers."""
    separator = _separator(text)
    reader = csv.reader(StringIO(text), delimiter=separator, skipinitialspace=True)
    rows: list[tuple[int, list[str]]] = []
    for row in reader:
        cells = [cell.strip() for cell in row]
        if not any(cells) or (not rows and cells[0].lower().startswith("sep=")):
            continue
        if cells[0].startswith("# "):
            cells[0] = cells[0][2:]  # numpy.savetxt writes its header as a comment
            if rows or not any(map(names.is_header, cells)):
                continue
        if max(map(len, cells)) > _MOST_CELL:
            raise InputError(
                f"{path}, line {reader.line_num}: a cell may hold {_MOST_CELL} characters. Check its quotes."
            )
        if separator != ",":
            cells = [cell.replace(",", ".") if _DECIMAL_COMMA.fullmatch(cell) else cell for cell in cells]
        rows.append((reader.line_num, cells))
    return rows


def _separator(text: str) -> str:
    """The one on which most of the first lines agree. Commas come last, since they are also decimal marks."""
    lines = [line for line in islice(StringIO(text), _LINES_TO_JUDGE) if line.strip() and line[0] != "#"]

    def agreement(separator: str) -> int:
        widths = Counter(len(row) for row in csv.reader(lines, delimiter=separator, skipinitialspace=True))
        return max((times for width, times in widths.items() if width > 1), default=0)

    separator = max("\t;|,", key=agreement)
    return " " if not agreement(separator) and all(map(_is_spaced, lines)) else separator


def _is_spaced(line: str) -> bool:
    """Numbers, or a file and its label, with only spaces between. `16 QAM` and `class 1` are names."""
    first, *others = line.split()
    numbers = others if names.is_file_name(first) else [first, *others]
    return bool(others) and as_numbers(np.array(numbers)) is not None


def _header_row(rows: list[list[str]], counts: Collection[int]) -> int | None:
    """The row with most familiar headers, above which is only a title. Or else a first row unlike the others."""
    familiar = [sum(map(names.is_header, row)) for row in rows[:10]]
    if any(familiar):
        return familiar.index(max(familiar))
    start = next((number for number, row in enumerate(rows[:10]) if any(row[1:])), 0)
    first, rows = rows[start], rows[start:]
    if not first[0]:  # pandas leaves its index unnamed
        return start
    for column, cell in enumerate(first):
        recurs = any(row[column : column + 1] == [cell] for row in rows[1:])
        if cell and (recurs or as_numbers(np.array([cell])) is not None or names.is_file_name(cell)):
            return None
    is_over_numbers = len(rows) > 1 and as_numbers(np.array(rows[1][-1:])) is not None
    return None if len(rows) in counts and not is_over_numbers else start
