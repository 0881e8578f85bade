"""A table as people save it: any separator, a title above the header, headers in any spelling."""

import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from validator.errors import InputError
from validator.study.limits import MAX_CELLS, MAX_COLUMNS, MAX_ROWS, refuse_over
from validator.study.names import folded, tidy
from validator.study.problems import listed
from validator.study.sheets import Reading, Rows, readings

HEADER_WITHIN_ROWS = 50
NO_VALUE = frozenset({"", "na", "n/a", "#n/a", "nan"})
_SYNONYMS = {"slide": "slideid", "patient": "patientid"}
_NUMBER = re.compile(r"[-+]?([0-9]{1,30}\.?[0-9]{0,60}|\.[0-9]{1,60})([eE][-+]?[0-9]{1,3})?")


@lru_cache(maxsize=1024)
def column_key(header: str) -> str:
    """Return one key for "slide_id", "Slide ID" and "SlideID"."""
    return _SYNONYMS.get(key := _letters(header), key)


def _letters(header: str) -> str:
    return re.sub(r"[^\w+]|_", "", folded(tidy(header)))


class Row(NamedTuple):
    number: int  # as a spreadsheet shows it
    cells: tuple[str, ...]


@dataclass(frozen=True)
class Table:
    path: Path
    header: tuple[str, ...]
    rows: list[Row]
    columns: dict[str, list[int]]
    _asked: dict[str, int] = field(default_factory=dict, repr=False)  # the place of each column, as callers spell it

    def has(self, column: str) -> bool:
        """Tell whether the column is there. One that is there twice is refused, but only if it is asked for."""
        places = self.columns.get(column_key(column), [])
        if len(places) > 1:
            raise InputError(self.path, f'It has {len(places)} columns called "{column}".', "Keep one of them.")
        return bool(places)

    def place(self, row: Row) -> str:
        return f"{self.path}, row {row.number}"

    def text(self, row: Row, column: str) -> str:
        """Return the cell, or "" where there is no such column or the row ends before it."""
        if column not in self._asked:
            self._asked[column] = self.columns[column_key(column)][0] if self.has(column) else sys.maxsize
        at = self._asked[column]
        return row.cells[at] if at < len(row.cells) else ""

    def decimal(self, row: Row, column: str, percent_of: int | None = None) -> Decimal | None:
        """Return a number with its digits as written, or None for an empty cell. "100%" is `percent_of`."""
        text = folded(self.text(row, column))
        if text in NO_VALUE:
            return None
        digits = text.replace("−", "-").replace(",", ".")
        digits = digits.removesuffix("%").rstrip() if percent_of else digits
        if not _NUMBER.fullmatch(digits):
            fix = "Write a plain number such as 0.25, or leave the cell empty."
            cause = f'"{self.text(row, column)[:80]}" in the column {column} is not a number.'
            raise InputError(self.place(row), cause, fix)
        if len(row.cells) > len(self.header) and text.isdigit() and row.cells[self._asked[column] + 1].isdigit():
            raise _spilled(self.place(row))
        return Decimal(digits) * (Decimal(percent_of) / 100) if percent_of and text.endswith("%") else Decimal(digits)

    def number(self, row: Row, column: str) -> float | None:
        """Return a number with a decimal point or comma, or a percentage as a share. None for an empty cell."""
        value = self.decimal(row, column, percent_of=1)
        return None if value is None else float(value)


