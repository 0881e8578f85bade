"""The patient is the unit of every estimate: slides and tiles are averaged within a patient first."""

from dataclasses import dataclass
from functools import lru_cache
from math import inf

import numpy as np
from numpy.typing import ArrayLike, NDArray

from validator.metrics.estimate import UndefinedError

Floats = NDArray[np.float64]
RESAMPLES = 1000


@dataclass(frozen=True)
class Drawn:
    """Patients' ids, for cases that were drawn from strata. Shares and mean differences then weigh them."""

    ids: NDArray[np.integer]
    strata: NDArray[np.intp]  # per case
    shares: Floats  # of the population, per stratum
    population: float = inf  # the patients among whom the shares were counted, if they are not exact

    def __array__(self, dtype: None = None, copy: bool | None = None) -> NDArray[np.integer]:
        return self.ids


class Patients:
    """Which of `cases` cases belong together. With no `ids`, each case is a patient of its own."""

    def __init__(self, ids: ArrayLike | None, cases: int) -> None:
        labels = np.arange(cases) if ids is None else np.asarray(ids)
        if labels.shape != (cases,):
            raise ValueError(f"need one patient for each of {cases} cases, got shape {labels.shape}")
        if not cases:
            raise UndefinedError("There are no cases.")
        self._order = np.argsort(labels, kind="stable")
        ordered = labels[self._order]
        first = np.concatenate([[True], ordered[1:] != ordered[:-1]])
        self._starts = np.flatnonzero(first)
        self.count = len(self._starts)
        self.index = np.empty(cases, dtype=np.intp)
        self.index[self._order] = np.cumsum(first) - 1
        self.sizes = np.bincount(self.index)
        self.weights = 1 / self.sizes[self.index]  # per case; a patient's add up to 1
        self.drawn = ids if isinstance(ids, Drawn) else None
        self.mass = self.weights  # per case, in the population; all add up to `count`
        if self.drawn:
            in_stratum = np.bincount(self.drawn.strata, self.weights)[self.drawn.strata]
            mass = self.weights * self.drawn.shares[self.drawn.strata] / in_stratum
            self.mass = mass * self.count / mass.sum()

    def sum(self, values: ArrayLike) -> Floats:
        """Turn (..., cases) into (..., patients)."""
        ordered = np.asarray(values, dtype=np.float64)[..., self._order]
        return ordered if self.count == len(self.index) else np.add.reduceat(ordered, self._starts, axis=-1)

    def mean(self, values: ArrayLike) -> Floats:
        return self.sum(values) / self.sizes

    def influences(self, values: Floats) -> Floats:
        """Return what each case adds to the error of the population's mean: its weight times its residual."""
        strata = self.drawn.strata if self.drawn else np.zeros(len(values), dtype=np.intp)
        means = np.bincount(strata, self.weights * values)[strata] / np.bincount(strata, self.weights)[strata]
        return self.mass / self.count * (values - means)

    def mean_among(self, values: ArrayLike, among: NDArray[np.bool_]) -> tuple[Floats, Floats]:
        """Average (heads, cases) over the cases that each head selects; return each patient's value and weight.

        The weighted mean of the values is the mean over heads of the mean over patients. The weights add up to the
        number of patients that a head selects on average.
        """
        if self.drawn:
            mass = self.sum(among * self.mass).mean(axis=0)
            means = self.sum(np.where(among, values, 0) * self.mass).mean(axis=0) / np.where(mass > 0, mass, 1)
            return means, mass * np.count_nonzero(mass) / max(mass.sum(), 1e-300)
        counts = self.sum(among)
        selected = (counts > 0).sum(axis=1, keepdims=True)
        shares = (counts > 0) / np.maximum(selected, 1)
        totals = (shares * self.sum(np.where(among, values, 0)) / np.maximum(counts, 1)).sum(axis=0)
        weights = shares.sum(axis=0)
        return totals / np.where(weights > 0, weights, 1), weights * selected.mean() / max(
            np.count_nonzero(selected), 1
        )


class Resamples:
    """Bootstrap draws of patients. They are put in the order of `keys`, so that no name or row order matters."""

    def __init__(self, seed: int, *keys: Floats) -> None:
        self._order = np.lexsort([key.round(12) for key in keys[::-1]])
        self._counts = _counts(len(self._order), seed)

    def sums(self, values: Floats, draws: int = RESAMPLES) -> Floats:
        """Turn (k, patients) into (k, draws): each row's sum over the patients of each draw."""
        return (values[:, self._order].astype(np.float32) @ self._counts[:, :draws]).astype(np.float64)


@lru_cache(maxsize=8)
def _counts(patients: int, seed: int) -> NDArray[np.float32]:
    """Return how often each patient is in each draw, as (patients, draws)."""
    drawn = np.random.default_rng(seed).integers(patients, size=(patients, RESAMPLES))
    cells = drawn * RESAMPLES + np.arange(RESAMPLES)
    return np.bincount(cells.ravel(), minlength=cells.size).reshape(cells.shape).astype(np.float32)


def by_head(*arrays: ArrayLike) -> list[Floats]:
    """Return arrays of (cases,) or (heads, cases) as the latter, having checked that they match and are finite."""
    shaped = [np.atleast_2d(np.asarray(array, dtype=np.float64)) for array in arrays]
    if any(array.ndim != 2 or array.shape != shaped[0].shape for array in shaped):
        raise ValueError(f"need equal shapes of (cases,) or (heads, cases), got {[array.shape for array in shaped]}")
    if not all(np.isfinite(array).all() for array in shaped):
        raise ValueError("need finite values: leave out the cases that are missing")
    return shaped
