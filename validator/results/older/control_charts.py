"""Version 1 of the control rules, which judged a scanner against its own first visits. They only verify old records.

Values are (visits, controls), NaN where absent. No number here may change.
"""

import warnings
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy.special import ndtri, stdtrit

from validator.results.older.controls import Measure, Period, Status, VisitStatus

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]

LEAST_VISITS = 5
SINGLE_ALLOWANCES = 4  # how many allowances one control may move
# Chances per visit, over all of a scanner's charts. The first two hold for tails as heavy as Student's t with 3 degrees
# of freedom; limits for normal tails would let one poor scan in fifty stop a good scanner.
_MEAN_RATE = 0.005
_CONTROL_RATE = 0.003
_RUN_RATE = 0.001
_SCATTER_RATE = 0.001
_WARNING_RATE = 0.04
# Westgard's rules of runs: so many visits in a row, on one side, beyond so many standard deviations.
_RUNS = {"2-2s": (2, 2.0), "4-1s": (4, 1.0), "10x": (10, 0.0)}
_FEWEST_VALUES = 3
_MAD_TO_SD = 1.4826
_SCATTER_CAP = 4.0
_LOPSIDED = 1.7  # a distance has all its tail on one side, so its standard deviation understates that tail
WARNINGS = frozenset({"1-2s", "control-2s"})
_WEIGHTS = {"score": 4, "embedding": 1, "pixels": 1}  # of the false alarms
_ENOUGH_CONTROLS = 3

Arrays = tuple[Floats, Floats, Mask]  # values, steps and saturation


@dataclass(frozen=True)
class Chart:
    action: Floats  # (visits,): the limit on the mean
    left_out: Mask  # (..., visits): of the baseline, and too far from the rest of it to be used
    judged: Mask  # (..., visits, controls)
    of_mean: dict[str, Mask]  # by rule, (..., visits)
    of_control: dict[str, Floats]  # by rule, (..., visits, controls): +1 or -1 where it is broken

    @property
    def broken(self) -> dict[str, Mask]:
        return self.of_mean | {rule: (side != 0).any(axis=-1) for rule, side in self.of_control.items()}


def chart(
    values: Floats,
    steps: Floats,
    baseline: int,
    share: float = 1,
    allowance: float | None = None,
    *,
    rising_only: bool = False,
    saturated: Mask | None = None,
) -> Chart:
    """Judge the visits that follow the first `baseline`. `share` is this chart's part of the false alarms.

    `steps` (..., controls) are the smallest changes that the values can show, and put a floor under the spreads.
    A `saturated` control lies at the end of its scale, so it is tested alone and left out of the mean.
    """
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning), np.errstate(all="ignore"):
        floor = np.broadcast_to(steps, values[..., 0, :].shape)[..., None, :] / 2
        free = np.ones(floor.shape, bool) if saturated is None else ~saturated[..., None, :]
        return _chart(values, floor, free, baseline, share, np.inf if allowance is None else allowance, rising_only)


