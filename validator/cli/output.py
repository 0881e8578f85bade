"""What a command prints and how it exits. Results go to stdout; progress and messages go to stderr."""

import json
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from enum import IntEnum

import click

from validator.errors import Problem
from validator.runtime.progress import Progress

LINE_EVERY_S = 15


class Exit(IntEnum):
    OK = 0
    FAULT = 1
    BAD_INPUT = 2
    FAIL = 3
    INCONCLUSIVE = 4
    NOT_VERIFIED = 5


def print_json(document: object) -> None:
    click.echo(json.dumps(document, indent=2, allow_nan=False, default=str))


def print_table(header: list[str], rows: list[list[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    for row in (header, *rows):
        click.echo("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())


def print_problems(problems: Iterable[Problem]) -> None:
    for problem in problems:
        click.echo(f"{problem.severity}: {problem.file}: {problem.reason}\nfix:   {problem.fix}", err=True)


class _Tally:
    def __init__(self, total: int, unit: str) -> None:
        self.total, self.unit = total, unit
        self.done = 0
        self.started = time.monotonic()
        self.lock = threading.Lock()

    def __str__(self) -> str:
        elapsed = max(time.monotonic() - self.started, 1e-3)
        count = f"{self.done:,}/{self.total:,} {self.unit}"
        if not self.done:
            return count
        rate = self.done / elapsed
        pace = f"{rate:,.1f}/s" if rate >= 1 else f"{rate * 60:.1f}/min"
        if self.done >= self.total:
            return f"{count}, {pace}, took {timedelta(seconds=round(elapsed))}"
        return f"{count}, {pace}, {timedelta(seconds=round((self.total - self.done) / rate))} left"


class LogLines(Progress):
    @contextmanager
    def stage(self, name: str, total: int, unit: str) -> Iterator[Callable[[int], None]]:
        tally = _Tally(total, unit)
        printed = tally.started

        def advance(done: int) -> None:
            nonlocal printed
            with tally.lock:
                tally.done += done
                if time.monotonic() - printed >= LINE_EVERY_S and tally.done < total:
                    printed = time.monotonic()
                    self.note(f"{name}: {tally}")

        self.note(f"{name}: {tally}")
        yield advance
        if tally.done:
            self.note(f"{name}: {tally}")

    def note(self, text: str) -> None:
        print(text, file=sys.stderr, flush=True)


class Bars(LogLines):
    @contextmanager
    def stage(self, name: str, total: int, unit: str) -> Iterator[Callable[[int], None]]:
        from rich import console, progress

        tally = _Tally(total, unit)
        columns = (
            progress.TextColumn("{task.description:<22}", markup=False),
            progress.BarColumn(bar_width=24),
            progress.TextColumn("{task.fields[tally]}", markup=False),
        )
        with progress.Progress(*columns, console=console.Console(stderr=True), redirect_stdout=False) as bars:
            bar = bars.add_task(name, total=total, tally=tally)

            def advance(done: int) -> None:
                with tally.lock:
                    tally.done += done
                bars.advance(bar, done)

            yield advance


def console_progress() -> Progress:
    return Bars() if sys.stderr.isatty() else LogLines()
