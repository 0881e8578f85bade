"""Progress with a rate and the time left: a bar on a terminal, plain lines in a log."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from validator.runtime.progress import Progress

LINE_EVERY_S = 15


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


class Lines(Progress):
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


class Bars(Lines):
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
    return Bars() if sys.stderr.isatty() else Lines()
