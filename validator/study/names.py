"""Slide ids and scanner names: how they are compared, and which are allowed."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from validator.errors import InputError

MAX_NAME_BYTES = 200  # File systems allow 255, and an extension is added.
SHORTENED = re.compile(r"\d([.,]\d+)?E\+\d+")  # what a spreadsheet makes of a long number
_SUMMARY = re.compile(r"((grand|sub) ?)?totals?:?|(sum|summe|gesamt|average|mean|median|count):?", re.IGNORECASE)
_INVISIBLE = str.maketrans("\u00a0\u202f", "  ", "\ufeff\u200b\u200e\u200f\u2060")


def tidy(text: str) -> str:
    """Remove what nobody can see: outer and no-break spaces, zero-width marks, and macOS's way of storing accents."""
    return text.strip() if text.isascii() else unicodedata.normalize("NFC", text.translate(_INVISIBLE)).strip()


def folded(text: str) -> str:
    """Return a keyword or number without its case or the full-width forms of East Asian keyboards."""
    return unicodedata.normalize("NFKC", text).casefold()


def check_name(name: str, what: str, source: str | Path, *, names_a_file: bool) -> str:
    """Return `name` if it can be printed and, where features are stored under it, be one part of a path."""
    if not name:
        raise InputError(source, f"The {what} is empty.", "Fill it in.")
    categories = set() if name.isprintable() else set(map(unicodedata.category, name))
    if "Cs" in categories:
        shown = str(source).encode(errors="replace").decode()
        raise InputError(shown, "Its name is not UTF-8 text.", "Rename it, or mount the share with iocharset=utf8.")
    if "Cc" in categories:
        raise InputError(source, f"The {what} {name[:80]!r} holds a line break or control character.", "Remove it.")
    if what == "slide_id" and _SUMMARY.fullmatch(name):
        raise InputError(source, f'"{name}" seems to be a row that sums up the others.', "Delete the row.")
    if SHORTENED.fullmatch(name):
        cause = f'The {what} "{name}" is what a spreadsheet leaves of a long number.'
        raise InputError(source, cause, "Export the table again. In a spreadsheet, format the column as text first.")
    if len(name.encode()) > MAX_NAME_BYTES:
        raise InputError(source, f'The {what} "{name[:40]}…" is longer than {MAX_NAME_BYTES} bytes.', "Shorten it.")
    if names_a_file and (name.startswith(".") or "/" in name or "\\" in name):
        cause = f'The {what} "{name}" cannot be a file name, and features are stored under it.'
        raise InputError(source, cause, 'Write it without "/", "\\" or a leading dot, the same way in every table.')
    return name


def loose(name: str) -> str:
    """Return what stays of a name after a spreadsheet or a typist: no case, separators or leading zeros."""
    words = re.findall(r"[0-9]+|[^\W0-9_]+", re.sub(r"^([0-9]+)[.,]0+$", r"\1", name.casefold()))
    return " ".join(word.lstrip("0") or "0" for word in words) or name


class Lookalikes:
    """Finds the known name that an unknown one was probably meant to be. It is offered, never used."""

    def __init__(self, known: Iterable[str]) -> None:
        self._known: dict[str, list[str]] = defaultdict(list)
        for name in known:
            self._known[loose(name)].append(name)

    def of(self, name: str) -> str | None:
        return next((other for other in self._known.get(loose(name), ()) if other != name), None)


def difference(written: str, meant: str) -> str:
    """Say in a sentence how a name differs from its lookalike."""
    if written.casefold() == meant.casefold():
        return f'"{written}" and "{meant}" differ only in upper and lower case.'
    if meant.startswith("0") and len(meant.lstrip("0")) < len(written) + 1 and loose(written).isdigit():
        return f'"{written}" looks like "{meant}" without its leading zeros, which spreadsheets strip.'
    return f'"{written}" is nearly "{meant}", but ids must match exactly.'


def refuse_respelled(ids: Collection[str], source: Path, others: Collection[str], elsewhere: Path) -> None:
    """Refuse an id that two tables spell in two ways, as after a spreadsheet: its rows would count as two slides."""
    unmatched = [name for name in others if name not in ids]
    lookalikes = Lookalikes(unmatched)
    for name in ids if unmatched else ():
        if name not in others and (other := lookalikes.of(name)):
            shorter, longer = sorted((name, other), key=len)
            cause = f'It has "{name}" where {elsewhere.name} has "{other}": {difference(shorter, longer)}'
            fix = "Write each id as the scans have it. In a spreadsheet, format the column as text first."
            raise InputError(source, cause, fix)


def replace_ids(text: str, replacements: Mapping[str, str]) -> str:
    """Replace each id that stands as a word of its own in a laboratory's free text, whatever its case."""
    lowered = text.lower()
    present = {name.lower(): new for name, new in replacements.items() if name.lower() in lowered}
    if not present:
        return text
    names = sorted(present, key=len, reverse=True)
    pattern = "|".join(f"({re.escape(name)})" for name in names)
    return re.sub(
        rf"(?<![^\W_])(?:{pattern})(?![^\W_])",
        lambda match: present[names[(match.lastindex or 1) - 1]],
        text,
        flags=re.IGNORECASE,
    )
