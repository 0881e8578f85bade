"""A table as people save it: any separator, a title above the header, headers in any spelling."""

import csv
import datetime
import gc
import io
import math
import re
import sys
import warnings
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import lru_cache, partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

from validator.errors import InputError
from validator.runtime.text import as_text
from validator.runtime.watch import watch
from validator.study.names import folded, tidy
from validator.study.problems import MAX_CELLS, MAX_COLUMNS, MAX_ROWS, MAX_TABLE_BYTES, MAX_WORKBOOK_TAGS, refuse_over
from validator.wording import quoted

Rows = Iterator[list[str]]
Reading = Callable[[int], Rows]  # takes the number of rows at the top that may be free text
_SAVE_AS_UTF8 = 'Save it again as "CSV UTF-8" or as an .xlsx workbook.'

HEADER_WITHIN_ROWS = 50
NO_VALUE = frozenset({"", "na", "n/a", "#n/a", "nan"})
_SYNONYMS = {"slide": "slideid", "patient": "patientid"}
_NUMBER = re.compile(r"[-+]?([0-9]{1,30}\.?[0-9]{0,60}|\.[0-9]{1,60})([eE][-+]?[0-9]{1,3})?")


class MissingColumnError(InputError):
    """The file is a table, and lacks a column that was asked for."""


@lru_cache(maxsize=1024)
def column_key(header: str) -> str:
    """Return one key for "slide_id", "Slide ID" and "SlideID"."""
    return _SYNONYMS.get(key := _letters(header), key)


def _letters(header: str) -> str:
    return re.sub(r"[^\w+]|_", "", folded(tidy(header)))


class TableRow(NamedTuple):
    number: int  # as a spreadsheet shows it
    cells: tuple[str, ...]
    file: Path | None = None  # where a table is made of several


@dataclass(frozen=True)
class Table:
    path: Path
    header: tuple[str, ...]
    rows: list[TableRow]
    columns: dict[str, list[int]]
    further_files: tuple[Path, ...] = ()
    _asked: dict[str, int] = field(default_factory=dict, repr=False)  # the place of each column, as callers spell it

    @classmethod
    def of(cls, path: Path, header: tuple[str, ...], rows: list[TableRow]) -> "Table":
        columns: dict[str, list[int]] = {}
        spelled = set(map(_letters, header))
        for at, name in enumerate(header):
            # Beside "patient_id", a column "Patient" is just another column.
            key = _letters(name) if column_key(name) in spelled else column_key(name)
            columns.setdefault(key, []).append(at)
        return cls(path, header, rows, columns)

    @property
    def files(self) -> tuple[Path, ...]:
        return (self.path, *self.further_files)

    def other_columns(self, *known: str) -> list[str]:
        """Return the headers, but for these columns and those that cannot be asked for by name."""
        taken = {at for column in known for at in self.places(column)}
        named = [(at, name) for at, name in enumerate(self.header) if column_key(name)]
        return [name for at, name in named if at not in taken and self.places(name) == [at]]

    def cells(self, column: str, rows: Sequence[TableRow] | None = None) -> list[str]:
        """Return what `text` gives for each of the table's rows, or of these."""
        at = self.places(column)[0] if self.has(column) else sys.maxsize
        return [cells[at] if at < len(cells) else "" for _, cells, _ in (self.rows if rows is None else rows)]

    def places(self, column: str) -> list[int]:
        """Where "ER" and "ER %" are both there, they are two columns."""
        places = self.columns.get(column_key(column), [])
        return [at for at in places if ("%" in self.header[at]) == ("%" in column)] or places

    def calling(self, column: str, name: str) -> "Table":
        """Return the table with `name` standing for this column."""
        self.has(column)
        return replace(self, columns=self.columns | {column_key(name): self.places(column)}, _asked={})

    def has(self, column: str) -> bool:
        """Tell whether the column is there. One that is there twice is refused, but only if it is asked for."""
        places = self.places(column)
        if len(places) > 1:
            raise InputError(self.path, f'It has {len(places)} columns called "{column}".', "Keep one of them.")
        return bool(places)

    def place(self, row: TableRow) -> str:
        return f"{row.file or self.path}, row {row.number}"

    def text(self, row: TableRow, column: str) -> str:
        """Return the cell, or "" where there is no such column or the row ends before it."""
        if column not in self._asked:
            self._asked[column] = self.places(column)[0] if self.has(column) else sys.maxsize
        at = self._asked[column]
        return row.cells[at] if at < len(row.cells) else ""

    def refuse_spilled(self, row: TableRow) -> None:
        if any(row.cells[len(self.header) :]) and self.path.suffix.lower() != ".xlsx":
            raise _spilled(self.place(row))

    def decimal(self, row: TableRow, column: str, percent_of: int | None = None, advice: str = "") -> Decimal | None:
        """Return a number with its digits as written, or None for an empty cell. "100%" is `percent_of`."""
        text = folded(self.text(row, column))
        if text in NO_VALUE:
            return None
        digits = text.replace("−", "-").replace(",", ".")
        digits = digits.removesuffix("%").rstrip() if percent_of else digits
        if not _NUMBER.fullmatch(digits) or math.isinf(float(digits)):
            fix = f"Write a plain number such as 0.25, or leave the cell empty. {advice}".strip()
            cause = f'"{self.text(row, column)[:80]}" in the column {column} is not a number.'
            raise InputError(self.place(row), cause, fix)
        if len(row.cells) > len(self.header) and text.isdigit() and row.cells[self._asked[column] + 1].isdigit():
            raise _spilled(self.place(row))
        return Decimal(digits) * (Decimal(percent_of) / 100) if percent_of and text.endswith("%") else Decimal(digits)

    def number(self, row: TableRow, column: str) -> float | None:
        """Return a number with a decimal point or comma, or a percentage as a share. None for an empty cell."""
        value = self.decimal(row, column, percent_of=1)
        return None if value is None else float(value)


