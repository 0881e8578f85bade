"""Collects what is wrong with a data folder, so that all of it is told at once."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from validator.errors import InputError, Problem
from validator.runtime.text import doubtful_lines
from validator.wording import counted, quoted

MAX_SCANNERS = 32
MAX_CASES = 20_000
MAX_SCORED_CASES = 50_000  # of a table of scores, where a patient may have a dozen cores
MAX_TASKS = 32
MAX_TABLE_BYTES = 100_000_000
MAX_ROWS = 1_048_576  # A full worksheet, which is what Excel exports when whole columns were formatted.
MAX_COLUMNS = 16_384
MAX_CELLS = 10_000_000
MAX_WORKBOOK_TAGS = 2_000_000  # about half a million cells

SHOWN_PER_FILE = 25


def refuse_over(limit: int, count: int, things: str, source: str | Path) -> None:
    if count > limit:
        fix = "Remove what this study does not need, or divide it into several studies."
        raise InputError(source, f"It holds more than {limit:,} {things}, which is the limit.", fix)


def raise_first(problems: Iterable[Problem]) -> None:
    for problem in problems:
        if problem.severity == "error":
            raise problem.as_error()


class Problems:
    def __init__(self) -> None:
        self._found: list[Problem] = []
        self._per_file: Counter[str] = Counter()

    def error(self, source: str | Path, cause: str, fix: str, scanner: str | None = None) -> None:
        file = str(source).partition(", row ")[0]
        self._per_file[file] += 1
        if self._per_file[file] <= SHOWN_PER_FILE:
            self._found.append(Problem(str(source), scanner, cause, fix, "error"))

    def warn(self, source: str | Path, cause: str, fix: str, scanner: str | None = None) -> None:
        self._found.append(Problem(str(source), scanner, cause, fix, "warning"))

    def show_code_page(self, path: Path) -> None:
        """Call this for a file whose words will be sealed. No program can tell which code page it was saved in."""
        if path.suffix.lower() != ".xlsx" and (lines := doubtful_lines(path.read_bytes())):
            read = quoted((line[:200] for line in lines), 3)
            advice = 'If that is garbled, save the file as UTF-8 ("CSV UTF-8" in a spreadsheet), and run again.'
            self.warn(
                path, f"It is not Unicode, and was read as Windows-1252: {read}. {advice}", "Nothing, if it is right."
            )

    @contextmanager
    def collecting(self, scanner: str | None = None) -> Iterator[None]:
        """Note an `InputError` that ends the block, and go on after it."""
        try:
            yield
        except InputError as error:
            self.error(error.source, error.cause, error.fix, scanner)

    def raise_first(self) -> None:
        raise_first(self._found)

    def extend(self, other: "Problems") -> None:
        self._found += other._found
        self._per_file += other._per_file

    @property
    def errors(self) -> int:
        return self._per_file.total()

    def all(self) -> tuple[Problem, ...]:
        fix = "Correct those that are shown and others of their kind, then check again."
        rest = [
            Problem(file, None, f"It has {counted(count - SHOWN_PER_FILE, 'more error')}.", fix, "error")
            for file, count in self._per_file.items()
            if count > SHOWN_PER_FILE
        ]
        return (*self._found, *rest)
