"""The figures of the embeddings: pair heat maps, distances between cases, shared neighbours and UMAP."""

from dataclasses import dataclass

from markupsafe import Markup

from validator.profile import METRICS
from validator.report.format import decimal, is_share, percent, significant
from validator.report.index import Reading, thinned
from validator.report.plot import INK, MUTED, Axis, Plot, heat_colours
from validator.report.strips import Scale, scale_for
from validator.results.verdict import Measurement

_LEAST_RANGE = 0.5  # of the colours, so that tiny differences do not look large
_MOST_UMAP_POINTS = 4000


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
    mapped = [name for name, one in METRICS.items() if one.scope == "pair" and one.family in {"geometry", "tiles"}]
    return Geometry(
        heat_maps=[found for metric in mapped if (found := _heat_map(reading, metric))],
        spread=_spread(reading),
        iok=_iok(reading),
        slide_umap=_umap(reading, "slide_umap", "UMAP of slide embeddings"),
        tile_umap=_umap(reading, "tile_umap", "UMAP of tile embeddings"),
    )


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
    each = {
        name: {case.case: case.intra_distance[name] for case in reading.plotted if name in case.intra_distance}
        for name in reading.scanners
    }
    every = [value for own in each.values() for value in own.values()]
    scale = scale_for("intra_scanner_distance", means, None, 0, *every, width=240)
    rows = []
    for mean in means:
        scanner, plot = mean.scanners[0], scale.blank(22)
        values = list(each[scanner].values())
        # Golden-ratio steps spread the cases evenly over the row's height, with no random numbers.
        heights = [1.5 * (index * 0.618 % 1) - 0.75 for index in range(len(values))]
        plot.points(values, heights, reading.marks[scanner], 1.1, 0.4)
        shown = ([significant(value)] for value in values)
        plot.tell(reading.name(scanner), ["Mean distance"], zip(values, heights, each[scanner], shown, strict=True))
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


def _umap(reading: Reading, which: str, description: str) -> Markup | None:
    points: dict[str, tuple[tuple[float, float], ...]] = getattr(reading.results.figures, which)
    shown = {name: thinned(own, _MOST_UMAP_POINTS // len(points)) for name, own in points.items() if own}
    if not shown:
        return None
    count = sum(map(len, shown.values()))
    axes = []
    for values in zip(*(point for own in shown.values() for point in own), strict=True):
        room = (max(values) - min(values)) * 0.04 or 1
        axes.append(Axis(min(values) - room, max(values) + room))
    plot = Plot(axes[0], axes[1], 240, 190)
    for name, cases in reading.results.figures.umap_cases.get(which, {}).items():
        told = zip(shown.get(name, ()), thinned(cases, _MOST_UMAP_POINTS // len(points)), strict=True)
        plot.tell(reading.name(name), (), ((x, y, case, ()) for (x, y), case in told))
    # Drawn in turns, or the last scanner would hide the others where they mix.
    for turn in range(6):
        for name, own in shown.items():
            part = own[turn::6]
            plot.points([x for x, _ in part], [y for _, y in part], reading.marks[name], 2 if count < 600 else 1.3, 0.7)
    return plot.svg(description)
