"""The validations that give a scanner's controls their targets."""

from dataclasses import dataclass
from datetime import date, time

from validator.errors import InputError
from validator.register.controls import acceptances
from validator.register.entries import Entry
from validator.register.store import Register
from validator.results.control_summary import Moment
from validator.results.model import ModelRecord, folded


@dataclass(frozen=True)
class Anchor:
    """A validation, and the visits that it comes too late for."""

    entry: Entry
    scanned_from: date  # the day of its first scan, where that is known
    charted_until: tuple[date, time]  # the last visit that a record had sealed before it

    def precedes(self, visit: Moment) -> bool:
        return self.scanned_from <= visit.date and self.charted_until < visit.order


def validations_on(register: Register, scanner: str) -> list[Entry]:
    """Return those of any model, oldest first, unless their loss is owned up to."""
    reports = [entry for entry in register.of_kind("report") if entry.scanners.get(scanner, "repeat") != "repeat"]
    lost = {entry.record_id for entry in reports if entry.record_id in register.losses and not register.folder(entry)}
    return [entry for entry in reports if entry.seal and entry.record_id not in lost]


def anchors_of(register: Register, model: ModelRecord, scanner: str, stated: str | None) -> list[Anchor]:
    """Return them oldest first. One that passed or was accepted gives way only to another such.

    `stated` is what study.yaml `maintains`, which ties the controls to a validation that did not name its model.
    """
    on_scanner = validations_on(register, scanner)
    named = [entry for entry in on_scanner if entry.record_id in (stated or "") and entry.may_be_of(model)]
    own = [entry for entry in on_scanner if entry in named or (model.name and entry.is_surely_of(model))]
    if not own:
        _refuse_vague_model(model, scanner, on_scanner)
    accepted = acceptances(register.of_kind("approval"), scanner, lambda entry: register.folder(entry) is not None)
    anchors, any_sound = [], False
    for entry in own:
        sound = entry.scanners[scanner] == "pass" or entry.record_id in accepted
        if sound or not any_sound:
            anchors.append(Anchor(entry, _scanned_from(entry, scanner), _charted_before(register, entry, scanner)))
        any_sound = any_sound or sound
    return anchors


def _refuse_vague_model(model: ModelRecord, scanner: str, on_scanner: list[Entry]) -> None:
    """Leaving the name or the version out must not free the controls from their validation."""
    for entry in reversed(on_scanner):
        validated = entry.models[0]
        lacks_version = entry.may_be_of(model) and validated.version and not model.version
        if not model.name or lacks_version:
            what = "version" if model.name else "name"
            cause = f"The model has no {what}, and {scanner} has a validation, {entry.record_id}, of {validated.title}."
            keys = {"product": validated.product, "product_version": validated.version}
            lines = [f'"{key}: {value}"' for key, value in keys.items() if value]
            same = " and ".join(lines) if validated.product else f'"maintains: {entry.record_id}"'
            raise InputError("study.yaml", cause, f'If it is that model, write {same}. If not, name it as "product".')


def _scanned_from(entry: Entry, scanner: str) -> date:
    """An undated study has the day on which it was entered, which says nothing of when it was scanned."""
    first = entry.run.trace.scanned_from.get(scanner) if entry.run else None
    return first.day if first and first.day < first.entered.astimezone().date() else date.min


def _charted_before(register: Register, validation: Entry, scanner: str) -> tuple[date, time]:
    visits = [(date.min, time.min)]
    for entry in register.of_kind("qc", *validation.models):
        for name, summary in entry.controls.items():
            if entry.place < validation.place and summary.latest and folded(name) == folded(scanner):
                visits.append(summary.latest.order)
    return max(visits)
