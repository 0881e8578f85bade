"""The control record as a page: Levey–Jennings charts, drawn from the record alone."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from itertools import accumulate
from math import ceil

import numpy as np
from markupsafe import Markup

from validator.acceptance.control_charts import SINGLE_ALLOWANCES, WARNINGS, Floats, Mask
from validator.report.control_findings import Watched, shared_change
from validator.report.plot import INK, MUTED, WITHIN, Axis, Mark, Plot
from validator.report.sheet import Sheet, render_sheet
from validator.results.control import WORST_FIRST, QcRecord

RED, AMBER, EVENT, BASELINE = "#b02a1e", "#b87800", "#1f83c4", "#f0f1f4"
BADGES = {"out_of_control": "fail", "in_control": "pass", "warning": "inconclusive"}
DATES_THAT_FIT = 3
# For the PDF, until it fits one page: the charts, the scanners, and the lines of each list.
ROOM = ((9, 12, 8), (6, 12, 4), (3, 12, 3), (3, 8, 2), (0, 8, 1), (0, 3, 1), (0, 1, 0))


@dataclass(frozen=True)
class Drawing:
    scanner: str
    title: str
    unit: str
    svg: Markup
    flagged: bool  # at the latest visit


@dataclass(frozen=True)
class _Stretch:
    """One period of one chart."""

    start: int
    baseline: int
    values: Floats
    centre: float
    inner: Floats  # the limits, as distances from the centre
    outer: Floats
    allowance: float | None
    alarms: Mask
    warned: Mask
    left_out: Mask


def mean_charts(watched: Watched) -> list[Drawing]:
    return [_drawing(watched, name, None) for name in watched.measures if any(_stretches(watched, name, None))]


def control_charts(watched: Watched, name: str) -> list[Drawing]:
    controls = dict.fromkeys(
        one for period in watched.periods if name in period.charts for one in period.period.controls
    )
    return [_drawing(watched, name, control) for control in controls]


def _stretches(watched: Watched, name: str, control: str | None) -> Iterator[_Stretch]:
    starts = accumulate((len(period.visits) for period in watched.periods), initial=0)
    allowance = watched.measures[name].allowance
    for start, period in zip(starts, watched.periods, strict=False):
        if not (chart := period.charts.get(name)) or control not in (None, *period.period.controls):
            continue
        if control is None:
            values, centre, inner, outer, broken = chart.mean, 0.0, chart.warning, chart.action, chart.broken
        else:
            at = period.period.controls.index(control)
            values = np.array([row[at] for row in period.period.readings[name].values], float)
            centre, spread = chart.centre[at], np.full(len(values), chart.control_spread[at])
            inner, outer = 2 * spread, 3 * spread
            broken = {rule: sides[:, at] != 0 for rule, sides in chart.of_control.items()}
        alarms = np.logical_or.reduce([visits for rule, visits in broken.items() if rule not in WARNINGS])
        warned = np.logical_or.reduce(list(broken.values())) & ~alarms
        fixed = allowance and allowance * (SINGLE_ALLOWANCES if control else 1)
        yield _Stretch(start, period.baseline, values, centre, inner, outer, fixed, alarms, warned, chart.left_out)


def _drawing(watched: Watched, name: str, control: str | None) -> Drawing:
    stretches, measure = list(_stretches(watched, name, control)), watched.measures[name]
    days = [visit.date for visit in watched.series.visits]
    labelled = range(len(days) - 1 - len(days) // 8, len(days) // 12 - 1, -max(ceil(len(days) / DATES_THAT_FIT), 1))
    across = Axis(-0.5, len(days) - 0.5, tuple((at, str(days[at])) for at in labelled if at >= 0))
    shown = [one.values for one in stretches]
    for one in (one for one in stretches if len(one.values) > one.baseline):
        reach = np.fmin(one.outer[-1:], one.allowance or np.nan)
        shown += [one.centre + reach, one.centre - reach * (measure.family != "embedding")]
    heights = np.concatenate(shown)
    plot = Plot(across, Axis.covering(heights[np.isfinite(heights)].tolist()), width=200, height=84)
    for stretch in stretches:
        _draw(plot, stretch, (1,) if measure.family == "embedding" else (1, -1))
    for event in watched.series.events:
        if (at := _place(days, event.date)) is not None:
            plot.line((at, at), (plot.y.low, plot.y.high), EVENT, 0.7)
    title = control or measure.title
    last = stretches[-1]
    flagged = last.start + len(last.values) == len(days) and bool(last.alarms[-1] or last.warned[-1])
    alarms = sum(int(one.alarms.sum()) for one in stretches)
    svg = plot.svg(f"{title}: {len(days)} visits, {alarms} of them out of control")
    return Drawing(watched.name, title, measure.unit, svg, flagged)


def _place(days: list[date], day: date) -> float | None:
    """An event stands before the first visit that it could affect."""
    return sum(one < day for one in days) - 0.5 if day >= days[0] else None


def _draw(plot: Plot, stretch: _Stretch, sides: tuple[int, ...]) -> None:
    count, centre = len(stretch.values), stretch.centre
    places = stretch.start + np.arange(count)
    left, turn, right = (stretch.start - 0.5 + at for at in (0, min(stretch.baseline, count), count))
    plot.shade(BASELINE, (left, turn))
    known = np.isfinite(stretch.values)
    judged = np.flatnonzero(np.isfinite(stretch.outer + centre) & (np.arange(count) >= stretch.baseline))
    if len(judged):
        plot.line((left, right), (centre, centre), MUTED, 0.5)
        edges = np.repeat(places[judged], 2) + np.tile((-0.5, 0.5), len(judged))
        low = centre - stretch.inner[judged] if -1 in sides else np.full(len(judged), plot.y.low)
        for at, bottom in zip(judged, low, strict=True):
            plot.shade(WITHIN, (places[at] - 0.5, places[at] + 0.55), (bottom, centre + stretch.inner[at]))
        for side in sides:
            limits = [
                (np.repeat(stretch.outer[judged], 2), False),
                (np.full(len(edges), stretch.allowance or np.inf), True),
            ]
            for limit, dashed in limits:
                heights = centre + side * limit
                inside = (heights >= plot.y.low) & (heights <= plot.y.high)
                plot.line(edges[inside].tolist(), heights[inside].tolist(), RED, 0.6, dashed=dashed)
    plot.line(places[known].tolist(), stretch.values[known].tolist(), INK, 0.6)
    marks = (
        (known, Mark(INK, "●"), 1.2),
        (stretch.warned, Mark(AMBER, "△"), 2.6),
        (stretch.alarms, Mark(RED, "◆"), 2.4),
        (stretch.left_out, Mark(INK, "×"), 2.8),
    )
    for chosen, mark, radius in marks:
        plot.points(places[chosen & known].tolist(), stretch.values[chosen & known].tolist(), mark, radius)


def watched_scanners(record: QcRecord) -> list[Watched]:
    """The worst first."""
    order = sorted(record.scanners, key=lambda name: WORST_FIRST.index(record.scanners[name].status))
    return [Watched.of(record, name) for name in order]


def render(record: QcRecord, attachments: dict[str, bytes], paper: str) -> Sheet:
    scanners = watched_scanners(record)
    means = {one.name: mean_charts(one) for one in scanners}
    # On one page: each scanner's first chart, then those that are flagged, then the rest in turn.
    ranked = sorted(
        ((at > 0, not drawing.flagged, at, drawing) for own in means.values() for at, drawing in enumerate(own)),
        key=lambda item: item[:3],
    )
    content = {
        "scanners": scanners,
        "shared": shared_change(scanners, record.settings.interval_days),
        "means": means,
        "control_charts": control_charts,
        "BADGES": BADGES,
    }
    rooms = []
    for charts, most, lines in ROOM:
        chosen = {id(item[-1]) for item in ranked[:charts]}
        drawings = [drawing for own in means.values() for drawing in own if id(drawing) in chosen]
        rooms.append({"drawings": drawings, "most": most, "lines": lines})
    return render_sheet("qc/record.html", record, content, attachments, paper, rooms)
