"""The stated limits of a study. Input past them is refused before it is read to its end."""

from pathlib import Path

from validator.errors import InputError

MAX_SCANNERS = 32
MAX_CASES = 20_000
MAX_TASKS = 32
MAX_TABLE_BYTES = 50_000_000
MAX_ROWS = 1_048_576  # A full worksheet, which is what Excel exports when whole columns were formatted.
MAX_COLUMNS = 16_384
MAX_CELLS = 10_000_000
MAX_WORKBOOK_TAGS = 2_000_000  # about half a million cells


def refuse_over(limit: int, count: int, things: str, source: str | Path) -> None:
    if count > limit:
        fix = "Remove what this study does not need, or divide it into several studies."
        raise InputError(source, f"It holds more than {limit:,} {things}, which is the limit.", fix)
