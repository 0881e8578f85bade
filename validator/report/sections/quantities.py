"""The figures of a quantity: one scanner's readings against the other's, their differences, and the bands."""

from dataclasses import dataclass

from markupsafe import Markup

from validator.report.format import number
from validator.report.index import Reading
from validator.report.plot import INK, MUTED, WITHIN, Axis, Plot
from validator.report.sections.predictions import Paired, paired_scores, values_of
from validator.results.figures import CallTable, MethodComparison

_MOST_DRAWN = 24  # pairs, over all tasks
_SIZE = (156, 132)


@dataclass(frozen=True)
class PairReadings:
    table: CallTable
    comparison: MethodComparison
    scatter: Markup
    difference: Markup


def quantity_figures(reading: Reading) -> dict[str, tuple[list[PairReadings], int]]:
    """Return by task the pairs that are drawn, and the number of those that are not."""
    tasks = reading.tasks_of_kind("quantity")
    found = {}
    for name in filter(reading.tables_of, tasks):
        tables = reading.tables_of(name)
        drawn = {table: paired_scores(reading, table) for table in tables[: max(2, _MOST_DRAWN // len(tasks))]}
        # One scale for the task, or a twin's noise would look as large as a real shift.
        moves = [move for table, paired in drawn.items() for move in _moves(reading, table, paired).values()]
        moves += [limit for table in drawn for limit in reading.compared(table).limits_of_agreement or ()]
        criterion = reading.results.profile.criteria_of(name).get("limits_of_agreement")
        reach = max(map(abs, [*moves, *(criterion.limits if criterion else ())]), default=0) or 1
        axes = reading.value_axis(name), Axis.covering([-reach, reach], steps=6)
        found[name] = [_pair(reading, *one, *axes) for one in drawn.items()], len(tables) - len(drawn)
    return found


def _moves(reading: Reading, table: CallTable, paired: Paired) -> dict[str, float]:
    """Return each case's difference as the limits take it. A relative one needs values above zero."""
    rows = zip(paired, *values_of(paired, 0), strict=True)
    if reading.results.tasks[table.task].relative:
        return {case: 100 * (y / x - 1) for case, x, y in rows if x > 0 and y > 0}
    return {case: y - x for case, x, y in rows}


def _pair(reading: Reading, table: CallTable, paired: Paired, values: Axis, differences: Axis) -> PairReadings:
    task, mark, found = reading.results.tasks[table.task], reading.marks[table.scanners[1]], reading.compared(table)
    xs, ys = values_of(paired, 0)
    moves, ends = _moves(reading, table, paired), (values.low, values.high)
    key = reading.key_of(table)
    labels = [
        *(f"On {reading.name(name)}" for name in table.scanners),
        f"Difference {reading.unit_note(table.task)}".strip(),
    ]
    shown = {
        case: [
            *(f"{number('score', value, task.cutoffs)}, {own.call}" for value, own in zip(both, pair, strict=True)),
            number("mean_difference", moves.get(case)),
        ]
        for (case, pair), *both in zip(paired.items(), xs, ys, strict=True)
    }

    scatter = Plot(values, values, *_SIZE)
    for cutoff in task.cutoffs:
        scatter.shade("#f1f2f5", x=(values.low, cutoff), y=(cutoff, values.high))
        scatter.shade("#f1f2f5", x=(cutoff, values.high), y=(values.low, cutoff))
    scatter.line(ends, ends, MUTED, 0.6, dashed=True)
    scatter.points(xs, ys, mark, 1.4, 0.6)
    if found.deming and xs:
        scatter.line(*_within(found.deming[0].value, found.deming[1].value, (min(xs), max(xs)), values), INK, 1.1)
    scatter.tell(reading.name(table.scanners[1]), labels, zip(xs, ys, paired, shown.values(), strict=True), key)

    difference = Plot(values, differences, *_SIZE)
    criterion = reading.results.profile.criteria_of(table.task).get("limits_of_agreement")
    if criterion:
        low, high = criterion.min, criterion.max
        difference.shade(
            WITHIN, y=(differences.low if low is None else low, differences.high if high is None else high)
        )
    middles = {case: (x + y) / 2 for case, x, y in zip(paired, xs, ys, strict=True)}
    difference.points([middles[case] for case in moves], list(moves.values()), mark, 1.4, 0.6)
    if found.mean_difference is not None:
        difference.line(ends, (found.mean_difference,) * 2, INK, 1.1)
    for limit in found.limits_of_agreement or ():
        difference.line(ends, (limit, limit), INK, 0.8, dashed=True)
    told = ((middles[case], move, case, shown[case]) for case, move in moves.items())
    difference.tell(reading.name(table.scanners[1]), labels, told, key)
    return PairReadings(
        table,
        found,
        scatter.svg("Each case's reading on the second scanner against the first, with Deming's line"),
        difference.svg("Each case's difference against its mean reading, with the limits of agreement"),
    )


def _within(intercept: float, slope: float, span: tuple[float, float], axis: Axis) -> tuple[list[float], list[float]]:
    """Return the ends of a line over `span`, cut where it leaves the drawing, which would otherwise bend it."""
    ys = [min(max(intercept + slope * x, axis.low), axis.high) for x in span]
    return [(y - intercept) / slope for y in ys] if slope else list(span), ys
