"""Dates as people type them. One that could be two days is refused, unless the others of its list settle the order."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import date, time, timedelta

from validator.errors import InputError
from validator.study.names import folded

_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_WEEKDAY = r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\W+"
_TIME = (
    r"(?:t|[ ,_]+)(?P<hour>\d{1,2})[:.h-]?(?P<minute>\d\d)(?:[:.-]?(?P<second>\d\d)(?:[.,]\d+)?)?"
    r" ?(?P<half>[ap]m)? ?(?:z|utc|gmt|[+-]\d\d:?\d\d)?"
)
_PART = r"(\d+|[a-z]{3,})(?:st|nd|rd|th)?"
_GAP = r"(?:[-/._ ,年月]+|(?<=\d)(?=[a-z])|(?<=[a-z])(?=\d))"
_DATE = re.compile(rf"{_PART}({_GAP}){_PART}{_GAP}{_PART}[.日]?(?:{_TIME})?")
_COMPACT = re.compile(rf"(\d{{4}})()(\d\d)(\d\d)(?:{_TIME})?")
_YEARS_APART = 3
_WRITE_ISO = "Write it as year, month and day: 2026-03-14."


def read_dates(places: Mapping[str, str]) -> dict[str, date]:
    """Return the day that each text means. `places` says where each was typed."""
    readings, alike = {}, defaultdict(list)
    for text, place in places.items():
        form, readings[text] = _readings(text)
        if not readings[text]:
            raise InputError(place, f'"{text[:80]}" is not a date.' if text else "The date is empty.", _WRITE_ISO)
        alike[form].append(text)
    days = {}
    for texts in alike.values():
        orders = set.intersection(*(set(readings[text]) for text in texts))
        if {"ymd"} < orders and _year_comes_last([readings[text] for text in texts], min(orders)):
            orders.remove("ymd")
        for text in texts:
            first, *others = sorted({readings[text][order] for order in orders or readings[text]})
            if others:
                cause = f'The date "{text}" is ambiguous: it could be {first:%-d %B %Y} or {others[0]:%-d %B %Y}.'
                raise InputError(places[text], cause, _WRITE_ISO)
            days[text] = first
    _refuse_half_converted(days, places)
    return days


def _has_day_and_month_first(text: str) -> bool:
    match = _matched(text)
    return bool(match and len(match[1]) <= 2 and match[1].isdigit() and match[3].isdigit())


def _refuse_half_converted(days: Mapping[str, date], places: Mapping[str, str]) -> None:
    """A spreadsheet set to the other order exchanges day and month up to the 12th, and leaves the rest as text."""
    left = {text for text, day in days.items() if day.day > 12}
    if not left or not all(map(_has_day_and_month_first, left)):
        return
    for text, day in days.items():
        if day.day != day.month and not _has_day_and_month_first(text):
            cause = (
                f'The date "{text}" is ambiguous: beside "{min(left)}", a spreadsheet may have exchanged its day and '
                "month, as it does with days up to the 12th."
            )
            raise InputError(places[text], cause, "Check the dates against their source, and write all as 2026-03-14.")


def read_times(places: Mapping[str, str]) -> dict[str, tuple[date, time | None]]:
    """Return each text's day, and its time of day if it has one. A time is taken as typed, whatever zone it names."""
    parts: dict[str, tuple[str, time | None]] = {}
    day_places: dict[str, str] = {}  # A year's export has a time for each slide, and only 365 days to be read.
    for text, place in places.items():
        match = _matched(text)
        parts[text] = (
            (match.string[: match.end(4)], _time_of(match, place)) if match and match["hour"] else (text, None)
        )
        day_places.setdefault(parts[text][0], place)
    days = read_dates(day_places)
    return {text: (days[day], clock) for text, (day, clock) in parts.items()}


def read_past_times(places: Mapping[str, str]) -> dict[str, tuple[date, time | None]]:
    """A mistyped year would make its scan the latest for good. A day's grace allows for time zones."""
    moments, last_day = read_times(places), date.today() + timedelta(days=1)
    for text, (day, _) in moments.items():
        if day > last_day:
            cause = f'The date "{text}" is in the future: today is {date.today()}.'
            raise InputError(places[text], cause, "Correct it, or this computer's clock.")
    return moments


def _time_of(match: re.Match[str], place: str) -> time:
    hour = int(match["hour"])
    if match["half"] and hour <= 12:
        hour = hour % 12 + (12 if match["half"] == "pm" else 0)
    try:
        return time(hour, int(match["minute"]), int(match["second"] or 0))
    except ValueError:
        raise InputError(place, f'"{match.string}" has no such time of day.', "Write it as 2026-03-14 14:30.") from None


def _matched(text: str) -> re.Match[str] | None:
    plain = re.sub(_WEEKDAY, "", folded(text).strip())
    return _COMPACT.fullmatch(plain) or _DATE.fullmatch(plain)


def _year_comes_last(readings: Sequence[Mapping[str, date]], order: str) -> bool:
    """Tell whether the first numbers, unlike the last, are too scattered, too old or too new to be the years."""
    first, last = ([one[own].year for one in readings] for own in ("ymd", order))
    wider = max(first) - min(first) - (max(last) - min(last))
    return wider >= -_YEARS_APART and (wider > _YEARS_APART or not max(last) - 1 <= max(first) <= date.today().year)


def _readings(text: str) -> tuple[tuple[object, ...], dict[str, date]]:
    """Return the text's form, and the day that it means in each order of its parts that gives one."""
    match = _matched(text)
    if not match:
        return (), {}
    parts, separator = match.group(1, 3, 4), match[2].strip(" ")
    orders = ["dmy"] if separator == "." and parts[0].isdigit() else ["dmy", "mdy"]
    if len(parts[0]) == 4 or (len(parts[2]) == 2 and all(map(str.isdigit, parts))):
        orders.append("ymd")
    found = {}
    for order in orders:
        typed = dict(zip(order, parts, strict=True))
        named = (number for number, name in enumerate(_MONTHS, 1) if name.startswith(typed["m"]))
        with suppress(ValueError):
            year = int(typed["y"]) + 2000 * (len(typed["y"]) == 2)
            if year >= 1990:
                found[order] = date(year, next(named, 0) or int(typed["m"]), int(typed["d"]))
    return (separator, *(len(part) == 4 if part.isdigit() else None for part in parts)), found
