"""The status of one version of a model on one scanner: a pure function of the register and a day.

Each rule yields findings. The first status in `FIRST_THAT_FITS` that any of them has is the cell's.
"""

import shlex
from collections.abc import Iterator, Sequence
from datetime import date
from functools import lru_cache
from typing import NamedTuple

from validator.register.changes import Change
from validator.register.controls import ControlState, Raised, control_state
from validator.register.entries import Entry
from validator.register.standing import Signed, Standing, Task, day_of, row_of, run_of
from validator.register.store import Register
from validator.results.event import When
from validator.results.status import FIRST_THAT_FITS, NOT_STATED, UNDECIDED_REFERENCE, Cell, Clearance, Span
from validator.wording import listed

_CHANGED = {"service": "It was serviced", "firmware": "Its firmware changed", "device": "The device changed"}


class Finding(NamedTuple):
    status: Clearance
    reason: str
    next: str = ""
    records: tuple[str, ...] = ()
    due: date | None = None


def judge_cell(standing: Standing, day: date) -> Cell:
    accepted = _accepted_tasks(standing)
    evidence = sorted(
        {one.record.record_id: one for one in accepted.values()}.values(), key=lambda one: one.record.place
    )
    findings = [*_withdrawn(standing), *_unsound_records(standing, evidence)]
    if not evidence:
        findings.append(_without_acceptance(standing))
    for signed in evidence:
        findings += _of_acceptance(standing, signed, day)

    status = min((one.status for one in findings), key=FIRST_THAT_FITS.index)
    deciding = [one for one in findings if one.status == status]
    if standing.withdrawals:
        deciding = deciding[:1]
    conditions = () if status == "not_cleared" else tuple(dict.fromkeys(_conditions(standing, accepted)))
    idle = _idle_acceptances(standing, deciding) if status in ("suspended", "overdue") else ()
    shown = [one.record for one in evidence] or standing.validations[-1:]
    due = [one for one in findings if one.due and status != "not_cleared"]
    if status == "cleared":
        steps = [one.next for one in sorted(due, key=lambda one: one.due or day)][:1]
    else:
        steps = [one.next for one in deciding]
    return Cell(
        product=standing.model.name or NOT_STATED,
        version=standing.model.version or NOT_STATED,
        fingerprint=standing.model.fingerprint,
        scanner=standing.scanner,
        status=status,
        reason=" ".join([*dict.fromkeys(one.reason for one in deciding if one.reason), *idle, *conditions]),
        next="\n".join(dict.fromkeys(filter(None, steps))),
        records=tuple(dict.fromkeys(record for one in findings for record in one.records)),
        due=min((one.due for one in due if one.due), default=None),
        conditions=conditions,
        thresholds={task: at for entry in shown for task, at in run_of(entry).thresholds.items()},
        attempts=len(standing.validations),
        evidence=evidence[-1].record.record_id if evidence else None,
        accepted=max((day_of(one.approval) for one in evidence), default=None),
        withdrawn=bool(standing.withdrawals),
    )


def wrongly_cleared(standing: Standing) -> Iterator[Span]:
    """Yield, for each change that was recorded after its day, the days between on which an acceptance stood."""
    for change in standing.changes:
        recorded = change.when.entered.astimezone().date()
        days = []
        for task in standing.tasks if change.when.day < recorded else ():
            for signed in standing.acceptances(task):
                known_before = signed.approval.time < change.when.entered
                if known_before and not change.when.is_before(standing.first_scan(signed.record)):
                    first = max(change.when.day, day_of(signed.approval))
                    last = min([recorded, *map(day_of, standing.ended_by(signed, task))])
                    days += [first, last] if first <= last else []
        if days:
            yield Span(first=min(days), last=max(days), record=change.record_id)


def _accepted_tasks(standing: Standing) -> dict[Task, Signed]:
    """An acceptance of the embeddings alone gives way to any that names a task."""
    found = {task: standing.acceptance(task) for task in standing.tasks}
    accepted = {task: signed for task, signed in found.items() if signed}
    named: dict[Task, Signed] = {task: signed for task, signed in accepted.items() if task}
    return named or accepted


def _withdrawn(standing: Standing) -> Iterator[Finding]:
    for entry in standing.withdrawals:
        assert entry.event
        reason = f"It was withdrawn on {entry.event.date}: {entry.event.reason.rstrip('.')}."
        yield Finding(
            "not_cleared", reason, f"Nothing. To use it again, scan anew. {_validate(standing)}", (entry.record_id,)
        )


