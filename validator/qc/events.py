"""What happened to a scanner and its controls: as study.yaml declares it, and as the files show it."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from itertools import pairwise

from validator.errors import InputError
from validator.extraction import Features
from validator.results.control import ChartEvent
from validator.study.config import Event
from validator.study.controls import Controls
from validator.study.dates import read_dates
from validator.study.pseudonyms import Pseudonyms
from validator.wording import quoted

_FROM_FILES = {"software": "firmware", "serial": "device", "model": "device"}


@dataclass(frozen=True)
class Dated:
    day: date
    event: Event


def declared_events(controls: Controls) -> dict[str, list[Dated]]:
    """Return each scanner's events, in order of date."""
    place, events = f"{controls.root / 'study.yaml'}, events", controls.config.events
    days = read_dates({event.date: place for event in events})
    found: dict[str, list[Dated]] = {occasion.scanner: [] for occasion in controls.occasions}
    for event in sorted(events, key=lambda event: days[event.date]):
        if event.scanner and event.scanner not in found:
            raise InputError(place, f'No control is from a scanner "{event.scanner}".', f"Write {quoted(found)}.")
        having = {occasion.scanner for occasion, slide_id in controls.received if slide_id == event.control}
        scanners = [name for name in found if event.scanner in (None, name) and (name in having or not event.control)]
        if not scanners:
            raise InputError(place, f'There is no control "{event.control}".', "Write the id as the scans have it.")
        for name in scanners:
            found[name].append(Dated(days[event.date], event))
    return found


def chart_events(
    scanner: str, declared: Sequence[Dated], controls: Controls, features: Features, names: Pseudonyms
) -> tuple[ChartEvent, ...]:
    events = [
        ChartEvent(date=one.day, kind=one.event.kind, text=_text(one.event, names), declared=True) for one in declared
    ]
    if typed := controls.config.scanner(scanner).last_service:
        with suppress(InputError):  # it is free text, which a validation prints as it is
            day = read_dates({typed: "last_service"})[typed]
            if not any(event.date == day and event.kind == "service" for event in events):
                events.append(ChartEvent(date=day, kind="service", text="The last service", declared=True))
    return tuple(sorted([*events, *_from_files(scanner, features)], key=lambda event: event.date))


def _text(event: Event, names: Pseudonyms) -> str:
    reason = names.scrub(event.reason)
    if not event.control:
        return reason
    return f"{names[event.control]} {f'gave way to {names[event.by]}' if event.by else 'was withdrawn'}: {reason}"


def _from_files(scanner: str, features: Features) -> Iterator[ChartEvent]:
    for key, kind in _FROM_FILES.items():
        stated: dict[date, set[str]] = {}
        for scan, survey in features.surveys.items():
            value = getattr(survey.description, key)
            if scan.scanner == scanner and scan.date and value:
                stated.setdefault(scan.date, set()).add(value)
        days = sorted(stated)
        for before, day in pairwise(days):
            was, now = (" / ".join(sorted(stated[one])) for one in (before, day))
            if was != now:
                yield ChartEvent(date=day, kind=kind, text=f"The {key} is {now}; it was {was}", declared=False)
