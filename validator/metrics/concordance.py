"""Whether scanners give the same calls. Calls are class numbers or booleans, as (cases,) or (heads, cases)."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from validator.metrics.bounds import Tail, across_days, clopper_pearson, guarded, jackknife, share_of, stratified_share
from validator.metrics.estimate import Estimate, UndefinedError
from validator.metrics.patients import Patients, Resamples, by_head


def agreement(
    first: ArrayLike, second: ArrayLike, patients: ArrayLike | None = None, *, days: ArrayLike | None = None
) -> Estimate:
    """Return the share of calls that match, with Clopper–Pearson bounds."""
    one, other = by_head(first, second)
    return share_of(one == other, patients, days=days)


def positive_agreement(
    first: ArrayLike, second: ArrayLike, patients: ArrayLike | None = None, *, days: ArrayLike | None = None
) -> Estimate:
    """Return the share of the first scanner's positive calls that the second also calls positive."""
    return _agreement_among(first, second, patients, days, positive=True)


def negative_agreement(
    first: ArrayLike, second: ArrayLike, patients: ArrayLike | None = None, *, days: ArrayLike | None = None
) -> Estimate:
    """Return the share of the first scanner's negative calls that the second also calls negative."""
    return _agreement_among(first, second, patients, days, positive=False)


def _agreement_among(
    first: ArrayLike, second: ArrayLike, patients: ArrayLike | None, days: ArrayLike | None, *, positive: bool
) -> Estimate:
    one, other = (calls.astype(bool) for calls in by_head(first, second))
    groups, same, among = Patients(patients, one.shape[1]), one == other, one == positive
    if not among.any():
        raise UndefinedError(f"The first scanner calls no case {'positive' if positive else 'negative'}.")
    if groups.drawn:
        found = stratified_share(same.mean(axis=0), groups, among[0])
    else:
        values, weights = groups.mean_among(same, among)
        found = clopper_pearson(float(np.average(values, weights=weights)), float(weights.sum()))
    residuals = (among * (same - found.value)).mean(axis=0)
    share_among = groups.mass @ among.mean(axis=0) / groups.count
    return across_days(found, groups.influences(residuals) / share_among, days, skewed=True)


def weighted_kappa(first: ArrayLike, second: ArrayLike, patients: ArrayLike | None = None) -> Estimate:
    """Return Cohen's κ for ordered calls, with quadratic weights: 1 − the mean squared step over that by chance.

    Each bound is the wider of the jackknife's and of the one that follows from the share of changed calls, since
    perfect agreement leaves the jackknife no doubt.
    """
    one, other = by_head(first, second)
    groups = Patients(patients, one.shape[1])
    own = groups.sum(groups.mass * np.stack([one**0, one, other, one**2 + other**2, (one - other) ** 2]).mean(axis=1))
    whole = own.sum(axis=1, keepdims=True)
    sums = np.hstack([whole, whole - own])
    with np.errstate(divide="ignore", invalid="ignore"):
        mean_one, mean_other, squares, observed = sums[1:] / sums[0]
        expected = squares - 2 * mean_one * mean_other
        kappas = 1 - observed / expected
    if expected[0] < 1e-12:
        raise UndefinedError("Every case has the same call on both scanners.")
    plain, changed = jackknife(float(kappas[0]), kappas[1:]), share_of(one != other, patients)
    step = float((observed[0] / changed.value if changed.value > 1e-12 else 1) / expected[0])

    def interval(level: float) -> tuple[float, float]:
        (lower, upper), (fewest, most) = plain.bounds(level), changed.bounds(guarded(level))
        return max(min(lower, 1 - step * most), -1), min(max(upper, 1 - step * fewest), 1)

    return Estimate(plain.value, groups.count, interval)


def two_step_rate(
    first: ArrayLike, second: ArrayLike, patients: ArrayLike | None = None, *, days: ArrayLike | None = None
) -> Estimate:
    """Return the share of ordered calls that move by two classes or more, with Clopper–Pearson bounds."""
    one, other = by_head(first, second)
    return share_of(np.abs(other - one) > 1, patients, days=days)


def fleiss_kappa(calls: Sequence[ArrayLike], patients: ArrayLike | None = None, *, seed: int = 0) -> Estimate:
    """Return Fleiss' κ, with the calls of each scanner as one rater: 1 − observed over expected disagreement.

    Each bound is the wider of the bootstrap percentile and of the Clopper–Pearson bound on the observed disagreement,
    since no resample of perfect agreement holds any doubt.
    """
    raters = np.stack(by_head(*calls))
    if len(raters) < 2:
        raise ValueError("need the calls of at least two scanners")
    groups = Patients(patients, raters.shape[2])
    votes = np.stack([(raters == call).mean(axis=0) for call in np.unique(raters)])  # (classes, heads, cases)
    observed = groups.mean((1 - np.square(votes).sum(axis=0)) * len(raters) / (len(raters) - 1))
    shares = groups.mean(votes)
    expected = 1 - np.square(shares.mean(axis=2)).sum(axis=0)
    if (expected < 1e-12).any():
        raise UndefinedError("A head gives every case the same call on every scanner.")
    kappa = float(np.mean(1 - observed.mean(axis=1) / expected))

    resamples = Resamples(seed, observed.mean(axis=0), *shares.mean(axis=1))
    drawn_shares = resamples.sums(shares.reshape(-1, groups.count)).reshape(*shares.shape[:2], -1) / groups.count
    drawn_expected = np.maximum(1 - np.square(drawn_shares).sum(axis=0), 1e-6)
    draws = np.mean(1 - resamples.sums(observed) / groups.count / drawn_expected, axis=0)
    above, below = Tail(draws), Tail(-draws)
    disagreement = clopper_pearson(float((1 - kappa) * expected.mean()), groups.count)

    def interval(level: float) -> tuple[float, float]:
        level = guarded(level)
        highest, lowest = (float(1 - bound / expected.mean()) for bound in disagreement.bounds(level))
        return max(min(lowest, -below(level)), -1), min(max(highest, above(level)), 1)

    return Estimate(kappa, groups.count, interval)
