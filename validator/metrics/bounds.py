"""Confidence bounds for shares, means and smooth statistics, with one observation per patient."""

from dataclasses import replace
from functools import lru_cache
from math import sqrt

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import betaincinv, ndtri, stdtrit

from validator.metrics.estimate import Estimate, unbounded, widest
from validator.metrics.patients import Floats, Patients, Resamples, by_head

_DEEPEST_TAIL = 0.99
_DIRICHLET_DRAWS = 2000
_FAIL_DAYS, _FAIL_LEVEL = 5, 0.975


def guarded(level: float) -> float:
    """Return the level at which an approximate bound is taken. At face value they were wrong up to 7% of the time."""
    return 1 - 0.6 * (1 - level)


def share_of(values: ArrayLike, patients: ArrayLike | None = None, *, days: ArrayLike | None = None) -> Estimate:
    """Return the mean over patients of values between 0 and 1, with Clopper–Pearson bounds."""
    (rows,) = by_head(values)
    groups = Patients(patients, rows.shape[1])
    if groups.drawn:
        found = stratified_share(rows.mean(axis=0), groups, np.ones(rows.shape[1], dtype=bool))
    else:
        found = clopper_pearson(float(groups.mean(rows.mean(axis=0)).mean()), groups.count)
    return across_days(found, groups.influences(rows.mean(axis=0)), days)


def mean_of(
    values: ArrayLike, patients: ArrayLike | None = None, *, seed: int = 0, days: ArrayLike | None = None
) -> Estimate:
    """Return the mean over patients, with bootstrap-t bounds."""
    (rows,) = by_head(values)
    groups = Patients(patients, rows.shape[1])
    if groups.drawn:
        found = bootstrap_t(*groups.mean_among(rows, np.ones(rows.shape, dtype=bool)), seed=seed)
    else:
        found = bootstrap_t(groups.mean(rows.mean(axis=0)), seed=seed)
    return across_days(found, groups.influences(rows.mean(axis=0)), days)


def across_days(found: Estimate, influences: Floats, days: ArrayLike | None, *, skewed: bool = False) -> Estimate:
    """Widen the bounds to those of a sample of days, since a day's scans share that day's state of the scanner.

    `influences` are what each case adds to the estimate's error, and `days` tell which were scanned together.
    Where the days' values are `skewed`, as those of a share of few cases are, the t bounds are guarded.
    """
    if days is None or len(np.unique(days)) < 2:
        return found
    sums = np.bincount(np.unique(days, return_inverse=True)[1], influences)
    error = sqrt(len(sums) * sums.var(ddof=1))
    to_pass = student_t(found.value, error, len(sums))
    # Few days have tails so long that the worst scanner would escape a fail, so those are cut short.
    to_fail = student_t(found.value, error, max(len(sums), _FAIL_DAYS))
    lower, upper = found.bounds()
    return replace(
        found,
        interval=widest(found.bounds, lambda level: to_pass.bounds(guarded(level) if skewed else level)),
        decisive_interval=widest(found.fail_bounds, lambda level: to_fail.bounds(min(level, _FAIL_LEVEL))),
        days_differ=error > (upper - lower) / 2,
    )


def stratified_share(values: Floats, groups: Patients, among: NDArray[np.bool_]) -> Estimate:
    """Return the population's share, in the strata of the cases `among`.

    The bounds give the patients of each stratum flat Dirichlet weights, and mix in one unseen patient at the bad
    extreme. For values of 0 and 1 in one stratum, that is Clopper–Pearson.
    """
    assert groups.drawn
    values, mass, strata = values[among], groups.mass[among], groups.drawn.strata[among]
    _, patient = np.unique(groups.index[among], return_inverse=True)
    order = np.lexsort([np.bincount(patient, key * mass).round(12) for key in (values, strata + 1)])
    luck = _exponentials(len(order) + 1)
    members = (strata == np.unique(strata)[:, None]) * mass / mass.sum()  # (strata, cases)
    by_patient = np.zeros((len(order), 2 * len(members)))
    np.add.at(by_patient, patient, np.vstack([members * values, members]).T)
    hits, totals = np.split(by_patient[order].T.astype(np.float32) @ luck[1:], 2)
    seen, unseen = members.sum(axis=1) @ (hits / totals), luck[0] / luck.sum(axis=0)
    below, above = Tail(-seen * (1 - unseen)), Tail(seen * (1 - unseen) + unseen)
    value = float(np.average(values, weights=mass))
    return Estimate(value, len(order), lambda level: (min(-below(level), value), max(above(level), value)))


