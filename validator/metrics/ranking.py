"""How well scores rank the cases against their labels.

Scores are (cases,) or (heads, cases) with labels of 0 and 1, or (heads, cases, classes) with class numbers, where
each class is ranked against the rest and the results are averaged. Tied scores count as half.
"""

from math import sqrt

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import stdtrit

from validator.metrics.bounds import bootstrap_t, guarded
from validator.metrics.estimate import Estimate, UndefinedError, unbounded
from validator.metrics.patients import Floats, Patients, by_head

_UNSEEN = 0.25  # the share of the other class that such a case is taken to pass


def auc(scores: ArrayLike, labels: ArrayLike, patients: ArrayLike | None = None) -> Estimate:
    """Return the area under the ROC curve, with Wilson bounds at the sample size that DeLong's variance implies.

    That size is capped at the one of a useless score, so that perfect separation is not certainty.
    """
    area, influence, rarest = _areas(scores, labels, patients)
    count = len(influence)
    if rarest < 2:
        return unbounded(area, count)
    size = 3 * rarest * (count - rarest) / count
    if (variance := influence.var(ddof=1) / count) > 1e-15:
        size = min(size, area * (1 - area) / variance)

    def interval(level: float) -> tuple[float, float]:
        pull = float(stdtrit(count - 1, guarded(level))) ** 2 / size
        margin = sqrt(pull * max(area * (1 - area), 0) + pull**2 / 4)
        return (area + pull / 2 - margin) / (1 + pull), (area + pull / 2 + margin) / (1 + pull)

    return Estimate(area, count, interval)


def auc_difference(
    first: ArrayLike, second: ArrayLike, labels: ArrayLike, patients: ArrayLike | None = None, *, seed: int = 0
) -> Estimate:
    """Return the second scanner's AUC minus the first's, with paired bootstrap-t bounds.

    They are widened for a case of the rarest class that changes its rank and was not in the sample.
    """
    before, before_influence, rarest = _areas(first, labels, patients)
    after, after_influence, _ = _areas(second, labels, patients)
    difference = after - before
    if rarest < 2:
        return unbounded(difference, len(before_influence))
    paired = bootstrap_t(difference + after_influence - before_influence, seed=seed)

    def interval(level: float) -> tuple[float, float]:
        unseen = -np.log(1 - guarded(level)) * _UNSEEN / rarest
        below, above = (float(np.hypot(bound - difference, unseen)) for bound in paired.bounds(level))
        return difference - below, difference + above

    return Estimate(difference, paired.patients, interval, caveat=paired.caveat)


def _areas(scores: ArrayLike, labels: ArrayLike, patients: ArrayLike | None) -> tuple[float, Floats, float]:
    """Return the mean area, each patient's influence on it, and the patients of the rarest class."""
    array, truth = np.asarray(scores, dtype=np.float64), np.asarray(labels)
    classes = {1: array} if array.ndim < 3 else {index: array[..., index] for index in range(array.shape[2])}
    groups = Patients(patients, len(truth))
    members = {index: truth == index for index in classes}
    if any(member.all() or not member.any() for member in members.values()):
        raise UndefinedError("A class has no labelled case.")
    parts = [_area(head, members[index], groups) for index, column in classes.items() for head in by_head(column)[0]]
    rarest = min(min(groups.weights @ member, groups.weights @ ~member) for member in members.values())
    areas, influences = zip(*parts, strict=True)
    return float(np.mean(areas)), groups.count * groups.sum(np.mean(influences, axis=0)), float(rarest)


def _area(scores: Floats, positive: NDArray[np.bool_], groups: Patients) -> tuple[float, Floats]:
    if scores.shape != positive.shape:
        raise ValueError(f"need one label for each of {len(scores)} cases, got {len(positive)}")
    _, level = np.unique(scores, return_inverse=True)
    positives, negatives = (groups.weights * side / (groups.weights @ side) for side in (positive, ~positive))
    positives_at, negatives_at = np.bincount(level, positives), np.bincount(level, negatives)
    beats = (negatives_at.cumsum() - negatives_at / 2)[level]
    beaten = (1 - positives_at.cumsum() + positives_at / 2)[level]
    area = min(float(positives @ beats), 1.0)
    return area, positives * (beats - area) + negatives * (beaten - area)
