"""The LOWESS curve of the second scanner's scores on the first's, and how far it lies from the diagonal.

The curve is of local lines, with tricube weights, a span of 2/3 and no robustness passes.

Noise inflates a distance, so a bootstrap percentile is no lower bound. These lower bounds subtract how far a resampled
curve strays from the fitted one, which holds whatever the true curve is. A resample moves the curve through each
patient's influence on it, so a thousand of them cost one matrix product.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit

from validator.metrics.bias import clipped_logits
from validator.metrics.bounds import Tail, across_days, bootstrap_t, guarded
from validator.metrics.estimate import Estimate, UndefinedError
from validator.metrics.patients import RESAMPLES, Floats, Patients, Resamples, by_head

SPAN = 2 / 3
_LEAST_VARIANCE = 1e-12
_FEWEST_PATIENTS = 10

_FITTED_POINTS = 128  # with more distinct scores than this, the curve is interpolated between that many
_RESAMPLED_POINTS = 24
_WINDOWS = 3  # about as many parts of the curve vary independently


def lowess(x: ArrayLike, y: ArrayLike, at: ArrayLike | None = None, weights: ArrayLike | None = None) -> Floats:
    """Return the curve at `at`, or at `x`. A weight of 2 is the same as giving a point twice."""
    (xs,), (ys,) = by_head(x, y)
    points = xs if at is None else np.asarray(at, dtype=np.float64)
    counts = np.ones(len(xs)) if weights is None else np.asarray(weights, dtype=np.float64)
    return LocalLines(xs, ys, counts, points).heights


def _kernel(x: Floats, weights: Floats, at: Floats) -> Floats:
    """Return the weight of each case at each point, as (points, cases) with rows that add up to 1."""
    order = np.argsort(x)
    ordered, reached = x[order], np.cumsum(weights[order])
    needed = min(max(np.floor(SPAN * reached[-1] + 1e-9), 2), reached[-1])
    ends = np.searchsorted(reached, reached - weights[order] + needed - 1e-9)
    left, right = ordered[ends < len(x)], ordered[ends[ends < len(x)]]  # every window that holds enough
    after = np.minimum(np.searchsorted((left + right) / 2, at), len(left) - 1)
    radius = np.minimum(*(np.maximum(at - left[i], right[i] - at) for i in (after, np.maximum(after - 1, 0))))
    kernel = np.minimum(np.abs(x - at[:, None]) / (radius[:, None] * (1 + 1e-9) + 1e-300), 1)
    kernel = 1 - kernel * kernel * kernel
    kernel *= kernel * kernel * weights
    return kernel / kernel.sum(axis=1, keepdims=True)


class LocalLines:
    """The weighted line through the cases around each of the points `at`."""

    def __init__(self, x: Floats, y: Floats, weights: Floats, at: Floats) -> None:
        self.y, self.kernel = y, _kernel(x, weights, at)
        centres = self.kernel @ x
        self.offsets, self.reach = x - centres[:, None], at - centres
        leaning = self.kernel * self.offsets
        self.variances = np.maximum(np.einsum("ij,ij->i", leaning, self.offsets), _LEAST_VARIANCE)
        self.means, self.slopes = self.kernel @ y, leaning @ y / self.variances
        self.heights = self.means + self.slopes * self.reach

    def pull(self) -> Floats:
        """Return how much each height moves with each case's y, as (points, cases)."""
        return self.kernel * (1 + (self.reach / self.variances)[:, None] * self.offsets)

    def influence(self) -> Floats:
        """Return how much each height moves per extra copy of each case, as (points, cases)."""
        return self.pull() * (self.y - self.means[:, None] - self.slopes[:, None] * self.offsets)

    def refitted(self, groups: Patients, resamples: Resamples, draws: int) -> Floats:
        """Return the heights for draws of patients, as (points, draws). Each point keeps its window."""
        scaled = self.offsets / np.sqrt(self.variances)[:, None]
        terms = (1, scaled, scaled * scaled, self.y, scaled * self.y)
        total, *sums = (resamples.sums(groups.sum(self.kernel * term), draws) for term in terms)
        x, xx, y, xy = sums / np.where(total > 1e-20, total, np.nan)
        slopes = (xy - x * y) / np.maximum(xx - x * x, 1e-3)
        return y + slopes * ((self.reach / np.sqrt(self.variances))[:, None] - x)


