"""The comparison as one HTML file, and its findings as sentences."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from math import ceil

from markupsafe import Markup

from validator.profile import Criterion
from validator.report import Axis, Mark, Plot, environment, number, scanner_marks, stylesheet
from validator.report.compare.encoders import grids, task_summaries
from validator.report.compare.model import ComparedReport, Comparison, Drift, Row, Subject, Timeline
from validator.report.format import estimate, is_share, limits_of, title
from validator.report.plot import INK, WITHIN
from validator.version import __version__
from validator.wording import listed

FLAGGED = Mark("#b02a1e", "◇")
DATES_THAT_FIT = 4


@dataclass(frozen=True)
class Trend:
    row: Row
    drawing: Markup
    flagged: bool
    limit: Criterion | None


def trend_groups(
    timeline: Timeline, reports: Mapping[str, ComparedReport]
) -> dict[tuple[tuple[str, ...], str | None], list[Trend]]:
    """Return the drawings by scanners and task. Groups that hold a flag come first, then those that are judged."""
    dates = [f"{reports[report_id].created:%Y-%m-%d}" for report_id in timeline.report_ids]
    labelled = range(len(dates) - 1, -1, -ceil(len(dates) / DATES_THAT_FIT))
    runs = Axis(-0.5, len(dates) - 0.5, tuple((run, date if run in labelled else "") for run, date in enumerate(dates)))
    marks = scanner_marks(dict.fromkeys(name for row in timeline.rows for name in row.scanners))
    flagged = defaultdict(list)
    for run, step in enumerate(timeline.steps, 1):
        for drift in step.drifts:
            flagged[drift.metric, drift.scanners, drift.task].append(run)

    groups = defaultdict(list)
    for row in timeline.rows:
        flags = flagged[row.metric, row.scanners, row.task]
        drawing = _drawing(row, runs, marks[row.scanners[-1]], flags)
        latest_limit = next(filter(None, reversed(row.limits)), None)
        groups[row.scanners, row.task].append(Trend(row, drawing, bool(flags), latest_limit))
    return dict(sorted(groups.items(), key=lambda item: min((not t.flagged, not t.limit) for t in item[1])))


def _drawing(row: Row, runs: Axis, mark: Mark, flagged: list[int]) -> Markup:
    shown = [number for value in row.values if value for number in (value.estimate, value.lower, value.upper)]
    shown += [limit for criterion in row.limits for limit in limits_of(criterion)]
    values = Axis.covering(shown, as_percent=is_share(row.metric))
    plot = Plot(runs, values, width=220, height=104)
    for run, criterion in enumerate(row.limits):
        if criterion:
            across = (run - 0.5, run + 0.5)
            low = values.low if criterion.min is None else criterion.min
            plot.shade(WITHIN, across, (low, values.high if criterion.max is None else criterion.max))
            for limit in (criterion.min, criterion.max):
                if limit is not None:
                    plot.line(across, (limit, limit), INK, 0.6, dashed=True)

    known = {run: value.estimate for run, value in enumerate(row.values) if value and value.estimate is not None}
    plot.line(list(known), list(known.values()), mark.colour, 0.7)
    for run, value in enumerate(row.values):
        if value and run in known:
            ends = [known[run] if bound is None else bound for bound in (value.lower, value.upper)]
            plot.line((run, run), ends, mark.colour, 1.3)
    plot.points(list(known), list(known.values()), mark, 2.4)
    plot.points(flagged, [known[run] for run in flagged], FLAGGED, 4.6, 0.9)
    return plot.svg(f"{title(row.metric)}, run by run: {', '.join(map(estimate, row.values))}")


def subject_text(subject: Subject) -> str:
    task = f" ({subject.task})" if subject.task else ""
    return f"{title(subject.metric)}{task}, {listed(subject.scanners, most=3)}"


def drift_text(drift: Drift) -> str:
    direction = "" if drift.direction == "neutral" else f", for the {drift.direction}"
    before, after = number(drift.metric, drift.before), number(drift.metric, drift.after)
    return f"{subject_text(drift)}: {after}, from {before} in {drift.since}{direction}."


def render_page(comparison: Comparison) -> str:
    return (
        environment()
        .get_template("compare/page.html")
        .render(
            comparison=comparison,
            reports={report.report_id: report for report in comparison.reports},
            stylesheet=stylesheet(),
            version=__version__,
            grids=grids,
            task_summaries=task_summaries,
            trend_groups=trend_groups,
            drift_text=drift_text,
        )
    )
