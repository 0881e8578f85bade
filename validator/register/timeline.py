"""Each scanner's records in order of time, in words, with the place of their evidence."""

from collections.abc import Iterator
from datetime import date
from typing import NamedTuple

from validator.register.entries import Entry
from validator.register.standing import day_of
from validator.register.store import Register
from validator.results.model import folded
from validator.wording import listed

_TITLES = {"report": "Validation", "verification": "Short verification", "qc": "Control check", "lock": "Plan"}
_EVENTS = {
    "firmware": "New firmware",
    "service": "Service",
    "device": "Another device",
    "withdrawn": "Withdrawn",
    "lost": "A record was lost",
    "other": "Note",
}


class Step(NamedTuple):
    day: date
    title: str
    detail: str
    record_id: str
    file: str | None  # within the output folder; None where it is missing or altered


def timeline(register: Register, scanner: str) -> list[Step]:
    """Return the latest first. An event stands on the day on which it happened."""
    return sorted(_steps(register, scanner), key=lambda step: step.day)[::-1]


def _steps(register: Register, scanner: str) -> Iterator[Step]:
    for entry in register.entries:
        record = register.find(entry.record_id)
        if record is None or not _concerns(register, record, scanner):
            continue
        if entry.event:
            late = f" (recorded on {day_of(entry)})" if entry.event.date != day_of(entry) else ""
            subject = entry.event.model.title if entry.event.model else entry.event.record
            title = ": ".join(filter(None, [_EVENTS[entry.event.kind], subject]))
            yield Step(entry.event.date, title, entry.event.reason + late, entry.record_id, _file(register, entry))
        elif entry.approval:
            own = [one for one in entry.approval.statement.decisions if folded(one.scanner) == folded(scanner)]
            said = [f"{one.decision.capitalize()}s {one.subject}." for one in own]
            detail = " ".join([*said, entry.approval.statement.comment or ""]).strip()
            title = f"{entry.approval.role} by {entry.approval.signer}"
            yield Step(day_of(entry), title, detail, entry.record_id, _file(register, entry))
        else:
            title = f"{_TITLES[entry.kind]} of {listed(model.title for model in entry.models) or 'a model'}"
            yield Step(day_of(entry), title, _outcome(entry, scanner), entry.record_id, _file(register, entry))


def _concerns(register: Register, record: Entry, scanner: str) -> bool:
    if record.event:
        lost = register.find(record.event.record or "")
        if lost and not lost.event:
            return _concerns(register, lost, scanner)
        return record.event.scanner is None or folded(record.event.scanner) == folded(scanner)
    names = record.lock.protocol.scanners if record.lock else record.scanners
    return folded(scanner) in map(folded, names)


def _outcome(entry: Entry, scanner: str) -> str:
    for name, verdict in entry.scanners.items():
        if folded(name) == folded(scanner):
            judged = entry.run.verdicts.get(name, {}).get("") if entry.run else None
            return (verdict or judged or "not judged").replace("_", " ").capitalize()
    return ""


def _file(register: Register, entry: Entry) -> str | None:
    folder = register.folder(entry)
    if folder is None:
        return None
    if entry.approval:
        name = entry.approval.file
    elif entry.event:
        name = "event.json"
    else:
        name = "lock.json" if entry.lock and not (folder / "report.html").exists() else "report.html"
    return "/".join([*folder.parts[len(register.out.parts) :], name])
