"""What a scanner's charts say, in a technician's words."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta

import numpy as np

from validator.acceptance.control_charts import Reading
from validator.acceptance.control_status import ENOUGH_CONTROLS, Examined, anchored_controls, examine
from validator.report.format import significant
from validator.results.control import GOOD, WORST_FIRST, Chart, ControlSeries, KnownAlarm, QcRecord
from validator.wording import counted, listed

Change = tuple[str, str | None, bool]  # a chart, a control or None for the mean, and whether it rose
_RESCAN = "scan all the controls, and run validator qc again"
_UNCLEARED = {
    "not_cleared": ("Not cleared", "Have it validated and accepted. validator status gives the next step."),
    "awaiting_decision": ("Not cleared", "Ask the director to decide on its validation."),
    "suspended": ("Suspended", "Run validator status, which says what lifts the suspension."),
    "overdue": ("Overdue", "Run validator status, which says what is due."),
}


@dataclass(frozen=True)
class Answer:
    """What the first screen says of one scanner."""

    usable: bool
    state: str
    since: str | None
    why: list[str]
    todo: list[str]

    @property
    def headline(self) -> str:
        return self.state if self.usable else f"{self.state}: do not use"


@dataclass(frozen=True)
class Watched:
    """One scanner's series, with its charts."""

    name: str
    record: QcRecord
    series: ControlSeries
    periods: tuple[Examined, ...]

    @classmethod
    def of(cls, record: QcRecord, name: str) -> "Watched":
        series = record.scanners[name]
        return cls(name, record, series, tuple(map(examine, series.periods)))

    @property
    def answer(self) -> Answer:
        """That the scanner is not cleared comes before anything that its controls show."""
        clearance, own = self.series.clearance, self._by_controls()
        if clearance.status == "cleared":
            return own
        state, step = _UNCLEARED[clearance.status]
        if clearance.status in ("suspended", "overdue") and not own.usable:
            return replace(own, why=[*own.why, clearance.reason])
        if own.usable:
            return Answer(False, state, None, [clearance.reason, *own.why], [step])
        besides = f"{own.state}, since {own.since}." if own.since else f"{own.state}."
        return Answer(False, state, None, [clearance.reason, besides, *own.why], [*own.todo, step])

    def _by_controls(self) -> Answer:
        series, status, findings = self.series, self.series.status, self.latest
        if series.open_alarms:
            return self._of_alarm(series.open_alarms, findings)
        if series.drifted:
            todo = f"Today, {_RESCAN}. If they are in control, ask for that record to be accepted."
            return Answer(False, "Controls due", str(series.drifted), self.routine, [todo])
        if series.due and series.due < self.record.day:
            why = [f"A check was due by {series.due}.", *findings]
            return Answer(False, "Check overdue", str(series.due + timedelta(1)), why, [f"Today, {_RESCAN}."])
        if status == "incomplete":
            todo = "Supply what the visit lacks, and run validator qc again."
            return Answer(False, "Not judged", str(series.visits[-1]), findings, [todo])
        if status == "baseline":
            why = ["The first visit only set the targets. Nothing was compared yet.", *findings]
            return Answer(False, "Not judged yet", None, why, [f"On another day, {_RESCAN}."])
        if status == "routine_only":
            return Answer(True, "May be used", None, ["These data hold no control visit.", *self.routine], [])
        todo = "Look into the warning. Use may go on." if status == "warning" else "Nothing."
        return Answer(
            True, "May be used", None, [f"The controls were in control on {series.visits[-1]}.", *findings], [todo]
        )

    def _of_alarm(self, alarms: Sequence[KnownAlarm], findings: list[str]) -> Answer:
        first, series = alarms[0], self.series
        review = f"Review the patients' results {in_doubt(first, alarms[-1])}."
        if series.status == "out_of_control":
            shown = series.visits and series.visits[-1].status == "out_of_control"
            needed = ", with five controls from the validation," if any(one.anchored for one in alarms) else ""
            unanswered = f"No visit in control{needed} has followed the alarm of {alarms[-1].last}."
            why = findings if shown else [unanswered, *findings]
            steps = [f"Hold the model's results. Find the cause, then {_RESCAN}.", review]
            return Answer(False, "Out of control", str(first.first), why, steps)
        why = [f"The controls were back in control on {alarms[-1].good_after}, but nobody has signed for the cause."]
        accept = f'validator approve on this record, with --decision {self.name}=accept --comment "the cause"'
        todo = f"Ask the director to run {accept}." if series.status in GOOD else f"Today, {_RESCAN}."
        return Answer(False, "Alarm still open", str(first.first), [*why, *findings], [todo, review])

    @property
    def next_check(self) -> str:
        series = self.series
        if series.status in ("out_of_control", "incomplete", "overdue"):
            return "Due now"
        return f"Due by {series.due}" if series.due else "None is set until the scanner is cleared"

    @property
    def anchor(self) -> str | None:
        if not self.periods:
            return None
        period = self.periods[-1].period
        loose = [control for control in period.controls if control not in period.anchored]
        if not period.anchored:
            but = f" No control is a case of the validation {period.validation}." if period.validation else ""
            return f"The targets are the first visit's values. They are anchored to nothing, and clear nothing.{but}"
        others = f" Anchored to nothing, with a first visit as target: {listed(loose, 4)}." if loose else ""
        return f"The targets are those of the validation {period.validation}.{others}"

    @property
    def routine(self) -> list[str]:
        routine = self.record.routine
        if not routine or self.name not in routine.scanners:
            return [f"The routine scores drifted on {self.series.drifted}."] if self.series.drifted else []
        own = routine.scanners[self.name]
        if own.status == "too_few":
            return ["There are too few routine scores to call them steady: that takes 27 weeks."]
        if not own.signals:
            return [f"The routine scores were steady up to {max(filter(None, routine.last_days[self.name]))}."]
        signal = own.signals[-1]
        against = "the other scanners" if signal.against == "peers" else "its own past"
        moved = f"{routine.charts[signal.chart].title} {'rose' if signal.rising else 'fell'} against {against}"
        return [f"The routine scores drifted by {routine.drifted(self.name)}. {moved}. That does not prove a fault."]

    @property
    def latest(self) -> list[str]:
        """What the latest visit showed, and what weakens its charts."""
        if not self.periods:
            return []
        last = self.periods[-1]
        return [*findings(last, len(last.visits) - 1), *_weaknesses(last)]

    def changes(self, at: int) -> set[Change]:
        """What broke a rule at a visit of the latest period."""
        last, found = self.periods[-1], set[Change]()
        for name, reading in last.readings[at].items():
            if reading.broken.get("allowance") or reading.broken.get("creep"):
                found.add((name, None, bool(reading.mean > 0)))
            found |= {
                (name, last.period.controls[one], bool(reading.moved[one] > 0)) for one in np.flatnonzero(reading.far)
            }
        return found

    def onset(self, change: Change) -> tuple[date, date]:
        """Return the last visit without a change that the latest visit has, and the first of those with it."""
        visits = self.periods[-1].visits
        quiet = [at for at in range(len(visits)) if change not in self.changes(at)]
        return (visits[quiet[-1]].date, visits[quiet[-1] + 1].date) if quiet else (date.min, visits[0].date)