def _unsound_records(standing: Standing, evidence: Sequence[Signed]) -> Iterator[Finding]:
    """A record of which nothing is known may be a fail of any model, even once its loss is owned up to."""
    register = standing.register
    for fault in register.faults:
        loss = register.losses.get(fault.record_id)
        if not loss and (fault.entry is None or _bears_on(standing, fault.entry)):
            own_up = _command(register, "event", "lost", "--record", fault.record_id, "--reason", "TEXT")
            yield Finding("not_cleared", str(fault), f"Restore it from a backup, or else: {own_up}", (fault.record_id,))
        elif loss and fault.entry is None and any(one.record.place < loss.place for one in evidence):
            reason = f"The record {fault.record_id} was lost with its entry, and it may have been a fail."
            yield Finding("not_cleared", reason, _validate(standing), (loss.record_id,))


def _bears_on(standing: Standing, entry: Entry) -> bool:
    record = standing.register.find(entry.record_id) or entry
    if record.event:
        return any(change.record_id == record.record_id for change in standing.changes)
    on_scanner = bool(standing.name_in(record)) or (record.kind == "report" and not record.scanners)
    return on_scanner and record.may_be_of(standing.model)


def _without_acceptance(standing: Standing) -> Finding:
    """Return why nothing stands. A pass awaits a decision only while no fail or rejection speaks against it."""
    fails = [entry for entry in standing.looks if standing.verdict(entry) == "fail"]
    rejected = [one.approval for one in standing.rejections(None)]
    against = max([*fails, *rejected], key=lambda entry: entry.place, default=None)
    passes = [entry for entry in standing.validations if standing.verdict(entry) == "pass"]
    open_passes = [entry for entry in passes if standing.register.folder(entry) and not standing.decided(entry)]
    latest_pass = open_passes[-1] if open_passes else None

    if against:
        what = "was rejected" if against.approval else "failed its validation"
        reason, step = f"It {what} on {day_of(against)}.", f"Find and mend the cause. {_validate(standing)}"
        if latest_pass and latest_pass.place > against.place:
            reason += f" It passed on {day_of(latest_pass)}, and that has not been accepted with a reason."
            return Finding("not_cleared", reason, _decide(standing, latest_pass), _ids(against, latest_pass))
        return Finding("not_cleared", reason, step, _ids(against))
    if latest_pass:
        reason = f"It passed on {day_of(latest_pass)}, and nobody has decided on this scanner."
        return Finding("awaiting_decision", reason, _decide(standing, latest_pass), _ids(latest_pass))
    if not standing.validations:
        return Finding("not_cleared", _not_validated(standing), _validate(standing))
    latest = standing.validations[-1]
    if standing.decided(latest) or not standing.register.folder(latest):
        return Finding("not_cleared", "Its validation or its approval is lost.", _validate(standing), _ids(latest))
    if run_of(latest).reference == standing.name_in(latest):
        return Finding("not_cleared", UNDECIDED_REFERENCE, _decide(standing, latest), _ids(latest))
    reason = f"Its validation of {day_of(latest)} was inconclusive."
    step = f"Do what page one of that report asks, and then: {_run(standing)}"
    return Finding("not_cleared", reason, step, _ids(latest))


def _not_validated(standing: Standing) -> str:
    """A version that was mistyped beside the controls looks like a new one."""
    reports = [entry for entry in standing.register.of_kind("report") if standing.name_in(entry)]
    others = [one.title for entry in reports for one in entry.models if one.is_other_version_of(standing.model)]
    if not others:
        return "It has not been validated."
    return (
        f"{standing.model.title} has not been validated on it as it is given here, and {others[-1]} has. If you mean "
        "that one, name it so in study.yaml: until then, no control is compared with its validated result."
    )


