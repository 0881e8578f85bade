"""Two scanners' readings of one quantity, compared as a laboratory compares two methods.

Values are (cases,) or (1, cases), in the quantity's unit. With `relative`, a difference is a percentage of the first
scanner's value.
"""

from dataclasses import dataclass, replace
from functools import partial
from math import sqrt

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit

from validator.metrics.bounds import Tail, across_days, guarded, jackknife, mean_of, student_t
from validator.metrics.estimate import Estimate, UndefinedError, furthest, unbounded, widest
from validator.metrics.patients import Floats, Patients, Resamples, by_head

WIDTH = 1.96  # standard deviations, within which 95% of normal differences lie
_FEWEST = 5
_LEAST_KURTOSIS = 6  # a sample seldom shows how heavy its tails are, so none is trusted to have lighter ones
_MOST_FOR_MEDIANS = 2000
_NEAREST, _FEWEST_NEAR = 20, 10  # patients, for the bias at a cut-off
_ALWAYS_NEAR, _NEVER_NEAR = 0.5, 3  # times the limit on that bias


def differences(first: ArrayLike, second: ArrayLike, *, relative: bool = False) -> Floats:
    """Return second − first, or log(second / first)."""
    one, other = _values(first, second)
    if relative and (min(one.min(), other.min()) <= 0):
        raise UndefinedError("A value is zero or below, so the differences cannot be relative.")
    return np.log(other / one) if relative else other - one


def as_stated(difference: float, *, relative: bool) -> float:
    """Turn one of `differences` into the unit of the limits."""
    return 100 * float(np.expm1(min(difference, 700))) if relative else difference


def mean_difference(
    first: ArrayLike,
    second: ArrayLike,
    patients: ArrayLike | None = None,
    *,
    relative: bool = False,
    seed: int = 0,
    days: ArrayLike | None = None,
) -> Estimate:
    """Return the mean of second − first, with bootstrap-t bounds."""
    found = mean_of(differences(first, second, relative=relative), patients, seed=seed, days=days)
    return found.mapped(partial(as_stated, relative=relative))


def limits_of_agreement(
    first: ArrayLike,
    second: ArrayLike,
    patients: ArrayLike | None = None,
    *,
    relative: bool = False,
    seed: int = 0,
    days: ArrayLike | None = None,
) -> Estimate:
    """Return the further of the two limits, mean ± 1.96 sd. Its bounds are the outer bounds of both."""
    limits = both_limits(first, second, patients, relative=relative, seed=seed, days=days)
    return furthest({"lower limit": lambda: limits[0], "upper limit": lambda: limits[1]})


def both_limits(
    first: ArrayLike,
    second: ArrayLike,
    patients: ArrayLike | None = None,
    *,
    relative: bool = False,
    seed: int = 0,
    days: ArrayLike | None = None,
) -> tuple[Estimate, Estimate]:
    """Return the lower and the upper limit of agreement, which are those of single scans and not of patients' means."""
    moved = differences(first, second, relative=relative)
    groups, stated = Patients(patients, len(moved)), partial(as_stated, relative=relative)
    below, above = _upper_limit(-moved, groups, seed), _upper_limit(moved, groups, seed)

    def mirrored(level: float) -> tuple[float, float]:
        lower, upper = below.bounds(level)
        return -upper, -lower

    squares = (moved - groups.mass @ moved / groups.count) ** 2
    by_spread = WIDTH * squares / (2 * sqrt(groups.mass @ squares / groups.count) or 1)
    lower = across_days(
        replace(below, value=-below.value, interval=mirrored), groups.influences(moved - by_spread), days
    )
    return lower.mapped(stated), across_days(above, groups.influences(moved + by_spread), days).mapped(stated)


