"""Whether some of the cases move between scanners unlike the rest. Arrays are (cases,), and NaN where one is blind."""

from functools import partial
from math import comb, sqrt

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr

from validator.metrics.bounds import across_days, guarded, student_t
from validator.metrics.estimate import Estimate, UndefinedError, unbounded
from validator.metrics.patients import Floats, Patients
from validator.metrics.quantities import as_stated

Mask = NDArray[np.bool_]
Ids = NDArray[np.integer]

FEWEST = 3  # patients, for bounds or for a test


def at_zero(first: Floats, second: Floats) -> Floats:
    """Return second − first − slope × their mean, with the slope of the least-squares line through all cases."""
    moved, middle = second - first, (first + second) / 2
    seen = np.isfinite(moved)
    if not seen.any():
        return moved
    centred = middle[seen] - middle[seen].mean()
    return np.asarray(moved - middle * (centred @ moved[seen]) / (centred @ centred or 1))


def subgroup_bias(
    moved: Floats, patients: Ids, members: Mask, *, relative: bool = False, days: Ids | None = None
) -> Estimate:
    """Return the members' mean difference, with t bounds. The spread between days is taken from all cases."""
    values = _by_patient(moved, patients, members)
    if not len(values):
        raise UndefinedError("No case of the subgroup has results in which a shift could be seen.")
    if len(values) < FEWEST:
        found = unbounded(float(values.mean()), len(values))
    else:
        plain = student_t(float(values.mean()), float(values.std(ddof=1)) / sqrt(len(values)), len(values))
        found = Estimate(plain.value, len(values), lambda level: plain.bounds(guarded(level)))
        seen = np.isfinite(moved)
        influences = Patients(patients[seen], seen.sum()).influences(moved[seen])
        found = across_days(found, influences, None if days is None else days[seen])
    return found.mapped(partial(as_stated, relative=relative))


def rank_sum_p(moved: Floats, patients: Ids, members: Mask) -> float:
    """Return the two-sided p-value of Wilcoxon's test of the members against the rest, by the normal approximation."""
    own, rest = _by_patient(moved, patients, members), _by_patient(moved, patients, ~members)
    if min(len(own), len(rest)) < FEWEST:
        return 1
    rest = np.sort(rest)
    below = (np.searchsorted(rest, own, "left") + np.searchsorted(rest, own, "right")).sum() / 2
    pairs = len(own) * len(rest)
    return float(2 * ndtr(-abs(below - pairs / 2) / sqrt(pairs * (len(own) + len(rest) + 1) / 12)))


def changed_calls_p(changed: Mask, patients: Ids, members: Mask) -> float:
    """Return the p-value of Fisher's exact test that more of the members' patients have a changed call."""
    own, rest = (_by_patient(changed.astype(float), patients, side) > 0 for side in (members, ~members))
    if min(len(own), len(rest)) < FEWEST:
        return 1
    seen, total = int(own.sum()), int(own.sum() + rest.sum())
    ways = sum(comb(len(own), hits) * comb(len(rest), total - hits) for hits in range(seen, min(total, len(own)) + 1))
    return ways / comb(len(own) + len(rest), total)


def _by_patient(values: Floats, patients: Ids, members: Mask) -> Floats:
    seen = members & np.isfinite(values)
    return Patients(patients[seen], seen.sum()).mean(values[seen]) if seen.any() else np.empty(0)
