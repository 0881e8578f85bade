"""The control record as a page, drawn from the record alone."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from math import ceil

import numpy as np
from markupsafe import Markup

from validator.report.control_findings import Watched, findings, in_doubt, shared_change, signed, watched_scanners
from validator.report.format import percent, significant
from validator.report.plot import INK, MUTED, WITHIN, Axis, Mark, Plot
from validator.report.sheet import Sheet, render_sheet
from validator.results.control import Chart, QcRecord, Routine

RED, EVENT = "#b02a1e", "#1f83c4"
BADGES = {"out_of_control": "fail", "in_control": "pass", "warning": "inconclusive"}
DATES_THAT_FIT = 3
# For the PDF, until it fits one page: the charts, the scanners, and the lines of each list.
ROOM = ((6, 8, 6), (3, 8, 4), (3, 6, 2), (0, 6, 2), (0, 4, 1), (0, 2, 1), (0, 1, 1))


@dataclass(frozen=True)
class Drawing:
    scanner: str
    title: str
    unit: str
    svg: Markup
    flagged: bool  # at the latest visit


@dataclass(frozen=True)
class _Point:
    at: int  # among all the scanner's visits
    height: float
    limit: float
    alarm: bool
    told: tuple[str, str, str]  # its date, slide and value


def mean_charts(watched: Watched) -> list[Drawing]:
    charts = {name: chart for one in watched.periods for name, chart in one.period.charts.items()}
    drawn = (_drawing(watched, name, chart, None) for name, chart in charts.items())
    return list(filter(None, drawn))


def control_charts(watched: Watched) -> Iterator[tuple[Chart, list[Drawing]]]:
    charts = {name: chart for one in watched.periods for name, chart in one.period.charts.items()}
    controls = dict.fromkeys(control for one in watched.periods for control in one.period.controls)
    for name, chart in charts.items():
        yield chart, list(filter(None, (_drawing(watched, name, chart, control) for control in controls)))


def _points(watched: Watched, name: str, control: str | None) -> Iterator[_Point]:
    visits = [(one, at) for one in watched.periods for at in range(len(one.visits))]
    for place, (examined, at) in enumerate(visits):
        period, reading = examined.period, examined.readings[at].get(name)
        if not reading or control not in (None, *period.controls):
            continue
        chart, watch, day = period.charts[name], examined.watches[name], str(period.visits[at])
        limit = 0 if chart.family == "call" else watch.one_slide if control else watch.allowance
        if control:
            column = period.controls.index(control)
            height, value = float(reading.moved[column]), chart.values[at][column]
            if value is not None and np.isfinite(height):
                told = day, control, _value(chart, value, height)
                yield _Point(place, height, limit, bool(reading.far[column]), told)
        elif np.isfinite(reading.mean):
            shown = (
                f"{percent(float(reading.mean), 0)} changed"
                if chart.family == "call"
                else f"{signed(reading.mean)} {chart.unit}"
            )
            yield _Point(
                place, float(reading.mean), limit, bool(reading.alarm), (day, "the mean of all controls", shown)
            )


def _value(chart: Chart, value: float, moved: float) -> str:
    if chart.family == "call":
        return chart.classes[int(value)]
    from_target = f"{signed(moved)} {chart.unit} from its target"
    if chart.family != "score":
        return from_target
    given = {"logits": 1 / (1 + np.exp(-value)), "%": np.exp(min(value / 100, 700))}.get(chart.unit, value)
    return f"{significant(float(given), 3)}, {from_target}"


def _across(days: Sequence[date]) -> Axis:
    labelled = range(len(days) - 1 - len(days) // 8, len(days) // 12 - 1, -max(ceil(len(days) / DATES_THAT_FIT), 1))
    return Axis(-0.5, len(days) - 0.5, tuple((at, str(days[at])) for at in labelled if at >= 0))


def _drawing(watched: Watched, name: str, chart: Chart, control: str | None) -> Drawing | None:
    points = list(_points(watched, name, control))
    if not points:
        return None
    days = [visit.date for visit in watched.series.visits]
    reach = points[-1].limit or 1
    plot = Plot(_across(days), Axis.covering([-reach, reach, *(one.height for one in points)]), width=200, height=84)
    for limit in dict.fromkeys(one.limit for one in points):
        places = [one.at for one in points if one.limit == limit]
        span = places[0] - 0.5, places[-1] + 0.5
        plot.shade(WITHIN, span, (-limit, limit))
        for height in (-limit, limit) if limit else ():
            plot.line(span, (height, height), RED, 0.6, dashed=True)
    plot.line((plot.x.low, plot.x.high), (0, 0), MUTED, 0.5)
    for event in watched.series.events:
        if event.date >= days[0]:  # It stands before the first visit that it could affect.
            at = sum(day < event.date for day in days) - 0.5
            plot.line((at, at), (plot.y.low, plot.y.high), EVENT, 0.7)
    title = control or chart.title
    svg = _finished(plot, points, watched.name, "Slide", f"{title}: {len(days)} visits")
    unit = "changed calls" if chart.family == "call" else chart.unit
    return Drawing(watched.name, title, unit, svg, points[-1].alarm)


def _finished(plot: Plot, points: Sequence[_Point], scanner: str, of_what: str, description: str) -> Markup:
    places, heights = [one.at for one in points], [one.height for one in points]
    alarms = [one for one in points if one.alarm]
    plot.line(places, heights, INK, 0.6)
    plot.points(places, heights, Mark(INK, "●"), 1.2)
    plot.points([one.at for one in alarms], [one.height for one in alarms], Mark(RED, "◆"), 2.4)
    plot.tell(scanner, ("Date", of_what, "Value"), ((one.at, one.height, "", one.told) for one in points))
    return plot.svg(f"{description}, {len(alarms)} of them with an alarm")


def routine_charts(routine: Routine | None, scanner: str) -> Iterator[Drawing]:
    if not routine or scanner not in routine.scanners:
        return
    for number, chart in enumerate(routine.charts):
        signalled = {signal.week for signal in routine.scanners[scanner].signals if signal.chart == number}
        weekly, points = chart.scanners[scanner], []
        for week, mean in enumerate(weekly.means):
            if mean is not None:
                told = f"the week from {routine.weeks[week]}", f"{weekly.patients[week]:,}", percent(mean)
                points.append(_Point(week, mean, 0, week in signalled, told))
        if not points:
            continue
        shown = chart.scanners.values() if routine.compared else [weekly]
        heights = Axis.covering([mean for one in shown for mean in one.means], as_percent=True)
        plot = Plot(_across(routine.weeks), heights, width=200, height=84)
        for other in shown:
            known = [(week, mean) for week, mean in enumerate(other.means) if mean is not None]
            plot.line([week for week, _ in known], [mean for _, mean in known], "#b9c0ca", 0.5)
        svg = _finished(plot, points, scanner, "Patients", f"{chart.title}: {len(points)} weeks")
        yield Drawing(scanner, chart.title, "routine patients, by week", svg, bool(signalled))


def render(record: QcRecord, attachments: dict[str, bytes], paper: str) -> Sheet:
    scanners = watched_scanners(record)
    means = {one.name: mean_charts(one) for one in scanners}
    weekly = {one.name: list(routine_charts(record.routine, one.name)) for one in scanners}
    # On one page: each scanner's first chart, then those that are flagged, then the rest in turn.
    ranked = []
    for name in means:
        ranked += [((at > 0, not one.flagged, at), one) for at, one in enumerate(means[name] + weekly[name])]
    in_order = [drawing for _, drawing in sorted(ranked, key=lambda item: item[0])]
    content = {
        "scanners": scanners,
        "shared": shared_change(scanners),
        "means": means,
        "weekly": weekly,
        "control_charts": control_charts,
        "findings": findings,
        "in_doubt": in_doubt,
        "BADGES": BADGES,
    }
    rooms = [{"drawings": in_order[:charts], "most": most, "lines": lines} for charts, most, lines in ROOM]
    return render_sheet("qc/record.html", record, content, attachments, paper, rooms)
