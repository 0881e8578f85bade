"""Whether a correction is an improvement.

The yardstick is the squared distance between a case's two scans over the variance between cases. For unit vectors that
is `distance_ratio`. Unlike a plain distance, it does not fall when a correction merely draws all cases together.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

FOLDS = 5
MIN_PATIENTS = 2 * FOLDS
MIN_GAIN = 0.05
MIN_SPREAD = 0.5
_TINY = 1e-12

Mask = NDArray[np.bool_]
Floats = NDArray[np.float64]
Paired = tuple[Floats, Floats]  # (rows, width) on the reference and on the other scanner


def held_out(patients: NDArray[np.int64], seed: int) -> Iterator[Mask]:
    """Yield, for each fold, which entries it holds. All of a patient's entries are in one fold."""
    distinct, index = np.unique(patients, return_inverse=True)
    folds = np.random.default_rng(seed).permutation(len(distinct))[index] % FOLDS
    for fold in range(FOLDS):
        yield folds == fold


def _patient_sums(values: NDArray, patients: NDArray[np.int64]) -> NDArray[np.float64]:
    """Add up the rows of each patient, in the order of their numbers."""
    distinct, index = np.unique(patients, return_inverse=True)
    sums = np.zeros((len(distinct), *values.shape[1:]))
    np.add.at(sums, index, values)
    return sums


def patient_means(values: NDArray, patients: NDArray[np.int64]) -> NDArray[np.float64]:
    return _patient_sums(values, patients) / _patient_sums(np.ones((len(values), 1)), patients)


@dataclass(frozen=True)
class Gain:
    removed: float  # the share of the gap that went away; negative if it grew
    lower: float  # its one-sided 95% bound, by a jackknife over patients
    spread: float  # the variance between corrected cases over that on the reference

    @property
    def improved(self) -> bool:
        return self.spread >= MIN_SPREAD and self.removed >= MIN_GAIN and self.lower > 0

    @property
    def summary(self) -> str:
        if self.spread < MIN_SPREAD:
            return (
                f"Not an improvement: after it, cases differ from each other only {self.spread:.0%} as much as on the "
                "reference scanner."
            )
        if self.improved:
            return f"It removed {self.removed:.0%} of the gap between the scanners (at least {self.lower:.0%})."
        if self.removed <= -MIN_GAIN:
            return f"It widened the gap between the scanners by {-self.removed:.0%}."
        return f"No clear gain: the gap between the scanners changed by {-self.removed:+z.0%}."


def gain(before: Paired, after: Paired, patients: NDArray[np.int64]) -> Gain:
    change = np.log(_ratios(*after, patients) / _ratios(*before, patients))
    whole, left_out = change[0], change[1:]
    error = np.sqrt((len(left_out) - 1) * left_out.var())
    reference, corrected = (float(np.var(rows, axis=0).sum()) + _TINY for rows in after)
    worst = whole + stdtrit(len(left_out) - 1, 0.95) * error
    return Gain(float(-np.expm1(whole)), float(-np.expm1(worst)), corrected / reference)


def unit(vectors: Floats) -> Floats:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), _TINY)


def _ratios(first: Floats, second: Floats, patients: NDArray[np.int64]) -> Floats:
    """Return the yardstick on all rows, and then without each patient in turn."""

    def totals(values: Floats) -> Floats:
        own = _patient_sums(values, patients)
        return own.sum(axis=0) - np.concatenate([np.zeros_like(own[:1]), own])

    def variance(rows: Floats) -> Floats:
        centred = rows - rows.mean(axis=0)
        return (totals(np.sum(centred**2, axis=1)) - np.sum(totals(centred) ** 2, axis=1) / count) / (count - 1)

    count = totals(np.ones(len(first)))
    gap = totals(np.sum((first - second) ** 2, axis=1)) / count
    return (gap + _TINY) / (variance(first) + variance(second) + _TINY)