def _of_acceptance(standing: Standing, accepted: Signed, day: date) -> Iterator[Finding]:
    assert accepted.approval.approval
    signer, report = accepted.approval.approval.signer, accepted.record
    reason = f"{signer} accepted its validation on {day_of(accepted.approval)}."
    yield Finding("cleared", reason, records=_ids(report))
    controls = _control_state(standing, accepted)
    unpassed = unpassed_verifications(standing, report)
    for entry in unpassed:
        failed = standing.verdict(entry) == "fail"
        reason = f"Its short verification of {day_of(entry)} {'failed' if failed else 'was inconclusive'}."
        step = f"Only a full validation on new scans can clear it. {_validate(standing)}"
        yield Finding("not_cleared" if failed else "suspended", reason, step, _ids(entry))
    for change in standing.changes_since(report):
        finding = _of_change(standing, report, change, controls)
        yield finding._replace(next="") if unpassed else finding
    yield from _of_serials(standing, report)
    yield from _of_alarms(standing, accepted, controls)
    yield from _of_other_versions(standing, accepted)
    yield _of_next_check(standing, controls, day)
    yield from _of_review(standing, report, day)


def unpassed_verifications(standing: Standing, report: Entry) -> list[Entry]:
    """Return those that the validation does not answer, by being later and having no older scans."""
    found = []
    for entry in standing.verifications:
        answered = entry.place < report.place and standing.first_scan(entry).is_before(standing.first_scan(report))
        if standing.verdict(entry) != "pass" and not answered:
            found.append(entry)
    return found


def _of_change(standing: Standing, report: Entry, change: Change, controls: ControlState) -> Finding:
    """Each kind of change is lifted by its own evidence, scanned after it and then accepted."""
    kind, changed = change.event.kind, f"{_CHANGED[change.event.kind]} on {change.when.day}"
    verifications = [] if kind == "device" else _passed_after(standing, report, change)
    accepted = [entry for entry in verifications if _is_accepted(standing, entry, report)]
    if accepted:
        reason = f"{changed}, and a short verification was accepted."
        return Finding("cleared", reason, records=(change.record_id, accepted[0].record_id))
    visit = controls.check_after(change.when) if kind == "service" else None
    if visit and visit.acceptance:
        reason = f"{changed}, and a control visit was accepted."
        return Finding("cleared", reason, records=(change.record_id, visit.record_id))

    newer = [entry for entry in standing.validations if change.when.is_before(standing.first_scan(entry))]
    waiting = [one for one in (*verifications, *newer) if standing.verdict(one) == "pass" and not standing.decided(one)]
    if waiting:
        step = _decide(standing, waiting[-1])
    elif visit:
        step = _accept_controls(standing, visit.record_id)
    elif kind == "service":
        step = f"Scan the controls, and have the record accepted: {_qc(standing)}"
    elif kind == "firmware" and run_of(report).verifiable and standing.verdict(report) in ("pass", None):
        select = _command(standing.register, "select", "--profile", "PROFILE", "--data", "DATA")
        step = f'Write "verifies: {report.record_id}" in a new study.yaml, and draw the slides to rescan: {select}'
    else:
        step = _validate(standing)
    reason = f"{changed}, after the first scan of its validation: {change.event.reason.rstrip('.')}."
    return Finding("suspended", reason, step, (change.record_id,))


def _of_serials(standing: Standing, report: Entry) -> Iterator[Finding]:
    """A later study of any model may have declared another device under this name."""
    own = run_of(report).serials.get(standing.name_in(report) or "", ())
    for entry in standing.register.of_kind("report") if own else ():
        serials = run_of(entry).serials.get(standing.name_in(entry) or "", ())
        is_another = bool(serials) and set(serials).isdisjoint(own)
        if is_another and not standing.first_scan(entry).is_before(standing.first_scan(report)):
            reason = f"A study of {day_of(entry)} gives it another serial number than its validation did."
            yield Finding("suspended", reason, _validate(standing), _ids(entry))


def _passed_after(standing: Standing, report: Entry, change: Change) -> list[Entry]:
    """A verification of one run also speaks for a rerun on the same scans, with the same corrections."""

    def evidence_in(entry: Entry) -> object:
        return standing.first_scan(entry), run_of(entry).corrections.get(standing.name_in(entry) or "")

    same = {entry.record_id for entry in standing.validations if evidence_in(entry) == evidence_in(report)}
    own = [entry for entry in standing.verifications if run_of(entry).verifies in same]
    passed = [entry for entry in own if standing.verdict(entry) == "pass"]
    return [entry for entry in passed if change.when.is_before(standing.first_scan(entry))]


def _is_accepted(standing: Standing, verification: Entry, report: Entry) -> bool:
    signed = standing.decided(verification)
    has_every_task = set(standing.tasks_of(report)) <= set(standing.tasks_of(verification))
    return signed is not None and signed.says("accept", None) and standing.is_intact(signed) and has_every_task


