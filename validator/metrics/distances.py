"""How far embeddings move between scanners, and whether the cases keep their distances from each other.

Embeddings are (cases, width), with the same case in the same row on each scanner. Distance is 1 − cosine similarity.
Two slides of one patient are never compared with each other, and each patient has the same weight.
"""

from collections.abc import Iterator
from math import sqrt

import numpy as np
from numpy.typing import ArrayLike

from validator.metrics.bounds import jackknife, student_t
from validator.metrics.estimate import Estimate, UndefinedError, unbounded
from validator.metrics.patients import Floats, Patients

ROUNDING = 1e-13  # distances that differ by less are equal
_BLOCK_CELLS = 2**21


def unit_rows(*embeddings: ArrayLike) -> list[Floats]:
    arrays = [np.asarray(array, dtype=np.float64) for array in embeddings]
    if any(array.ndim != 2 or array.shape != arrays[0].shape for array in arrays):
        raise ValueError(f"need equal shapes of (cases, width), got {[array.shape for array in arrays]}")
    norms = [np.sqrt(np.einsum("ij,ij->i", array, array))[:, None] for array in arrays]
    if not all(np.isfinite(norm).all() for norm in norms):
        raise ValueError("need finite embeddings: leave out the cases that are missing")
    if not all(norm.all() for norm in norms):
        raise UndefinedError("An embedding is all zero, so it has no direction.")
    return [array / norm for array, norm in zip(arrays, norms, strict=True)]


def row_blocks(cases: int) -> Iterator[slice]:
    """Yield the rows of a case-by-case matrix a few at a time, so that it is never held whole."""
    step = max(_BLOCK_CELLS // cases, 1)
    return (slice(start, start + step) for start in range(0, cases, step))


def paired_distances(first: ArrayLike, second: ArrayLike) -> Floats:
    """Return each case's distance between its two embeddings."""
    one, other = unit_rows(first, second)
    return np.square(one - other).sum(axis=1) / 2  # 1 − cosine, without its cancellation near zero


def distances_to_others(embeddings: ArrayLike, patients: ArrayLike | None = None) -> Floats:
    """Return each case's mean distance to the other patients' cases."""
    (units,) = unit_rows(embeddings)
    groups = Patients(patients, len(units))
    if groups.count < 2:
        raise UndefinedError("It needs at least two patients.")
    means = groups.mean(units.T).T
    others = (means.sum(axis=0) - means) / (groups.count - 1)
    return np.maximum(1 - np.einsum("ij,ij->i", units, others[groups.index]), 0)


def cosine_distance(first: ArrayLike, second: ArrayLike, patients: ArrayLike | None = None) -> Estimate:
    """Return the mean distance between a case's two embeddings, with t bounds."""
    distances = paired_distances(first, second)
    means = Patients(patients, len(distances)).mean(distances)
    if len(means) < 2:
        return unbounded(float(means[0]), 1)
    return student_t(float(means.mean()), float(means.std(ddof=1)) / sqrt(len(means)), len(means))


def intra_scanner_distance(embeddings: ArrayLike, patients: ArrayLike | None = None) -> Estimate:
    """Return the mean distance between different cases on one scanner, with jackknife bounds."""
    return jackknife(*_spread(embeddings, patients))


def distance_ratio(first: ArrayLike, second: ArrayLike, patients: ArrayLike | None = None) -> Estimate:
    """Return `cosine_distance` over the mean of the two `intra_scanner_distance`s; jackknife bounds on the log."""
    distances = paired_distances(first, second)
    moved = Patients(patients, len(distances)).mean(distances)
    (one, one_without), (other, other_without) = _spread(first, patients), _spread(second, patients)
    if one + other < ROUNDING:
        raise UndefinedError("All cases have the same embedding.")
    ratio = float(2 * moved.mean() / (one + other))
    with np.errstate(divide="ignore", invalid="ignore"):
        without = 2 * (moved.sum() - moved) / (len(moved) - 1) / (one_without + other_without)
    if not (without > ROUNDING).all():
        return jackknife(ratio, without)
    return jackknife(float(np.log(ratio)), np.log(without)).mapped(np.exp)


def _spread(embeddings: ArrayLike, patients: ArrayLike | None) -> tuple[float, Floats]:
    """Return the mean distance between patients, and the same with each patient left out."""
    distances = distances_to_others(embeddings, patients)
    means = Patients(patients, len(distances)).mean(distances)
    without = (means.sum() - 2 * means) / (len(means) - 2) if len(means) > 2 else np.full(2, np.nan)
    return float(means.mean()), without


def mantel(first: ArrayLike, second: ArrayLike, patients: ArrayLike | None = None) -> Estimate:
    """Return the Pearson correlation of two scanners' case-to-case distances; jackknife bounds on Fisher's z."""
    one, other = unit_rows(first, second)
    groups = Patients(patients, len(one))
    if groups.count < 3:
        raise UndefinedError("It needs at least three patients.")
    # Similarities correlate as distances do. Centring them keeps the digits of a nearly collapsed encoder.
    centres = [np.square(units.mean(axis=0)).sum() for units in (one, other)]
    moments = np.empty((6, len(one)))
    for rows in row_blocks(len(one)):
        apart = groups.index[rows, None] != groups.index
        x, y = (one[rows] @ one.T - centres[0]) * apart, (other[rows] @ other.T - centres[1]) * apart
        moments[:, rows] = [term @ groups.weights for term in (apart, x, y, x * x, y * y, x * y)]
    own = groups.mean(moments)
    whole = own.sum(axis=1, keepdims=True)
    z = _fisher_z(np.hstack([whole, whole - 2 * own]))
    if np.isnan(z[0]):
        raise UndefinedError("On one scanner, all cases are equally far from each other.")
    return jackknife(float(z[0]), z[1:]).mapped(np.tanh)


def _fisher_z(moments: Floats) -> Floats:
    x, y, xx, yy, xy = moments[1:] / moments[0]
    variances = np.stack([xx - x * x, yy - y * y])
    variances[variances < ROUNDING**2 + 1e-12 * np.stack([xx, yy])] = np.nan
    return np.arctanh(np.clip((xy - x * y) / np.sqrt(variances.prod(axis=0)), -1 + 1e-12, 1 - 1e-12))
