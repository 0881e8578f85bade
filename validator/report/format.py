"""Numbers and lists as a reader sees them. Nothing is rounded anywhere else."""

from collections.abc import Sequence
from datetime import UTC, datetime
from math import floor, isfinite, log10

from validator.profile import METRICS, Criterion
from validator.results.verdict import CriterionResult, Measurement

MISSING = "–"


def decimal(value: float | None, digits: int = 2, *, signed: bool = False) -> str:
    if value is None:
        return MISSING
    sign = "+" if signed and round(value, digits) else ""
    return f"{value:{sign}z.{digits}f}".replace("-", "−")


def percent(share: float | None, digits: int = 1, *, signed: bool = False) -> str:
    return MISSING if share is None else f"{decimal(100 * share, digits, signed=signed)}%"


def significant(value: float | None, figures: int = 3) -> str:
    """Distances differ between encoders by orders of magnitude, so fixed decimals would print a collapse as zero."""
    if value is None:
        return MISSING
    if value == 0:
        return "0"
    if not 1e-4 <= abs(value) < 1e6:
        return f"{value:.{figures - 2}e}".replace("-", "−")
    return decimal(value, max(0, figures - 1 - floor(log10(abs(value)))))


def number(metric: str, value: float | None, limits: Sequence[float] = ()) -> str:
    """Return a metric's value, with further digits where rounding would make it look as if it lay on a limit."""
    for extra in range(4):
        shown = _rounded(metric, value, extra)
        if not any(value != limit and shown == _rounded(metric, limit, extra) for limit in limits):
            break
    return shown


def _rounded(metric: str, value: float | None, extra: int) -> str:
    """A case's own "score" is no metric, and has two decimals, like the logits and slopes that have no range."""
    if is_share(metric):
        return percent(value, 1 + extra, signed=METRICS[metric].signed)
    if (known := METRICS.get(metric)) is None:
        return decimal(value, 2 + extra)
    if known.shown_as == "unit":
        return "+" * ((value or 0) > 0) + significant(value, 3 + extra)
    if known.shown_as == "figures":
        return significant(value, 3 + extra)
    return decimal(value, (3 if isfinite(known.lowest) else 2) + extra, signed=known.signed)


def is_share(metric: str) -> bool:
    return metric in METRICS and METRICS[metric].shown_as == "percent"


def limits_of(criterion: Criterion | Measurement | None) -> list[float]:
    if not isinstance(criterion, Criterion | CriterionResult):
        return []
    return [limit for limit in (criterion.min, criterion.max, *observed_limits(criterion)) if limit is not None]


def observed_limits(criterion: Criterion | CriterionResult) -> list[float]:
    """Return the values that the estimate itself must reach."""
    return [limit for limit in (criterion.observed_min, criterion.observed_max) if limit is not None]


def estimate(measurement: Measurement | None) -> str:
    return number(measurement.metric, measurement.estimate, limits_of(measurement)) if measurement else MISSING


def interval(measurement: Measurement | None) -> str:
    """Return the two bounds, or nothing where there are none."""
    if measurement is None or (measurement.lower is None and measurement.upper is None):
        return ""
    lower, upper = (
        "unbounded" if bound is None else number(measurement.metric, bound, limits_of(measurement))
        for bound in (measurement.lower, measurement.upper)
    )
    return f"{lower} to {upper}"


def other_parts(measurement: Measurement) -> list[str]:
    """Return the value and bounds at each cut-off but the one that the measurement itself gives."""
    return [
        f"{one.detail}: not measured" if one.estimate is None else f"{one.detail}: {estimate(one)} ({interval(one)})"
        for one in measurement.parts
        if one.detail not in (measurement.detail or "").split(", ")
    ]


def limit_value(metric: str, value: float) -> str:
    return (f"{100 * value:g}%" if is_share(metric) else f"{value:g}").replace("-", "−")


def limit_text(metric: str, criterion: Criterion | CriterionResult) -> str:
    observed = "".join(f", and {limit_value(metric, limit)} observed" for limit in observed_limits(criterion))
    return bound_text(metric, criterion) + observed


def bound_text(metric: str, criterion: Criterion | CriterionResult) -> str:
    low, high = criterion.min, criterion.max
    if low is not None and high is not None:
        both = f"between {limit_value(metric, low)} and {limit_value(metric, high)}"
        return f"within ±{limit_value(metric, high)}" if low == -high else both
    return f"at most {limit_value(metric, high or 0)}" if low is None else f"at least {limit_value(metric, low)}"


def title(metric: str) -> str:
    return METRICS[metric].title if metric in METRICS else metric.replace("_", " ").capitalize()


def plain_title(metric: str) -> str:
    return (METRICS[metric].plain if metric in METRICS else None) or title(metric)


def shortened(name: str, letters: int) -> str:
    """Cut from the middle, since the names of like scanners tend to differ at the end."""
    tail = letters // 3
    return name if len(name) <= letters else f"{name[: letters - tail - 1]}…{name[-tail:]}"


def moment(time: datetime) -> str:
    return f"{time.astimezone(UTC) if time.tzinfo else time:%Y-%m-%d %H:%M} UTC"