def _control_state(standing: Standing, accepted: Signed | None = None) -> ControlState:
    register = standing.register
    approvals = [approval for entry in standing.control_records for approval in register.approvals(entry)]
    return control_state(
        [*standing.control_records, *approvals],
        standing.model,
        standing.scanner,
        date.max,  # the register is cut to the day already
        cleared_on=day_of(accepted.approval) if accepted else None,
        interval_days=run_of(accepted.record).interval_days if accepted else None,
        counts=lambda entry: register.folder(entry) is not None,
    )


def _of_alarms(standing: Standing, accepted: Signed, controls: ControlState) -> Iterator[Finding]:
    rescan = f"Mend the cause, scan the controls, and have the record accepted: {_qc(standing)}"
    for raised in controls.open_alarms:
        step = _accept_controls(standing, raised.closable.record_id) if raised.closable else rescan
        reason = f"A control alarm has been open since {raised.alarm.first}."
        yield Finding("suspended", reason, step, (raised.record_id,))

    decided = [one for one in map(standing.decided, standing.control_records) if one]
    rejected = [one for one in decided if one.says("reject", None) and one.approval.place > accepted.approval.place]
    for one in rejected:
        answers = [check for check in controls.checks if check.acceptance and check.place > one.record.place]
        if answers:
            yield Finding("cleared", "", records=(answers[0].record_id,))
        else:
            reason = f"It was rejected after a control check, on {day_of(one.approval)}."
            yield Finding("suspended", reason, rescan, _ids(one.record))


def _alarms_of_others(standing: Standing) -> list[tuple[Standing, Raised]]:
    on_scanner = _open_alarms(standing.register, standing.scanner)
    return [(other, raised) for other, raised in on_scanner if not other.model.may_be(standing.model)]


@lru_cache(maxsize=32)  # every cell of a scanner asks
def _open_alarms(register: Register, scanner: str) -> list[tuple[Standing, Raised]]:
    alarmed = [entry for entry in register.of_kind("qc") if any(one.alarms for one in entry.controls.values())]
    models = {row_of(entry.models[0]): entry.models[0] for entry in alarmed}
    standings = [Standing(register, model, scanner) for model in models.values()]
    return [(one, raised) for one in standings for raised in _control_state(one).open_alarms]


def _of_other_versions(standing: Standing, accepted: Signed) -> Iterator[Finding]:
    """Scans from before an alarm say nothing of the scanner as it is now, whichever version they are run through."""
    for other, raised in _alarms_of_others(standing):
        record = standing.register.find(raised.record_id)
        assert record
        alarmed = When(day=raised.alarm.last.date, time=raised.alarm.last.time, entered=record.time)
        is_answered = alarmed.is_before(standing.first_scan(accepted.record))
        if other.model.is_other_version_of(standing.model) and not is_answered:
            reason = f"Its validation's scans precede a control alarm of {other.model.title}."
            rescan = f"Mend the cause, scan the controls for {other.model.title}, and have the record accepted"
            step = _accept_controls(other, raised.closable.record_id) if raised.closable else f"{rescan}: {_qc(other)}"
            yield Finding("suspended", reason, step, (raised.record_id,))
            yield Finding("suspended", "", f"Or else validate this version on new scans: {_run(standing)}")


def why_idle(standing: Standing, record: Entry) -> str | None:
    """Return why accepting this control record or short verification lifts nothing."""
    name = standing.name_in(record) or ""
    summary, cause = record.controls.get(name), None
    if summary and (summary.latest is None or summary.latest != summary.last_good):
        cause = "it does not end with a visit in control"
    elif summary and not summary.anchored and standing.validations:
        cause = "too few of its controls have their targets from the validation and could show a change"
    elif record.kind == "verification" and standing.verdict(record) != "pass":
        cause = "it did not pass"
    elif record.kind == "verification":
        later = [one.when.day for one in standing.changes_since(record)]
        cause = f"its rescans began before the change of {max(later)}" if later else None
    return cause and f"Accepting {record.record_id} does not clear {name}, since {cause}."


