"""A user's file as text."""

from pathlib import Path
from typing import TYPE_CHECKING

from validator.errors import InputError

if TYPE_CHECKING:
    from bs4.dammit import UnicodeDammit


def as_text(content: bytes, source: Path, fix: str) -> str:
    """Read UTF-8, or cp1252 and UTF-16 as Windows saves them. `fix` is the advice for anything else."""
    if not content:
        return ""
    read = _decoded(content)
    text = read.unicode_markup or ""
    known = read.original_encoding in ("utf-8", "windows-1252", "utf-16le", "utf-16be")
    if text and (not known or read.contains_replacement_characters or "\0" in text):
        raise InputError(source, "It is not text in UTF-8, UTF-16 or Windows-1252.", fix)
    return text


def doubtful_lines(content: bytes) -> list[str]:
    """Return the lines of a file that is not Unicode which another code page would read otherwise."""
    read = _decoded(content)
    lines = (read.unicode_markup or "").splitlines() if read.original_encoding == "windows-1252" else []
    return [line.strip() for line in lines if not line.isascii()]


def _decoded(content: bytes) -> "UnicodeDammit":
    from bs4.dammit import UnicodeDammit

    # It goes by the byte order mark and then by this list. Guessing by statistics misreads short files.
    return UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"])
