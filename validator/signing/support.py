"""What the parts of this package share: how a failed check travels, and how pyHanko's coroutines are run."""

import asyncio
from collections.abc import Coroutine, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from validator.errors import ValidatorError

MAX_BYTES = 1_000_000_000

Value = TypeVar("Value")


class NotVerified(ValidatorError):
    """A check failed. The message is one sentence for the auditor, and names no file."""


@contextmanager
def unreadable_as(sentence: str) -> Iterator[None]:
    """Treat any failure to parse as a failed check: on damaged input the parsers raise errors of every kind."""
    try:
        yield
    except NotVerified:
        raise
    except Exception as error:
        raise NotVerified(sentence) from error


def read_whole(path: Path) -> bytes:
    try:
        if not path.is_file():
            raise NotVerified("It is missing.")
        if path.stat().st_size > MAX_BYTES:
            raise NotVerified("It is over the limit of 1 GB.")
        return path.read_bytes()
    except OSError as error:
        raise NotVerified(f"It cannot be read: {error.strerror}.") from None


def wait_for(coroutine: Coroutine[Any, Any, Value]) -> Value:
    """Run a coroutine on a thread of its own, which also works where the caller has an event loop, as notebooks do."""
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(asyncio.run, coroutine).result()
