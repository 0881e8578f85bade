"""The comparison as one HTML file, and its findings as sentences."""

from validator.compare.grids import grids, task_summaries
from validator.compare.model import Comparison, Drift, Subject
from validator.compare.trends import trend_groups
from validator.report import environment, number, stylesheet
from validator.report.numbers import listed, title
from validator.version import __version__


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
