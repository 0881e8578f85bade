"""One metric of some scanners, as its record asks. Nothing is NaN, and whatever is missing has a reason."""

from collections.abc import Callable
from functools import cache, partial
from inspect import signature
from math import isfinite
from typing import Any

import numpy as np

from validator import metrics
from validator.measurement.observations import (
    Mask,
    Observations,
    TaskScores,
    analysed,
    count_patients,
    embedded,
    scored,
    scores_of,
)
from validator.metrics import Estimate, UndefinedError
from validator.metrics.estimate import extreme, furthest
from validator.profile import METRICS
from validator.results.verdict import Measurement

_CALLS_ONLY = "The product gives calls and no scores. The profile calls-only judges it on agreement alone."


def measure(
    observations: Observations, name: str, scanners: tuple[str, ...], task: str | None, *, fail_level: float, seed: int
) -> Measurement | None:
    """Return nothing where the study does not hold what the metric takes."""
    metric = METRICS[name]
    arrays = {"embeddings": observations.embeddings, "areas": observations.tissue_mm2}.get(metric.takes, {})
    if task is not None:
        cases = scored(observations, observations.tasks[task], scanners)
        compute = partial(_of_task, observations, observations.tasks[task], name, scanners, cases, seed)
        if metric.labels and metric.scope == "scanner":
            cases = cases & (observations.tasks[task].labels >= 0)
    elif arrays.keys() >= set(scanners):
        if metric.takes == "embeddings":
            cases = embedded(observations, scanners)
        else:
            cases = analysed(observations, scanners) & np.isfinite([arrays[one] for one in scanners]).all(axis=0)
        compute = partial(
            _call, name, [arrays[one][cases] for one in scanners], observations.patients[cases], seed=seed
        )
    else:
        return None
    patients = count_patients(observations, cases)
    return record(name, scanners, compute, fail_level=fail_level, task=task, patients=patients)


def _of_task(
    observations: Observations, task: TaskScores, name: str, scanners: tuple[str, ...], cases: Mask, seed: int
) -> Estimate:
    metric, kind = METRICS[name], task.output
    if metric.scope == "pair" and not cases.any():
        raise UndefinedError("No case has a score on both scanners.")
    if metric.takes == "scores" and task.calls_only:
        raise UndefinedError(_CALLS_ONLY)
    if metric.labels and not (cases := cases & (task.labels >= 0)).any():
        raise UndefinedError("No case has a label.")
    outputs = [scores_of(task, scanner, cases) for scanner in scanners]

    def of(column: int | None) -> Estimate:
        """Measure one class against the rest, or all at once."""

        def told(classes: np.ndarray) -> np.ndarray:
            return classes if column is None else classes == column

        if metric.takes == "calls":
            given = [told(kind.calls(own)) for own in outputs]
        else:
            given = [own if column is None else own[..., column] for own in outputs]
        labels = [told(task.labels[cases])] if metric.labels else []
        context = {} if column is None else kind.context(outputs, column)
        return _call(name, given, *labels, observations.patients[cases], seed=seed, **context)

    if len(kind.measured) == 1:
        return of(*kind.measured.values()) if metric.per_class or metric.takes == "scores" else of(None)
    if not metric.per_class:
        return of(None)
    parts = {f"class {title}": partial(of, column) for title, column in kind.measured.items()}
    if metric.ideal in (metric.lowest, metric.highest):
        return extreme(parts, "highest" if metric.ideal == metric.lowest else "lowest")
    return furthest(parts, metric.ideal or 0)


def _call(name: str, by_scanner: list[np.ndarray], *rest: np.ndarray, **offered: Any) -> Estimate:
    """Call the metric's function, with those of the `offered` keywords that it names."""
    arguments = [by_scanner] if METRICS[name].scope == "all" else by_scanner
    estimate: Estimate = getattr(metrics, name)(
        *arguments, *rest, **{key: offered[key] for key in offered.keys() & _parameters(name)}
    )
    return estimate


@cache
def _parameters(name: str) -> set[str]:
    return set(signature(getattr(metrics, name)).parameters)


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
