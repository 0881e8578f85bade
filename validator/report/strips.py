"""A measurement drawn as its interval against its limit, one table row high."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from math import inf

from markupsafe import Markup

from validator.profile import METRICS, Criterion
from validator.report.format import estimate, interval, is_share, limits_of, observed_limits, title
from validator.report.plot import INK, WITHIN, Axis, Mark, Plot
from validator.results.verdict import Measurement


@dataclass(frozen=True)
class Scale:
    """The axis and limit that the strips of one metric share."""

    metric: str
    axis: Axis
    criterion: Criterion | None
    width: float

    def blank(self, height: float = 14) -> Plot:
        plot = Plot(replace(self.axis, ticks=tuple((at, "") for at, _ in self.axis.ticks)), None, self.width, height)
        if self.criterion:
            low, high = self.criterion.min, self.criterion.max
            plot.shade(WITHIN, x=(-inf if low is None else low, inf if high is None else high))
            for limit in limits_of(self.criterion):
                plot.line((limit, limit), (-1, 1), INK, 0.6, dashed=limit in observed_limits(self.criterion))
        return plot

    def draw(self, plot: Plot, measurement: Measurement, mark: Mark, height: float = 0) -> None:
        """`height` runs from -1 to 1, for several measurements in one strip."""
        if measurement.estimate is not None:
            if interval(measurement):
                plot.line(_ends(measurement.lower, measurement.upper), (height, height), mark.colour, 1.8)
            plot.points((measurement.estimate,), (height,), mark, 2.6)

    def strip(self, measurement: Measurement, mark: Mark) -> Markup:
        plot = self.blank()
        if self.criterion and measurement.fail_bounds:
            plot.line(_ends(*measurement.fail_bounds), (-0.55, -0.55), mark.colour, 0.5)
        self.draw(plot, measurement, mark)
        return plot.svg(f"{title(self.metric)}: {estimate(measurement)} {interval(measurement)}")

    def ruler(self) -> Markup:
        return Plot(self.axis, None, self.width, 13).svg("Scale")


def scale_for(
    metric: str,
    measurements: Iterable[Measurement],
    criterion: Criterion | None = None,
    *also: float,
    width: float = 170,
) -> Scale:
    values = [value for one in measurements for value in (one.estimate, one.lower, one.upper) if value is not None]
    values += [*limits_of(criterion), *also]
    if values:
        # Room beyond the outermost value shows on which side of a limit it lies.
        room = (max(values) - min(values)) * 0.08 or 0.05
        lowest, highest = (METRICS[metric].lowest, METRICS[metric].highest) if metric in METRICS else (-inf, inf)
        values = [max(min(values) - room, lowest), min(max(values) + room, highest)]
    return Scale(metric, Axis.covering(values, steps=5, as_percent=is_share(metric)), criterion, width)


def _ends(lower: float | None, upper: float | None) -> tuple[float, float]:
    return -inf if lower is None else lower, inf if upper is None else upper
