"""How many patients a call gains or loses when the scanner changes.

Calls say whether a case is in one class. They are (routine patients, cases): each case's difference between the
scanners, applied to the routine patients of its stratum.
"""

from dataclasses import replace
from math import hypot, sqrt

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri

from validator.metrics.bounds import across_days, guarded, student_t
from validator.metrics.concordance import positive_agreement
from validator.metrics.estimate import Bounds, Estimate, UndefinedError, unbounded
from validator.metrics.patients import Drawn, Patients, by_head

_STRATA = 6  # whose means cost a degree of freedom each


def net_change(
    first: ArrayLike, second: ArrayLike, patients: Drawn, *, days: ArrayLike | None = None, jumped: ArrayLike = False
) -> Estimate:
    """Return the share of all patients that the class gains, less the share that it loses.

    Its variance is that of a stratified mean, plus that of a count among the routine patients. Where several
    cases `jumped` one way, they have a variance of their own, and no part in that count.
    """
    one, other = by_head(first, second)
    gains = (other - one).mean(axis=0)
    groups = Patients(patients, len(gains))
    net = float(groups.mass @ gains) / groups.count
    if groups.count < _STRATA + 2:
        return unbounded(net, groups.count)

    influences = groups.influences(gains)
    in_stratum = np.bincount(patients.strata, groups.weights)[patients.strata]
    unbiased = influences * np.sqrt(in_stratum / np.maximum(in_stratum - 1, 1))
    of_cases, carried = float(np.sum(groups.sum(unbiased) ** 2)), gains
    jumps = abs(float(groups.weights @ (gains * np.asarray(jumped))))
    if jumps > 1:
        # A stratum without a jump was only lucky, so each is allowed their rate, with one more than was seen.
        rate = min((jumps + 1) / groups.count, 0.5)
        of_cases = max(of_cases, rate * (1 - rate) * float(np.sum((groups.mass / groups.count) ** 2)))
        carried = np.where(jumped, 0, gains)
    error = sqrt(of_cases + abs(float(groups.mass @ carried)) / groups.count / patients.population)
    plain = student_t(net, error, groups.count - _STRATA + 1)
    return across_days(Estimate(net, groups.count, lambda level: plain.bounds(guarded(level))), influences, days)


def net_loss(
    first: ArrayLike, second: ArrayLike, patients: Drawn, *, days: ArrayLike | None = None, jumped: ArrayLike = False
) -> Estimate:
    """Return the net change as a share of the call that shrinks: the class, or the rest."""
    net = net_change(first, second, patients, days=days, jumped=jumped)
    (one,) = by_head(first)
    groups = Patients(patients, one.shape[1])
    share = float(groups.mass @ one.mean(axis=0)) / groups.count
    if not 1e-9 < share < 1 - 1e-9:
        raise UndefinedError("The first scanner gives every case the same call.")

    def lost(change: float) -> float:
        return max(-change / share, change / (1 - share))

    def of(bounds: Bounds) -> Bounds:
        def interval(level: float) -> tuple[float, float]:
            lower, upper = bounds(level)
            nearest_zero = min(max(0, lower), upper)
            return lost(nearest_zero), max(lost(lower), lost(upper))

        return interval

    return replace(net, value=lost(net.value), interval=of(net.bounds), decisive_interval=of(net.fail_bounds))


def band_loss(
    first: ArrayLike, second: ArrayLike, patients: ArrayLike | None = None, *, days: ArrayLike | None = None
) -> Estimate:
    """Return the share of a band's patients who leave it. The bounds allow for how few routine patients it has."""
    if not np.any(first):
        raise UndefinedError("The first scanner puts no case in this band.")
    kept = positive_agreement(first, second, patients, days=days)
    lost, error = 1 - kept.value, 0.0
    if isinstance(patients, Drawn):
        (one,) = by_head(first)
        in_band = patients.population * patients.shares[np.unique(patients.strata[one[0] > 0])].sum()
        error = sqrt(max(lost * (1 - lost), 0) / in_band)

    def of(bounds: Bounds) -> Bounds:
        def interval(level: float) -> tuple[float, float]:
            above, below = (hypot(bound - kept.value, ndtri(level) * error) for bound in bounds(level))
            return lost - below, lost + above

        return interval

    return replace(kept, value=lost, interval=of(kept.bounds), decisive_interval=of(kept.fail_bounds))
