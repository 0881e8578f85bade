"""Whether scores move between scanners. Scores are probabilities of one class, as (cases,) or (heads, cases)."""

from dataclasses import replace
from math import inf

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import logit

from validator.metrics.bounds import across_days, bootstrap_t, mean_of, share_of
from validator.metrics.estimate import Estimate, UndefinedError, furthest
from validator.metrics.patients import Floats, Patients, by_head

CLIP = 1e-6
LARGE_CHANGE = 0.2
_FEW_CASES = 10
_UNSEEN_JUMP = 4  # logits


def tissue_ratio(first: ArrayLike, second: ArrayLike, patients: ArrayLike | None = None, *, seed: int = 0) -> Estimate:
    """Return the geometric mean of the second scanner's tissue area over the first's; bootstrap-t on the log."""
    one, other = by_head(first, second)
    if (one <= 0).any() or (other <= 0).any():
        raise UndefinedError("A scan has no tissue.")
    return mean_of(np.log(other / one), patients, seed=seed).mapped(np.exp)


def score_bias(
    first: ArrayLike,
    second: ArrayLike,
    patients: ArrayLike | None = None,
    *,
    seed: int = 0,
    days: ArrayLike | None = None,
) -> Estimate:
    """Return the mean of second − first, with bootstrap-t bounds."""
    one, other = by_head(first, second)
    return mean_of(other - one, patients, seed=seed, days=days)


def logit_bias(
    first: ArrayLike,
    second: ArrayLike,
    patients: ArrayLike | None = None,
    *,
    threshold: float = 0.5,
    above: ArrayLike | None = None,
    seed: int = 0,
) -> Estimate:
    """Return the mean of logit(second) − logit(first) on the worse side of the threshold, with bootstrap-t bounds.

    A case's side is that of the mean of its two logits, unless `above` gives it. A case that both scanners put at the
    same end of the scale is left out: it cannot show a shift, and would dilute the shift of the others. Where that
    leaves a side few cases, those whose scores still differ beyond the clip count with their whole logits.
    """
    scores = np.stack(by_head(first, second))
    logits = clipped_logits(scores)
    one, other = logits
    groups = Patients(patients, one.shape[1])
    upper_side = (one + other) / 2 >= logit(threshold) - 1e-12 if above is None else np.atleast_2d(np.asarray(above))
    saturated = (one == other) & ((one == logits.min()) | (one == logits.max()))
    beyond = saturated & (scores[0] != scores[1]) & ((scores > 0) & (scores < 1)).all(axis=0)
    moved = other - one
    moved[beyond] = logit(scores[1][beyond]) - logit(scores[0][beyond])

    def bias(upper: bool) -> Estimate:
        side = upper_side == upper
        if not side.any():
            raise UndefinedError("No case lies on one side of the threshold.")
        shown = side & ~saturated
        if shown.sum(axis=1).mean() < _FEW_CASES:
            shown |= side & beyond
        if not shown.any():
            raise UndefinedError("The scores are all at the end of their scale, where a shift cannot be seen.")
        found = bootstrap_t(*groups.mean_among(moved, shown), seed=seed)
        return found if shown[side].all() else _beyond_coin_tosses(found)

    return furthest({"below the threshold": lambda: bias(False), "above the threshold": lambda: bias(True)})


