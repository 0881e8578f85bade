"""Which measurements moved between runs by more than sampling error."""

from collections.abc import Sequence
from math import hypot
from statistics import NormalDist
from typing import Literal

from validator.compare.model import Drift, Row
from validator.results.verdict import Measurement

FALSE_ALARM_RATE = 0.05
_BOUND_Z = NormalDist().inv_cdf(0.95)

_IDEAL = {
    **dict.fromkeys(("cosine_distance", "distance_ratio", "tile_cosine_distance", "brier", "ece"), 0),
    **dict.fromkeys(("score_bias", "logit_bias", "auc_difference", "calibration_intercept"), 0),
    **dict.fromkeys(("lowess_mean_deviation", "lowess_max_deviation"), 0),
    **dict.fromkeys(("match_rate", "match_rate_30", "tile_match_rate", "mantel", "iok", "tissue_ratio"), 1),
    **dict.fromkeys(("agreement", "positive_agreement", "negative_agreement", "fleiss_kappa"), 1),
    **dict.fromkeys(("auc", "calibration_slope"), 1),
}


def change_z(before: Measurement, after: Measurement) -> float | None:
    """Return (after − before) / √(se_before² + se_after²), or None where either has no bound to tell its error by.

    Bounds are not symmetric, so each error is taken from the bound that faces the other estimate, as in Zou and
    Donner's method of variance estimates recovery. The runs count as independent. With the same control slides in
    both they are positively correlated, and the test errs on the side of silence.
    """
    if before.estimate is None or after.estimate is None:
        return None
    rose = after.estimate >= before.estimate
    facing_before, facing_after = (before.upper, after.lower) if rose else (before.lower, after.upper)
    if facing_before is None or facing_after is None:
        return None
    error = hypot(facing_before - before.estimate, facing_after - after.estimate) / _BOUND_Z
    return (after.estimate - before.estimate) / error if error > 0 else None


def find_drifts(rows: Sequence[Row], report_ids: Sequence[str], run: int) -> tuple[tuple[Drift, ...], int]:
    """Return a run's changes beyond sampling error, largest first, and how many comparisons were made.

    Each measurement is compared with its previous value, for a sudden change, and with its first, for a slow one.
    The false-alarm rate is divided among all those comparisons (Bonferroni), so it holds for the run as a whole.
    """
    changes = [_changes(row, report_ids, run) for row in rows]
    tested = sum(map(len, changes))
    critical = NormalDist().inv_cdf(1 - FALSE_ALARM_RATE / (2 * max(tested, 1)))
    beyond = [[change for change in found if abs(change.z) > critical] for found in changes]
    return tuple(sorted((found[0] for found in beyond if found), key=lambda drift: -abs(drift.z))), tested


def _changes(row: Row, report_ids: Sequence[str], run: int) -> list[Drift]:
    after = row.values[run]
    known = [index for index, value in enumerate(row.values[:run]) if value and value.estimate is not None]
    changes = []
    for index in dict.fromkeys(known[-1:] + known[:1]):
        before = row.values[index]
        if before and after and before.estimate is not None and after.estimate is not None:
            z = change_z(before, after)
            if z is not None:
                changes.append(
                    Drift(
                        metric=row.metric,
                        scanners=row.scanners,
                        task=row.task,
                        since=report_ids[index],
                        before=before.estimate,
                        after=after.estimate,
                        z=z,
                        direction=_direction(row.metric, before.estimate, after.estimate),
                    )
                )
    return changes


def shortfall(metric: str, value: float) -> float | None:
    """Return how far a value lies from the metric's ideal, or None where no value is better than another."""
    return abs(value - _IDEAL[metric]) if metric in _IDEAL else None


def _direction(metric: str, before: float, after: float) -> Literal["better", "worse", "neutral"]:
    was, now = shortfall(metric, before), shortfall(metric, after)
    return "neutral" if was is None or now is None else "better" if now < was else "worse"
