"""What happened to a scanner and its controls, as its charts mark it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import date

from validator.errors import InputError
from validator.register.store import Register
from validator.results.control import ChartEvent
from validator.results.model import folded
from validator.study.config import Event
from validator.study.controls import Controls
from validator.study.dates import read_dates
from validator.study.pseudonyms import Pseudonyms


@dataclass(frozen=True)
class Dated:
    day: date
    event: Event


def dated_events(controls: Controls, was_control: Callable[[str], bool]) -> dict[str, list[Dated]]:
    """Return each scanner's events of study.yaml, in order of date."""
    place, events = f"{controls.root / 'study.yaml'}, events", controls.config.events
    days = read_dates({event.date: place for event in events})
    ids = {slide_id for _, slide_id in controls.received}
    found: dict[str, list[Dated]] = {name: [] for name in controls.scanners}
    for event in sorted(events, key=lambda event: days[event.date]):
        if event.control and event.control not in ids and not was_control(event.control):
            raise InputError(place, f'There is no control "{event.control}".', "Write the id as the scans have it.")
        for name in found:
            if event.scanner in (None, name):
                found[name].append(Dated(days[event.date], event))
    return found


def chart_events(
    scanner: str, declared: Sequence[Dated], register: Register, names: Pseudonyms
) -> tuple[ChartEvent, ...]:
    """Return the register's events of the scanner, and those that only concern its charts."""
    sealed = [entry.event for entry in register.of_kind("event") if entry.event and entry.event.scanner]
    own = [event for event in sealed if folded(event.scanner) == folded(scanner)]
    events = [ChartEvent(date=event.date, kind=event.kind, text=event.reason) for event in own]
    for one in declared:
        if one.event.kind in ("baseline", "replacement"):
            events.append(ChartEvent(date=one.day, kind=one.event.kind, text=_text(one.event, names)))
    return tuple(sorted(events, key=lambda event: event.date))


def _text(event: Event, names: Pseudonyms) -> str:
    reason = names.scrub(event.reason)
    if not event.control:
        return f"{reason} (only a new validation moves a target)"
    return f"{names[event.control]} {f'gave way to {names[event.by]}' if event.by else 'was withdrawn'}: {reason}"
