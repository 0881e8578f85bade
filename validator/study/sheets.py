"""The rows of a CSV file or a workbook as text, within the stated limits."""

import csv
import datetime
import io
import re
import warnings
import zipfile
from collections.abc import Callable, Iterator
from decimal import Decimal
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

from validator.errors import InputError
from validator.study.limits import MAX_TABLE_BYTES, MAX_WORKBOOK_TAGS

Rows = Iterator[list[str]]
Reading = Callable[[int], Rows]  # takes the number of rows at the top that may be free text
_SAVE_AS_UTF8 = 'Save it again as "CSV UTF-8" or as an .xlsx workbook.'


def readings(path: Path) -> dict[str, Reading]:
    """Return each way to see the file as rows: by separator for text, and by sheet for a workbook."""
    try:
        _refuse_large(path, path.stat().st_size)
        if path.suffix.lower() == ".xlsx":
            return _sheets(path)
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(path, f"It cannot be read: {error.strerror}.", "Check the path and its permissions.") from None
    except UnicodeDecodeError:
        raise InputError(path, "It is not UTF-8 text.", _SAVE_AS_UTF8) from None
    if "\0" in text:
        raise InputError(path, "It is not UTF-8 text.", _SAVE_AS_UTF8)
    return {separator: partial(_text_rows, path, text, separator) for separator in ",;\t|"}


def _refuse_large(path: Path, size: int, state: str = "") -> None:
    if size > MAX_TABLE_BYTES:
        cause = f"It is over the limit of {MAX_TABLE_BYTES // 10**6} MB for a table{state}."
        raise InputError(path, cause, "Keep only the rows and columns of this study.")


def _text_rows(path: Path, text: str, separator: str, preamble: int) -> Rows:
    reader = partial(csv.reader, io.StringIO(text), delimiter=separator, skipinitialspace=True)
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
    if cell.number_format.endswith("%"):
        return f"{Decimal(str(value)).scaleb(2):f}%"
    if value != int(value):
        return str(value)
    return str(int(value)).zfill(len(cell.number_format) if re.fullmatch("0+", cell.number_format) else 0)
