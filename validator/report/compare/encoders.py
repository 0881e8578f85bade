"""The tables that set encoders side by side."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import fmean

from validator.profile import METRICS, Criterion
from validator.report import heat_colours
from validator.report.compare.model import Collapse, EncoderComparison, Row, encoder_name
from validator.report.format import limits_of, number
from validator.results import Results
from validator.results.verdict import Measurement, Outcome

NARROWER = 0.5
CLEARLY_LOWER = 0.05
_METRICS = ("cosine_distance", "intra_scanner_distance", "distance_ratio", "match_rate")


@dataclass(frozen=True)
class _Geometry:
    """Means over scanners or pairs."""

    name: str
    distance: float
    spread: float
    ratio: float
    match_rate: float

    def only_seems_closer_than(self, other: "_Geometry") -> bool:
        no_better = self.ratio >= other.ratio or self.match_rate <= other.match_rate - CLEARLY_LOWER
        return self.distance < other.distance and self.spread <= NARROWER * other.spread and no_better


def find_collapses(reports: Sequence[Results]) -> tuple[Collapse, ...]:
    geometries = [_geometry(results) for results in reports]
    found = []
    for results, own in zip(reports, geometries, strict=True):
        rivals = [other for other in geometries if own and other and own.only_seems_closer_than(other)]
        if any(item.name == "encoder_not_collapsed" and not item.met for item in results.preconditions):
            explanation = "It gives different slides almost the same embedding, so its geometry was not assessed."
            found.append(Collapse(encoder=encoder_name(results), explanation=explanation))
        elif own and rivals:
            rival = min(rivals, key=lambda other: other.ratio)
            found.append(Collapse(encoder=own.name, explanation=_explanation(own, rival)))
    return tuple(found)


def _geometry(results: Results) -> _Geometry | None:
    estimates = [
        [item.estimate for item in results.measurements if item.metric == metric and item.estimate is not None]
        for metric in _METRICS
    ]
    return _Geometry(encoder_name(results), *map(fmean, estimates)) if all(estimates) else None


def _explanation(own: _Geometry, rival: _Geometry) -> str:
    def both(metric: str, first: float, second: float) -> str:
        return f"{number(metric, first)} against {number(metric, second)}"

    return (
        f"Its distance between scanners is smaller than that of {rival.name} "
        f"({both('cosine_distance', own.distance, rival.distance)}), but it also puts different slides closer together "
        f"({both('intra_scanner_distance', own.spread, rival.spread)}). Measured in a way that this cannot flatter, "
        f"its distance ratio is {both('distance_ratio', own.ratio, rival.ratio)} "
        f"and its match rate {both('match_rate', own.match_rate, rival.match_rate)}."
    )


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
    shortfall = METRICS[metric].shortfall
    worst = max((shortfall(value) or 0 for value in estimates), default=0)

    def colours(measurement: Measurement | None) -> tuple[str, str] | None:
        short = shortfall(measurement.estimate) if measurement and measurement.estimate is not None else None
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
    best_first = sorted(measurements, key=lambda item: METRICS[item.metric].shortfall(item.estimate or 0) or 0)
    aucs = [item for item in best_first if item.metric == "auc"]
    return {item.metric: item for item in best_first} | ({"best_auc": aucs[0]} if aucs else {})
