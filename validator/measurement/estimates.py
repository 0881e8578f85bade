"""One metric of some scanners, as its record asks. Nothing is NaN, and whatever is missing has a reason."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from inspect import signature
from math import isfinite
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from validator import metrics
from validator.measurement.judged import JudgedCases
from validator.measurement.observations import (
    Mask,
    Observations,
    analysed,
    embedded,
)
from validator.metrics import Estimate, UndefinedError
from validator.metrics.estimate import extreme, furthest
from validator.metrics.subgroups import subgroup_bias
from validator.profile import METRICS, Metric
from validator.results.verdict import ALPHA, Measurement

_CALLS_ONLY = "The product gives calls and no scores. The profile calls-only judges it on agreement alone."


@dataclass(frozen=True)
class Meter:
    """The levels of the bounds that pass and that fail a scanner, and the seed of their resampling."""

    level: float
    fail_level: float
    seed: int = 0
    raw: bool = True  # measure the scores as they were given too, which decides nothing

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
        metric = METRICS[name]
        if metric.takes == "values" and not metric.per_cutoff and cases.without_zeros is not cases:
            found = self._of_cases(cases.without_zeros, name, scanners, task)
            return found.model_copy(update={"detail": ", ".join(filter(None, (found.detail, "without the zeros")))})
        if metric.per_cutoff:
            return self._at_cutoffs(cases, name, scanners, task)
        if metric.scaled and cases.unit:
            return self._in_unit(cases, name, scanners, task)
        # What counts as a reversal depends on the unit, though no call does.
        of_a_pair = metric.scope == "pair" and not metric.labels
        return self._of_cases(cases.to_pass if of_a_pair else cases, name, scanners, task)

    def _in_unit(self, cases: JudgedCases, name: str, scanners: tuple[str, ...], task: str) -> Measurement:
        """Bounds that could fail a scanner are widened to hold in both units."""
        judged = self._of_cases(cases.to_pass, name, scanners, task)
        lower, upper = judged.fail_bounds or (None, None)
        if lower is not None and upper is not None and not lower <= 0 <= upper:
            low, high = self._of_cases(cases.to_fail, name, scanners, task).fail_bounds or (None, None)
            wider = (None if low is None else min(lower, low), None if high is None else max(upper, high))
            judged = judged.model_copy(update={"fail_bounds": wider})
        if not self.raw:
            return judged
        return self._of_cases(cases, name, scanners, task).model_copy(update={"judged": judged})

    def _at_cutoffs(self, cases: JudgedCases, name: str, scanners: tuple[str, ...], task: str) -> Measurement:
        """One cut-off is enough to fail, so they share the error rate of a fail."""
        cutoffs = cases.kind.cutoffs
        meter = replace(self, fail_level=1 - (1 - self.fail_level) / len(cutoffs))
        parts = []
        for cutoff in cutoffs:
            part = meter._of_cases(cases, name, scanners, task, cutoff=cutoff, limit=cases.task.cutoff_limit)
            parts.append(part.model_copy(update={"detail": ", ".join(filter(None, (part.detail, f"at {cutoff:g}")))}))
        largest = max(parts, key=lambda part: -1 if part.estimate is None else abs(part.estimate))
        return largest.model_copy(update={"parts": tuple(parts)})

    def _of_cases(
        self, cases: JudgedCases, name: str, scanners: tuple[str, ...], task: str, **offered: Any
    ) -> Measurement:
        counted = cases.labelled() if METRICS[name].labels and len(scanners) == 1 else cases
        compute = partial(_of_task, cases, name, seed=self.seed, **offered)
        return self._record(name, scanners, task, compute, counted.patients)

    def of_subgroup(
        self, cases: JudgedCases, members: Mask, name: str, pair: tuple[str, ...], task: str
    ) -> Measurement:
        """`name` is "agreement", or that of the task's bias. `members` are among the study's cases."""
        own = members[cases.places]
        if name == "agreement":
            return self._of_cases(replace(cases.among(np.flatnonzero(own)), routine=None), name, pair, task)
        bias = partial(subgroup_bias, relative=cases.task.settings.relative, days=cases.days)
        parts = {detail: partial(bias, moved, cases.patients, own) for detail, moved in cases.biases.items()}
        compute = parts.get("") or partial(furthest, parts)
        return self._record(name, pair, task, compute, cases.patients[own])

    def _record(
        self, name: str, scanners: tuple[str, ...], task: str | None, compute: Callable[[], Estimate], ids: np.ndarray
    ) -> Measurement:
        count = len(np.unique(ids))
        return record(name, scanners, compute, level=self.level, fail_level=self.fail_level, task=task, patients=count)


def _of_task(cases: JudgedCases, name: str, **offered: Any) -> Estimate:
    """Return the worst of the judged heads and, where the metric goes by class, of the classes."""
    metric, kind = METRICS[name], cases.kind
    if metric.scope == "pair" and not len(cases.patients):
        raise UndefinedError("No case has a score on both scanners.")
    if metric.takes != "calls" and cases.task.calls_only:
        raise UndefinedError(_CALLS_ONLY)
    if metric.labels:
        cases = cases.labelled()
        if not len(cases.patients):
            raise UndefinedError("No case has a label.")

    models, heads = {"": cases}, len(cases.outputs[0])
    if heads > 1 and not metric.averaged:
        models = {f"head {head + 1}": cases.of_head(head) for head in range(heads)}
    columns: dict[str, int | None] = {"": None}
    if metric.of_bands:
        columns = {title: band for band, title in enumerate(kind.classes)}
    elif len(kind.measured) == 1 and (metric.per_class or metric.takes != "calls"):
        columns = {"": next(iter(kind.measured.values()))}
    elif metric.per_class:
        columns = {f"class {title}": column for title, column in kind.measured.items()}
    parts = {
        ", ".join(filter(None, (head, title))): partial(_of_column, model, name, column, offered)
        for head, model in models.items()
        for title, column in columns.items()
    }
    if "" in parts:
        return parts[""]()
    if metric.ideal in (metric.lowest, metric.highest):
        return extreme(parts, "highest" if metric.ideal == metric.lowest else "lowest")
    return furthest(parts, metric.ideal or 0)


def _of_column(cases: JudgedCases, name: str, column: int | None, offered: dict[str, Any]) -> Estimate:
    """Measure one class against the rest, or all at once."""
    metric, kind = METRICS[name], cases.kind
    outputs, patients = _sample(cases, metric)

    def told(classes: np.ndarray) -> np.ndarray:
        return classes if column is None else classes == column

    if metric.takes == "calls" or metric.on_routine:
        first, *others = (kind.calls(own) for own in outputs)
        given = [told(first), *(told(np.where(cases.lost, (first + 1) % len(kind.classes), own)) for own in others)]
    else:
        given = [own if column is None else own[..., column] for own in outputs]
    labels = [told(cases.labels)] if metric.labels else []
    context = {} if column is None else kind.context(outputs, column)
    if metric.on_routine:
        context["jumped"] = cases.jumped
    return _call(name, given, *labels, patients, days=cases.days, drawn_at=cases.drawn_at, **context, **offered)


def _sample(cases: JudgedCases, metric: Metric) -> tuple[list[np.ndarray], ArrayLike]:
    """Return the outputs that a metric is given, and their patients: the cases' own, or the routine ones."""
    drawn = cases.drawn if metric.scope == "pair" and not metric.labels else None
    is_a_share = metric.shown_as == "percent" and (cases.kind.probabilities or metric.on_routine)
    is_a_net_change = metric.on_routine and not metric.of_bands
    if (drawn and is_a_share and not cases.task.calls_only) or is_a_net_change:
        return cases.on_routine
    return cases.heads if metric.averaged else cases.outputs, drawn or cases.patients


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
        days_differ=estimate.days_differ,
    )