def watched_scanners(record: QcRecord) -> list[Watched]:
    """The worst first."""
    order = sorted(record.scanners, key=lambda name: WORST_FIRST.index(record.scanners[name].status))
    return sorted((Watched.of(record, name) for name in order), key=lambda one: one.answer.usable)


def in_doubt(first: KnownAlarm, last: KnownAlarm) -> str:
    start = first.good_before or "the validation"
    return f"from {start} to {last.good_after}" if last.good_after else f"since {start}"


def findings(examined: Examined, at: int) -> list[str]:
    period, found = examined.period, []
    visit = period.visits[at]
    for name, chart in period.charts.items():
        reading = examined.readings[at].get(name)
        if not reading or not chart.allowance:
            found.append(f"{chart.title}: there is no limit to judge by. Validate the model, or give --profile.")
        elif reading.alarm:
            found.append(f"{chart.title}: {'; '.join(_broken(chart, chart.allowance, reading, period.controls, at))}.")
        elif np.isnan(reading.mean) and not visit.missing and chart.family == "embedding":
            found.append(f"{chart.title}: a change cannot yet be told from a rescan's noise. Scan the controls again.")
        elif np.isnan(reading.mean) and not visit.missing:
            found.append(f"{chart.title}: no control could be compared with a target that would show a shift.")
    by_reason: dict[str, list[str]] = {}
    for control, reason in visit.missing.items():
        by_reason.setdefault(reason, []).append(control)
    return [*found, *(f"Missing {listed(own)}: {reason}" for reason, own in by_reason.items()), *visit.doubts]


