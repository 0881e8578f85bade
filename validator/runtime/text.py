"""A user's file as text."""

from pathlib import Path

from validator.errors import InputError


def as_text(content: bytes, source: Path, fix: str) -> str:
    """Read UTF-8, or cp1252 and UTF-16 as Windows saves them. `fix` is the advice for anything else."""
    from bs4.dammit import UnicodeDammit

    if not content:
        return ""
    # It goes by the byte order mark and then by this list. Guessing by statistics misreads short files.
    read = UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"])
    text = read.unicode_markup or ""
    known = read.original_encoding in ("utf-8", "windows-1252", "utf-16le", "utf-16be")
    if text and (not known or read.contains_replacement_characters or "\0" in text):
        raise InputError(source, "It is not text in UTF-8, UTF-16 or Windows-1252.", fix)
    return text
