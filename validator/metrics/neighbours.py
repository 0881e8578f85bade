"""Whether a case finds itself, and the same neighbours, on another scanner.

A patient's other slides are no part of a case's gallery: they would be near it on any scanner. A tie is a miss.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import gammaln

from validator.metrics.bounds import share_of
from validator.metrics.distances import ROUNDING, row_blocks, unit_rows
from validator.metrics.estimate import Estimate, UndefinedError
from validator.metrics.patients import Floats, Patients


def match_rate(
    first: ArrayLike, second: ArrayLike, patients: ArrayLike | None = None, *, gallery: int | None = None
) -> Estimate:
    """Return the share of cases whose nearest slide on the other scanner is their own, over both directions.

    With `gallery`, return the share expected among that many slides drawn at random, which does not fall as a cohort
    grows. A case with r of its m rivals at least as near as its own slide scores C(m − r, g − 1) / C(m, g − 1).
    """
    one, other = unit_rows(first, second)
    groups = Patients(patients, len(one))
    if groups.count < (gallery or 2):
        raise UndefinedError(f"It needs at least {gallery or 2} patients.")
    own = np.einsum("ij,ij->i", one, other) - ROUNDING
    nearer = np.zeros((2, len(one)))
    for rows in row_blocks(len(one)):
        similarity = one[rows] @ other.T
        apart = groups.index[rows, None] != groups.index
        nearer[0, rows] = ((similarity >= own[rows, None]) & apart).sum(axis=1)
        nearer[1] += ((similarity >= own) & apart).sum(axis=0)
    if gallery is None:
        return share_of(nearer == 0, groups.index)
    rivals = len(one) - groups.sizes[groups.index]
    return share_of(np.exp(_log_ways(rivals - nearer, gallery - 1) - _log_ways(rivals, gallery - 1)), groups.index)


def match_rate_30(first: ArrayLike, second: ArrayLike, patients: ArrayLike | None = None) -> Estimate:
    """Return the `match_rate` in a gallery of 30."""
    return match_rate(first, second, patients, gallery=30)


def match_rate_pooled(first: ArrayLike, second: ArrayLike, patients: ArrayLike | None = None) -> Estimate:
    """Return the share of cases whose nearest slide, among those of both scanners, is their own other scan."""
    one, other = unit_rows(first, second)
    groups = Patients(patients, len(one))
    if groups.count < 2:
        raise UndefinedError("It needs at least 2 patients.")
    pool, owners = np.vstack([one, other]), np.tile(groups.index, 2)
    rivals = [
        np.where(owners[rows, None] != owners, pool[rows] @ pool.T, -np.inf).max(axis=1)
        for rows in row_blocks(len(pool))
    ]
    own = np.einsum("ij,ij->i", one, other) - ROUNDING
    return share_of(np.concatenate(rivals).reshape(2, -1) < own, groups.index)


def _log_ways(pool: NDArray[np.number], drawn: int) -> Floats:
    return np.where(pool >= drawn, gammaln(pool + 1) - gammaln(np.maximum(pool - drawn, 0) + 1), -np.inf)


def iok(embeddings: Sequence[ArrayLike], patients: ArrayLike | None = None, *, k: int = 10) -> Estimate:
    """Return the intersection over K: the share of a case's `k` nearest cases that all scanners have in common."""
    shares, groups = _common_neighbours(embeddings, patients, np.array([k]))
    return share_of(shares[0], groups.index)


def iok_curve(embeddings: Sequence[ArrayLike], ks: ArrayLike, patients: ArrayLike | None = None) -> Floats:
    """Return the value of `iok` at each of `ks`."""
    shares, groups = _common_neighbours(embeddings, patients, np.asarray(ks))
    return groups.mean(shares).mean(axis=1)


def _common_neighbours(
    embeddings: Sequence[ArrayLike], patients: ArrayLike | None, ks: NDArray[np.integer]
) -> tuple[Floats, Patients]:
    scanners = unit_rows(*embeddings)
    cases = len(scanners[0])
    groups = Patients(patients, cases)
    if cases - groups.sizes.max() < ks.max():
        raise UndefinedError(f"It needs at least {ks.max()} cases of other patients.")
    shares = np.empty((len(ks), cases))
    for rows in row_blocks(cases):
        same = groups.index[rows, None] == groups.index
        worst = np.zeros(same.shape, dtype=np.intp)
        for units in scanners:
            np.maximum(worst, _ranks(np.where(same, 3.0, 1 - units[rows] @ units.T)), out=worst)
        cells = worst + (cases + 1) * np.arange(len(worst))[:, None]
        counts = np.bincount(cells.ravel(), minlength=len(worst) * (cases + 1)).reshape(len(worst), -1)
        shares[:, rows] = (counts.cumsum(axis=1)[:, ks] / ks).T
    return shares, groups


def _ranks(distances: Floats) -> NDArray[np.intp]:
    """Rank each row from 1, giving tied entries the last of their ranks."""
    order = distances.argsort(axis=1)
    ends_a_tie = np.diff(np.take_along_axis(distances, order, axis=1), axis=1, append=np.inf) > ROUNDING
    places = np.where(ends_a_tie, np.arange(1, order.shape[1] + 1), order.shape[1])
    ranks = np.empty_like(order)
    np.put_along_axis(ranks, order, np.minimum.accumulate(places[:, ::-1], axis=1)[:, ::-1], axis=1)
    return ranks
