"""What a laboratory's comparison of two methods shows, for each pair of scanners that read a quantity."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from validator.measurement.judged import JudgedCases
from validator.measurement.observations import Observations
from validator.metrics import UndefinedError, quantities
from validator.metrics.bounds import student_t
from validator.metrics.patients import Floats, Patients
from validator.results.figures import CallTable, Fitted, MethodComparison


def method_comparisons(observations: Observations, tables: Sequence[CallTable]) -> tuple[MethodComparison, ...]:
    with_values = {name for name, task in observations.tasks.items() if task.settings.kind == "quantity"}
    return tuple(_comparison(observations, table) for table in tables if table.task in with_values)


def _comparison(observations: Observations, table: CallTable) -> MethodComparison:
    task, head = observations.tasks[table.task], (table.head or 1) - 1
    cases = JudgedCases.of(observations, task, table.scanners).without_zeros
    first, second = (own[head, :, 0] for own in cases.outputs)
    relative, cutoffs = task.settings.relative, task.settings.cutoffs
    found: dict[str, Any] = {}
    with suppress(UndefinedError):
        given = first, second, cases.drawn or cases.patients
        found["mean_difference"] = quantities.mean_difference(*given, relative=relative).value
        found["limits_of_agreement"] = [limit.value for limit in quantities.both_limits(*given, relative=relative)]
    with suppress(UndefinedError):
        line = quantities.deming(first, second, cases.patients)
        found["deming"] = _fitted(line.intercepts), _fitted(line.slopes)
        found["biases"] = [_fitted(line.bias_at(cutoff, relative=relative)) for cutoff in cutoffs]
        found["passing_bablok"] = quantities.passing_bablok(first, second)
    with suppress(UndefinedError):
        found["over_rescans"] = _over_rescans(observations, table, head)
    return MethodComparison(scanners=table.scanners, task=table.task, **found)


def _fitted(fits: Floats) -> Fitted:
    """The interval has two degrees of freedom fewer than patients, as in CLSI EP09."""
    error = quantities.jackknife_error(fits)
    lower, upper = student_t(float(fits[0]), error, len(fits) - 2).bounds(0.975)
    return Fitted(value=fits[0], error=error, lower=lower, upper=upper)


def _over_rescans(observations: Observations, table: CallTable, head: int) -> float | None:
    """Compare with a rescan on either scanner, on the cases that all three have."""
    task, repeats = observations.tasks[table.task], observations.repeats
    rescan = next((name for name in sorted(repeats) if repeats[name] in table.scanners), None)
    if rescan is None or repeats.keys() & table.scanners:
        return None
    cases = JudgedCases.of(observations, task, (*table.scanners, rescan))
    groups = Patients(cases.patients, len(cases.patients))
    values = dict(zip((*table.scanners, rescan), (own[head, :, 0] for own in cases.outputs), strict=True))
    relative = task.settings.relative
    between, within = (
        float(np.mean(groups.mean(quantities.differences(values[one], values[other], relative=relative) ** 2)))
        for one, other in (table.scanners, (repeats[rescan], rescan))
    )
    return between / within if within else None