@contextmanager
def without_collector() -> Iterator[None]:
    """Rows hold no cycles, and searching millions of them for some would take longer than reading them."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@without_collector()
def read_table(
    path: Path,
    required: Sequence[str],
    distinct: dict[str, tuple[int, str]] | None = None,
    *,
    sheet: str | None = None,
    keep_spilled: bool = False,
) -> Table:
    """Read the table whose header names the `required` columns or, with none, the widest.

    `distinct` limits the different values of a required column, as (limit, what they are called).
    With `keep_spilled` a row with too many cells is for the caller to refuse, if it needs that row.
    """
    rows, first = _find_header(path, required, sheet)
    header = tuple(map(_cell, next(islice(rows, first - 1, None))))
    table = Table.of(path, header, [])
    seen: dict[str, set[str]] = {column: set() for column in distinct or {}}
    size, cell = 0, lru_cache(maxsize=1 << 16)(_cell)
    for number, raw in enumerate(rows, first + 1):
        refuse_over(MAX_ROWS, number, "rows", path)
        refuse_over(MAX_COLUMNS, len(raw), "columns", path)
        size += len(raw) if any(raw) else max(len(raw) - 64, 0)  # An empty row costs little, unless it is wide.
        refuse_over(MAX_CELLS, size, "cells", path)
        if not any(raw):
            continue
        row = TableRow(number, tuple(map(cell, raw)))
        if _is_filler(row.cells, header):
            continue
        if not keep_spilled:
            table.refuse_spilled(row)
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


def _find_header(path: Path, required: Sequence[str], sheet: str | None) -> tuple[Rows, int]:
    """Return the rows of the one reading of the file that has the header, and the header's row number."""
    wanted = set(map(column_key, required))
    ways = _readings(path)
    if sheet and path.suffix.lower() == ".xlsx":
        if sheet not in ways:
            raise InputError(path, f'It has no visible sheet "{sheet}"; it has {quoted(ways)}.', "Name one of them.")
        ways = {sheet: ways[sheet]}
    best = {name: _best_row(rows, wanted) for name, rows in ways.items()}
    fitting = [name for name, (matches, _, cells) in best.items() if cells and matches == len(wanted)]
    if len(fitting) > 1 and wanted and path.suffix.lower() == ".xlsx":
        cause = f"The sheets {quoted(fitting)} all have the columns of this table."
        raise InputError(path, cause, 'Delete or hide the others. For labels, "sheet" in study.yaml can name one.')
    if fitting:
        name = max(fitting, key=lambda name: len(best[name][2]))
        return ways[name](best[name][1]), best[name][1]
    _, _, cells = max(best.values(), key=lambda found: (found[0], len(found[2])), default=(0, 0, []))
    fix = f"Give it a header row with the columns {', '.join(required)}, separated by commas, semicolons or tabs."
    if not cells:
        raise InputError(path, "It is empty, or is not a table.", fix)
    missing = [column for column in required if column_key(column) not in map(column_key, cells)]
    raise MissingColumnError(path, f"It has no column {quoted(missing)}; it has {quoted(c[:40] for c in cells)}.", fix)


def _best_row(rows: Reading, wanted: set[str]) -> tuple[int, int, list[str]]:
    """Return how many wanted columns the likeliest header has, its row number and its cells."""
    best: tuple[int, int, list[str]] = (0, 0, [])
    try:
        for number, raw in enumerate(islice(rows(HEADER_WITHIN_ROWS), HEADER_WITHIN_ROWS), 1):
            cells = [cell for cell in raw if cell.strip()] if len(raw) <= MAX_COLUMNS else []
            matches = len(wanted.intersection(column_key(cell[:200]) for cell in cells))
            if matches > best[0] or (
                matches == best[0] and (len(best[2]) < 2 or not wanted) and len(cells) > len(best[2])
            ):
                best = (matches, number, cells)
            if wanted and matches == len(wanted) and len(cells) > 1:
                break
    except InputError:
        pass  # With the wrong separator a cell can seem endless. A true fault is met again when the rows are read.
    return best


