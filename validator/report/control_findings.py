"""What a scanner's charts say, in sentences."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import date, timedelta

import numpy as np

from validator.acceptance.control_charts import WARNINGS
from validator.acceptance.control_status import Examined, examine
from validator.report.format import significant
from validator.results.control import ControlSeries, Measure, QcRecord
from validator.wording import counted, listed

_UNMOVED = ("scatter", "changed")  # the rules that say nothing of where the mean is
ENOUGH_CONTROLS = 5
Signal = tuple[str, str | None, int]  # a measure, a control or None for the mean, and the side


@dataclass(frozen=True)
class Watched:
    """One scanner's series, with its charts."""

    name: str
    series: ControlSeries
    measures: Mapping[str, Measure]
    periods: tuple[Examined, ...]
    due: date

    @classmethod
    def of(cls, record: QcRecord, name: str) -> "Watched":
        series, settings = record.scanners[name], record.settings
        periods = tuple(examine(period, record.measures, settings.baseline_visits) for period in series.periods)
        return cls(name, series, record.measures, periods, series.visits[-1].date + timedelta(settings.interval_days))

    @property
    def latest(self) -> list[str]:
        """What the latest visit showed, and what weakens its charts."""
        last = self.periods[-1]
        at = len(last.visits) - 1
        found = self.findings(last, at)
        if at < last.baseline:
            found.append(f"The baseline has {at + 1} of its {last.baseline} visits.")
        return found + list(_weaknesses(last, self.measures))

    def findings(self, period: Examined, at: int) -> list[str]:
        found: list[str] = []
        visit = period.period.visits[at]

        def place(name: str) -> tuple[bool, bool]:
            """Of the causes, one that broke a rule comes before one that only warned."""
            broken = {rule for rule, visits in period.charts[name].broken.items() if visits[at]}
            return (cause := self.measures[name].family == "pixels"), cause and broken <= WARNINGS

        for name in sorted(period.charts, key=place):
            chart, measure = period.charts[name], self.measures[name]
            unit = f" {measure.unit}" if measure.family == "score" and measure.unit else ""
            said = []
            if rules := _worst([rule for rule, broken in chart.of_mean.items() if broken[at] and rule not in _UNMOVED]):
                moved = _signed(chart.mean[at])
                said.append(
                    f"the mean moved by {moved}{unit} ({_signed(chart.mean[at] / chart.spread[at])} SD; {rules})"
                )
            singles = [
                f"{control} by {_signed(period.period.readings[name].values[at][column] - chart.centre[column])}{unit}"
                for column, control in enumerate(period.period.controls)
                if any(sides[at, column] for sides in chart.of_control.values())
            ]
            stopped = bool(rules) and rules.partition(",")[0] not in WARNINGS
            if singles and not (stopped and len(singles) > 1):
                said.append(f"{'and ' * bool(rules)}{listed(singles, 3)}".replace(" by ", " moved by ", 1))
            if chart.of_mean["scatter"][at] and not stopped:
                said.append(f"{'and ' * bool(said)}the controls scatter more than in the baseline")
            if chart.of_mean["changed"][at]:
                said.append("the scanner changed after its first visits, so validate it or declare a new baseline")
            if chart.left_out[at]:
                said.append("too far from the rest of the baseline to be used for it")
            if said:
                cause = "Likely cause. " if measure.family == "pixels" and not _said(found, "Likely cause") else ""
                found.append(f"{cause * bool(found)}{measure.title}: {', '.join(said)}.")
        by_reason: dict[str, list[str]] = {}
        for control, reason in visit.missing.items():
            by_reason.setdefault(reason, []).append(control)
        return [*found, *(f"Missing {listed(own)}: {reason}" for reason, own in by_reason.items()), *visit.doubts]

    def signals(self, at: int) -> set[Signal]:
        """What stood out at a visit of the latest period."""
        last, found = self.periods[-1], set[Signal]()
        for name, chart in last.charts.items():
            if any(broken[at] for rule, broken in chart.of_mean.items() if rule not in _UNMOVED):
                found.add((name, None, int(np.sign(chart.mean[at]))))
            for sides in chart.of_control.values():
                found |= {
                    (name, one, int(side)) for one, side in zip(last.period.controls, sides[at], strict=True) if side
                }
        return found

    def onset(self, signal: Signal) -> tuple[date, date]:
        """Return the last visit without a signal that the latest visit has, and the first of those with it."""
        visits = self.periods[-1].visits
        quiet = next(at for at in reversed(range(len(visits))) if signal not in self.signals(at))
        return visits[quiet].date, visits[quiet + 1].date


def _said(sentences: list[str], start: str) -> bool:
    return any(sentence.startswith(start) for sentence in sentences)


def _worst(rules: list[str]) -> str:
    return ", ".join([rule for rule in rules if rule not in WARNINGS] or rules)


def _signed(value: float) -> str:
    return f"{'+' if value > 0 else '−'}{significant(abs(float(value)), 2)}"


def _weaknesses(last: Examined, measures: Mapping[str, Measure]) -> Iterator[str]:
    controls, over = last.period.controls, len(last.visits) > last.baseline
    present = np.logical_or.reduce(
        [np.isfinite(np.array(one.values[-1], float)) for one in last.period.readings.values()]
    )
    if (count := int(np.sum(present)) + len(last.period.visits[-1].missing)) < ENOUGH_CONTROLS:
        yield f"There {'is' if count == 1 else 'are'} only {counted(count, 'control')}; the published rates need five."
    if over and last.charts:
        judged = np.logical_or.reduce([chart.judged[-1] for chart in last.charts.values()])
        if new := [control for control, waits in zip(controls, present & ~judged, strict=True) if waits]:
            yield f"Not yet judged, until it has had five scans: {listed(new)}."
    if left := [str(one.date) for one in last.visits[:-1] if "left-out" in one.rules]:
        yield f"Left out of the baseline, as too far from the rest of it: {listed(left)}."
    for name, chart in last.charts.items():
        title, allowance = measures[name].title, measures[name].allowance
        if ends := [one for one, at_end in zip(controls, last.period.readings[name].saturated, strict=True) if at_end]:
            yield f"{title}: a score of 0 or 1 can hide a shift, so choose another slide for {listed(ends, 3)}."
        elif over and not np.isfinite(chart.action[-1]) and present.any():
            yield f"{title}: too few values to judge."
        elif over and allowance and 2 * chart.spread[-1] > allowance:
            yield f"{title}: the baseline is so unsteady that ordinary visits will pass the allowance."


def shared_change(scanners: list[Watched], interval_days: int) -> str | None:
    """Point to the glass where every scanner that is past its baseline shows one change from about one time."""
    judged = [one for one in scanners if len(one.periods[-1].visits) > one.periods[-1].baseline]
    if len(judged) < 2 or all(one.series.status != "out_of_control" for one in judged):
        return None
    for signal in sorted(set.intersection(*(one.signals(-1) for one in judged)), key=lambda one: (bool(one[1]), one)):
        quiet, first = zip(*(one.onset(signal) for one in judged), strict=True)
        if (max(quiet) - min(first)).days < interval_days:
            title, what = judged[0].measures[signal[0]].title, signal[1] or "The controls"
            return (
                f"{what} changed on all {len(judged)} scanners at once ({title}). That points to fading glass, or to a "
                "change in the model, and not to a scanner. Scan fresh slides to be sure."
            )
    return None
