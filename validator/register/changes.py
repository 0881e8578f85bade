"""The recorded changes of a scanner, which divide its history."""

from typing import NamedTuple

from validator.register.store import Register
from validator.results.event import CHANGES, Event, When
from validator.results.model import folded


class Change(NamedTuple):
    record_id: str
    event: Event
    when: When


def changes_of(register: Register, scanner: str) -> list[Change]:
    """Return them oldest first. A change stands even if its record is missing."""
    changes = []
    for entry in register.of_kind("event"):
        event = entry.event
        if event and event.kind in CHANGES and (event.scanner is None or folded(event.scanner) == folded(scanner)):
            changes.append(Change(entry.record_id, event, When(day=event.date, time=event.time, entered=entry.time)))
    return sorted(changes, key=lambda change: (change.when.day, change.when.entered))
