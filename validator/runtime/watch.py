"""Noticing that an input changed while a command ran, so that a seal names the bytes that were used.

Whatever reads a user's file calls `watch` first. Inside `inputs_watched`, a file is then held to the state in which
it was first seen: its size and times, and its content if it is small.
"""

import hashlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from validator.errors import InputError

_SMALL_BYTES = 50_000_000  # the largest table

_State = tuple[int, int, int, bytes | None] | None


class ChangedInputError(InputError):
    def __init__(self, path: Path) -> None:
        cause = "It changed while the command was running, so no seal could name what was used."
        super().__init__(path, cause, "Run the command again, and leave its inputs alone until it ends.")


class LostInputError(InputError):
    """It is no fault of one scan, so nothing is excluded for it."""

    @classmethod
    def of(cls, path: Path, reason: str | None = "It is gone") -> Self:
        cause = f"It was there when the command began, and cannot be read now. {reason}."
        return cls(path, cause, "Restore it or its storage, and run the same command again. Finished work is kept.")


@dataclass(frozen=True)
class _Watch:
    scratch: Path
    seen: dict[tuple[Path, bool], _State] = field(default_factory=dict)


_CURRENT: ContextVar[_Watch | None] = ContextVar("watch", default=None)


@contextmanager
def inputs_watched(scratch: Path) -> Iterator[None]:
    """Watch what is read, but for the command's own `scratch` folder. If it fails after a change, that is the cause."""
    token = _CURRENT.set(_Watch(scratch))
    try:
        yield
    except LostInputError:
        raise
    except Exception:
        refuse_changed_inputs()
        raise
    finally:
        _CURRENT.reset(token)


def watch(path: Path, *, content: bool = True) -> None:
    """Without `content` the file is not read. No edit leaves its time of last change as it was."""
    current = _CURRENT.get()
    if current and (path, content) not in current.seen and not path.is_relative_to(current.scratch):
        current.seen[path, content] = _state(path, content)


def refuse_changed_inputs() -> None:
    """Call this after the last input was read or hashed, and before anything is sealed."""
    current = _CURRENT.get()
    for (path, content), state in current.seen.items() if current else ():
        if (now := _state(path, content)) != state:
            raise (ChangedInputError if now else LostInputError.of)(path) from None


def refuse_if_lost(path: Path) -> None:
    """Call this at once when a scan fails, in the command's own thread. Its storage may be back a moment later."""
    current = _CURRENT.get()
    if current and current.seen.get((path, False)):
        try:
            with path.open("rb") as file:
                file.read(1)
        except PermissionError:
            return  # if it was readable at the start, its time of last change has moved
        except OSError as error:
            raise LostInputError.of(path, error.strerror) from None


@contextmanager
def unless_inputs_change(cached: Iterable[Path]) -> Iterator[None]:
    """Keep the files that the block caches only if no input changed, since they are filed under the inputs' hashes."""
    new = [path for path in cached if not path.exists()]
    try:
        yield
    finally:
        try:
            refuse_changed_inputs()
        except (ChangedInputError, LostInputError):
            for path in new:
                path.unlink(missing_ok=True)
            raise


def _state(path: Path, content: bool) -> _State:
    try:
        if not path.is_file():
            return None
        status = path.stat()
        digest = hashlib.sha256(path.read_bytes()).digest() if content and status.st_size <= _SMALL_BYTES else None
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns, digest
