"""The preconditions, one row each over all pairs. The reasons beside a verdict give those that a pair missed."""

from collections import defaultdict
from dataclasses import dataclass

from validator.acceptance import PRECONDITIONS
from validator.report.numbers import MISSING, decimal, percent, significant
from validator.report.reading import Reading
from validator.results.verdict import Precondition

_CEILINGS = {"max_excluded", "not_copies", "flags_resolved"}
_MEASURES = {
    "min_cases": "patients",
    "min_per_class": "patients",
    "not_copies": "copied cases",
    "flags_resolved": "open flags",
    "encoder_not_collapsed": "intra-scanner distance",
    "labels": "labelled cases",
    "head_auc": "lower bound of AUC",
    "head_spread": "standard deviation",
}


@dataclass(frozen=True)
class Condition:
    title: str
    measure: str
    needed: str
    found: str
    unmet: list[str]


def conditions(reading: Reading) -> list[Condition]:
    groups: dict[str, list[Precondition]] = defaultdict(list)
    for one in reading.results.preconditions:
        groups[one.name].append(one)
    return [_condition(reading, name, group) for name, group in groups.items()]


def _condition(reading: Reading, name: str, group: list[Precondition]) -> Condition:
    values = sorted(one.value for one in group if one.value is not None)
    limit = next((one.limit for one in group if one.limit is not None), None)
    side = "at most" if name in _CEILINGS else "at least"
    unmet = (
        " with ".join(reading.subject(one.scanners))
        + (f" ({reading.task_title(one.task)})" if one.task and len(reading.results.tasks) > 1 else "")
        for one in group
        if not one.met
    )
    return Condition(
        title=PRECONDITIONS.get(name, name),
        measure=_MEASURES.get(name, ""),
        needed=MISSING
        if limit is None
        else "none"
        if limit == 0 and name in _CEILINGS
        else f"{side} {_shown(name, limit)}",
        found=" to ".join(dict.fromkeys(_shown(name, value) for value in values[:1] + values[-1:])) or MISSING,
        unmet=list(dict.fromkeys(unmet)),
    )


def _shown(name: str, value: float) -> str:
    if name == "max_excluded":
        return percent(value)
    return decimal(value, 0) if value == int(value) else significant(value).rstrip("0")
