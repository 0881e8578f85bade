"""The days on which a study's scans were made: as headers and tables show them, or as study.yaml declares them."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import date
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from validator.errors import InputError
from validator.results.conduct import Days
from validator.study.dates import read_dates, read_past_times
from validator.study.model import Moment, Scan, Study
from validator.study.tables import Table, TableRow
from validator.wording import counted

if TYPE_CHECKING:
    from validator.slides import Survey

Key = tuple[str, str]  # scanner, slide id
_RANGE, _LIST = r"\s+(?:to|until|-)\s+|\s*[–—]\s*|\.\.+", r"\s*[;,]\s*(?:and\s+)?|\s+and\s+"


class Scanned(NamedTuple):
    """What a scanner's `scanned` says: one day, several, or the two ends of a range."""

    days: tuple[date, ...] = ()
    is_range: bool = False


def dates_in(table: Table, rows: Mapping[Key, TableRow]) -> dict[Key, Moment]:
    """Return what the column `date` says of each scan, where it says anything."""
    typed = {key: table.text(row, "date") for key, row in rows.items() if table.text(row, "date")}
    places = {text: table.place(rows[key]) for key, text in typed.items()}
    moments = read_past_times(places)
    return {key: moments[text] for key, text in typed.items()}


def declared_days(text: str | None) -> Scanned:
    """It is free text, which the report prints, so what is no date says nothing."""
    if not text:
        return Scanned()
    for parts, is_range in (([text], False), (re.split(_RANGE, text), True), (re.split(_LIST, text), False)):
        with suppress(InputError):
            days = tuple(sorted(set(read_dates(dict.fromkeys(parts, "scanned")).values())))
            return Scanned(days, is_range and len(days) > 1)
    return Scanned()


def scan_dates(study: Study, surveys: Mapping[Scan, "Survey"]) -> dict[Key, Moment]:
    """A slide's header counts before a table, and a table before the one day that `scanned` may give."""
    dates: dict[Key, Moment] = {}
    from_headers = {(scan.scanner, scan.slide_id): one.description for scan, one in surveys.items()}
    declared = {name: declared_days(study.config.scanner(name).scanned).days for name in study.scanners}
    for key in study.scanned:
        header, stated = from_headers.get(key), study.dates.get(key)
        if header and header.scanned and (header.scanned_at or not stated or stated[0].isoformat() != header.scanned):
            dates[key] = (date.fromisoformat(header.scanned), header.scanned_at)
        elif stated:
            dates[key] = stated
        elif len(declared[key[0]]) == 1:
            dates[key] = (declared[key[0]][0], None)
    return dates


def day_numbers(days: Mapping[str, Mapping[str, date]], cases: Sequence[str]) -> dict[str, NDArray[np.int64]]:
    """Return each scanner's days as ordinals in the order of the cases, with -1 for a scan that has no date."""
    return {
        name: np.array([own[case].toordinal() if case in own else -1 for case in cases]) for name, own in days.items()
    }


def days_of(study: Study, dates: Mapping[Key, Moment], scanner: str) -> Days:
    """Undated scans may all be of the fullest day, unless the days are declared."""
    own = [key for key in study.scanned if key[0] == scanner and key[1] not in study.config.exclusions]
    by_day = Counter(dates[key][0] for key in own if key in dates)
    undated, fullest = len(own) - by_day.total(), max(by_day.values(), default=0)
    scanned, declared = declared_days(study.config.scanner(scanner).scanned), study.config.scan_days
    if declared:
        _refuse_contradiction(study, scanner, declared, _possible_days(len(by_day), undated, scanned, bool(own)))
    elif len(scanned.days) > 1 and not scanned.is_range:
        declared = len(scanned.days)
    if declared and (undated or not own):
        return Days(count=declared, declared=True, fullest=fullest / len(own) if by_day else None)
    if by_day:
        return Days(count=len(by_day), fullest=(fullest + undated) / len(own))
    return Days(count=None)


def _possible_days(seen: int, undated: int, scanned: Scanned, has_scans: bool) -> range:
    """Return the numbers of days that the dates allow."""
    most = seen + undated if has_scans else date.max.toordinal()
    if scanned.is_range and seen < most:
        most = min(most, (scanned.days[-1] - scanned.days[0]).days + 1)
    elif scanned.days and seen < most:
        most = min(most, len(scanned.days))
    return range(seen, max(most, seen) + 1)


def _refuse_contradiction(study: Study, scanner: str, declared: int, possible: range) -> None:
    if declared not in possible:
        shown = counted(possible[0] if declared < possible[0] else possible[-1], "day")
        cause = f"It declares {counted(declared, 'day')}, and the dates of the scans of {scanner} allow {shown}."
        raise InputError(f"{study.tables['study.yaml']}, scan_days", cause, "Remove the line, or correct the dates.")