def _broken(chart: Chart, allowance: float, reading: Reading, controls: Sequence[str], at: int) -> Iterator[str]:
    far, unit = np.flatnonzero(reading.far), f" {chart.unit}".rstrip()
    if chart.family == "call":
        yield from (
            f"{controls[one]} is now called {chart.classes[int(chart.values[at][one] or 0)]}" for one in far[:3]
        )
        return
    moved = f"the mean moved by {signed(reading.mean)}{unit}"
    if reading.broken["allowance"]:
        yield f"{moved}, where {allowance:.2g} is allowed"
        return
    if reading.broken.get("creep"):
        yield f"{moved}, and has been to that side of its target for several visits"
    yield from (f"{controls[one]} moved by {signed(reading.moved[one])}{unit}" for one in far[:3])
    if reading.broken.get("scatter"):
        yield "the controls scatter more than they should"


def signed(value: float | np.ndarray) -> str:
    return f"{'−' if value < 0 else '+'}{significant(abs(float(value)), 2)}"


def _weaknesses(last: Examined) -> Iterator[str]:
    period = last.period
    scanned = {at for chart in period.charts.values() for at, value in enumerate(chart.values[-1]) if value is not None}
    count = len({period.controls[at] for at in scanned} | period.visits[-1].missing.keys())
    anchored = anchored_controls(period, -1)
    if period.anchored and anchored < ENOUGH_CONTROLS and not period.visits[-1].missing:
        lack = f"The visit has only {counted(anchored, 'control')} from the validation"
        if period.visits[-1].idle:
            idle = counted(len(period.visits[-1].idle), "control")
            lack = (
                f"{idle} could show no change, being the validation's own scans or too rough, which leaves {anchored}"
            )
        yield f"{lack}. With fewer than five, it meets no due date and answers for no alarm, service or drift."
    elif count < ENOUGH_CONTROLS:
        yield f"There {'is' if count == 1 else 'are'} only {counted(count, 'control')}; the published rates need five."
    for name, watch in last.watches.items():
        chart = period.charts[name]
        ends = [period.controls[at] for at in sorted(scanned) if chart.coarse[at]]
        waiting = [period.controls[at] for at in sorted(scanned) if np.isnan(watch.targets[at])]
        if ends:
            yield f"{chart.title}: a score near 0 or 1 can hide a shift. Choose another slide for {listed(ends, 3)}."
        if waiting and chart.family == "score":
            yield f"{chart.title}: no target yet for {listed(waiting, 3)}, until the other controls are in control."


def shared_change(scanners: Sequence[Watched]) -> str | None:
    """Point to the glass where every scanner shows one change from about one time."""
    judged = [one for one in scanners if one.periods]
    if len(judged) < 2:
        return None
    for change in sorted(
        set.intersection(*(one.changes(-1) for one in judged)), key=lambda one: (one[1] or "", one[0])
    ):
        quiet, first = zip(*(one.onset(change) for one in judged), strict=True)
        if (max(quiet) - min(first)).days < judged[0].series.summary.interval_days:
            title, what = judged[0].periods[-1].period.charts[change[0]].title, change[1] or "The controls"
            return (
                f"{what} changed on all {len(judged)} scanners at once ({title}). That points to fading glass, or to a "
                "change in the model, and not to a scanner. Scan fresh slides to be sure."
            )
    return None
