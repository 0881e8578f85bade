"""From a scanner's control charts to the status of each visit, and of the scanner. `qc` and `verify` come this way."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any

import numpy as np

from validator.acceptance.control_charts import CallWatch, DistanceWatch, Floats, Reading, Watch
from validator.acceptance.control_routine import routine_statuses
from validator.results.control import GOOD, WORST_FIRST, Chart, Period, QcRecord, Status, Visit, VisitStatus
from validator.results.control_summary import Alarm, ControlSummary, Moment
from validator.results.older import control_charts as first_rules
from validator.results.older.controls import OlderQcRecord

QC_RULES = 2
ENOUGH_CONTROLS = 5


@dataclass(frozen=True)
class Examined:
    period: Period
    watches: dict[str, Watch]  # as they stand after the last visit; a chart with no allowance has none
    readings: list[dict[str, Reading]]  # by visit, then by chart
    visits: list[VisitStatus]


def examine(period: Period) -> Examined:
    """Judge each visit in its turn, since one in control may give a new control its target."""
    watches = {name: _watch(chart, chart.allowance) for name, chart in period.charts.items() if chart.allowance}
    examined = Examined(period, watches, [], [])
    # Where the first visits have left the data with all their controls, the successors do not start afresh.
    has_any_target = any(np.isfinite(watch.targets).any() for watch in watches.values())
    may_start = has_any_target or period.began == period.visits[0].moment
    for at, visit in enumerate(period.visits):
        values = {name: _floats(period.charts[name].values[at]) for name in watches}
        starting = {name for name, watch in watches.items() if may_start and not watch.has_targets}
        readings = {name: watch.read(values[name]) for name, watch in watches.items()}
        for name in starting:
            if not any(reading.alarm for reading in readings.values()):
                watches[name].take_targets(values[name])
                readings[name] = watches[name].read(values[name])
        status, rules = _judged(period, visit, readings.values())
        for name, watch in watches.items() if status in GOOD else ():
            watch.take_targets(values[name])
            if visit.early:
                watch.average_in(values[name], np.isfinite(_floats(period.charts[name].validated)))
        examined.readings.append(readings)
        examined.visits.append(VisitStatus(date=visit.date, time=visit.time, status=status, rules=rules))
    return examined


def _floats(values: Sequence[float | None]) -> Floats:
    return np.array(values, float)


def _watch(chart: Chart, allowance: float) -> Watch:
    validated = _floats(chart.validated)
    targets = np.where(np.isnan(validated), _floats(chart.carried), validated)
    kind = {"call": CallWatch, "embedding": DistanceWatch}.get(chart.family, Watch)
    return kind(targets, allowance, chart.spread, _floats(chart.coarse))


def _judged(period: Period, visit: Visit, readings: Iterable[Reading]) -> tuple[Status, tuple[str, ...]]:
    own = list(readings)
    alarms = list(dict.fromkeys(rule for reading in own for rule, broken in reading.broken.items() if broken))
    gaps = {
        "missing": bool(visit.missing) or not period.charts,
        "no_limit": any(chart.allowance is None for chart in period.charts.values()),
        "unseen": any(np.isnan(reading.mean) for reading in own) and not alarms,
    }
    lacking = [name for name, found in gaps.items() if found]
    rules = (*alarms, *lacking, *(["doubt"] if visit.doubts else []))
    if alarms:
        return "out_of_control", rules
    if lacking:
        return "incomplete", rules
    return ("warning" if visit.doubts else "in_control"), rules


def anchored_controls(period: Period, at: int) -> int:
    """Count the controls of a visit whose targets come from the validation, and that could show a change."""
    telling = set(period.anchored) - set(period.visits[at].idle)
    places = [place for place, control in enumerate(period.controls) if control in telling]
    return sum(any(chart.values[at][place] is not None for chart in period.charts.values()) for place in places)


def summarise(periods: Sequence[Examined], interval_days: int, drifted: date | None) -> ControlSummary:
    """The visit that gave all the targets was compared with nothing, so it does not count as one in control."""
    alarms: list[Alarm] = []
    latest: Moment | None = None
    last_good: Moment | None = None
    anchored = False
    for examined in periods:
        period = examined.period
        for at, (visit, judged) in enumerate(zip(period.visits, examined.visits, strict=True)):
            latest = visit.moment
            running = alarms.pop() if alarms and not alarms[-1].good_after else None
            if judged.status == "out_of_control":
                before = last_good or (period.began if not period.anchored and period.began != latest else None)
                first = Alarm(first=latest, last=latest, good_before=before, rules=judged.rules)
                running = (running or first).model_copy(update={"last": latest, "anchored": bool(period.anchored)})
            elif judged.status in GOOD and (period.anchored or latest != period.began):
                last_good, anchored = latest, anchored_controls(period, at) >= ENOUGH_CONTROLS
                if running and (anchored or not running.anchored):
                    running = running.model_copy(update={"good_after": latest})
            if running:
                alarms.append(running)
    return ControlSummary(
        latest=latest,
        last_good=last_good,
        anchored=anchored,
        alarms=alarms,
        interval_days=interval_days,
        drifted=drifted,
    )


def scanner_status(
    visits: Sequence[VisitStatus], summary: ControlSummary, open_alarms: Iterable[Alarm], *, is_due: bool
) -> Status:
    """Return the latest visit's status, unless the register or the calendar knows worse."""
    last_good = summary.last_good
    for alarm in open_alarms:
        is_followed = last_good is not None and alarm.last.order < last_good.order
        if not is_followed or (alarm.anchored and not summary.anchored):
            return "out_of_control"
    if visits and visits[-1].status not in GOOD:
        return visits[-1].status
    if is_due:
        return "overdue"
    if not visits:
        return "routine_only"
    return visits[-1].status if summary.latest == last_good else "baseline"


def is_due(due: date | None, drifted: date | None, day: date) -> bool:
    return drifted is not None or (due is not None and due < day)


def worst_status(statuses: Iterable[Status]) -> Status:
    return min(statuses, key=WORST_FIRST.index)


def _misstated(record: QcRecord) -> Iterator[str]:
    routine = record.routine
    if routine and routine_statuses(routine) != routine.scanners:
        yield "the routine scores"
    for name, series in record.scanners.items():
        periods = [examine(period) for period in series.periods]
        visits = tuple(visit for period in periods for visit in period.visits)
        summary = summarise(periods, series.summary.interval_days, routine.drifted(name) if routine else None)
        due = is_due(series.due, series.drifted, record.day)
        status = scanner_status(visits, summary, series.open_alarms, is_due=due)
        if (visits, summary, status) != (series.visits, series.summary, series.status):
            yield name


def _misstated_at_first(record: OlderQcRecord) -> Iterator[str]:
    baseline = record.settings.baseline_visits
    for name, series in record.scanners.items():
        visits = tuple(one for own in series.periods for one in first_rules.statuses(own, record.measures, baseline))
        if (visits, visits[-1].status) != (series.visits, series.status):
            yield name


# By version of the rules: what yields the scanners whose statuses do not follow from a record's own values.
MISSTATED: dict[int, Callable[[Any], Iterator[str]]] = {1: _misstated_at_first, QC_RULES: _misstated}