def spread_among(x: Floats, most: int) -> Floats:
    """Return at most `most` of the distinct values of `x`, spread both by rank and by value."""
    distinct = np.unique(x)
    if len(distinct) <= most:
        return distinct
    by_rank = np.linspace(0, len(distinct) - 1, most // 2).round().astype(int)
    by_value = np.searchsorted(distinct, np.linspace(distinct[0], distinct[-1], most // 2))
    return distinct[np.union1d(by_rank, by_value)]


def paired_scores(
    first: ArrayLike, second: ArrayLike, patients: ArrayLike | None, seed: int
) -> tuple[Floats, Floats, Patients, Resamples]:
    one, other = by_head(first, second)
    groups = Patients(patients, one.shape[1])
    if groups.count < _FEWEST_PATIENTS:
        raise UndefinedError(f"A curve needs at least {_FEWEST_PATIENTS} patients.")
    return one, other, groups, Resamples(seed, groups.mean(one.mean(axis=0)), groups.mean(other.mean(axis=0)))


@dataclass(frozen=True)
class Band:
    x: Floats
    y: Floats
    lower: Floats
    upper: Floats


def lowess_band(
    first: ArrayLike, second: ArrayLike, patients: ArrayLike | None = None, *, points: int = 60, seed: int = 0
) -> Band:
    """Return the heads' mean curve with the central 95% of their pooled bootstrap curves, where there are cases."""
    one, other, groups, resamples = paired_scores(first, second, patients, seed)
    at = spread_among(one.ravel(), points)
    curves, draws = [], []
    for x, y in zip(one, other, strict=True):
        lines = LocalLines(x, y - x, groups.weights, at)
        diagonal = np.where((at >= x.min()) & (at <= x.max()), at, np.nan)
        curves.append(diagonal + lines.heights)
        draws.append(diagonal[:, None] + lines.refitted(groups, resamples, max(RESAMPLES // len(one), 100)))
    curve = np.nanmean(curves, axis=0)
    lower, upper = np.nanquantile(np.hstack(draws), [0.025, 0.975], axis=1)
    return Band(at, *np.clip([curve, np.minimum(lower, curve), np.maximum(upper, curve)], 0, 1))


def lowess_mean_deviation(
    first: ArrayLike,
    second: ArrayLike,
    patients: ArrayLike | None = None,
    *,
    seed: int = 0,
    days: ArrayLike | None = None,
) -> Estimate:
    """Return the curve's mean distance from the diagonal, over the cases.

    The upper bound is the wider of the bootstrap percentile and of the bootstrap-t on the patients' influence.
    """
    one, other, groups, resamples = paired_scores(first, second, patients, seed)
    heads = [_mean_of_head(x, y - x, groups, resamples) for x, y in zip(one, other, strict=True)]
    contributions, draws, strays, influences = (np.mean(part, axis=0) for part in zip(*heads, strict=True))
    linear, percentile, stray = bootstrap_t(contributions, seed=seed), Tail(draws), Tail(strays)

    def interval(level: float) -> tuple[float, float]:
        lower, upper = linear.bounds(level)
        return max(min(lower, linear.value - stray(guarded(level))), 0), max(upper, percentile(guarded(level)))

    return across_days(Estimate(linear.value, groups.count, interval), influences, days)


def _distances(x: Floats, moved: Floats, groups: Patients) -> Floats:
    points = spread_among(x, _FITTED_POINTS)
    return np.abs(np.interp(x, points, LocalLines(x, moved, groups.mass, points).heights))


def _mean_of_head(x: Floats, moved: Floats, groups: Patients, resamples: Resamples) -> tuple[Floats, ...]:
    """Return a value per patient that averages to the deviation, its resamples, their strays, and cases' influences."""
    own = groups.sum(_distances(x, moved, groups) * groups.mass)
    points = spread_among(x, _RESAMPLED_POINTS)
    lines = LocalLines(x, moved, groups.mass, points)
    nearest = np.searchsorted((points[1:] + points[:-1]) / 2, x)
    mass = np.bincount(nearest, groups.mass, len(points)) / groups.count
    on_heights = lines.influence()
    sums = resamples.sums(np.vstack([own / groups.count, groups.sum(on_heights)]))
    over_drawn_cases, errors = sums[0], sums[1:]
    influences = (mass * np.sign(lines.heights)) @ on_heights
    through_curve = groups.count * groups.sum(influences)
    return (
        own + through_curve - through_curve.mean(),
        over_drawn_cases + mass @ np.abs(lines.heights[:, None] + errors) - mass @ np.abs(lines.heights),
        over_drawn_cases - own.mean() + mass @ np.abs(errors),
        influences,
    )


def lowess_max_deviation(
    first: ArrayLike, second: ArrayLike, patients: ArrayLike | None = None, *, seed: int = 0
) -> Estimate:
    """Return the curve's largest distance from the diagonal, over the cases, with the bounds of a simultaneous band.

    Where cases are sparse the curve runs through them, and resampling finds no error. So the band is at least as wide
    as the noise of all the logits implies, at the cases and in the gaps between them.
    """
    one, other, groups, resamples = paired_scores(first, second, patients, seed)
    heads = [_largest_of_head(x, y, groups, resamples) for x, y in zip(one, other, strict=True)]
    largest, strays, error = (np.mean(part, axis=0) for part in zip(*heads, strict=True))
    stray = Tail(strays)

    def interval(level: float) -> tuple[float, float]:
        margin = max(stray(guarded(level)), float(error * stdtrit(groups.count - 1, 1 - (1 - level) / _WINDOWS)))
        return max(float(largest) - margin, 0), min(float(largest) + margin, 1)

    return Estimate(float(largest), groups.count, interval)


def _largest_of_head(x: Floats, y: Floats, groups: Patients, resamples: Resamples) -> tuple[float, Floats, float]:
    points = np.union1d(spread_among(x, _RESAMPLED_POINTS), np.linspace(x.min(), x.max(), 9))
    lines = LocalLines(x, y - x, groups.mass, points)
    noise = np.diff(clipped_logits(np.stack([x, y])), axis=0).std() * (x + y) / 2 * (1 - (x + y) / 2)
    errors = np.linalg.norm(groups.sum(lines.pull() * noise), axis=1)
    strays = np.abs(resamples.sums(groups.sum(lines.influence()))).max(axis=0)
    return float(_distances(x, y - x, groups).max()), strays, float(errors.max())
