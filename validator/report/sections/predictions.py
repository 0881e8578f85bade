"""The figures of each task: calls, scores against scores, differences, and each scanner against the labels."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import pairwise
from operator import sub
from statistics import fmean

from markupsafe import Markup

from validator.profile import Criterion
from validator.report.format import decimal, limits_of, number, percent
from validator.report.index import Reading
from validator.report.plot import INK, MUTED, UNIT, WITHIN, Axis, Mark, Plot
from validator.report.strips import Scale, scale_for
from validator.results.figures import CallTable, CaseScore, Curve, Reliability
from validator.results.verdict import Measurement, TaskRecord

Paired = dict[str, list[CaseScore]]  # by case: its score on each of two scanners

# Over all tasks. Pairs past the first bound keep their counts and agreement, in a table.
_MOST_DRAWN = 60
_MOST_TABULATED = 280
_LEAST_IN_BIN = 10
_WIDEST_GAP = 0.2
_AGREEMENTS = ("agreement", "positive_agreement", "negative_agreement")
_AGAINST_LABELS = ("brier", "ece", "calibration_slope", "calibration_intercept")


@dataclass(frozen=True)
class ScorePlots:
    class_name: str
    curve: Markup
    difference: Markup
    mean: Measurement | None  # the mean difference, as it was measured and signed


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
    auc_scale: Scale
    aucs: list[tuple[Measurement, Markup, list[Measurement | None]]]
    kappa: tuple[Measurement, Scale, Markup] | None
    reliability: dict[str, Markup]  # by class


def prediction_figures(reading: Reading) -> list[TaskFigures]:
    measured = {one.task for one in reading.results.measurements if one.estimate is not None}
    tasks = reading.results.tasks.items()
    return [_task_figures(reading, name) for name, task in tasks if name in measured and task.kind == "classes"]


def _task_figures(reading: Reading, task: str) -> TaskFigures:
    results = reading.results
    record = results.tasks[task]
    tables = reading.tables_of(task)
    plots_each = len(record.output.measured)
    drawn = max(2, min(12, _MOST_DRAWN // len(results.tasks) // plots_each))
    tabulated = drawn + min(66, _MOST_TABULATED // len(results.tasks))

    def figures(table: CallTable, plots: list[ScorePlots]) -> PairFigures:
        return PairFigures(table, [reading.measured(metric, table.scanners, task) for metric in _AGREEMENTS], plots)

    scores = [paired_scores(reading, table) for table in tables[:drawn]]
    # One scale for the task's difference plots, or a twin's noise would look as large as a real shift.
    moves = [values_of(paired, index) for paired in scores for index in record.output.measured.values()]
    means = [
        abs(one.estimate or 0)
        for table in tables[:drawn]
        if (one := reading.measured("score_bias", table.scanners, task))
    ]
    reach = max([0.1, *means, *(abs(y - x) for xs, ys in moves for x, y in zip(xs, ys, strict=True))])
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


def paired_scores(reading: Reading, table: CallTable) -> Paired:
    scores = {case.case: reading.counted(case, table) for case in reading.plotted}
    return {case: pair for case, pair in scores.items() if pair and all(one.probabilities for one in pair)}


def values_of(paired: Paired, output: int) -> list[list[float]]:
    """Return one output of every case on the first scanner, and on the second."""
    return [[(pair[side].probabilities or ())[output] for pair in paired.values()] for side in (0, 1)]


def _score_plots(reading: Reading, table: CallTable, paired: Paired, reach: float) -> list[ScorePlots]:
    record, mark = reading.results.tasks[table.task], reading.marks[table.scanners[1]]
    curves = {
        one.class_name: one
        for one in reading.results.figures.curves
        if one.task == table.task and one.scanners == table.scanners
    }
    scanner, labels = (
        reading.name(table.scanners[1]),
        [*(f"On {reading.name(n)}" for n in table.scanners), "Difference"],
    )
    plots = []
    for name, index in record.output.measured.items():
        xs, ys = values_of(paired, index)
        middles, differences = [(x + y) / 2 for x, y in zip(xs, ys, strict=True)], list(map(sub, ys, xs))
        shown = [
            (_called(record, x, first), _called(record, y, second), decimal(y - x, signed=True))
            for x, y, (first, second) in zip(xs, ys, paired.values(), strict=True)
        ]
        mean = _mean_difference(reading, table, name)
        curve = _curve_plot(xs, ys, curves.get(name), record, mark)
        curve.tell(scanner, labels, zip(xs, ys, paired, shown, strict=True), reading.key_of(table))
        # A limit on the common scale has no place among the scores as they were given.
        limit = None if record.scale_unit else reading.results.profile.criteria_of(table.task).get("score_bias")
        difference = _difference_plot(limit, record, middles, differences, mean, reach, mark)
        difference.tell(scanner, labels, zip(middles, differences, paired, shown, strict=True), reading.key_of(table))
        plots.append(
            ScorePlots(
                name,
                curve.svg("Each case's score on the second scanner against the first, with the LOWESS curve"),
                difference.svg("Each case's difference in score against its mean score"),
                mean,
            )
        )
    return plots


def _called(task: TaskRecord, value: float, score: CaseScore) -> str:
    return f"{number('score', value, task.output.cutoffs)}, called {score.call}"


def _mean_difference(reading: Reading, table: CallTable, output: str) -> Measurement | None:
    """Of several classes, only the worst has a measurement."""
    bias = reading.measured("score_bias", table.scanners, table.task)
    if bias is None or bias.estimate is None or bias.scanners != table.scanners:
        return None
    several = len(reading.results.tasks[table.task].output.measured) > 1
    return bias if not several or f"class {output}" in (bias.detail or "").split(", ") else None


def _size(task: TaskRecord) -> tuple[int, int]:
    return (156, 122) if len(task.output.measured) == 1 else (112, 96)


def _curve_plot(xs: list[float], ys: list[float], curve: Curve | None, task: TaskRecord, mark: Mark) -> Plot:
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
    return plot


def stretches(curve: Curve) -> list[list[tuple[float, ...]]]:
    """Return x, y and the band in parts. A line across a range with no cases would claim what was not seen."""
    breaks = [at for at in range(1, len(curve.x)) if curve.x[at] - curve.x[at - 1] > _WIDEST_GAP]
    return [
        [values[start:stop] for values in (curve.x, curve.y, curve.lower, curve.upper)]
        for start, stop in pairwise([0, *breaks, len(curve.x)])
    ]


def _difference_plot(
    limit: Criterion | None,
    task: TaskRecord,
    middles: list[float],
    differences: list[float],
    mean: Measurement | None,
    reach: float,
    mark: Mark,
) -> Plot:
    ticks = tuple(tick for tick in Axis.covering([-reach, reach], steps=6).ticks if abs(tick[0]) <= reach * 1.08)
    plot = Plot(UNIT, Axis(-reach * 1.08, reach * 1.08, ticks), *_size(task))
    limits = limits_of(limit)
    if len(limits) == 2:
        plot.shade(WITHIN, y=(limits[0], limits[1]))
    plot.line((0, 1), (0, 0), MUTED, 0.6, dashed=True)
    plot.points(middles, differences, mark, 1.4, 0.6)
    if mean and mean.estimate is not None:
        plot.line((0, 1), (mean.estimate,) * 2, INK, 1.1)
    return plot


def _kappa(reading: Reading, task: str) -> tuple[Measurement, Scale, Markup] | None:
    for one in reading.all_of("fleiss_kappa", task):
        if one.estimate is not None:
            criterion = reading.results.profile.criteria_of(task).get("fleiss_kappa")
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
            groups = ((x, y, "", (decimal(x), percent(y, 0))) for x, y in zip(predicted, observed, strict=True))
            plot.tell(reading.name(one.scanner), ("Mean score of this group", "Share with the label"), groups)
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
