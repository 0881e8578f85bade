"""From a scanner's charts, and what the register knows of it, to its part of a control record."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta

from validator.acceptance.control_status import examine, is_due, scanner_status, summarise
from validator.laboratory import trusted_certificates
from validator.register.controls import Raised, control_state
from validator.register.entries import Entry
from validator.register.grid import cell_of
from validator.register.store import Register
from validator.results.control import ChartEvent, Clearance, Closing, ControlSeries, KnownAlarm, Period
from validator.results.control_summary import ControlSummary
from validator.results.model import ModelRecord
from validator.signing.record_kinds import QC


@dataclass(frozen=True)
class Charted:
    scanner: str
    periods: Sequence[Period]
    events: Sequence[ChartEvent]
    drifted: date | None  # when its routine scores last signalled
    interval_days: int


def series_of(charted: Charted, register: Register, model: ModelRecord, report_id: str, now: datetime) -> ControlSeries:
    """The scanner is judged as it will stand once this record is in the register."""
    scanner, day = charted.scanner, now.astimezone().date()
    examined = [examine(period) for period in charted.periods]
    visits = [visit for period in examined for visit in period.visits]
    summary = summarise(examined, charted.interval_days, charted.drifted)
    last = max([now, *(entry.time for entry in register.entries)]) + timedelta(microseconds=1)
    own = Entry(time=last, kind="qc", record_id=report_id, created=now, seal=report_id, models=[model])
    own = own.model_copy(update={"scanners": {scanner: None}, "controls": {scanner: summary}})
    after = register.foreseeing(own, register.out / QC.folder / report_id)
    cell = cell_of(after, model, scanner, day, trusted_certificates(register.out))
    state = control_state(
        after.entries,
        model,
        scanner,
        day,
        cleared_on=cell.accepted,
        interval_days=charted.interval_days,
        counts=lambda entry: after.folder(entry) is not None,
    )
    alarms = [_known(raised, summary) for raised in state.alarms]
    is_anchored = not visits or summary.anchored or (cell.accepted and charted.periods[-1].anchored)
    due = state.due if is_anchored else _due_without_anchor(summary, charted.periods[-1])
    open_alarms = [alarm for alarm in alarms if not alarm.closed]
    return ControlSeries(
        status=scanner_status(visits, summary, open_alarms, is_due=is_due(due, state.drifted, day)),
        visits=visits,
        periods=charted.periods,
        summary=summary,
        alarms=alarms,
        due=due,
        drifted=state.drifted,
        clearance=Clearance(status=cell.status, reason=cell.reason),
        events=charted.events,
    )


def _due_without_anchor(summary: ControlSummary, period: Period) -> date:
    return (summary.last_good or period.began).date + timedelta(summary.interval_days)


def _known(raised: Raised, summary: ControlSummary) -> KnownAlarm:
    """The record that raised an alarm could not know when it would end."""
    alarm, check, closed = raised.alarm, raised.closed_by, None
    if check and check.acceptance and check.signer and check.comment:
        signed = check.acceptance.created.astimezone().date()
        closed = Closing(
            record_id=check.record_id, visit=check.visit, signer=check.signer, signed=signed, comment=check.comment
        )
    ends = [alarm.good_after, *(one.good_after for one in summary.alarms if one.last == alarm.last)]
    ends.append(raised.closable.visit if raised.closable else None)
    good_after = min(filter(None, ends), key=lambda moment: moment.order, default=None)
    return KnownAlarm(**dict(alarm) | {"good_after": good_after}, record_id=raised.record_id, closed=closed)
