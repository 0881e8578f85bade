"""Text that every part writes: counts, lists, and cells that no spreadsheet runs as a formula."""

from collections.abc import Iterable

# Full-width forms start a formula in East Asian editions of Excel.
_FORMULA_STARTS = tuple("=+-@＝＋－＠")


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def listed(items: Iterable[str], most: int | None = None) -> str:
    """Return "a, b and c", or "a, b and 4 more" past `most`."""
    words = list(items)
    if most is not None and len(words) > most:
        words = [*words[:most], f"{len(words) - most} more"]
    return " and ".join([", ".join(words[:-1]), words[-1]] if len(words) > 1 else words)


def quoted(names: Iterable[object], most: int = 8) -> str:
    """Return '"a", "b" and 3 more'."""
    every = list(names)
    shown = ", ".join(f'"{name}"' for name in every[:most])
    return f"{shown} and {len(every) - most:,} more" if len(every) > most else shown


def _is_formula(text: str) -> bool:
    return text.lstrip().startswith(_FORMULA_STARTS)


def shown_as_text(value: object) -> object:
    """Return a cell for people to read: a leading apostrophe where needed. Numbers stay numbers."""
    return f"'{value}" if isinstance(value, str) and _is_formula(value) else value


def inert(cell: str) -> str:
    """Return a cell for a table that is read again, wrapped where needed in a way that `read_table` takes off."""
    return '="' + cell.replace('"', '""') + '"' if _is_formula(cell) else cell


def with_unit(value: float, unit: str) -> str:
    """Return "30%" or "2.5 mm"."""
    return f"{value:.10g}".replace("-", "−") + (unit if unit == "%" else f" {unit}".rstrip())


def duration(seconds: float) -> str:
    """Return a rough time, in the largest unit of which there are two."""
    units = {"year": 31_557_600, "month": 2_629_800, "day": 86_400, "hour": 3600, "minute": 60, "second": 1}
    unit = next((unit for unit, length in units.items() if seconds >= 2 * length), "second")
    return counted(max(round(seconds / units[unit]), 1), unit)
