"""Estimates to `Measurement`s, in which nothing is NaN and whatever is missing has a reason."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from math import isfinite

from validator.metrics import Estimate, UndefinedError
from validator.profile import METRICS
from validator.results.verdict import Measurement

Computations = Mapping[str, Callable[[], Estimate]]


def record(
    metric: str,
    scanners: tuple[str, ...],
    compute: Callable[[], Estimate],
    *,
    fail_level: float,
    task: str | None = None,
    patients: int = 0,
) -> Measurement:
    """Return the measurement that `compute` gives. `patients` is its `n` where it is undefined."""
    try:
        estimate = compute()
    except UndefinedError as error:
        return Measurement(metric=metric, scanners=scanners, task=task, estimate=None, n=patients, reason=str(error))

    def stated(value: float) -> float | None:
        return min(max(value, METRICS[metric].lowest), METRICS[metric].highest) if isfinite(value) else None

    lower, upper = estimate.bounds()
    fail_lower, fail_upper = estimate.fail_bounds(fail_level)
    return Measurement(
        metric=metric,
        scanners=scanners,
        task=task,
        estimate=stated(estimate.value),
        lower=None if estimate.caveat and lower <= METRICS[metric].lowest else stated(lower),
        upper=None if estimate.caveat and upper >= METRICS[metric].highest else stated(upper),
        n=estimate.patients,
        fail_bounds=(stated(fail_lower), stated(fail_upper)),
        fail_level=fail_level,
        detail=estimate.detail,
        reason=estimate.caveat,
    )


@dataclass(frozen=True)
class Recorder:
    """What to measure, and with which level for the fail bounds and which seed."""

    fail_level: float
    seed: int
    metrics: Collection[str]

    def all_of(
        self, computations: Computations, scanners: tuple[str, ...], patients: int, task: str | None = None
    ) -> list[Measurement]:
        return [
            record(metric, scanners, compute, fail_level=self.fail_level, task=task, patients=patients)
            for metric, compute in computations.items()
            if metric in self.metrics
        ]