def _readings(path: Path) -> dict[str, Reading]:
    """Return each way to see the file as rows: by separator for text, and by sheet for a workbook."""
    watch(path)
    try:
        _refuse_large(path, path.stat().st_size)
        if path.suffix.lower() == ".xlsx":
            return _sheets(path)
        text = as_text(path.read_bytes(), path, _SAVE_AS_UTF8)
    except OSError as error:
        raise InputError(path, f"It cannot be read: {error.strerror}.", "Check the path and its permissions.") from None
    return {separator: partial(_text_rows, path, text, separator) for separator in ",;\t|"}


def _refuse_large(path: Path, size: int, state: str = "") -> None:
    if size > MAX_TABLE_BYTES:
        cause = f"It is over the limit of {MAX_TABLE_BYTES // 10**6} MB for a table{state}."
        raise InputError(path, cause, "Keep only the rows and columns of this study.")


def _text_rows(path: Path, text: str, separator: str, preamble: int) -> Rows:
    reader = partial(csv.reader, io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)
    number = 0
    try:
        # Strict, because a quotation mark that is never closed would swallow the rows after it.
        for cells in chain(islice(reader(), preamble), reader(strict=True)):
            number += 1
            yield cells
    except csv.Error as error:
        fix = "Close or remove the quotation mark in this row, or save the table again from a spreadsheet."
        raise InputError(f"{path}, row {number + 1}", f"It is not valid CSV: {error}.", fix) from None


def _not_a_workbook(path: Path) -> InputError:
    cause = "It is damaged, protected by a password, or not an .xlsx workbook."
    return InputError(path, cause, 'Open it and save it again as an "Excel Workbook" with no password, or as CSV.')


def _refuse_large_workbook(path: Path, archive: zipfile.ZipFile) -> None:
    # zipfile never gives more than a member's declared size, so the sum bounds what is unpacked.
    _refuse_large(path, sum(part.file_size for part in archive.infolist()), ", once unpacked")
    tags = 0
    for part in archive.infolist():
        # openpyxl streams cells and strings. Of all else, such as styles, it builds objects at ten times the cost.
        streamed = re.fullmatch(r"xl/(worksheets/\w+|sharedStrings|calcChain)\.xml|xl/media/.*", part.filename)
        with archive.open(part) as file:
            tags += file.read(part.file_size).count(b"<") * (1 if streamed else 10)
    if tags > MAX_WORKBOOK_TAGS:
        cause = "It is over the limit for a workbook: about half a million cells, or as much formatting."
        raise InputError(path, cause, 'Save the table as "CSV UTF-8".')


def _sheets(path: Path) -> dict[str, Reading]:
    import openpyxl

    content = io.BytesIO(path.read_bytes())
    try:
        _refuse_large_workbook(path, zipfile.ZipFile(content))
        with warnings.catch_warnings(action="ignore"):
            book = openpyxl.load_workbook(content, read_only=True, data_only=True, keep_links=False)
    except InputError:
        raise
    except Exception:  # noqa: BLE001 - openpyxl lets the errors of zip, XML and its own parsers through.
        raise _not_a_workbook(path) from None
    visible = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
    return {sheet.title: partial(_sheet_rows, path, sheet) for sheet in visible}


def _sheet_rows(path: Path, sheet: Any, preamble: int) -> Rows:
    sheet.reset_dimensions()  # Some programs declare a smaller range than they write.
    try:
        for cells in sheet.iter_rows():
            yield [_as_shown(cell) for cell in cells]
    except Exception:  # noqa: BLE001 - as above
        raise _not_a_workbook(path) from None


def _as_shown(cell: Any) -> str:
    """Return a cell as its author sees it where that changes its meaning: 7 shown as 007, 0.85 shown as 85%."""
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, datetime.datetime):
        return value.isoformat().removesuffix("T00:00:00")
    if isinstance(value, bool) or not isinstance(value, int | float):
        return str(value)
    if "%" in cell.number_format:
        # A sign that is escaped or in quotes is only printed, and does not scale the number.
        scales = "%" in re.sub(r'"[^"]*"|[\\_*].|\[[^]]*\]', "", cell.number_format)
        return f"{Decimal(str(value)).scaleb(2 if scales else 0):f}%"
    if value != int(value):
        return str(value)
    return str(int(value)).zfill(len(cell.number_format) if re.fullmatch("0+", cell.number_format) else 0)
