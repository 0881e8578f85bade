"""Hashing files, reading a bounded part of them, and writing them whole or not at all."""

import hashlib
import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from validator.errors import InputError
from validator.runtime.watch import watch


def read_start(path: Path, size: int) -> bytes:
    """Return at most the first `size` bytes of a user's file, or refuse one that cannot be read."""
    watch(path)
    try:
        with path.open("rb") as file:
            return file.read(size)
    except OSError as error:
        raise InputError(path, f"It cannot be read: {error.strerror}.", "Check the path and its permissions.") from None


def sha256_file(path: Path) -> str:
    watch(path)
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def sha256_json(value: object) -> str:
    """Return a digest of JSON-ready values that does not depend on the order of keys."""
    return hashlib.sha256(json.dumps(value, sort_keys=True, separators=(",", ":")).encode()).hexdigest()


@contextmanager
def written_whole(path: Path) -> Iterator[Path]:
    """Yield a scratch path that becomes `path` once the block ends without an error and the bytes are on disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        yield scratch
        with scratch.open("rb") as file:
            os.fsync(file.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)