def threshold_bias(
    first: ArrayLike,
    second: ArrayLike,
    patients: ArrayLike | None = None,
    *,
    threshold: float = 0.5,
    seed: int = 0,
    days: ArrayLike | None = None,
) -> Estimate:
    """Return the difference in logits at the threshold, from a line fitted over the mean of the two logits.

    A case that both scanners put at the same end of the scale is left out. The bootstrap-t bounds are
    widened for a rare jump that the sample did not hold.
    """
    scores = np.stack(by_head(first, second))
    logits = clipped_logits(scores)
    groups = Patients(patients, scores.shape[2])
    exact = (scores[0] != scores[1]) & ((scores > 0) & (scores < 1)).all(axis=0)
    saturated = ~exact & (logits[0] == logits[1]) & ((logits[0] == logits.min()) | (logits[0] == logits.max()))
    logits[:, exact] = logit(scores[:, exact])
    x, moved, weights = logits.mean(axis=0) - logit(threshold), logits[1] - logits[0], groups.weights * ~saturated
    design = np.stack([np.ones_like(x), x], axis=-1)  # (heads, cases, 2)
    information = np.einsum("hc,hci,hcj->ij", weights, design, design)
    shown = groups.sum(weights.sum(axis=0)) > 0
    if shown.sum() < _FEW_CASES or np.linalg.cond(information) > 1e12:
        raise UndefinedError("Too few scores lie inside their scale, where a shift can be seen.")
    pulls = weights[..., None] * design @ np.linalg.inv(information)
    line = np.einsum("hci,hc->i", pulls, moved)
    leverage = np.minimum((pulls * design).sum(axis=-1), 0.9)
    of_cases = (pulls[..., 0] * (moved - design @ line) / np.sqrt(1 - leverage)).sum(axis=0)
    influence = groups.sum(of_cases)[shown]
    found = bootstrap_t(line[0] + len(influence) * (influence - influence.mean()), seed=seed)

    def interval(level: float) -> tuple[float, float]:
        unseen = -np.log(1 - level) * _UNSEEN_JUMP / found.patients
        below, above = (float(np.hypot(bound - found.value, unseen)) for bound in found.bounds(level))
        return found.value - below, found.value + above

    def decisive(level: float) -> tuple[float, float]:
        lowers, uppers = zip(_beyond_coin_tosses(found).fail_bounds(level), interval(0.95), strict=True)
        return min(lowers), max(uppers)

    return across_days(replace(found, interval=interval, decisive_interval=decisive), of_cases, days)


def large_change_rate(
    first: ArrayLike,
    second: ArrayLike,
    patients: ArrayLike | None = None,
    *,
    threshold: float = 0.5,
    days: ArrayLike | None = None,
) -> Estimate:
    """Return the share of patients whose score moves by more than 0.2, as if the threshold were a half."""
    one, other = by_head(first, second)
    moved = np.abs(centred(other, threshold) - centred(one, threshold))
    return share_of(moved > LARGE_CHANGE + 1e-9, patients, days=days)


def centred(scores: Floats, threshold: float) -> Floats:
    """Return expit(logit p − logit threshold), on which a move means the same at any threshold."""
    return scores * (1 - threshold) / (scores * (1 - threshold) + (1 - scores) * threshold)


def _beyond_coin_tosses(found: Estimate) -> Estimate:
    """A few scores that all crossed one rounding step the same way have no spread, and still prove no shift."""
    chance = 0.5**found.patients
    return replace(found, decisive_interval=lambda level: found.bounds(level) if chance < 1 - level else (-inf, inf))


def score_step(scores: Floats) -> float:
    """Return the smallest gap between two scores, 0 and 1 among them: for rounded scores, the rounding step."""
    gaps = np.diff(np.sort(np.append(scores, [0, 1])))
    return float(gaps[gaps > 1e-12].min())


def clipped_logits(scores: Floats) -> Floats:
    """Return logits of scores kept 1e-6 from 0 and 1. A score rounded to 0 or 1 is taken as half a step from it."""
    if scores.size and (scores.min() < 0 or scores.max() > 1):
        raise ValueError("need probabilities between 0 and 1")
    margin = min(max(CLIP, score_step(scores) / 2), 0.05) if ((scores == 0) | (scores == 1)).any() else CLIP
    return logit(np.clip(scores, np.where(scores == 0, margin, CLIP), 1 - np.where(scores == 1, margin, CLIP)))


def whole_logits(scores: Floats) -> Floats:
    """Return logits with no clip, which would not scale. A score of 0 or 1 lies as far out as any other."""
    logits, inside = clipped_logits(scores), (scores > 0) & (scores < 1)
    logits[inside] = logit(scores[inside])
    logits[scores == 0], logits[scores == 1] = logits.min(initial=0), logits.max(initial=0)
    return logits