def _chart(
    values: Floats, floor: Floats, free: Mask, baseline: int, share: float, allowance: float, rising_only: bool
) -> Chart:
    """Every array keeps both last axes, so that all broadcast."""
    early = (np.arange(values.shape[-2]) < baseline)[:, None]
    left_out = np.zeros(values[..., :1].shape, bool)
    left_out[..., :baseline, :] = _far_from_the_rest(values[..., :baseline, :], floor, free, share, allowance)
    usable = np.isfinite(values) & ~left_out
    founding = (usable & early).sum(-2, keepdims=True) >= _FEWEST_VALUES
    learning = usable & np.where(founding, early, usable.cumsum(-2) <= LEAST_VISITS)
    judged = usable & ~learning & ~early

    # A control that joins later gets its centre net of what the others say of those days.
    centre = _mean(values, learning & founding, -2)
    days = np.nan_to_num(_mean(values - centre, usable & founding & free, -1))
    centre = np.where(founding, centre, _mean(values - days, learning, -2))
    moved = values - centre
    counted = np.isfinite(moved) & free & (founding | judged)
    mean, controls = _mean(moved, counted, -1), counted.sum(-1, keepdims=True)

    fitted = early & ~left_out & np.isfinite(mean)
    visits = fitted.sum(-2, keepdims=True)
    freedom = np.maximum(visits - 1, 1)
    scans = np.maximum(learning.sum(-2, keepdims=True), 2)
    own = _own_spreads(moved - _mean(moved, counted | learning & free, -1), learning, free, floor)
    of_own = _mean(own**2, counted, -1) / controls
    between = _mean(mean**2, fitted, -2) * visits / freedom
    of_day = np.fmax(between - _mean(of_own, fitted, -2), 0)
    lopsided = _LOPSIDED if rising_only else 1
    spread, own = lopsided * np.sqrt(of_day + of_own), lopsided * own

    sides = 1 if rising_only else 2
    beyond = np.where(early, np.nan, mean if rising_only else np.abs(mean))
    widened = spread * np.sqrt(1 + 1 / visits)
    warning = widened * stdtrit(freedom, 1 - share * _WARNING_RATE / sides)
    action = spread * _wide_limit(share * _MEAN_RATE, freedom)
    of_mean = {"1-3s": beyond > action, "allowance": beyond > allowance, "1-2s": beyond > warning}
    # The later state prevails in such a baseline, but it is the first that was validated.
    of_mean["changed"] = left_out[..., :2, :].all(-2, keepdims=True) & ~early
    for rule, (length, least) in _RUNS.items():
        needed = stdtrit(freedom, 1 - share * _RUN_RATE / sides) * np.sqrt(1 / length + 1 / visits)
        score = np.where(early, np.nan, mean / spread)
        of_mean[rule] = _run(score, length, least, needed) | _run(-score, length, least, needed) & (not rising_only)

    # The median is the day's effect here, so that one control that moves does not carry the others with it.
    day = np.nan_to_num(np.nanmedian(np.where(counted, moved, np.nan), axis=-1, keepdims=True))
    apart = np.where(judged, moved - np.where(free, day, 0), np.nan) / own
    many = np.maximum(judged.sum(-1, keepdims=True), 1)
    pooled = np.minimum(freedom, scans - 1) * np.maximum(many - 1, 1)
    limit = _wide_limit(share * _CONTROL_RATE / many, pooled)
    unusual = np.abs(apart) > 1.4 * stdtrit(pooled, 1 - share * _WARNING_RATE / 4 / many / 2)
    side = np.nan_to_num(np.sign(apart))
    side = np.maximum(side, 0) if rising_only else side
    outside = judged & ((moved if rising_only else np.abs(moved)) > SINGLE_ALLOWANCES * allowance)
    before = np.roll(side * unusual, 1, axis=-2)
    of_control = {
        "control": np.where(outside, np.sign(moved), side * (np.abs(apart) > limit)),
        "control-2-2s": side * (unusual & (before == side)),
        "control-2s": side * (unusual & (np.abs(apart) > 0.4 * limit)),
    }
    scatter = _mean(np.minimum(np.abs(apart), _SCATTER_CAP), judged, -1)
    error = np.sqrt(0.6 / many + 1.5 / pooled)
    of_mean["scatter"] = (scatter > 0.75 - ndtri(share * _SCATTER_RATE) * error) & (many > 2) & (not rising_only)
    return Chart(
        action=action[..., 0],
        left_out=left_out[..., 0],
        judged=judged,
        of_mean={rule: broken[..., 0] for rule, broken in of_mean.items()},
        of_control=of_control,
    )


def _mean(values: Floats, where: Mask, axis: int) -> Floats:
    where = where & np.isfinite(values)
    return np.where(where, values, 0).sum(axis, keepdims=True) / where.sum(axis, keepdims=True)


def _own_spreads(residuals: Floats, learning: Mask, free: Mask, floor: Floats) -> Floats:
    """A control's few values can be close by chance, so none counts as steadier than the middle one of all."""
    scans, controls = learning.sum(-2, keepdims=True), (learning.any(-2, keepdims=True) & free).sum(-1, keepdims=True)
    variance = _mean(residuals**2, learning, -2) * scans / np.maximum(scans - 1, 1)
    variance = np.where(free, variance * controls / np.maximum(controls - 1, 1), np.nan)
    return np.fmax(np.sqrt(np.fmax(variance, np.nanmedian(variance, axis=-1, keepdims=True))), floor)


def _wide_limit(rate: float | Floats, freedom: NDArray[np.int64]) -> Floats:
    """Return the multiple of an estimated standard deviation that a heavy-tailed value passes at about this rate."""
    return stdtrit(3, 1 - rate / 2) * (0.65 + 2.6 / freedom)


def _run(scores: Floats, length: int, least: float, needed: Floats) -> Mask:
    """Westgard's rule, where the run's mean is also significant and the latest visit has not come back."""
    waiting = np.full((*scores.shape[:-2], length - 1, 1), np.nan)
    runs = sliding_window_view(np.concatenate([waiting, scores], axis=-2), length, axis=-2)
    mean = runs.mean(axis=-1)
    return (runs > least).all(axis=-1) & (mean > needed) & (scores > np.minimum(mean / 2, 2))


