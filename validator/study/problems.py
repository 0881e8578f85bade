"""Collects what is wrong with a data folder, so that all of it is told at once."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from validator.errors import InputError, Problem

SHOWN_PER_FILE = 25


def listed(names: Iterable[object], most: int = 8) -> str:
    """Return '"a", "b" and 3 more'."""
    every = list(names)
    shown = ", ".join(f'"{name}"' for name in every[:most])
    return f"{shown} and {len(every) - most:,} more" if len(every) > most else shown


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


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

    @contextmanager
    def collecting(self, scanner: str | None = None) -> Iterator[None]:
        """Note an `InputError` that ends the block, and go on after it."""
        try:
            yield
        except InputError as error:
            self.error(error.source, error.cause, error.fix, scanner)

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
