"""The four rules of a short verification, and which slides it takes. Scores are logits from the threshold."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from math import exp, sqrt
from statistics import fmean, linear_regression, median

from validator.results.short import Rule, Series
from validator.results.verdict import Outcome

NEAR, AT_EACH_END, END = 20, 5, 3.0
SLIDES, DAYS = NEAR + 2 * AT_EACH_END, 3
ALLOWANCE = 0.5  # for bias at the threshold, unless the profile allows less

_T = 1.701131  # Student's one-sided 95% quantile, with SLIDES - 2 degrees of freedom
_DAY_SPREAD = 0.1  # assumed, since three days cannot measure it
_SHARE_OF_ALLOWANCE, _GAIN_LIMIT = 0.9, 0.2
_SPREAD_FACTOR, _LEAST_SPREAD = 1.5, 0.05
_REVERSAL = 0.5  # a move in probability
_MOST_DAYS = SLIDES // 3  # with more, the days' medians would absorb the scatter


def choose(stored: Mapping[str, float]) -> dict[str, bool]:
    """Return the cases to rescan, and whether each is near. `stored` is in the validation's unit."""
    chosen: dict[str, bool] = {}
    for target, count in ((0.0, NEAR), (-END, AT_EACH_END), (END, AT_EACH_END)):
        by_distance = sorted((abs(score - target), case) for case, score in stored.items() if case not in chosen)
        chosen |= {case: target == 0 for _, case in by_distance[:count]}
    return chosen


def spread(days: Sequence[Sequence[float]]) -> float:
    """Return the mean distance of the differences from their day's median, with one difference a day spent on it."""
    distance = 0.0
    for differences in days:
        middle = median(differences)
        distance += sum(abs(one - middle) for one in differences)
    return distance / (sum(map(len, days)) - len(days))


def judge_series(series: Series) -> list[Rule]:
    rescans = series.rescans
    if len(rescans) != SLIDES or sum(one.near for one in rescans) != NEAR:
        raise ValueError(f"the rules need {SLIDES} slides, of which {NEAR} are near the threshold")
    differences = [(one.now - one.stored) / series.unit for one in rescans]
    means = [(one.now + one.stored) / 2 / series.unit for one in rescans]
    slope, intercept = linear_regression(means, differences)
    residuals = [difference - intercept - slope * mean for difference, mean in zip(differences, means, strict=True)]
    deviation = sqrt(sum(one**2 for one in residuals) / (SLIDES - 2))

    def rule(name: str, estimate: float, error: float, limit: float) -> Rule:
        bound = abs(estimate) + _T * error
        outcome: Outcome = "pass" if bound <= limit else "fail" if abs(estimate) > limit else "inconclusive"
        found = {"name": name, "estimate": estimate, "bound": bound, "limit": limit, "outcome": outcome}
        return Rule.model_validate({**found, "task": series.task, "detail": series.detail})

    bias = fmean(difference for difference, one in zip(differences, rescans, strict=True) if one.near)
    bias_error = sqrt(deviation**2 / NEAR + _DAY_SPREAD**2 * (1 + 1 / _days(series)))
    centre = fmean(means)
    gain_error = deviation / sqrt(sum((mean - centre) ** 2 for mean in means))
    most_spread = _SPREAD_FACTOR * max(series.validated_spread, _LEAST_SPREAD)
    reversals = sum(_is_reversed(one.stored, one.now, series.unit) for one in rescans)
    return [
        rule("bias", bias, bias_error, _SHARE_OF_ALLOWANCE * series.allowance),
        rule("gain", slope, gain_error, _GAIN_LIMIT),
        rule("spread", spread(_by_day(series, differences)), 0, most_spread),
        rule("reversal", reversals, 0, 0),
    ]


def _days(series: Series) -> float:
    """Return over how many equally full days the near slides' mean is averaged."""
    counts = Counter(one.day for one in series.rescans if one.near)
    if None in counts:
        return min(series.declared_days or 1, DAYS)
    return NEAR**2 / sum(count**2 for count in counts.values())


def _by_day(series: Series, differences: Sequence[float]) -> list[Sequence[float]]:
    days = defaultdict(list)
    for one, difference in zip(series.rescans, differences, strict=True):
        days[one.day].append(difference)
    return [differences] if None in days or len(days) > _MOST_DAYS else list(days.values())


def _is_reversed(stored: float, now: float, unit: float) -> bool:
    moves = [abs(_probability(now / scale) - _probability(stored / scale)) for scale in (1, unit)]
    return (stored >= 0) != (now >= 0) and max(moves) > _REVERSAL


def _probability(logit: float) -> float:
    return 1 / (1 + exp(-max(logit, -700)))
