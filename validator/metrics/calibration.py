"""Whether probabilities match the labels. Scores are (cases,) or (heads, cases), and labels are 0 or 1."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import expit

from validator.metrics.bias import clipped_logits
from validator.metrics.bounds import Tail, bootstrap_t, mean_of
from validator.metrics.estimate import Estimate, UndefinedError
from validator.metrics.patients import Floats, Patients, Resamples, by_head

BINS = 10


def _prepared(scores: ArrayLike, labels: ArrayLike, patients: ArrayLike | None) -> tuple[Floats, Floats, Patients]:
    (heads,) = by_head(scores)
    truth = np.asarray(labels, dtype=np.float64)
    if truth.shape != heads.shape[1:] or not np.isin(truth, (0, 1)).all():
        raise ValueError(f"need a label of 0 or 1 for each of {heads.shape[1]} cases")
    return heads, truth, Patients(patients, len(truth))


def _bins(scores: Floats) -> NDArray[np.intp]:
    return np.minimum(scores * BINS + 1e-9, BINS - 1).astype(np.intp)


def brier(scores: ArrayLike, labels: ArrayLike, patients: ArrayLike | None = None, *, seed: int = 0) -> Estimate:
    """Return the mean of (score − label)², with bootstrap-t bounds."""
    heads, truth, groups = _prepared(scores, labels, patients)
    return mean_of(np.square(heads - truth), groups.index, seed=seed)


def ece(scores: ArrayLike, labels: ArrayLike, patients: ArrayLike | None = None, *, seed: int = 0) -> Estimate:
    """Return the expected calibration error: the mean gap between score and outcome in ten bins of equal width.

    Noise inflates it, so each bound allows for the whole error that resampling finds in the bins.
    """
    heads, truth, groups = _prepared(scores, labels, patients)
    members = _bins(heads)[:, None] == np.arange(BINS)[:, None]
    gaps = groups.mean(members * (heads - truth)[:, None]).reshape(-1, groups.count) / groups.count
    totals = gaps.sum(axis=1, keepdims=True)
    drawn = Resamples(seed, groups.mean(heads.mean(axis=0)), groups.mean(truth)).sums(gaps)
    value, stray = float(np.abs(totals).sum() / len(heads)), Tail(np.abs(drawn - totals).sum(axis=0) / len(heads))
    return Estimate(value, groups.count, lambda level: (max(value - stray(level), 0), min(value + stray(level), 1)))


def calibration_slope(
    scores: ArrayLike, labels: ArrayLike, patients: ArrayLike | None = None, *, seed: int = 0
) -> Estimate:
    """Return the slope of a logistic regression of the labels on the logits. Below 1, scores are too extreme."""
    return _coefficient(scores, labels, patients, seed, slope=True)


def calibration_intercept(
    scores: ArrayLike, labels: ArrayLike, patients: ArrayLike | None = None, *, seed: int = 0
) -> Estimate:
    """Return the shift of all logits that fits the labels best, the slope held at 1. Below 0, scores are too high."""
    return _coefficient(scores, labels, patients, seed, slope=False)


def _coefficient(scores: ArrayLike, labels: ArrayLike, patients: ArrayLike | None, seed: int, slope: bool) -> Estimate:
    heads, truth, groups = _prepared(scores, labels, patients)
    if truth.all() or not truth.any():
        raise UndefinedError("A class has no labelled case.")
    values = []
    for logits in clipped_logits(heads):
        negative, positive = logits[truth == 0], logits[truth == 1]
        if slope and (negative.max() <= positive.min() or positive.max() <= negative.min()):
            raise UndefinedError("The scores of the classes do not overlap, so no slope fits them.")
        design = np.stack([np.ones_like(logits), logits][: 1 + slope], axis=1)
        fitted, influence = _logistic_fit(design, 0 * logits if slope else logits, truth, groups.weights)
        values.append(fitted[-1] + groups.count * groups.sum(influence[-1]))
    return bootstrap_t(np.mean(values, axis=0), seed=seed)


def _logistic_fit(design: Floats, offset: Floats, truth: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Return the coefficients by Newton's method, and each case's influence on them."""
    coefficients = np.zeros(design.shape[1])
    for _ in range(200):
        fitted = expit(design @ coefficients + offset)
        information = design.T * (weights * fitted * (1 - fitted)) @ design
        influence = np.linalg.pinv(information, hermitian=True) @ (design.T * (weights * (truth - fitted)))
        step = influence.sum(axis=1)
        moved = np.abs(design @ step).max()
        if moved < 1e-8:
            return coefficients, influence
        # A full step from far away overshoots into a region where the likelihood is flat.
        coefficients += step * min(1, (1 + np.abs(design @ coefficients).max() / 2) / moved)
    raise UndefinedError("The logistic regression does not converge.")


@dataclass(frozen=True)
class ReliabilityBins:
    predicted: Floats
    observed: Floats
    counts: NDArray[np.intp]


def reliability(scores: ArrayLike, labels: ArrayLike) -> ReliabilityBins:
    """Return the heads' mean score, the share of positive labels and the number of cases in each occupied bin."""
    heads, truth, _ = _prepared(scores, labels, None)
    mean = heads.mean(axis=0)
    _, bins, counts = np.unique(_bins(mean), return_inverse=True, return_counts=True)
    return ReliabilityBins(np.bincount(bins, mean) / counts, np.bincount(bins, truth) / counts, counts)
