"""From a verified record to its entries."""

from collections.abc import Callable, Iterator
from typing import Any

from validator.acceptance import concerns
from validator.profile import METRICS
from validator.register.entries import Approval, Entry, Fail, MissedGroup, Run
from validator.results import Results
from validator.results.audit import Trace
from validator.results.control import AnyQcRecord
from validator.results.event import SHOWN_BY_HEADERS, EventRecord, Headers
from validator.results.lock import Lock
from validator.results.model import serial_key
from validator.results.older import records as older
from validator.results.older.history import NotedRun
from validator.results.selftest import SelftestRecord
from validator.results.short import ShortVerification, why_not_verifiable
from validator.results.site import Equipment
from validator.results.verdict import CriterionResult
from validator.signing.decisions import outcomes_of
from validator.signing.folder import Inspection, approved_name
from validator.study.days import declared_days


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
        trace = entry.run.trace.model_copy(
            update={name: getattr(noted.trace, name) for name in noted.trace.model_fields_set}
        )
        entry = entry.model_copy(update={"run": entry.run.model_copy(update={"trace": trace})})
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
    failed = [Fail(scanner=name, task=None, against=None) for name in trace.candidates if noted.verdict == "fail"]
    return Entry(
        time=noted.noted or noted.created,
        kind="report",
        record_id=noted.report_id,
        created=noted.created,
        seal="",
        verdict=noted.verdict,
        scanners=dict.fromkeys(trace.candidates, noted.verdict),
        run=Run(**noted.model_dump(include={"profile_name", "profile_sha256", "encoder"}), trace=trace, failed=failed),
    )


def _of_report(results: Results) -> dict[str, Any]:
    imported = results.imported_features.encoder_name if results.imported_features else None
    run = Run(
        profile_name=results.profile.name,
        profile_sha256=results.provenance.profile_sha256,
        encoder=results.encoder.name if results.encoder else imported,
        trace=older.trace_of(results),
        judged=tuple(dict.fromkeys(name for one in results.verdicts for name in _judged(results, one.scanners))),
        failed=tuple(dict.fromkeys(_fails(results))),
        missed_on_embeddings=tuple(dict.fromkeys(_missed_on_embeddings(results))),
        missed_groups=tuple(dict.fromkeys(_missed_groups(results))),
        bad_repeats=_bad_repeats(results),
        corrections={name: tuple(sorted(results.correction_hashes(name))) for name in results.scanners},
        serials={name: _serials(equipment) for name, equipment in results.equipment.items()},
        next_review=max(declared_days(results.study.next_review).days, default=None),
        reference=results.reference,
        verdicts=_verdicts(results),
        thresholds=dict(_thresholds(results)),
        interval_days=results.profile.qc.interval_days,
        trained_heads=any(task.surrogate for task in results.tasks.values()),
        headers={name: headers_of(equipment) for name, equipment in results.equipment.items()},
        verifiable=why_not_verifiable(results) is None,
    )
    scanners = {name: scanner.verdict for name, scanner in results.scanners.items()}
    return {"models": (older.model_of(results),), "scanners": scanners, "run": run}


def _verdicts(results: Results) -> dict[str, dict[str, str | None]]:
    verdicts: dict[str, dict[str, str | None]] = {name: {} for name in results.scanners}
    for (scanner, task), verdict in outcomes_of(results).items():
        verdicts[scanner][task or ""] = verdict
    return verdicts


def _missed_groups(results: Results) -> Iterator[MissedGroup]:
    missed = [(pair, row.task, row.group) for pair, row in _deciding(results) if row.outcome != "pass"]
    missed += [
        ((one.scanners[0], one.scanners[-1]), one.task, one.group) for one in results.preconditions if not one.met
    ]
    for pair, task, group in missed:
        if task and group:
            rule = results.tasks[task].per_patient
            yield from (
                MissedGroup(scanner=name, task=task, group=group, per_patient=rule) for name in _judged(results, pair)
            )


def _bad_repeats(results: Results) -> dict[str, str]:
    barred = {one.scanners[-1] for one in results.preconditions if one.name == "repeat_agrees" and not one.met}
    return {repeat: scanner for repeat, scanner in results.repeats.items() if scanner in barred}


def _thresholds(results: Results) -> Iterator[tuple[str, tuple[float, ...]]]:
    low, high = results.profile.scores.range if results.head_source == "scores" else (0, 1)
    for name, task in results.tasks.items():
        if task.cutoffs:
            yield name, task.cutoffs
        elif len(task.classes) == 2 and not task.calls_only:
            yield name, (round(low + task.threshold * (high - low), 9),)


def headers_of(equipment: Equipment) -> Headers:
    return {key: values for key, values in equipment.from_files.items() if key in SHOWN_BY_HEADERS}


def _judged(results: Results, pair: tuple[str, str]) -> list[str]:
    return [name for name in pair if name != results.reference]


def _deciding(results: Results) -> Iterator[tuple[tuple[str, str], CriterionResult]]:
    for verdict in results.verdicts:
        for row in results.criteria if verdict.task is None else ():
            if row.level == "required" and concerns(row.scanners, verdict.scanners):
                yield verdict.scanners, row


def _fails(results: Results) -> Iterator[Fail]:
    for pair, row in _deciding(results):
        for name in _judged(results, pair) if row.outcome == "fail" else ():
            other = pair[0] if name == pair[1] else pair[1]
            yield Fail(scanner=name, task=row.task, against=None if results.reference else other)


def _missed_on_embeddings(results: Results) -> Iterator[str]:
    for pair, row in _deciding(results):
        if METRICS[row.metric].family != "prediction" and row.assessed and row.outcome != "pass":
            yield from _judged(results, pair)


def _serials(equipment: Equipment) -> tuple[str, ...]:
    """Where the files name several devices, none is taken for the scanner's."""
    in_files = equipment.from_files.get("serial", ())
    stated = [equipment.declared.get("serial"), *(in_files if len(in_files) == 1 else ())]
    return tuple(sorted(set(filter(None, map(serial_key, stated)))))


def _of_verification(record: ShortVerification) -> dict[str, Any]:
    run = Run(
        profile_name=record.profile_name,
        profile_sha256=record.provenance.profile_sha256,
        encoder=None,
        trace=record.trace,
        headers={name: one.headers for name, one in record.scanners.items()},
        verifies=record.verifies,
    )
    scanners = {name: one.verdict for name, one in record.scanners.items()}
    return {"models": (record.model,), "scanners": scanners, "run": run}


def _of_controls(record: AnyQcRecord) -> dict[str, Any]:
    scanners = {name: series.status for name, series in record.scanners.items()}
    summaries = {name: series.summary for name, series in record.scanners.items()}
    return {"models": (record.model_record,), "scanners": scanners, "controls": summaries}


def _of_lock(lock: Lock) -> dict[str, Any]:
    return {"models": older.models_of_lock(lock), "lock": lock}


def _of_selftest(record: SelftestRecord) -> dict[str, Any]:
    return {"selftest": record}


def _of_event(record: EventRecord) -> dict[str, Any]:
    return {"event": record.event}


_KEPT: dict[str, Callable[[Any], dict[str, Any]]] = {
    "report": _of_report,
    "verification": _of_verification,
    "qc": _of_controls,
    "lock": _of_lock,
    "selftest": _of_selftest,
    "event": _of_event,
}
