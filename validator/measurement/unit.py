"""The unit in which a task's scores are judged, so that no verdict depends on how confident the model sounds."""

from dataclasses import dataclass
from math import sqrt

import numpy as np

from validator.measurement.observations import Observations, TaskScores, distinct_scanners, scored, scores_of
from validator.metrics.patients import Floats, Patients

MEDIAN_MARGIN = 1.25  # in units, the median patient's distance from another call
_SMALLEST = 1e-4  # where half the scores lie on the threshold


@dataclass(frozen=True)
class Unit:
    """The median margin is known only so well, and each verdict takes the end of its range that is against it."""

    to_pass: float
    to_fail: float


def unit_of(observations: Observations, task: TaskScores, each_head: bool = False) -> Unit | None:
    """Take it from the routine patients, or else from the reference's cases. Only scores of classes have one."""
    if task.calls_only or not task.output.probabilities:
        return None
    if task.routine is not None and task.strata is not None:
        found = [_of_patients(task, task.routine, task.strata.patients)]
    else:
        found = _of_cases(observations, task, each_head)
    if not found:
        return None

    # Picked cases may all be easy ones, whose large margins would excuse any difference.
    stand_for_patients = task.routine is not None or observations.sampling is not None
    largest = task.largest_unit if stand_for_patients else 1
    to_pass, to_fail = min(one.to_pass for one in found), max(one.to_fail for one in found)
    return Unit(min(to_pass, largest), min(to_fail, largest))


def _of_cases(observations: Observations, task: TaskScores, each_head: bool) -> list[Unit]:
    """Return the unit of each judged head, on the reference or else on every scanner."""
    found = []
    for scanner in distinct_scanners(observations) if observations.reference is None else [observations.reference]:
        cases = scored(observations, task, (scanner,))
        if cases.any():
            heads, patients = scores_of(task, scanner, cases), Patients(observations.patients[cases], cases.sum())
            judged = heads.mean(axis=0, keepdims=True) if task.surrogate and not each_head else heads
            found += [_of_patients(task, outputs, patients) for outputs in judged]
    return found


def _of_patients(task: TaskScores, outputs: Floats, patients: Patients) -> Unit:
    margins = task.output.margins(task.output.logits(outputs))
    error = 0.5 / sqrt(patients.count)  # of the share of patients below the median
    shares = np.clip([0.5 - error, 0.5 + 2 * error], 0, 1)
    low, high = np.quantile(margins, shares, weights=patients.weights, method="inverted_cdf") / MEDIAN_MARGIN
    return Unit(max(float(low), _SMALLEST), max(float(high), _SMALLEST))