def _upper_limit(moved: Floats, groups: Patients, seed: int) -> Estimate:
    """Each bound is the wider of the bootstrap-t and of a t bound that allows for heavy tails."""
    shares = groups.sum(groups.mass) / groups.count
    effective, mean = 1 / (shares @ shares), float(groups.mass @ moved) / groups.count
    if effective < 1.999:
        raise UndefinedError("There are too few patients for a standard deviation.")
    spread = sqrt(groups.mass @ (moved - mean) ** 2 / groups.count)
    width = WIDTH * sqrt(effective / (effective - 1))
    value = mean + width * spread
    if effective < _FEWEST:
        return unbounded(value, groups.count)
    if spread <= 1e-12 * max(abs(mean), 1):
        return Estimate(value, groups.count, lambda level: (value, value))

    scaled, mass = (moved - mean) / spread, np.maximum(groups.sum(groups.mass), 1e-300)
    powers = np.stack([np.ones(groups.count), *(groups.sum(groups.mass * scaled**k) / mass for k in (1, 2))])
    columns = np.vstack([shares * powers, (shares**2 * powers[:, None] * powers).reshape(9, -1)])
    sums = np.column_stack([columns.sum(axis=1), Resamples(seed, powers[1], powers[2], shares).sums(columns)])
    # The sample itself, and then each draw: its limit, and that limit's standard error by the delta method.
    total = np.maximum(sums[0], 1e-12)
    centre, square = sums[1:3] / total
    deviation = np.sqrt(np.maximum(square - centre**2, 1 / 100))
    by_mean, by_square = 1 - width * centre / deviation, width / 2 / deviation
    slopes = np.stack([-by_mean * centre - by_square * square, by_mean, by_square]) / total
    variances = np.einsum("id,ijd,jd->d", slopes, sums[3:].reshape(3, 3, -1), slopes)
    errors = np.sqrt(np.maximum(variances, deviation**2 / effective))
    pivots = (centre + width * deviation - width)[1:] / errors[1:]
    outward, inward = Tail(-pivots), Tail(pivots)
    heavy = sqrt((1 + width**2 * (_LEAST_KURTOSIS - 1) / 4) / effective)

    def interval(level: float) -> tuple[float, float]:
        level = guarded(level)
        plain = float(stdtrit(effective - 1, level))
        lower, upper = errors[0] * max(plain, inward(level)), max(errors[0] * max(plain, outward(level)), plain * heavy)
        return value - spread * float(lower), value + spread * float(upper)

    return Estimate(value, groups.count, interval)


@dataclass(frozen=True)
class Line:
    """second = intercept + slope × first. The first entry of each is the fit, and the rest leave out one patient."""

    intercepts: Floats
    slopes: Floats

    def bias_at(self, value: float, *, relative: bool = False) -> Floats:
        return (self.intercepts + (self.slopes - 1) * value) * (100 / value if relative else 1)


def deming(first: ArrayLike, second: ArrayLike, patients: ArrayLike | None = None) -> Line:
    """Return Deming's regression for equal error variances, which is the main axis of the points."""
    one, other = _values(first, second)
    groups = Patients(patients, len(one))
    x, y = one - one.mean(), other - other.mean()
    own = groups.mean(np.stack([x, y, x * x, y * y, x * y]))
    whole = own.sum(axis=1, keepdims=True)
    mean_x, mean_y, xx, yy, xy = np.hstack([whole / groups.count, (whole - own) / max(groups.count - 1, 1)])
    xx, yy, xy = xx - mean_x**2, yy - mean_y**2, xy - mean_x * mean_y
    if groups.count < 3 or xx[0] <= 1e-12 * (yy[0] + one.mean() ** 2):
        raise UndefinedError("The first scanner's values do not vary enough to fit a line.")
    slopes = np.tan(np.arctan2(2 * xy, xx - yy) / 2)
    return Line(other.mean() + mean_y - slopes * (one.mean() + mean_x), slopes)


def jackknife_error(fits: Floats) -> float:
    """Return the standard error of the first of a `Line`'s entries."""
    return sqrt((len(fits) - 2) * fits[1:].var())


def deming_slope(first: ArrayLike, second: ArrayLike, patients: ArrayLike | None = None) -> Estimate:
    """Return the slope of Deming's regression, with jackknife bounds."""
    return _jackknifed(deming(first, second, patients).slopes)


def deming_intercept(first: ArrayLike, second: ArrayLike, patients: ArrayLike | None = None) -> Estimate:
    """Return the intercept of Deming's regression, with jackknife bounds."""
    return _jackknifed(deming(first, second, patients).intercepts)


