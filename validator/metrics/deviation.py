"""How far the LOWESS curve of the second scanner's scores on the first's lies from the diagonal.

Noise inflates a distance, so a bootstrap percentile is no lower bound. These lower bounds subtract how far a resampled
curve strays from the fitted one, which holds whatever the true curve is. A resample moves the curve through each
patient's influence on it, so a thousand of them cost one matrix product.
"""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit

from validator.metrics.bias import clipped_logits
from validator.metrics.bounds import Tail, bootstrap_t, guarded
from validator.metrics.estimate import Estimate
from validator.metrics.patients import Floats, Patients, Resamples
from validator.metrics.smoothing import Lines, paired_scores, spread_among

_FITTED_POINTS = 128  # with more distinct scores than this, the curve is interpolated between that many
_RESAMPLED_POINTS = 24
_WINDOWS = 3  # about as many parts of the curve vary independently


def lowess_mean_deviation(
    first: ArrayLike, second: ArrayLike, patients: ArrayLike | None = None, *, seed: int = 0
) -> Estimate:
    """Return the curve's mean distance from the diagonal, over the cases.

    The upper bound is the wider of the bootstrap percentile and of the bootstrap-t on the patients' influence.
    """
    one, other, groups, resamples = paired_scores(first, second, patients, seed)
    heads = [_mean_of_head(x, y - x, groups, resamples) for x, y in zip(one, other, strict=True)]
    contributions, draws, strays = (np.mean(part, axis=0) for part in zip(*heads, strict=True))
    linear, percentile, stray = bootstrap_t(contributions, seed=seed), Tail(draws), Tail(strays)

    def interval(level: float) -> tuple[float, float]:
        lower, upper = linear.bounds(level)
        return max(min(lower, linear.value - stray(guarded(level))), 0), max(upper, percentile(guarded(level)))

    return Estimate(linear.value, groups.count, interval)


def _distances(x: Floats, moved: Floats, groups: Patients) -> Floats:
    points = spread_among(x, _FITTED_POINTS)
    return np.abs(np.interp(x, points, Lines(x, moved, groups.weights, points).heights))


def _mean_of_head(x: Floats, moved: Floats, groups: Patients, resamples: Resamples) -> tuple[Floats, Floats, Floats]:
    """Return one value per patient that averages to the deviation, its resamples, and how far each resample strays."""
    own = groups.mean(_distances(x, moved, groups))
    points = spread_among(x, _RESAMPLED_POINTS)
    lines = Lines(x, moved, groups.weights, points)
    nearest = np.searchsorted((points[1:] + points[:-1]) / 2, x)
    mass = np.bincount(nearest, groups.weights, len(points)) / groups.count
    influence = groups.sum(lines.influence())
    sums = resamples.sums(np.vstack([own / groups.count, influence]))
    over_drawn_cases, errors = sums[0], sums[1:]
    through_curve = groups.count * (mass * np.sign(lines.heights)) @ influence
    return (
        own + through_curve - through_curve.mean(),
        over_drawn_cases + mass @ np.abs(lines.heights[:, None] + errors) - mass @ np.abs(lines.heights),
        over_drawn_cases - own.mean() + mass @ np.abs(errors),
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
    lines = Lines(x, y - x, groups.weights, points)
    noise = np.diff(clipped_logits(np.stack([x, y])), axis=0).std() * (x + y) / 2 * (1 - (x + y) / 2)
    errors = np.linalg.norm(groups.sum(lines.pull() * noise), axis=1)
    strays = np.abs(resamples.sums(groups.sum(lines.influence()))).max(axis=0)
    return float(_distances(x, y - x, groups).max()), strays, float(errors.max())
