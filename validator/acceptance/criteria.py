"""One measurement against one criterion."""

from collections.abc import Sequence
from math import ceil, inf
from typing import Any, Literal, get_args

from validator.profile import Criterion, Profile
from validator.results.verdict import ALPHA, SEVERITY, CriterionResult, Measurement, NotAssessed, Outcome, ReasonCode

_ROUNDING = 1e-12  # 54 of 60 reaches 0.9
_MOST_CASES = 20_000
_FOUR_IN_FIVE = 1.51  # (z at 95% + z at 80%) / z at 95%: the room a new estimate needs to settle it four times in five

_WORDING: dict[ReasonCode, str] = {
    **dict.fromkeys(get_args(NotAssessed), "{cause}"),
    "observed_outside": "The observed value is {cause}, but its bounds do not show a failure.",
    "bound_outside": "The estimate is within the limit, but its bound is not.",
    "estimate_outside": "The estimate is outside the limit, but its bounds do not show a failure.",
}


def fail_level(profile: Profile, n_tasks: int) -> float:
    """Return the level of the bounds that can fail a pair: 5% is divided among its required criteria over all tasks."""
    families = [metric.family for metric in profile.required.values()]
    checks = len(families) - families.count("prediction")
    for name, task in profile.tasks.items():
        on_slides = sum(map(task.has, profile.required_of(name)))
        checks += 2 * on_slides if task.combines_slides else on_slides
    if not profile.tasks:
        checks += max(n_tasks, 1) * families.count("prediction")
    return 1 - ALPHA / checks


def judge_criterion(measurement: Measurement, criterion: Criterion, patients: int | None = None) -> CriterionResult:
    """Return the outcome with no regard to preconditions. `patients` is the study's size, where it is not `n`."""
    if measurement.parts:
        deciding = min((_judge_value(part, criterion, patients) for part in measurement.parts), key=_worst_first)
        return deciding.model_copy(update={"parts": measurement.parts})
    return _judge_value(measurement.as_judged, criterion, patients).with_values_of(measurement)


def _worst_first(result: CriterionResult) -> tuple[int, bool, float]:
    return SEVERITY[result.outcome], not result.assessed, -abs(result.estimate or 0)


def misses_limit(result: CriterionResult) -> bool:
    """Tell whether the judged estimate itself lies beyond `min` or `max`."""
    estimate, (low, high) = result.as_judged.estimate, _open_ended(result.min, result.max)
    return result.assessed and estimate is not None and not low <= estimate <= high


def cases_to_settle(rows: Sequence[CriterionResult]) -> tuple[int | None, Literal["pass", "fail"] | None]:
    """Return the size that would settle a pair's criteria, and how. A fail takes one of them, and a pass takes all."""
    undecided = [row for row in rows if row.level == "required" and row.outcome == "inconclusive"]
    to_fail = [row.cases_needed for row in undecided if row.cases_needed and misses_limit(row)]
    if to_fail:
        return min(to_fail), "fail"
    to_pass = [row.cases_needed for row in undecided if row.cases_needed]
    if to_pass and len(to_pass) == len(undecided):
        return max(to_pass), "pass"
    return None, None


def _judge_value(measurement: Measurement, criterion: Criterion, patients: int | None) -> CriterionResult:
    estimate = measurement.estimate
    if estimate is None:
        return inconclusive(measurement, criterion, "undefined", measurement.reason or "It is undefined.")
    if _shown_outside(measurement, criterion):
        return _result(measurement, criterion, "fail")

    observed_outside = _observed_outside(estimate, criterion)
    if not observed_outside and _shown_inside(measurement, criterion):
        return _result(measurement, criterion, "pass", reason=None)
    if not observed_outside and _lacks_a_bound(measurement, criterion):
        return inconclusive(measurement, criterion, "no_bounds", measurement.reason or "It has no bounds.")

    needed = _cases_needed(measurement, estimate, criterion, patients or measurement.n)
    if observed_outside:
        return inconclusive(measurement, criterion, "observed_outside", observed_outside, needed)
    low, high = _limits(criterion)
    code: ReasonCode = "bound_outside" if low <= estimate <= high else "estimate_outside"
    return inconclusive(measurement, criterion, code, needed=needed)


def _shown_outside(measurement: Measurement, criterion: Criterion) -> bool:
    """Tell whether the stricter bounds, which can fail a pair, lie wholly beyond a limit."""
    low, high = _limits(criterion)
    lower, upper = _open_ended(*(measurement.fail_bounds or (None, None)))
    return upper < low or lower > high


def _shown_inside(measurement: Measurement, criterion: Criterion) -> bool:
    low, high = _limits(criterion)
    lower, upper = _open_ended(measurement.lower, measurement.upper)
    return low <= lower and upper <= high


def _lacks_a_bound(measurement: Measurement, criterion: Criterion) -> bool:
    lacks_lower = criterion.min is not None and measurement.lower is None
    lacks_upper = criterion.max is not None and measurement.upper is None
    return lacks_lower or lacks_upper


def inconclusive(
    measurement: Measurement, criterion: Criterion, code: ReasonCode, cause: str = "", needed: int | None = None
) -> CriterionResult:
    reason = _WORDING[code].format(cause=cause)
    return _result(measurement, criterion, "inconclusive", reason_code=code, reason=reason, cases_needed=needed)


def _observed_outside(estimate: float, criterion: Criterion) -> str | None:
    """Return, in words, how the estimate misses a value that it must itself reach."""
    low, high = _open_ended(criterion.observed_min, criterion.observed_max)
    if estimate < low - _ROUNDING:
        return f"below {low:g}"
    if estimate > high + _ROUNDING:
        return f"above {high:g}"
    return None


def _limits(criterion: Criterion) -> tuple[float, float]:
    return _open_ended(criterion.min, criterion.max)


def _open_ended(lower: float | None, upper: float | None) -> tuple[float, float]:
    return -inf if lower is None else lower, inf if upper is None else upper


def _result(measurement: Measurement, criterion: Criterion, outcome: Outcome, **said: Any) -> CriterionResult:
    measured = {name: getattr(measurement, name) for name in Measurement.model_fields}
    return CriterionResult(**measured | said, **criterion.model_dump(exclude={"origin", "rationale"}), outcome=outcome)


def _cases_needed(measurement: Measurement, estimate: float, criterion: Criterion, patients: int) -> int | None:
    """Return the size of a new study that would settle the criterion if the estimate were the truth.

    A margin shrinks with the square root of the size. No size settles an estimate that lies on a limit, or one
    between a limit and what must be observed.
    """
    low, high = _limits(criterion)
    lower, upper = _open_ended(measurement.lower, measurement.upper)
    fail_lower, fail_upper = _open_ended(*(measurement.fail_bounds or (None, None)))
    if estimate < low:
        margins = [(fail_upper - estimate, low - estimate)]
    elif estimate > high:
        margins = [(estimate - fail_lower, estimate - high)]
    elif _observed_outside(estimate, criterion):
        return None
    else:
        margins = [(estimate - lower, estimate - low), (upper - estimate, high - estimate)]
    growth = max(_FOUR_IN_FIVE * margin / max(room, _ROUNDING) for margin, room in margins if room < inf)
    cases = max(patients * growth * growth, patients + 1)
    return ceil(cases / 10) * 10 if cases <= _MOST_CASES else None
