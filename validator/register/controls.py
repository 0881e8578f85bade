"""What the register says of a scanner's controls: its alarms, its checks in control, and when the next is due."""

import json
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from functools import cache

from validator.register.entries import Entry
from validator.register.store import Register
from validator.results.control import QcRecord, VisitStatus
from validator.results.control_summary import Alarm, ControlSummary, Moment
from validator.results.event import When
from validator.results.model import ModelRecord, folded
from validator.wording import listed


@dataclass(frozen=True)
class Check:
    """A control record whose latest visit of the scanner was in control."""

    record_id: str
    visit: Moment
    when: When
    anchored: bool
    place: tuple[datetime, int]  # of the record in the register
    acceptance: Entry | None  # the approval that accepts the scanner

    @property
    def signer(self) -> str | None:
        return self.acceptance.approval.signer if self.acceptance and self.acceptance.approval else None

    @property
    def comment(self) -> str | None:
        return self.acceptance.approval.statement.comment if self.acceptance and self.acceptance.approval else None


@dataclass(frozen=True)
class Raised:
    """An alarm, with the record that first showed all of it."""

    alarm: Alarm
    record_id: str
    closable: Check | None  # the latest record whose acceptance would close it
    closed_by: Check | None


@dataclass(frozen=True)
class ControlState:
    alarms: tuple[Raised, ...]  # oldest first
    checks: tuple[Check, ...]  # oldest first
    due: date | None  # the last day for the next visit; None with neither a clearance nor an anchored visit
    drifted: date | None  # of a routine drift that no visit in control has followed
    routine_from: date | None  # where the routine baseline starts anew
    records: tuple[str, ...]  # on which `due` and the closing of alarms rest

    @property
    def open_alarms(self) -> list[Raised]:
        return [one for one in self.alarms if not one.closed_by]

    def check_after(self, change: When) -> Check | None:
        """Return the anchored visit in control after a change: the first that was accepted, or else the latest."""
        later = [check for check in self.checks if check.anchored and change.is_before(check.when)]
        return next((check for check in later if check.acceptance), later[-1] if later else None)


Summarised = tuple[Entry, ControlSummary]


def control_state(
    entries: Sequence[Entry],
    model: ModelRecord,
    scanner: str,
    day: date,
    *,
    cleared_on: date | None = None,
    interval_days: int | None = None,
    counts: Callable[[Entry], bool] = lambda entry: True,
) -> ControlState:
    """Return how the controls stood at the end of `day`, from the entries (oldest first) that were made by then.

    An alarm or a drift counts from any record that may be of the model. A visit in control counts only from one that
    surely is, and a record or an approval speaks for the scanner only if it `counts`, as an intact one does.
    """
    known = [one for one in entries if one.kind in ("qc", "approval") and one.created.astimezone().date() <= day]
    may_be, is_surely = _by_model(model.may_be), _by_model(model.is_surely)
    name = _folded(scanner)
    against: list[Summarised] = []
    for entry in known:
        for spelled, summary in entry.controls.items():
            if _folded(spelled) == name and may_be(entry):
                against.append((entry, summary))
    in_favour = [(entry, summary) for entry, summary in against if is_surely(entry) and counts(entry)]
    checks = _checks(in_favour, acceptances(known, scanner, counts))
    alarms = _alarms(against, checks)

    anchored = [(one.last_good.date, entry.record_id) for entry, one in in_favour if one.last_good and one.anchored]
    last_good = max(anchored, default=None)
    start = max(filter(None, [cleared_on, last_good[0] if last_good else None]), default=None)
    stated = [summary.interval_days for _, summary in in_favour if summary.anchored]
    interval = interval_days or (stated[-1] if stated else ControlSummary().interval_days)

    drifts = [summary.drifted for _, summary in against if summary.drifted]
    answering = [summary for _, summary in in_favour if summary.anchored or not cleared_on]
    good_days = [summary.last_good.date for summary in answering if summary.last_good]
    unanswered = [drift for drift in drifts if not good_days or max(good_days) < drift]
    closing = [one.closed_by.record_id for one in alarms if one.closed_by]
    return ControlState(
        alarms=alarms,
        checks=checks,
        due=start + timedelta(interval) if start else None,
        drifted=max(unanswered, default=None),
        routine_from=_routine_restart(against, checks),
        records=tuple(dict.fromkeys([*closing, *([last_good[1]] if last_good else [])])),
    )


_folded = cache(folded)


def _by_model(test: Callable[[ModelRecord], bool]) -> Callable[[Entry], bool]:
    """Thousands of records are of a few models, so each of those is compared once."""
    answers: dict[tuple[str, str | None, str | None], bool] = {}

    def answer(entry: Entry) -> bool:
        own = entry.models[0]
        key = own.fingerprint, own.product, own.version
        if key not in answers:
            answers[key] = test(own)
        return answers[key]

    return answer


