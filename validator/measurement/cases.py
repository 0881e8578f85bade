"""Which cases a measurement rests on, and what each scanner calls them."""

import numpy as np
from numpy.typing import NDArray

from validator.measurement.observations import LEFT_OUT, Observations, TaskScores

Mask = NDArray[np.bool_]


def analysed(observations: Observations, scanners: tuple[str, ...]) -> Mask:
    return np.logical_and.reduce([observations.present[scanner] for scanner in scanners])


def embedded(observations: Observations, scanners: tuple[str, ...]) -> Mask:
    finite = [np.isfinite(observations.embeddings[scanner]).all(axis=1) for scanner in scanners]
    return np.logical_and.reduce([analysed(observations, scanners), *finite])


def has_score(task: TaskScores, scanner: str) -> Mask:
    """Return the cases that take part in the task and that every head scored on this scanner."""
    if scanner not in task.probabilities:
        return np.zeros(len(task.labels), dtype=bool)
    return np.isfinite(task.probabilities[scanner]).all(axis=(0, 2)) & (task.labels != LEFT_OUT)


def scored(observations: Observations, task: TaskScores, scanners: tuple[str, ...]) -> Mask:
    return np.logical_and.reduce([analysed(observations, scanners), *(has_score(task, name) for name in scanners)])


def scores_of(task: TaskScores, scanner: str, cases: Mask) -> NDArray[np.float64]:
    """Return (heads, cases, classes). A scanner with no scores has no cases."""
    if not cases.any():
        return np.empty((1, 0, len(task.classes)))
    return np.clip(task.probabilities[scanner][:, cases], 0, 1, dtype=np.float64)


def calls_of(task: TaskScores, probabilities: NDArray[np.float64]) -> NDArray[np.intp]:
    """Turn (..., classes) into class numbers. A score on the threshold is positive, and the first of a tie wins."""
    if len(task.classes) > 2:
        return probabilities.argmax(axis=-1)
    return (probabilities[..., 1] >= task.threshold - 1e-12).astype(np.intp)


def measured_classes(task: TaskScores) -> dict[str, int]:
    """Return the classes that are measured against the rest: of two, the positive one."""
    return {name: index for index, name in enumerate(task.classes) if index or len(task.classes) > 2}


def count_patients(observations: Observations, cases: Mask) -> int:
    return len(np.unique(observations.patients[cases]))


def scanner_order(observations: Observations) -> tuple[str, ...]:
    return tuple(sorted(observations.present, key=lambda name: (name != observations.reference, name)))


def distinct_scanners(observations: Observations) -> tuple[str, ...]:
    """Return the scanners without the rescans, which would flatter a metric of all scanners at once."""
    return tuple(name for name in scanner_order(observations) if name not in observations.repeats)