def read_table(path: Path, required: Sequence[str], distinct: dict[str, tuple[int, str]] | None = None) -> Table:
    """Read the table whose header names the `required` columns.

    `distinct` limits the different values of a required column, as (limit, what they are called).
    """
    rows, first = _find_header(path, required)
    header = tuple(map(_cell, next(islice(rows, first - 1, None))))
    table = Table(path, header, [], {})
    spelled = set(map(_letters, header))
    for at, name in enumerate(header):
        # Beside "patient_id", a column "Patient" is just another column.
        key = _letters(name) if column_key(name) in spelled else column_key(name)
        table.columns.setdefault(key, []).append(at)
    seen: dict[str, set[str]] = {column: set() for column in distinct or {}}
    size = 0
    for number, raw in enumerate(rows, first + 1):
        refuse_over(MAX_ROWS, number, "rows", path)
        refuse_over(MAX_COLUMNS, len(raw), "columns", path)
        size += len(raw) if any(raw) else max(len(raw) - 64, 0)  # An empty row costs little, unless it is wide.
        refuse_over(MAX_CELLS, size, "cells", path)
        if not any(raw):
            continue
        row = Row(number, tuple(map(_cell, raw)))
        if _is_filler(row.cells, header):
            continue
        if any(row.cells[len(header) :]) and path.suffix.lower() != ".xlsx":
            raise _spilled(table.place(row))
        table.rows.append(row)
        for column, (limit, things) in (distinct or {}).items():
            seen[column].add(table.text(row, column))
            refuse_over(limit, len(seen[column]), things, path)
    return table


def _cell(raw: str) -> str:
    text = tidy(raw)
    # Exports write ="007" to keep a spreadsheet from stripping the zeros.
    return sys.intern(text[2:-1].replace('""', '"') if text.startswith('="') and text.endswith('"') else text)


def _is_filler(cells: tuple[str, ...], header: tuple[str, ...]) -> bool:
    """Tell an empty row, a comment, or the header again where two exports were joined."""
    return cells == header or (not any(cells[1:]) and (not cells[0] or cells[0].startswith(("# ", "```"))))


def _spilled(place: str) -> InputError:
    fix = 'Put a value that holds the separator in quotes ("0,25"), or save the table again from a spreadsheet.'
    return InputError(place, "It has more cells than the header has columns.", fix)


def _find_header(path: Path, required: Sequence[str]) -> tuple[Rows, int]:
    """Return the rows of the one reading of the file that has the header, and the header's row number."""
    wanted = set(map(column_key, required))
    ways = readings(path)
    best = {name: _best_row(rows, wanted) for name, rows in ways.items()}
    fitting = [name for name, (matches, _, _) in best.items() if matches == len(wanted)]
    if len(fitting) > 1 and path.suffix.lower() == ".xlsx":
        cause = f"The sheets {listed(fitting)} all have the columns of this table."
        raise InputError(path, cause, "Put all rows on one sheet, and delete or hide the others.")
    if fitting:
        name = max(fitting, key=lambda name: len(best[name][2]))
        return ways[name](best[name][1]), best[name][1]
    _, _, cells = max(best.values(), key=lambda found: (found[0], len(found[2])), default=(0, 0, []))
    fix = f"Give it a header row with the columns {', '.join(required)}, separated by commas, semicolons or tabs."
    if not cells:
        raise InputError(path, "It is empty, or is not a table.", fix)
    missing = [column for column in required if column_key(column) not in map(column_key, cells)]
    raise InputError(path, f"It has no column {listed(missing)}; it has {listed(c[:40] for c in cells)}.", fix)


def _best_row(rows: Reading, wanted: set[str]) -> tuple[int, int, list[str]]:
    """Return how many wanted columns the likeliest header has, its row number and its cells."""
    best: tuple[int, int, list[str]] = (0, 0, [])
    try:
        for number, raw in enumerate(islice(rows(HEADER_WITHIN_ROWS), HEADER_WITHIN_ROWS), 1):
            cells = [cell for cell in raw if cell.strip()] if len(raw) <= MAX_COLUMNS else []
            matches = len(wanted.intersection(column_key(cell[:200]) for cell in cells))
            if matches > best[0] or (matches == best[0] and len(best[2]) < 2 and len(cells) > len(best[2])):
                best = (matches, number, cells)
            if matches == len(wanted) and len(cells) > 1:
                break
    except InputError:
        pass  # With the wrong separator a cell can seem endless. A true fault is met again when the rows are read.
    return best
