"""LOWESS of one scanner's scores on another's: local lines, tricube weights, span 2/3 and no robustness passes."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from validator.metrics.estimate import UndefinedError
from validator.metrics.patients import RESAMPLES, Floats, Patients, Resamples, by_head

SPAN = 2 / 3
_LEAST_VARIANCE = 1e-12
_FEWEST_PATIENTS = 10


def lowess(x: ArrayLike, y: ArrayLike, at: ArrayLike | None = None, weights: ArrayLike | None = None) -> Floats:
    """Return the curve at `at`, or at `x`. A weight of 2 is the same as giving a point twice."""
    (xs,), (ys,) = by_head(x, y)
    points = xs if at is None else np.asarray(at, dtype=np.float64)
    counts = np.ones(len(xs)) if weights is None else np.asarray(weights, dtype=np.float64)
    return Lines(xs, ys, counts, points).heights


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


class Lines:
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
        lines = Lines(x, y - x, groups.weights, at)
        diagonal = np.where((at >= x.min()) & (at <= x.max()), at, np.nan)
        curves.append(diagonal + lines.heights)
        draws.append(diagonal[:, None] + lines.refitted(groups, resamples, max(RESAMPLES // len(one), 100)))
    curve = np.nanmean(curves, axis=0)
    lower, upper = np.nanquantile(np.hstack(draws), [0.025, 0.975], axis=1)
    return Band(at, *np.clip([curve, np.minimum(lower, curve), np.maximum(upper, curve)], 0, 1))
