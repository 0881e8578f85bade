"""One metric of some scanners, as its record asks. Nothing is NaN, and whatever is missing has a reason."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from inspect import signature
from math import isfinite
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from validator import metrics
from validator.measurement.judged import JudgedCases
from validator.measurement.observations import (
    Observations,
    analysed,
    embedded,
)
from validator.metrics import Estimate, UndefinedError
from validator.metrics.estimate import extreme, furthest
from validator.profile import METRICS
from validator.results.verdict import ALPHA, Measurement

_CALLS_ONLY = "The product gives calls and no scores. The profile calls-only judges it on agreement alone."


@dataclass(frozen=True)
class Meter:
    """The levels of the bounds that pass and that fail a scanner, and the seed of their resampling."""

    level: float
    fail_level: float
    seed: int = 0

    @classmethod
    def of(cls, observations: Observations, fail_level: float, seed: int = 0) -> "Meter":
        """The looks share every error rate. With no reference, a pair's two directions share that of a fail too."""
        shared = observations.looks * (2 if observations.reference is None else 1)
        return cls(1 - ALPHA / observations.looks, 1 - (1 - fail_level) / shared if shared > 1 else fail_level, seed)

    def of_scans(self, observations: Observations, name: str, scanners: tuple[str, ...]) -> Measurement | None:
        """Return nothing where the study does not hold what the metric takes."""
        takes = METRICS[name].takes
        arrays = {"embeddings": observations.embeddings, "areas": observations.tissue_mm2}.get(takes, {})
        if not arrays.keys() >= set(scanners):
            return None
        if takes == "embeddings":
            cases = embedded(observations, scanners)
        else:
            cases = analysed(observations, scanners) & np.isfinite([arrays[one] for one in scanners]).all(axis=0)
        given, patients = [arrays[one][cases] for one in scanners], observations.patients[cases]
        return self._record(name, scanners, None, partial(_call, name, given, patients, seed=self.seed), patients)

    def of_task(self, cases: JudgedCases, name: str, scanners: tuple[str, ...], task: str) -> Measurement:
        counted = cases.labelled() if METRICS[name].labels and len(scanners) == 1 else cases
        return self._record(name, scanners, task, partial(_of_task, cases, name, self.seed), counted.patients)

    def _record(
        self, name: str, scanners: tuple[str, ...], task: str | None, compute: Callable[[], Estimate], ids: np.ndarray
    ) -> Measurement:
        count = len(np.unique(ids))
        return record(name, scanners, compute, level=self.level, fail_level=self.fail_level, task=task, patients=count)


def _of_task(cases: JudgedCases, name: str, seed: int) -> Estimate:
    """Return the worst of the judged heads and, where the metric goes by class, of the classes."""
    metric, kind = METRICS[name], cases.task.output
    if metric.scope == "pair" and not len(cases.patients):
        raise UndefinedError("No case has a score on both scanners.")
    if metric.takes != "calls" and cases.task.calls_only:
        raise UndefinedError(_CALLS_ONLY)
    if metric.labels:
        cases = cases.labelled()
        if not len(cases.patients):
            raise UndefinedError("No case has a label.")
    drawn = cases.drawn if metric.scope == "pair" and not metric.labels else None

    def of(outputs: list[np.ndarray], column: int | None) -> Estimate:
        """Measure one class against the rest, or all at once."""

        def told(classes: np.ndarray) -> np.ndarray:
            return classes if column is None else classes == column

        if metric.takes == "calls":
            first, *others = (kind.calls(own) for own in outputs)
            given = [told(first), *(told(np.where(cases.lost, (first + 1) % len(kind.classes), own)) for own in others)]
        else:
            given = [own if column is None else own[..., column] for own in outputs]
        labels = [told(cases.labels)] if metric.labels else []
        context = {} if column is None else kind.context(outputs, column)
        return _call(name, given, *labels, drawn or cases.patients, seed=seed, **context)

    if metric.averaged:
        models = {"": cases.heads}
    elif len(cases.outputs[0]) > 1:
        heads = range(len(cases.outputs[0]))
        models = {f"head {head + 1}": [own[head, None] for own in cases.outputs] for head in heads}
    else:
        carried = drawn and metric.shown_as == "percent" and kind.probabilities
        models = {"": cases.on_routine if carried else cases.outputs}
    columns: dict[str, int | None] = {"": None}
    if len(kind.measured) == 1 and (metric.per_class or metric.takes != "calls"):
        columns = {"": next(iter(kind.measured.values()))}
    elif metric.per_class:
        columns = {f"class {title}": column for title, column in kind.measured.items()}
    parts = {
        ", ".join(filter(None, (head, title))): partial(of, outputs, column)
        for head, outputs in models.items()
        for title, column in columns.items()
    }
    if "" in parts:
        return parts[""]()
    if metric.ideal in (metric.lowest, metric.highest):
        return extreme(parts, "highest" if metric.ideal == metric.lowest else "lowest")
    return furthest(parts, metric.ideal or 0)


def _call(name: str, by_scanner: list[np.ndarray], *rest: ArrayLike, **offered: Any) -> Estimate:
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
    level: float = 0.95,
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

    lower, upper = estimate.bounds(level)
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