def acceptances(entries: Iterable[Entry], scanner: str, counts: Callable[[Entry], bool]) -> dict[str, Entry]:
    """Return, by record, the approval that accepts the scanner and that no later one has reversed."""
    found: dict[str, Entry] = {}
    for entry in entries:
        if not entry.approval or entry.approval.role != "Approval":
            continue
        own = {one.decision for one in entry.approval.statement.decisions if _folded(one.scanner) == _folded(scanner)}
        if "accept" in own and counts(entry):
            found[entry.record_id] = entry
        elif own == {"reject"}:
            found.pop(entry.record_id, None)
    return found


def _checks(records: Sequence[Summarised], accepted: Mapping[str, Entry]) -> tuple[Check, ...]:
    """Charting an old visit again does not make it newer than a change of the same day."""
    first_seen: dict[Moment, datetime] = {}
    checks = []
    for entry, summary in records:
        visit = summary.latest
        if visit is None:
            continue
        entered = first_seen.setdefault(visit, entry.time)
        if visit == summary.last_good:
            when = When(day=visit.date, time=visit.time, entered=entered)
            acceptance = accepted.get(entry.record_id)
            checks.append(Check(entry.record_id, visit, when, summary.anchored, entry.place, acceptance))
    return tuple(checks)


def _alarms(records: Sequence[Summarised], checks: Sequence[Check]) -> tuple[Raised, ...]:
    longest: dict[Moment, tuple[Alarm, Entry]] = {}
    for entry, summary in records:
        for alarm in summary.alarms:
            if alarm.first not in longest or longest[alarm.first][0].last.order < alarm.last.order:
                longest[alarm.first] = alarm, entry
    raised = []
    for alarm, entry in sorted(longest.values(), key=lambda item: item[0].first.order):
        knowing = [check for check in checks if check.place >= entry.place]
        later = [check for check in knowing if check.visit.order > alarm.last.order]
        as_strong = [check for check in later if check.anchored or not alarm.anchored]
        closed_by = next((check for check in as_strong if check.comment), None)
        raised.append(Raised(alarm, entry.record_id, as_strong[-1] if as_strong else None, closed_by))
    return tuple(raised)


def _routine_restart(records: Sequence[Summarised], checks: Sequence[Check]) -> date | None:
    """Accepting a visit in control that followed a drift takes the drift for a change of patients."""
    drifts = [(entry.place, summary.drifted) for entry, summary in records if summary.drifted]
    start = date.min
    for check in checks:
        if check.acceptance and any(place <= check.place and start < day <= check.visit.date for place, day in drifts):
            start = check.visit.date
    return None if start == date.min else start


def previous_checks(register: Register, model: ModelRecord, scanners: Collection[str]) -> dict[str, QcRecord]:
    """Return, by scanner, this model's latest record that charted a visit of it and that verifies."""
    found: dict[str, QcRecord] = {}
    for entry in reversed(register.of_kind("qc", model)):
        wanted = [name for name, one in entry.controls.items() if one.latest and name in scanners and name not in found]
        record = register.record(entry) if wanted else None
        if isinstance(record, QcRecord):
            found |= dict.fromkeys(wanted, record)
    return found


def charted_before(register: Register, model: ModelRecord) -> list[QcRecord]:
    """Return this model's intact records. They only ever count against a visit, so no signature is read again."""
    found = []
    for folder in filter(None, map(register.folder, register.of_kind("qc", model))):
        content = json.loads((folder / "qc.json").read_bytes())
        if content["format"] > 1:
            found.append(QcRecord.model_validate(content))
    return found


def changes_since(previous: QcRecord, scanner: str, visits: Sequence[VisitStatus]) -> Iterator[str]:
    """Every record judges all the visits anew, so a visit that is taken away or rewritten must be told."""
    since = f"the last record, {previous.report_id}"
    now = {visit.order: visit.status for visit in visits}
    before = previous.scanners[scanner].visits
    gone = [_with_alarm(visit) for visit in before if visit.order not in now]
    if gone:
        yield f"{scanner}: visits that were in {since}, are gone: {listed(gone[::-1], 4)}."
    alarms = [visit for visit in before if visit.status == "out_of_control"]
    cleared = [str(visit) for visit in alarms if now.get(visit.order, visit.status) != visit.status]
    if cleared:
        yield f"{scanner}: visits that were out of control in {since}, no longer are: {listed(cleared, 4)}."


def _with_alarm(visit: VisitStatus) -> str:
    return f"{visit} (out of control)" if visit.status == "out_of_control" else str(visit)