def _far_from_the_rest(values: Floats, floor: Floats, free: Mask, share: float, allowance: float) -> Mask:
    """Return the baseline's visits that would widen its limits until they hid a change like their own.

    Medians are of an odd number of visits, so that where the scanner changed half way the earlier state prevails.
    """
    count = values.shape[-2]
    odd = np.s_[..., : count - 1 + count % 2, :]
    moved = np.where(free, values - np.nanmedian(values[odd], axis=-2, keepdims=True), np.nan)
    apart = np.abs(moved - np.nanmedian(moved, axis=-1, keepdims=True))
    each = np.nanmedian(apart, axis=-2, keepdims=True)
    own = np.fmax(2 * np.fmax(0.7 * each, np.nanmean(each, axis=-1, keepdims=True)), floor)
    mean = _mean(moved, free, -1)
    # A step widens the distances from the median, and hardly those between neighbours.
    between = 1.5 * np.nanmedian(np.abs(np.diff(mean, axis=-2)), axis=-2, keepdims=True)
    mean = np.abs(mean - np.nanmedian(mean[odd], axis=-2, keepdims=True))
    least = np.sqrt(_mean(own**2, free, -1) / free.sum(-1, keepdims=True))
    spread = np.fmax(np.fmin(_MAD_TO_SD * np.nanmedian(mean[odd], axis=-2, keepdims=True), between), least)
    limit = _wide_limit(share * _MEAN_RATE, np.array(max(count - 1, 1)))
    single = np.minimum(2 * limit * own, SINGLE_ALLOWANCES * allowance)
    far = (mean > np.minimum(1.5 * limit * spread, allowance)) | (apart > single).any(axis=-1, keepdims=True)
    # What half of the visits do is the scanner's habit.
    return far & (2 * far.sum(-2, keepdims=True) <= count) & (count >= LEAST_VISITS)


def _charts_of(measures: Mapping[str, Measure], arrays: Mapping[str, Arrays], baseline: int) -> dict[str, Chart]:
    """Chart every measure. The false alarms are divided among the families, and then within each."""
    sizes = Counter(measures[name].family for name in arrays)
    whole = sum(_WEIGHTS[family] for family in sizes)
    found = {}
    for name, (values, steps, saturated) in arrays.items():
        family, allowance = measures[name].family, measures[name].allowance
        share = _WEIGHTS[family] / whole / sizes[family]
        found[name] = chart(
            values, steps, baseline, share, allowance, rising_only=family == "embedding", saturated=saturated
        )
    return found


def statuses(period: Period, measures: Mapping[str, Measure], baseline: int) -> tuple[VisitStatus, ...]:
    arrays: dict[str, Arrays] = {
        name: (np.array(one.values, float), np.array(one.steps), np.array(one.saturated))
        for name, one in period.readings.items()
    }
    if not arrays:
        nothing = (VisitStatus(date=visit.date, status="incomplete", rules=("missing",)) for visit in period.visits)
        return tuple(nothing)
    # Visits that gave little or nothing cannot make a baseline, which then runs on until five have given more.
    present = np.logical_or.reduce([np.isfinite(values) for values, _, _ in arrays.values()])
    useful = np.cumsum(2 * present.sum(axis=1) > present.sum(axis=1).max())
    baseline = max(baseline, int((useful < LEAST_VISITS).sum()) + 1)
    charts = _charts_of(measures, arrays, baseline)
    broken = [visits for one in charts.values() for rule, visits in one.broken.items() if rule not in WARNINGS]
    alarms = np.logical_or.reduce(broken)
    visits = []
    for at, visit in enumerate(period.visits):
        rules = _rules(charts, at)
        sighted = [one for one in charts.values() if np.isfinite(one.action[at])]
        judged = max(one.judged[at].sum() for one in charts.values())
        waiting = at < baseline or judged < min(_ENOUGH_CONTROLS, present[at].sum())
        if not waiting and len(sighted) < len(charts):
            rules.append("unseen")
        rules += ["missing"] * bool(visit.missing) + ["doubt"] * bool(visit.doubts)
        status: Status = "warning" if rules else "in_control"
        if alarms[at]:
            status = "out_of_control"
        elif visit.missing or not (waiting or sighted):
            status = "incomplete"
        elif waiting:
            status = "baseline"
        visits.append(VisitStatus(date=visit.date, status=status, rules=tuple(rules)))
    return tuple(visits)


def _rules(charts: Mapping[str, Chart], at: int) -> list[str]:
    rules = [rule for one in charts.values() for rule, visits in one.broken.items() if visits[at]]
    rules += ["left-out"] * any(one.left_out[at] for one in charts.values())
    return list(dict.fromkeys([rule for rule in rules if rule not in WARNINGS] or rules))
