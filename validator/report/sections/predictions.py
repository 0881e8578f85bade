"""The figures of each task: calls, scores against scores, differences, and each scanner against the labels."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean

from markupsafe import Markup

from validator.report.format import limits_of
from validator.report.index import Reading
from validator.report.plot import INK, MUTED, UNIT, WITHIN, Axis, Mark, Plot
from validator.report.sections.geometry import thinned
from validator.report.strips import Scale, scale_for
from validator.results.figures import CallTable, Curve, Reliability
from validator.results.verdict import Measurement, TaskRecord

Paired = Sequence[tuple[tuple[float, ...], tuple[float, ...]]]  # each case's probabilities on two scanners

# Over all tasks. Pairs past the first bound keep their counts and agreement, in a table.
_MOST_DRAWN = 60
_MOST_TABULATED = 280
_MOST_POINTS = 400
_LEAST_IN_BIN = 10
_WIDEST_GAP = 0.2
_AGREEMENTS = ("agreement", "positive_agreement", "negative_agreement")
_AGAINST_LABELS = ("brier", "ece", "calibration_slope", "calibration_intercept")


@dataclass(frozen=True)
class ScorePlots:
    class_name: str
    curve: Markup
    difference: Markup


@dataclass(frozen=True)
class PairFigures:
    table: CallTable
    agreements: list[Measurement | None]  # overall, positive, negative
    plots: list[ScorePlots]


@dataclass(frozen=True)
class TaskFigures:
    name: str
    task: TaskRecord
    drawn: list[PairFigures]
    tabulated: list[PairFigures]
    left_out: int
    thinned: bool
    auc_scale: Scale
    aucs: list[tuple[Measurement, Markup, list[Measurement | None]]]
    kappa: tuple[Measurement, Scale, Markup] | None
    reliability: dict[str, Markup]  # by class


def prediction_figures(reading: Reading) -> list[TaskFigures]:
    measured = {one.task for one in reading.results.measurements if one.estimate is not None}
    return [_task_figures(reading, task) for task in reading.results.tasks if task in measured]


def _task_figures(reading: Reading, task: str) -> TaskFigures:
    results = reading.results
    record = results.tasks[task]
    pairs = [*(one.scanners for one in reading.worst_first), *reading.rescans]
    tables = [table for pair in pairs if (table := reading.tables.get((frozenset(pair), task)))]
    tables = [table for table in tables if any(map(any, table.counts))]
    plots_each = len(record.output.measured)
    drawn = max(2, min(12, _MOST_DRAWN // len(results.tasks) // plots_each))
    tabulated = drawn + min(66, _MOST_TABULATED // len(results.tasks))

    def figures(table: CallTable, plots: list[ScorePlots]) -> PairFigures:
        return PairFigures(table, [reading.measured(metric, table.scanners, task) for metric in _AGREEMENTS], plots)

    scores = [_paired_scores(reading, table) for table in tables[:drawn]]
    # One scale for the task's difference plots, or a twin's noise would look as large as a real shift.
    reach = max([0.1, *(abs(b - a) for paired in scores for x, y in paired for a, b in zip(x, y, strict=True))])
    aucs = [one for one in reading.all_of("auc", task) if one.estimate is not None]
    auc_scale = scale_for("auc", aucs, None, 0.55, 1, width=130)
    return TaskFigures(
        name=task,
        task=record,
        drawn=[
            figures(table, _score_plots(reading, table, paired, reach) if paired else [])
            for table, paired in zip(tables, scores, strict=False)
        ],
        tabulated=[figures(table, []) for table in tables[drawn:tabulated]],
        left_out=len(tables[tabulated:]),
        thinned=len(results.figures.cases) > _MOST_POINTS,
        auc_scale=auc_scale,
        aucs=[
            (
                one,
                auc_scale.strip(one, reading.marks[one.scanners[0]]),
                [reading.measured(metric, one.scanners, task) for metric in _AGAINST_LABELS],
            )
            for one in aucs
        ],
        kappa=_kappa(reading, task),
        reliability=_reliability(reading, task),
    )


def _paired_scores(reading: Reading, table: CallTable) -> Paired:
    first, second = table.scanners
    scored = [
        (scores[first].probabilities, scores[second].probabilities)
        for case in reading.results.figures.cases
        if first in (scores := case.scores.get(table.task, {})) and second in scores
    ]
    return thinned([(x, y) for x, y in scored if x and y], _MOST_POINTS)


def _score_plots(reading: Reading, table: CallTable, paired: Paired, reach: float) -> list[ScorePlots]:
    record, mark = reading.results.tasks[table.task], reading.marks[table.scanners[1]]
    curves = {
        one.class_name: one
        for one in reading.results.figures.curves
        if one.task == table.task and one.scanners == table.scanners
    }
    plots = []
    for name, index in record.output.measured.items():
        xs, ys = [x[index] for x, _ in paired], [y[index] for _, y in paired]
        curve = _curve_plot(xs, ys, curves.get(name), record, mark)
        plots.append(ScorePlots(name, curve, _difference_plot(reading, record, xs, ys, reach, mark)))
    return plots


def _size(task: TaskRecord) -> tuple[int, int]:
    return (156, 122) if len(task.output.measured) == 1 else (112, 96)


def _curve_plot(xs: list[float], ys: list[float], curve: Curve | None, task: TaskRecord, mark: Mark) -> Markup:
    plot = Plot(UNIT, UNIT, *_size(task))
    for cutoff in task.output.cutoffs:
        plot.shade("#f1f2f5", x=(0, cutoff), y=(cutoff, 1))
        plot.shade("#f1f2f5", x=(cutoff, 1), y=(0, cutoff))
    plot.line((0, 1), (0, 1), MUTED, 0.6, dashed=True)
    parts = stretches(curve) if curve else []
    for x, _, lower, upper in parts:
        plot.band(x, lower, upper, mark.colour)
    plot.points(xs, ys, mark, 1.4, 0.6)
    for x, y, _, _ in parts:
        plot.line(x, y, INK, 1.1)
    return plot.svg("Each case's score on the second scanner against the first, with the LOWESS curve")


def stretches(curve: Curve) -> list[list[tuple[float, ...]]]:
    """Return x, y and the band in parts. A line across a range with no cases would claim what was not seen."""
    breaks = [at for at in range(1, len(curve.x)) if curve.x[at] - curve.x[at - 1] > _WIDEST_GAP]
    return [
        [values[start:stop] for values in (curve.x, curve.y, curve.lower, curve.upper)]
        for start, stop in pairwise([0, *breaks, len(curve.x)])
    ]


def _difference_plot(
    reading: Reading, task: TaskRecord, xs: list[float], ys: list[float], reach: float, mark: Mark
) -> Markup:
    differences = [y - x for x, y in zip(xs, ys, strict=True)]
    ticks = tuple(tick for tick in Axis.covering([-reach, reach], steps=6).ticks if abs(tick[0]) <= reach * 1.08)
    plot = Plot(UNIT, Axis(-reach * 1.08, reach * 1.08, ticks), *_size(task))
    limits = limits_of(reading.results.profile.criteria.get("score_bias"))
    if len(limits) == 2:
        plot.shade(WITHIN, y=(limits[0], limits[1]))
    plot.line((0, 1), (0, 0), MUTED, 0.6, dashed=True)
    plot.points([(x + y) / 2 for x, y in zip(xs, ys, strict=True)], differences, mark, 1.4, 0.6)
    plot.line((0, 1), (sum(differences) / len(differences),) * 2, INK, 1.1)
    return plot.svg("Each case's difference in score against its mean score")


def _kappa(reading: Reading, task: str) -> tuple[Measurement, Scale, Markup] | None:
    for one in reading.all_of("fleiss_kappa", task):
        if one.estimate is not None:
            criterion = reading.results.profile.criteria.get("fleiss_kappa")
            scale = scale_for("fleiss_kappa", [one], criterion, 0.1, 1, width=130)
            return one, scale, scale.strip(one, Mark(INK, "●"))
    return None


def _reliability(reading: Reading, task: str) -> dict[str, Markup]:
    plots: dict[str, Plot] = defaultdict(lambda: Plot(UNIT, UNIT, 156, 132))
    for one in reading.results.figures.reliability:
        if one.task == task and one.predicted:
            plot, mark = plots[one.class_name], reading.marks[one.scanner]
            predicted, observed = pooled_bins(one)
            plot.line(predicted, observed, mark.colour, 0.9)
            plot.points(predicted, observed, mark, 2)
    for plot in plots.values():
        plot.line((0, 1), (0, 1), MUTED, 0.6, dashed=True)
    return {name: plot.svg("Observed share against predicted probability") for name, plot in plots.items()}


def pooled_bins(bins: Reliability) -> tuple[list[float], list[float]]:
    """Join neighbouring bins until each is full: a bin of one or two cases swings from 0 to 1 by chance alone."""
    groups: list[list[int]] = [[]]
    for index in range(len(bins.counts)):
        full = sum(bins.counts[member] for member in groups[-1]) >= _LEAST_IN_BIN
        if full and sum(bins.counts[index:]) >= _LEAST_IN_BIN:
            groups.append([])
        groups[-1].append(index)

    def means(values: tuple[float, ...]) -> list[float]:
        return [fmean([values[at] for at in group], [bins.counts[at] for at in group]) for group in groups]

    return means(bins.predicted), means(bins.observed)
