"""What every metric returns: a value, with one-sided confidence bounds at any level."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from math import inf
from typing import Literal

Bounds = Callable[[float], tuple[float, float]]


class UndefinedError(ValueError):
    """The data do not define the metric. The message is a sentence that says why."""


@dataclass(frozen=True)
class Estimate:
    """A metric's value on `patients` patients. A bound that the data cannot give is infinite, and `caveat` says why."""

    value: float
    patients: int
    interval: Bounds
    detail: str | None = None
    caveat: str | None = None
    decisive_interval: Bounds | None = None
    days_differ: bool = False  # by far more than their cases explain

    def bounds(self, level: float = 0.95) -> tuple[float, float]:
        """Return the lower and the upper bound, each one-sided at `level`."""
        return self.interval(level)

    def fail_bounds(self, level: float) -> tuple[float, float]:
        """Return the bounds that can show a limit to be broken. They differ from `bounds` for some biases."""
        return (self.decisive_interval or self.interval)(level)

    def mapped(self, increasing: Callable[[float], float]) -> "Estimate":
        """Return the estimate of an increasing function of this quantity."""

        def of(bounds: Bounds) -> Bounds:
            def interval(level: float) -> tuple[float, float]:
                lower, upper = bounds(level)
                return float(increasing(lower)), float(increasing(upper))

            return interval

        decisive = self.decisive_interval and of(self.decisive_interval)
        return replace(
            self, value=float(increasing(self.value)), interval=of(self.interval), decisive_interval=decisive
        )


Parts = Mapping[str, Callable[[], Estimate]]


def unbounded(value: float, patients: int) -> Estimate:
    return Estimate(value, patients, lambda level: (-inf, inf), caveat="There are too few patients for bounds.")


def widest(one: Bounds, other: Bounds) -> Bounds:
    def interval(level: float) -> tuple[float, float]:
        lowers, uppers = zip(one(level), other(level), strict=True)
        return min(lowers), max(uppers)

    return interval


def extreme(parts: Parts, worst: Literal["lowest", "highest"]) -> Estimate:
    """Return the lowest or the highest of several named parts, such as classes.

    All parts must be within a limit to pass it, so the bad side needs no allowance for their number. One part is
    enough to fail, so the good side shares its error rate among them.
    """
    defined, caveat = _evaluated(parts)
    choose = min if worst == "lowest" else max

    def of(each: list[Bounds]) -> Bounds:
        def interval(level: float) -> tuple[float, float]:
            plain = [bounds(level) for bounds in each]
            shared = [bounds(1 - (1 - level) / len(defined)) for bounds in each]
            missing = len(defined) < len(parts)
            if worst == "lowest":
                return -inf if missing else min(low for low, _ in plain), min(high for _, high in shared)
            return max(low for low, _ in shared), inf if missing else max(high for _, high in plain)

        return interval

    return replace(
        choose(defined, key=lambda part: part.value),
        interval=of([part.bounds for part in defined]),
        decisive_interval=of([part.fail_bounds for part in defined]),
        caveat=caveat,
    )


def furthest(parts: Parts, ideal: float = 0) -> Estimate:
    """Return the part that lies furthest from `ideal`, with bounds that enclose those of every part.

    Its `fail_bounds` are those of the one part that is most surely away from `ideal`.
    """
    defined, caveat = _evaluated(parts)
    defined.sort(key=lambda part: -abs(part.value - ideal))

    def interval(level: float) -> tuple[float, float]:
        if len(defined) < len(parts):
            return -inf, inf
        lowers, uppers = zip(*(part.bounds(level) for part in defined), strict=True)
        return min(lowers), max(uppers)

    def decisive(level: float) -> tuple[float, float]:
        shared = [part.fail_bounds(1 - (1 - level) / len(defined)) for part in defined]
        return max(shared, key=lambda bounds: max(bounds[0] - ideal, ideal - bounds[1], 0))

    return replace(defined[0], interval=interval, decisive_interval=decisive, caveat=caveat)


def _evaluated(parts: Parts) -> tuple[list[Estimate], str | None]:
    """Return the parts that are defined, each named in its `detail`, and the first thing that is amiss."""
    defined, caveats = [], []
    for name, compute in parts.items():
        caveat: str | None
        try:
            part = compute()
            defined.append(replace(part, detail=", ".join(filter(None, (name, part.detail)))))
            caveat = part.caveat
        except UndefinedError as error:
            caveat = str(error)
        if caveat:
            caveats.append(f"{caveat.removesuffix('.')} ({name}).")
    if not defined:
        raise UndefinedError(caveats[0])
    return defined, caveats[0] if caveats else None
