"""The figures of the embeddings: pair heat maps, distances between cases, shared neighbours and UMAP."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil
from typing import TypeVar

from markupsafe import Markup

from validator.profile import METRICS
from validator.report.format import decimal, is_share, percent, significant
from validator.report.index import Reading
from validator.report.plot import INK, MUTED, Axis, Plot, heat_colours
from validator.report.strips import Scale, scale_for
from validator.results.verdict import Measurement

Item = TypeVar("Item")

_LEAST_RANGE = 0.5  # of the colours, so that tiny differences do not look large
_MOST_UMAP_POINTS = 4000
_MOST_CASE_POINTS = 150


@dataclass(frozen=True)
class HeatCell:
    text: str
    background: str
    ink: str


@dataclass(frozen=True)
class HeatMap:
    metric: str
    rows: dict[str, list[HeatCell | None]]  # by scanner: its pairs with each scanner before it
    palest: str
    darkest: str


@dataclass(frozen=True)
class Spread:
    scale: Scale
    rows: list[tuple[Measurement, Markup]]


@dataclass(frozen=True)
class Geometry:
    heat_maps: list[HeatMap]
    spread: Spread | None
    iok: Markup | None
    slide_umap: Markup | None
    tile_umap: Markup | None


def geometry_figures(reading: Reading) -> Geometry | None:
    if not any(one.estimate is not None for one in reading.all_of("cosine_distance")):
        return None
    figures = reading.results.figures
    mapped = [name for name, one in METRICS.items() if one.scope == "pair" and one.family in {"geometry", "tiles"}]
    return Geometry(
        heat_maps=[found for metric in mapped if (found := _heat_map(reading, metric))],
        spread=_spread(reading),
        iok=_iok(reading),
        slide_umap=_umap(reading, figures.slide_umap, "UMAP of slide embeddings"),
        tile_umap=_umap(reading, figures.tile_umap, "UMAP of tile embeddings"),
    )


def thinned(items: Sequence[Item], most: int) -> Sequence[Item]:
    """Return at most `most` of the items, evenly spaced."""
    return items[:: max(1, ceil(len(items) / most))]


def _heat_map(reading: Reading, metric: str) -> HeatMap | None:
    best, least_range = METRICS[metric].ideal or 0, 0 if METRICS[metric].own_scale else _LEAST_RANGE
    values = {frozenset(one.scanners): one.estimate for one in reading.all_of(metric) if one.estimate is not None}
    if not values:
        return None
    span = max(least_range, *(abs(value - best) for value in values.values())) or 1

    def text(value: float) -> str:
        return percent(value, 0) if is_share(metric) else decimal(value) if best else significant(value, 2)

    def cell(value: float | None) -> HeatCell | None:
        return None if value is None else HeatCell(text(value), *heat_colours(abs(value - best) / span))

    names = reading.scanners
    rows = {row: [cell(values.get(frozenset((row, other)))) for other in names[:at]] for at, row in enumerate(names)}
    return HeatMap(metric, rows, text(best), text(best - span if best else span))


def _spread(reading: Reading) -> Spread | None:
    means = [one for one in reading.all_of("intra_scanner_distance") if one.estimate is not None]
    if not means:
        return None
    cases = reading.results.figures.cases
    each = {
        name: thinned([case.intra_distance[name] for case in cases if name in case.intra_distance], _MOST_CASE_POINTS)
        for name in reading.scanners
    }
    scale = scale_for("intra_scanner_distance", means, None, 0, *(x for xs in each.values() for x in xs), width=240)
    rows = []
    for mean in means:
        mark, values = reading.marks[mean.scanners[0]], each[mean.scanners[0]]
        plot = scale.blank(22)
        # Golden-ratio steps spread the cases evenly over the row's height, with no random numbers.
        plot.points(values, [1.5 * (index * 0.618 % 1) - 0.75 for index in range(len(values))], mark, 1.1, 0.4)
        plot.line((mean.estimate or 0,) * 2, (-0.85, 0.85), INK, 1.2)
        rows.append((mean, plot.svg("Each case's mean distance to the others")))
    return Spread(scale, rows)


def _iok(reading: Reading) -> Markup | None:
    curve = reading.results.figures.iok
    if curve is None or not curve.k:
        return None
    plot = Plot(Axis.covering([0, *curve.k], steps=8), Axis.covering([0, 1], steps=5, as_percent=True), 480, 130)
    k, shared, chance = (thinned(values, 300) for values in (curve.k, curve.iok, curve.chance))
    plot.band(k, chance, shared, "#9db2cc")
    plot.line(k, chance, MUTED, 1, dashed=True)
    plot.line(k, shared, INK, 1.5)
    return plot.svg("Shared neighbours against K, beside chance")


def _umap(reading: Reading, points: dict[str, tuple[tuple[float, float], ...]], description: str) -> Markup | None:
    shown = {name: thinned(own, _MOST_UMAP_POINTS // len(points)) for name, own in points.items() if own}
    if not shown:
        return None
    count = sum(map(len, shown.values()))
    axes = []
    for values in zip(*(point for own in shown.values() for point in own), strict=True):
        room = (max(values) - min(values)) * 0.04 or 1
        axes.append(Axis(min(values) - room, max(values) + room))
    plot = Plot(axes[0], axes[1], 240, 190)
    # Drawn in turns, or the last scanner would hide the others where they mix.
    for turn in range(6):
        for name, own in shown.items():
            part = own[turn::6]
            plot.points([x for x, _ in part], [y for _, y in part], reading.marks[name], 2 if count < 600 else 1.3, 0.7)
    return plot.svg(description)