@lru_cache(maxsize=8)
def _exponentials(patients: int) -> NDArray[np.float32]:
    """Return (patients, draws). Each patient's draws are spread evenly over the distribution, in a random order."""
    quantiles = -np.log((np.arange(_DIRICHLET_DRAWS, dtype=np.float32) + 0.5) / _DIRICHLET_DRAWS)
    return np.random.default_rng(0).permuted(np.tile(quantiles, (patients, 1)), axis=1)


def clopper_pearson(share: float, patients: float) -> Estimate:
    """Return exact binomial bounds. The count may be fractional, and so may the number of patients."""
    share = min(max(share, 0.0), 1.0)
    hits, misses = share * patients, (1 - share) * patients

    def interval(level: float) -> tuple[float, float]:
        lower = betaincinv(hits, misses + 1, 1 - level) if hits > 1e-9 else 0
        upper = betaincinv(hits + 1, misses, level) if misses > 1e-9 else 1
        return float(lower), float(upper)

    return Estimate(share, int(patients + 1e-9), interval)


def student_t(value: float, error: float, patients: int) -> Estimate:
    def interval(level: float) -> tuple[float, float]:
        margin = float(stdtrit(patients - 1, level)) * error
        return value - margin, value + margin

    return Estimate(value, patients, interval)


def jackknife(value: float, left_out: Floats) -> Estimate:
    """Return t bounds for a statistic, given its value with each patient left out in turn."""
    if len(left_out) < 3 or not np.isfinite(left_out).all():
        return unbounded(value, len(left_out))
    plain = student_t(value, sqrt((len(left_out) - 1) * left_out.var()), len(left_out))
    return Estimate(value, len(left_out), lambda level: plain.bounds(guarded(level)))


def bootstrap_t(values: Floats, weights: Floats | None = None, *, seed: int = 0) -> Estimate:
    """Return a weighted mean of one value per patient, with the wider of the bootstrap-t and the t bound on each side.

    The weights add up to the number of patients that the mean rests on.
    """
    weights = np.ones(len(values)) if weights is None else weights
    patients = int(weights.sum() + 1e-9)
    shares = weights / weights.sum()
    mean = float(shares @ values)
    effective = 1 / (shares @ shares)
    if effective < 2.999:
        return unbounded(mean, patients)
    error = sqrt(np.sum((shares * (values - mean)) ** 2))
    if error < 1e-14:
        return Estimate(mean, patients, lambda level: (mean, mean))

    scaled = shares * (values - mean) / error
    columns = np.stack([shares, scaled, shares**2, shares * scaled, scaled**2])
    total, first, square, cross, second = Resamples(seed, values, weights).sums(columns)
    shift = first / np.maximum(total, 1e-12)
    # A draw that misses the few values that differ has no spread at all, and would give an infinite bound.
    variance = np.maximum(second - 2 * shift * cross + shift**2 * square, 1 / 16)
    pivots = first / np.sqrt(variance)
    above, below = Tail(-pivots), Tail(pivots)

    def interval(level: float) -> tuple[float, float]:
        level = guarded(level)
        plain = float(stdtrit(effective - 1, level)) * sqrt(effective / (effective - 1))
        return mean - error * max(plain, below(level)), mean + error * max(plain, above(level))

    return Estimate(mean, patients, interval)


class Tail:
    """Upper quantiles of bootstrap draws. Past the 99th percentile too few are left, and the tail is extended."""

    def __init__(self, draws: Floats) -> None:
        self._sorted = np.sort(draws)

    def __call__(self, level: float) -> float:
        if level <= _DEEPEST_TAIL:
            return float(self._sorted[min(int(level * (len(self._sorted) + 1)), len(self._sorted) - 1)])
        middle = self(0.5)
        return middle + (self(_DEEPEST_TAIL) - middle) * float(ndtri(level) / ndtri(_DEEPEST_TAIL))
