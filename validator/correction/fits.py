"""Fitting corrections of scores and of features.

Those of features are affine, so correcting each tile corrects the slide's mean in the same way.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import log_softmax

Floats = NDArray[np.float64]

CLIP = 1e-6
_RIDGE = 1e-3  # toward no change; it decides only where the scores are all 0 or 1
MAX_RANK = 64
MIN_AGREEMENT = 0.5
_PENALTIES = (np.inf, *np.logspace(2, -4, 13))  # in units of the mean variance; the first leaves only the shift


@dataclass(frozen=True)
class Recalibration:
    """softmax(slope * log p + intercept), which for two classes is a straight line between logits."""

    slope: float
    intercept: Floats  # (classes,)

    def log(self, probabilities: Floats) -> Floats:
        return log_softmax(self.slope * _log(probabilities) + self.intercept, axis=-1)

    def __call__(self, probabilities: Floats) -> Floats:
        return np.exp(self.log(probabilities))


@dataclass(frozen=True)
class HeadRecalibrations:
    heads: tuple[Recalibration, ...]

    def __call__(self, probabilities: Floats) -> Floats:
        """Correct (heads, ..., classes)."""
        return np.array([fit(own) for fit, own in zip(self.heads, probabilities, strict=True)])


def fit_recalibration(probabilities: Floats, wanted: Floats, weights: Floats) -> Recalibration:
    """Minimise the weighted cross-entropy against `wanted`. Both are (cases, classes)."""
    logs = _log(probabilities)

    def loss(change: Floats) -> tuple[float, Floats]:
        fitted = Recalibration(1 + change[0], change[1:]).log(probabilities)
        errors = weights[:, None] * (np.exp(fitted) - wanted)
        gradient = np.array([np.sum(errors * logs), *errors.sum(axis=0)])
        return -weights @ np.sum(wanted * fitted, axis=1) + _RIDGE * change @ change / 2, gradient + _RIDGE * change

    change = minimize(loss, np.zeros(1 + wanted.shape[1]), jac=True, method="L-BFGS-B", options={"ftol": 1e-12}).x
    return Recalibration(float(1 + change[0]), change[1:])


def _log(probabilities: Floats) -> Floats:
    return np.log(np.maximum(probabilities, CLIP))


@dataclass(frozen=True)
class FeatureMap:
    """x + shift + (x @ left) @ right. A mean shift has rank 0."""

    shift: Floats  # (width,)
    left: Floats  # (width, rank)
    right: Floats  # (rank, width)

    def __call__(self, features: Floats) -> Floats:
        return features + self.shift + (features @ self.left) @ self.right


def fit_mean_shift(features: Floats, wanted: Floats) -> FeatureMap:
    """Both are (patients, width)."""
    width = features.shape[1]
    return FeatureMap((wanted - features).mean(axis=0), np.zeros((width, 0)), np.zeros((0, width)))


def fit_linear_map(features: Floats, wanted: Floats) -> FeatureMap:
    """Fit what is left after the mean shift by ridge regression, so that the penalty pulls toward the identity.

    Only the principal axes along which the two scanners agree are used. Regression would otherwise flatten the axes
    that hold noise, and claim a gain from a scanner that has no systematic fault.
    """
    centre = features.mean(axis=0)
    scores, sizes, axes = _shared_axes(features - centre, wanted - wanted.mean(axis=0))
    if not len(sizes):
        return fit_mean_shift(features, wanted)
    shift = (wanted - features).mean(axis=0)
    errors = wanted - features - shift
    candidates = [sizes**2 / (sizes**2 + penalty * np.mean(sizes**2)) for penalty in _PENALTIES]
    kept = min(candidates, key=lambda shares: _leave_one_out_error(scores, shares, errors))
    right = (kept / sizes)[:, None] * (scores.T @ errors)
    return FeatureMap(shift - (centre @ axes.T) @ right, axes.T, right)


def _shared_axes(centred: Floats, wanted: Floats) -> tuple[Floats, Floats, Floats]:
    """Return the part of the singular value decomposition of `centred` whose scores `wanted` reproduces."""
    scores, sizes, axes = np.linalg.svd(centred, full_matrices=False)
    theirs = wanted @ axes.T
    agree = np.sum(scores * theirs, axis=0) > MIN_AGREEMENT * np.linalg.norm(theirs, axis=0)
    keep = np.flatnonzero(agree & (sizes > 1e-6 * sizes[0]))[:MAX_RANK]
    return scores[:, keep], sizes[keep], axes[keep]


def _leave_one_out_error(scores: Floats, shares: Floats, errors: Floats) -> float:
    leverage = 1 / len(scores) + scores**2 @ shares
    left = errors - (scores * shares) @ (scores.T @ errors)
    return float(np.sum((left / (1 - leverage)[:, None]) ** 2))
