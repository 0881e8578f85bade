"""The tables that set encoders side by side."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from statistics import fmean

from validator.compare.drift import shortfall
from validator.compare.model import EncoderComparison, Row
from validator.profile import Criterion
from validator.report import heat_colours
from validator.report.numbers import limits_of
from validator.results.verdict import Measurement, Outcome


@dataclass(frozen=True)
class Cell:
    measurement: Measurement | None
    outcome: Outcome | None
    colours: tuple[str, str] | None


@dataclass(frozen=True)
class Grid:
    """One metric: a line of cells and a mean for each encoder, and a column for each scanner or pair."""

    metric: str
    task: str | None
    columns: list[tuple[str, ...]]
    lines: list[list[Cell]]
    means: list[float | None]
    limit: Criterion | None  # where every judged value was held to the same one


def grids(encoders: EncoderComparison, task: str | None) -> list[Grid]:
    by_metric: dict[str, list[Row]] = defaultdict(list)
    for row in encoders.rows:
        if row.task == task:
            by_metric[row.metric].append(row)
    return [_grid(rows, len(encoders.encoders)) for rows in by_metric.values()]


def _grid(rows: list[Row], count: int) -> Grid:
    metric = rows[0].metric
    estimates = [[value.estimate for value in _known(rows, index)] for index in range(count)]
    criteria = [criterion for row in rows for criterion in row.limits if criterion]
    limits = [limit for criterion in criteria for limit in limits_of(criterion)]
    colours = _shading(metric, [*limits, *(value for line in estimates for value in line if value is not None)])
    return Grid(
        metric=metric,
        task=rows[0].task,
        columns=[row.scanners for row in rows],
        lines=[
            [Cell(row.values[index], row.outcomes[index], colours(row.values[index])) for row in rows]
            for index in range(count)
        ],
        means=[fmean(value or 0 for value in line) if len(line) == len(rows) else None for line in estimates],
        limit=criteria[0] if criteria and all(criterion == criteria[0] for criterion in criteria) else None,
    )


def _known(rows: list[Row], index: int) -> list[Measurement]:
    return [value for row in rows if (value := row.values[index]) and value.estimate is not None]


def _shading(metric: str, estimates: list[float]) -> Callable[[Measurement | None], tuple[str, str] | None]:
    """Pale is the ideal value, and dark the worst value or the limit, so values well within it stay pale."""
    worst = max((shortfall(metric, value) or 0 for value in estimates), default=0)

    def colours(measurement: Measurement | None) -> tuple[str, str] | None:
        short = shortfall(metric, measurement.estimate) if measurement and measurement.estimate is not None else None
        return None if short is None else heat_colours(short / worst if worst else 0)

    return colours


def task_summaries(encoders: EncoderComparison) -> dict[str, list[dict[str, Measurement]]]:
    """By task, then for each encoder, each metric where it is furthest from ideal; and as "best_auc" the highest."""
    by_task: dict[str, list[Row]] = defaultdict(list)
    for row in encoders.rows:
        if row.task:
            by_task[row.task].append(row)
    return {
        task: [_extremes(_known(rows, index)) for index in range(len(encoders.encoders))]
        for task, rows in by_task.items()
    }


def _extremes(measurements: list[Measurement]) -> dict[str, Measurement]:
    best_first = sorted(measurements, key=lambda item: shortfall(item.metric, item.estimate or 0) or 0)
    aucs = [item for item in best_first if item.metric == "auc"]
    return {item.metric: item for item in best_first} | ({"best_auc": aucs[0]} if aucs else {})
