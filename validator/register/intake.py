"""From a verified record to its entries."""

from collections.abc import Callable
from typing import Any

from validator.register.entries import Approval, Entry, Run
from validator.results import Results
from validator.results.audit import Trace
from validator.results.control import QcRecord
from validator.results.event import EventRecord
from validator.results.lock import Lock
from validator.results.older import records as older
from validator.results.older.history import NotedRun
from validator.results.selftest import SelftestRecord
from validator.signing.folder import Inspection, approved_name


def entries_of(found: Inspection, noted: NotedRun | None = None) -> list[Entry]:
    """Return the record's entry, and then one for each person's signature."""
    record, (seal, *people) = found.record, found.signatures
    assert record
    state = record.in_register
    created = seal.time if seal.time_stamp else record.created
    entry = Entry(
        time=noted.noted if noted and noted.noted else created,
        kind=found.kind.name,
        record_id=record.report_id,
        created=created,
        seal=found.seal,
        signature=found.signature,
        sealed_by=seal.fingerprint,
        follows=state.latest if state else None,
        secret=state.secret if state else None,
        verdict=record.verdict,
        **_KEPT[found.kind.name](record),
    )
    if noted and noted.trace and entry.run:
        entry = entry.model_copy(update={"run": entry.run.model_copy(update={"trace": noted.trace})})
    entries = [entry]
    for number, person in enumerate(people, 1):
        entries.append(
            Entry(
                time=max(person.time, entry.time),
                kind="approval",
                record_id=entry.record_id,
                created=person.time,
                seal=found.pdf_hashes[number],
                sealed_by=person.fingerprint,
                follows=entry.follows,
                models=entry.models,
                approval=Approval(
                    file=approved_name(number), role=person.role, signer=person.signer, statement=person.statement
                ),
            )
        )
    return entries


def entry_without_record(noted: NotedRun) -> Entry:
    trace = noted.trace or Trace(cases=noted.cases, scanned=noted.cases)
    return Entry(
        time=noted.noted or noted.created,
        kind="report",
        record_id=noted.report_id,
        created=noted.created,
        seal="",
        verdict=noted.verdict,
        scanners=dict.fromkeys(trace.candidates, noted.verdict),
        run=Run(**noted.model_dump(include={"profile_name", "profile_sha256", "encoder"}), trace=trace),
    )


def _of_report(results: Results) -> dict[str, Any]:
    imported = results.imported_features.encoder_name if results.imported_features else None
    run = Run(
        profile_name=results.profile.name,
        profile_sha256=results.provenance.profile_sha256,
        encoder=results.encoder.name if results.encoder else imported,
        trace=older.trace_of(results),
    )
    scanners = {name: scanner.verdict for name, scanner in results.scanners.items()}
    return {"models": (older.model_of(results),), "scanners": scanners, "run": run}


def _of_controls(record: QcRecord) -> dict[str, Any]:
    scanners = {name: series.status for name, series in record.scanners.items()}
    return {"models": (older.model_of_controls(record),), "scanners": scanners}


def _of_lock(lock: Lock) -> dict[str, Any]:
    return {"models": older.models_of_lock(lock), "lock": lock}


def _of_selftest(record: SelftestRecord) -> dict[str, Any]:
    return {"selftest": record}


def _of_event(record: EventRecord) -> dict[str, Any]:
    return {"event": record.event}


_KEPT: dict[str, Callable[[Any], dict[str, Any]]] = {
    "report": _of_report,
    "qc": _of_controls,
    "lock": _of_lock,
    "selftest": _of_selftest,
    "event": _of_event,
}
