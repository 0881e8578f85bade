"""One measurement against one criterion."""

from math import ceil, inf

from validator.profile import METRICS, Criterion, Profile
from validator.results.verdict import CriterionResult, Measurement, Outcome

ALPHA = 0.05
_ROUNDING = 1e-12  # 54 of 60 reaches 0.9
_MOST_CASES = 20_000
_FOUR_IN_FIVE = 1.51  # (z at 95% + z at 80%) / z at 95%: the room a new estimate needs to settle it four times in five


def fail_level(profile: Profile, n_tasks: int) -> float:
    """Return the level of the bounds that can fail a pair: 5% is divided among its required criteria over all tasks."""
    required = [name for name, criterion in profile.criteria.items() if criterion.level == "required"]
    checks = sum(max(n_tasks, 1) if METRICS[name].family == "prediction" else 1 for name in required)
    return 1 - ALPHA / checks


def judge_criterion(measurement: Measurement, criterion: Criterion, patients: int | None = None) -> CriterionResult:
    """Return the outcome with no regard to preconditions. `patients` is the study's size, where it is not `n`."""
    low, high = _limits(criterion)
    if measurement.estimate is None:
        return not_assessed(measurement, criterion, measurement.reason or "It is undefined.")
    fail_lower, fail_upper = _open_ended(*(measurement.fail_bounds or (None, None)))
    if fail_upper < low or fail_lower > high:
        return _result(measurement, criterion, "fail", measurement.reason)

    lower, upper = _open_ended(measurement.lower, measurement.upper)
    if criterion.observed_min is not None and measurement.estimate < criterion.observed_min - _ROUNDING:
        reason = f"The observed value is below {criterion.observed_min:g}, but its bounds do not show a failure."
    elif low <= lower and upper <= high:
        return _result(measurement, criterion, "pass", None)
    elif (lower == -inf and low > -inf) or (upper == inf and high < inf):
        return not_assessed(measurement, criterion, measurement.reason or "It has no bounds.")
    elif low <= measurement.estimate <= high:
        reason = "The estimate is within the limit, but its bound is not."
    else:
        reason = "The estimate is outside the limit, but its bounds do not show a failure."
    needed = _cases_needed(measurement, measurement.estimate, criterion, patients or measurement.n)
    return _result(measurement, criterion, "inconclusive", reason, needed)


def not_assessed(measurement: Measurement, criterion: Criterion, reason: str) -> CriterionResult:
    return _result(measurement, criterion, "inconclusive", f"Not assessed. {reason}")


def _limits(criterion: Criterion) -> tuple[float, float]:
    return _open_ended(criterion.min, criterion.max)


def _open_ended(lower: float | None, upper: float | None) -> tuple[float, float]:
    return -inf if lower is None else lower, inf if upper is None else upper


def _result(
    measurement: Measurement, criterion: Criterion, outcome: Outcome, reason: str | None, needed: int | None = None
) -> CriterionResult:
    return CriterionResult(
        **{name: getattr(measurement, name) for name in Measurement.model_fields} | {"reason": reason},
        min=criterion.min,
        max=criterion.max,
        observed_min=criterion.observed_min,
        level=criterion.level,
        outcome=outcome,
        cases_needed=needed,
    )


def _cases_needed(measurement: Measurement, estimate: float, criterion: Criterion, patients: int) -> int | None:
    """Return the size of a new study that would settle the criterion if the estimate were the truth.

    A margin shrinks with the square root of the size. No size settles an estimate that lies on a limit, or one
    between `min` and `observed_min`.
    """
    low, high = _limits(criterion)
    lower, upper = _open_ended(measurement.lower, measurement.upper)
    fail_lower, fail_upper = _open_ended(*(measurement.fail_bounds or (None, None)))
    if estimate < low:
        margins = [(fail_upper - estimate, low - estimate)]
    elif estimate > high:
        margins = [(estimate - fail_lower, estimate - high)]
    elif criterion.observed_min is not None and estimate < criterion.observed_min - _ROUNDING:
        return None
    else:
        margins = [(estimate - lower, estimate - low), (upper - estimate, high - estimate)]
    growth = max(_FOUR_IN_FIVE * margin / max(room, _ROUNDING) for margin, room in margins if room < inf)
    cases = max(patients * growth * growth, patients + 1)
    return ceil(cases / 10) * 10 if cases <= _MOST_CASES else None
