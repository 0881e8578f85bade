"""How a long stage tells its caller where it is. The base class says nothing; the command line draws it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


class Progress:
    @contextmanager
    def stage(self, name: str, total: int, unit: str) -> Iterator[Callable[[int], None]]:
        """Yield a function to call, from any thread, with each number of units finished."""
        yield lambda done: None

    def note(self, text: str) -> None:
        """Tell the operator something in one line."""


SILENT = Progress()