def cutoff_bias(
    first: ArrayLike,
    second: ArrayLike,
    patients: ArrayLike | None = None,
    *,
    cutoff: float,
    relative: bool = False,
    limit: float | None = None,
    drawn_at: ArrayLike | None = None,
    days: ArrayLike | None = None,
) -> Estimate:
    """Return the difference at the cut-off, from a line through the patients nearest to it, with HC3 bounds.

    A case lies at the value by which it was drawn, or else at the first scanner's. `limit` is that on this bias.
    """
    moved = differences(first, second, relative=relative)
    offsets = (np.ravel(first if drawn_at is None else drawn_at) - cutoff) * (100 / cutoff if relative else 1)
    ids = np.arange(len(moved)) if patients is None else np.asarray(patients)
    near = _near(np.abs(offsets), ids, limit)
    if (count := len(np.unique(ids[near]))) < _FEWEST_NEAR:
        raise UndefinedError(f"The cut-off of {cutoff:g} has {count} of the {_FEWEST_NEAR} patients it needs near it.")

    groups = Patients(ids[near], near.sum())
    x, y = groups.mean(offsets[near]), groups.mean(moved[near])
    design = np.stack([np.ones_like(x), x], axis=1) if np.ptp(x) > 1e-9 else np.ones((count, 1))
    pulls = np.linalg.pinv(design)
    line, leverage = pulls @ y, np.minimum((design * pulls.T).sum(axis=1), 0.9)
    influences = pulls[0] * (y - design @ line) / (1 - leverage)
    plain = student_t(float(line[0]), float(np.linalg.norm(influences)), count - 1)
    found = Estimate(plain.value, count, lambda level: plain.bounds(guarded(level)))
    if limit is not None and np.ptp(x) > 1e-9:
        width = min(limit, np.abs(x).max() / 2)
        around = np.abs(offsets) <= _NEVER_NEAR * limit + 1e-9
        dip = _with_a_dip(offsets[around] / width, moved[around], Patients(ids[around], around.sum()))
        found = replace(found, interval=widest(found.bounds, dip.bounds), decisive_interval=found.bounds)
    found = across_days(
        found, influences[groups.index] * groups.weights, None if days is None else np.asarray(days)[near]
    )
    return found.mapped(partial(as_stated, relative=relative))


def _with_a_dip(offsets: Floats, moved: Floats, groups: Patients) -> Estimate:
    """A line flattens a dip that is narrower than its patients lie, so a pass must hold for a line with one too.

    The dip is a bell curve, and `offsets` are in its standard deviations.
    """
    design = groups.mean(np.stack([np.ones_like(offsets), offsets, 1 - np.exp(-(offsets**2) / 2)])).T
    pulls, y = np.linalg.pinv(design), groups.mean(moved)
    spread = np.linalg.norm(y - design @ pulls @ y) / sqrt(groups.count - 3)
    return student_t(float(pulls[0] @ y), float(spread * np.linalg.norm(pulls[0])), groups.count - 2)


def _near(distances: Floats, ids: np.ndarray, limit: float | None) -> np.ndarray:
    """Tell which cases are those of the nearest patients. A larger study has more, and none lies far away."""
    order = np.argsort(distances)
    by_patient = np.sort(distances[order][np.unique(ids[order], return_index=True)[1]])
    reach = by_patient[:_NEAREST][-1]
    if limit is not None:
        reach = np.clip(reach, _ALWAYS_NEAR * limit, _NEVER_NEAR * limit)
    return np.asarray(distances <= reach + 1e-9)


def _jackknifed(fits: Floats) -> Estimate:
    return jackknife(float(fits[0]), fits[1:])


def passing_bablok(first: ArrayLike, second: ArrayLike) -> tuple[float, float]:
    """Return the intercept and the slope: the median slope between any two cases, shifted by those below −1.

    Of more than 2,000 cases it takes 2,000, evenly spaced in the order of their values.
    """
    one, other = _values(first, second)
    kept = np.lexsort((other, one))[np.unique(np.linspace(0, len(one) - 1, _MOST_FOR_MEDIANS).round().astype(int))]
    left, right = (kept[side] for side in np.triu_indices(len(kept), 1))
    across, up = one[right] - one[left], other[right] - other[left]
    if np.sign(across * up).sum() <= 0:
        raise UndefinedError("The values do not rise together.")
    telling = ~np.isclose(up, -across, rtol=1e-9, atol=0)
    with np.errstate(divide="ignore"):
        slopes = np.sort(up[telling] / across[telling])
    middle = np.array([len(slopes) - 1, len(slopes)]) // 2 + np.count_nonzero(slopes < -1)
    if not len(slopes) or middle[1] >= len(slopes) or not np.isfinite(slope := float(slopes[middle].mean())):
        raise UndefinedError("The values do not rise together.")
    return float(np.median(other - slope * one)), slope


def _values(first: ArrayLike, second: ArrayLike) -> tuple[Floats, Floats]:
    one, other = by_head(first, second)
    if len(one) != 1:
        raise ValueError(f"need the values of one head, got {len(one)}")
    if not one.size:
        raise UndefinedError("There are no cases.")
    return one[0], other[0]
