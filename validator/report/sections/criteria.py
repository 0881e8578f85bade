"""Every criterion as its interval against its limit, with any rescan beside it."""

from collections import defaultdict
from dataclasses import dataclass

from markupsafe import Markup

from validator.acceptance import PRECONDITIONS
from validator.acceptance.preconditions import MIN_VALUE_SD
from validator.profile import METRICS, Criterion
from validator.report.format import MISSING, decimal, number, other_parts, percent, significant
from validator.report.index import Reading, urgency
from validator.report.plot import INK, Mark
from validator.report.strips import Scale, scale_for
from validator.results.verdict import CriterionResult, Measurement, Precondition

# Rows in the whole section. Twelve scanners against a reference fit under breast-panel; past that, the worst are shown.
_MOST_ROWS = 560
_ALL_SCANNERS = Mark(INK, "●")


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
    if name == "head_spread" and limit == MIN_VALUE_SD:
        limit = None  # a quantity's only has to be more than rounding
    side = "at most" if PRECONDITIONS[name].ceiling else "at least"
    unmet = (
        reading.name(*reading.subject(one.scanners))
        + (f" ({reading.task_title(one.task)})" if one.task and len(reading.results.tasks) > 1 else "")
        + (f" in {reading.group_title(one.group)}" if one.group else "")
        for one in group
        if not one.met
    )
    return Condition(
        title=PRECONDITIONS[name].title,
        measure=PRECONDITIONS[name].measure,
        needed=MISSING
        if limit is None
        else "none"
        if limit == 0 and PRECONDITIONS[name].ceiling
        else f"{side} {_shown(name, limit)}",
        found=" to ".join(dict.fromkeys(_shown(name, value) for value in values[:1] + values[-1:])) or MISSING,
        unmet=list(dict.fromkeys(unmet)),
    )


def _shown(name: str, value: float) -> str:
    if name == "max_excluded":
        return percent(value)
    return decimal(value, 0) if value == int(value) else significant(value).rstrip("0")


@dataclass(frozen=True)
class CriterionRow:
    subject: tuple[str, ...]  # empty for all scanners at once
    measurement: Measurement
    outcome: str  # "repeatability" for a rescan, which is never judged
    strip: Markup | None
    remark: str


@dataclass(frozen=True)
class Block:
    criterion: Criterion
    scale: Scale
    rows: list[CriterionRow]
    left_out: int
    group: str  # its title, where it is not of all slides


def criteria_blocks(reading: Reading) -> dict[str | None, list[Block]]:
    """Return the blocks by task, with None for those that belong to no task. The required ones come first."""
    results = reading.results
    grouped: dict[tuple[str | None, str, str | None], list[CriterionResult]] = defaultdict(list)
    for one in dict.fromkeys(results.criteria):
        grouped[one.task, one.metric, one.group].append(one)
    most = _MOST_ROWS // max(len(grouped), 1)
    blocks: dict[str | None, list[Block]] = {task: [] for task in [*results.tasks, None]}
    for (task, metric, _), judged in sorted(grouped.items(), key=lambda entry: entry[1][0].level != "required"):
        blocks.setdefault(task, []).append(_block(reading, metric, task, judged, max(min(most, 32), 3)))
    return {task: found for task, found in blocks.items() if found}


def _block(reading: Reading, metric: str, task: str | None, judged: list[CriterionResult], most: int) -> Block:
    scope, group = METRICS[metric].scope, judged[0].group
    shown = judged if len(judged) <= most else sorted(judged, key=urgency)[:most]
    rescans = [
        found
        for pair in (() if group else reading.rescans)
        if scope != "all" and (found := reading.measured(metric, pair if scope == "pair" else pair[1:], task))
    ]
    criterion = reading.criterion(judged[0])
    scale = scale_for(metric, [one.as_judged for one in (*shown, *rescans)], criterion)

    def row(one: Measurement, subject: tuple[str, ...], outcome: str) -> CriterionRow:
        mark = reading.marks[subject[-1]] if subject else _ALL_SCANNERS
        strip = None if one.as_judged.estimate is None else scale.strip(one.as_judged, mark)
        return CriterionRow(subject, one.as_judged, outcome, strip, _remark(reading, one))

    rows = [row(one, () if scope == "all" else reading.subject(one.scanners), reading.outcome_of(one)) for one in shown]
    for one in rescans:
        rows.append(row(one, tuple(name for name in one.scanners if name in reading.results.repeats), "repeatability"))
    return Block(criterion, scale, rows, len(judged) - len(shown), reading.group_title(group))


def _remark(reading: Reading, one: Measurement) -> str:
    """More cases are worth a mention only where they could change a verdict."""
    decides = (
        isinstance(one, CriterionResult) and one.level == "required" and reading.verdict_of(*one.scanners) != "fail"
    )
    needed = one.cases_needed if isinstance(one, CriterionResult) and decides else None
    remarks = [
        one.as_judged.detail,
        f"{number(one.metric, one.estimate)} on the model's own scale" if one.judged else None,
        *other_parts(one),
        f"needs about {needed:,} cases in all" if needed else None,
    ]
    return "; ".join(filter(None, remarks))