def _idle_acceptances(standing: Standing, deciding: Sequence[Finding]) -> Iterator[str]:
    """Explain the latest acceptance, if it was signed after what now stands in the way."""
    causes = [standing.register.find(record_id) for one in deciding for record_id in one.records]
    decided = filter(None, map(standing.decided, [*standing.control_records, *standing.verifications]))
    accepting = [one for one in decided if one.says("accept", None)]
    latest = max(accepting, key=lambda one: one.approval.place, default=None)
    if latest and all(cause.place < latest.approval.place for cause in causes if cause):
        yield from filter(None, [why_idle(standing, latest.record)])


def _of_next_check(standing: Standing, controls: ControlState, day: date) -> Finding:
    due, records, now = controls.due or day, controls.records, f"Scan the controls now: {_qc(standing)}"
    if controls.drifted:
        reason = f"Its routine scores had drifted by {controls.drifted}."
        return Finding("overdue", reason, now, records, min(due, controls.drifted))
    if due < day:
        return Finding("overdue", f"A control check was due on {due}.", now, records, due)
    return Finding("cleared", "", f"Scan the controls by {due}: {_qc(standing)}", records, due)


def _of_review(standing: Standing, report: Entry, day: date) -> Iterator[Finding]:
    review = run_of(report).next_review
    if review and review < day:
        yield Finding("overdue", f"Its review was due on {review}.", _validate(standing), due=review)
    elif review:
        yield Finding("cleared", "", f"It is to be reviewed by {review}. {_validate(standing)}", due=review)


def _conditions(standing: Standing, accepted: dict[Task, Signed]) -> Iterator[str]:
    """Yield all that makes the clearance narrower, or weaker, than its word."""
    others = [task for task in standing.tasks if task and task not in accepted]
    if None in accepted:
        yield "It is accepted for embeddings only: no task was judged."
    elif accepted and others:
        yield f"It is accepted for {listed(map(str, accepted))} only, and not for {listed(others)}."
    for task, signed in accepted.items():
        run, name = run_of(signed.record), standing.name_in(signed.record) or ""
        own = [one for one in signed.decisions if one.task in (None, task)]
        subgroups = [one.subgroup for one in own if one.subgroup and one.decision == "accept"]
        if subgroups:
            yield f"It is accepted for {listed(subgroups)} only."
        yield from (f"It is rejected for {one.subgroup}." for one in own if one.subgroup and one.decision == "reject")
        if run.corrections.get(name):
            yield f"It holds only with the correction {listed(sha256[:8] for sha256 in run.corrections[name])}."
        if name == run.reference:
            yield "It is the reference, and is accepted by the director's decision alone."
        for one in own:
            if one.decision == "accept" and one.verdict not in ("pass", None):
                yield f"It is accepted against the verdict, which was {str(one.verdict).upper()}."
        if run.trained_heads:
            yield "Heads that the validation trained stood in for a deployed model."
    for other, raised in _alarms_of_others(standing) if accepted else ():
        yield f"A control alarm of {other.model.title} has been open on this scanner since {raised.alarm.first}."


def _decide(standing: Standing, entry: Entry) -> str:
    needs_reason = standing.verdict(entry) != "pass" or any(standing.verdict(one) == "fail" for one in standing.looks)
    return _approve(standing, entry, ("--comment", "REASON") if needs_reason else (), _run(standing))


def _accept_controls(standing: Standing, record_id: str) -> str:
    entry = standing.register.find(record_id)
    assert entry
    return _approve(standing, entry, ("--comment", "CAUSE"), _qc(standing))


def _approve(standing: Standing, entry: Entry, comment: Sequence[str], anew: str) -> str:
    register = standing.register
    if any(one.approval and one.approval.role == "Approval" for one in register.approvals(entry)):
        return f"The approval of {entry.record_id} clears nothing here, and it takes only one. For a new record: {anew}"
    decision = f"{standing.name_in(entry)}=accept"
    words = ["validator", "approve", str(register.folder(entry)), "--key", "KEY", "--decision", decision, *comment]
    return f"Have the director decide: {shlex.join(words)}"


def _validate(standing: Standing) -> str:
    return f"Validate it in full: {_run(standing)}"


def _run(standing: Standing) -> str:
    return _command(standing.register, "run", "--profile", "PROFILE", "--data", "DATA")


def _qc(standing: Standing) -> str:
    return _command(standing.register, "qc", "--data", "CONTROLS")


def _command(register: Register, name: str, *words: str) -> str:
    return shlex.join(["validator", name, *words, "--out", str(register.out)])


def _ids(*entries: Entry) -> tuple[str, ...]:
    return tuple(entry.record_id for entry in entries)
