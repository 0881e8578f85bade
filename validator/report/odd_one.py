"""Whether the reference is the scanner that differs. It decides nothing, and changes where to look."""

from itertools import combinations

from validator.acceptance.criteria import judge_criterion, misses_limit
from validator.profile import METRICS
from validator.report.index import JudgedPair, Reading
from validator.results.verdict import CriterionResult

Miss = tuple[str, str | None, bool]  # the metric, its task, and whether it lies above its limit


def reference_is_odd(reading: Reading) -> bool:
    """Tell whether all of several candidates miss one limit on one side, and are shown to keep it among themselves."""
    candidates = reading.comparisons
    if reading.results.reference is None or len(candidates) < 2:
        return False
    shared = set.intersection(*map(_misses, candidates))
    return bool(shared) and all(_agree(reading, one, other, shared) for one, other in combinations(candidates, 2))


def _misses(candidate: JudgedPair) -> set[Miss]:
    if candidate.verdict == "pass":
        return set()
    missed = [one for one in candidate.required() if misses_limit(one) and METRICS[one.metric].scope == "pair"]
    return {(one.metric, one.task, one.max is not None and (one.estimate or 0) > one.max) for one in missed}


def _agree(reading: Reading, one: JudgedPair, other: JudgedPair, shared: set[Miss]) -> bool:
    """Copies agree for nothing."""
    pair = one.scanners[1], other.scanners[1]
    facts = reading.facts_of(*pair)
    if facts is None or facts.copied:
        return False
    between: list[CriterionResult] = []
    for required in one.required():
        if measured := reading.measured(required.metric, pair, required.task):
            between.append(judge_criterion(measured, reading.criterion(required)))
    kept = {(found.metric, found.task) for found in between if found.outcome == "pass"}
    shown_to_agree = any((metric, task) in kept for metric, task, _ in shared)
    return shown_to_agree and not any(map(misses_limit, between))
