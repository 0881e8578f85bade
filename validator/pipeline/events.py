"""Sealing events, whether a command, study.yaml or the slides' headers tell of them."""

from collections.abc import Collection, Iterable, Iterator
from datetime import date
from pathlib import Path

from validator.errors import InputError
from validator.pipeline.issue import Unsealed, issue, new_name
from validator.register.store import Register
from validator.results.event import Event, EventRecord
from validator.results.model import folded
from validator.signing import SigningKey
from validator.signing.record_kinds import EVENT
from validator.study import StudyConfig
from validator.study.dates import read_dates
from validator.study.pseudonyms import Pseudonyms
from validator.wording import quoted


def seal_event(register: Register, key: SigningKey, event: Event) -> Path:
    report_id, now = new_name(EVENT)
    record = EventRecord(report_id=report_id, created=now, event=event, in_register=register.state(), seal=key.record)
    (folder,) = issue(register.out, key, Unsealed(EVENT, record, {"cert.pem": key.certificate_pem}))
    return folder


def enter_events(register: Register, key: SigningKey, events: Iterable[Event]) -> Register:
    """Seal those that are new, and return the register as it then stands. Deleting a line later undoes nothing."""
    for event in events:
        if _identity(event) not in {_identity(entry.event) for entry in register.entries if entry.event}:
            seal_event(register, key, event)
            register = Register(register.out)
    return register


def declared_events(config: StudyConfig, root: Path, scanners: Collection[str], names: Pseudonyms) -> Iterator[Event]:
    """Yield what study.yaml says happened to its scanners. An event that names none is of each."""
    place = f"{root / 'study.yaml'}, events"
    days = read_dates({one.date: place for one in config.events})
    for one in config.events:
        if days[one.date] > date.today():
            cause = f'The date "{one.date}" is in the future: today is {date.today()}.'
            raise InputError(place, cause, "Record a change once it has happened.")
        if one.scanner and one.scanner not in scanners:
            raise InputError(place, f'There is no scanner "{one.scanner}".', f"Write {quoted(scanners)}.")
    for one in config.events:
        if one.kind in ("service", "firmware", "other"):
            for scanner in [one.scanner] if one.scanner else scanners:
                reason = names.scrub(one.reason)
                yield Event(kind=one.kind, scanner=scanner, date=days[one.date], reason=reason, source="study.yaml")


def _identity(event: Event) -> tuple[object, ...]:
    """Rewording the reason of a change does not make it another change."""
    return event.kind, folded(event.scanner), event.date, event.reason if event.kind == "other" else None
