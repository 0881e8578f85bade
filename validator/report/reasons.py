"""Why a pair got its verdict, in plain sentences, the weightiest first."""

from validator.acceptance import cause_of
from validator.report.format import bound_text, decimal, estimate, interval, limit_value, title
from validator.report.index import SEVERITY, JudgedPair, Reading
from validator.results.figures import CallTable
from validator.results.verdict import CriterionResult, Outcome
from validator.wording import counted, listed

# Below these, a change of AUC or of the mean score would print as zero or nearly so.
_AUC_STILL = 0.02
_SCORE_STILL = 0.005


def reasons(reading: Reading, comparison: JudgedPair) -> list[str]:
    unmet = list(dict.fromkeys(_precondition(reading, one.task, one.reason or one.name) for one in comparison.unmet))
    effects = _effects(reading, comparison)
    if comparison.verdict == "pass":
        return [_met(reading, comparison), *effects[:1], *_advisories(comparison)]
    if comparison.verdict == "inconclusive":
        return [*unmet, *_undecided(reading, comparison), *_unassessed(comparison), *effects[:1]]
    return [*effects[:1], *_failures(reading, comparison), *unmet, *effects[1:]]


def by_task(reading: Reading, comparison: JudgedPair) -> dict[tuple[Outcome, str], list[str]]:
    """Return the tasks' titles by their verdict and what decided it."""
    groups: dict[tuple[Outcome, str], list[str]] = {}
    for task, verdict in (comparison.tasks or {"": comparison.verdict}).items():
        groups.setdefault((verdict, _decided_by(comparison, task, verdict)), []).append(reading.task_title(task))
    return groups


def _decided_by(comparison: JudgedPair, task: str, verdict: Outcome) -> str:
    """Return the criteria and preconditions behind one task's verdict. Those of the embeddings bear on every task."""
    deciding = [one for one in comparison.required(verdict) if one.task in (None, task)]
    if verdict == "pass":
        return "every required criterion is met"
    names = [in_sentence(title(one.metric)) for one in deciding if one.assessed]
    if skipped := {one.metric for one in deciding if not one.assessed}:
        names.append(f"{counted(len(skipped), 'criterion', 'criteria')} not evaluated")
    if verdict == "inconclusive" and (unmet := {one.name for one in comparison.unmet if one.task in (None, task)}):
        names.append(counted(len(unmet), "unmet precondition"))
    return ", ".join(dict.fromkeys(names))


def changed_calls(table: CallTable) -> tuple[int, int]:
    """Return the calls that differ, and all calls."""
    total = sum(map(sum, table.counts))
    return total - sum(row[index] for index, row in enumerate(table.counts)), total


def named(reading: Reading, criterion: CriterionResult) -> str:
    """Return a criterion's name for use inside a sentence."""
    name = in_sentence(title(criterion.metric))
    several = criterion.task is not None and len(reading.results.tasks) > 1
    return f"{name} for {reading.task_title(criterion.task)}" if several else name


def opening(name: str) -> str:
    """Let a name start a sentence without changing its letters."""
    return f"Scanner {name}" if name[:1].islower() and "scan" not in name.lower() else name


def in_sentence(name: str) -> str:
    return name if name.startswith(("AUC", "Mantel", "Fleiss", "Brier", "JPEG")) else name[0].lower() + name[1:]


def _precondition(reading: Reading, task: str | None, reason: str) -> str:
    task_title = reading.task_title(task)
    return f"{task_title}: {reason}" if len(reading.results.tasks) > 1 and task_title not in reason else reason


def _met(reading: Reading, comparison: JudgedPair) -> str:
    facts = reading.facts_of(*comparison.scanners)
    count = len({(one.metric, one.task) for one in comparison.required()})
    what = f"all {count} required criteria" if count > 1 else "the required criterion"
    return f"Met {what} on {counted(facts.paired, 'case')}." if facts else f"Met {what}."


def _effects(reading: Reading, comparison: JudgedPair) -> list[str]:
    """One sentence a task, on what the scanner does to scores and calls. Beside a fail, only the tasks that failed."""
    judged = [one for one in comparison.criteria if one.task and one.assessed]
    if comparison.verdict == "fail":
        judged = [one for one in judged if one.outcome == "fail" and one.level == "required"]
    tables = [
        table
        for task in dict.fromkeys(one.task for one in judged)
        if (table := reading.tables.get((frozenset(comparison.scanners), task or ""))) and changed_calls(table)[1]
    ]
    tables.sort(key=lambda table: (SEVERITY[comparison.tasks.get(table.task, "pass")], -changed_calls(table)[0]))
    return [_effect(reading, table, comparison) for table in tables]


def _effect(reading: Reading, table: CallTable, comparison: JudgedPair) -> str:
    first, second = table.scanners
    task = reading.results.tasks[table.task]
    changed, total = changed_calls(table)
    who = f"Against {first}, {second}"
    if len(comparison.subject) == 1:
        who = "It" if comparison.verdict == "pass" else opening(comparison.name)
    bias = reading.measured("score_bias", table.scanners, table.task)
    if bias is None or bias.estimate is None:
        return f"{who} changes {changed or 'none'} of {total:,} {task.title} calls."

    shift = bias.estimate if bias.scanners == table.scanners else -bias.estimate
    score = f"the {task.title} score" + (f" ({bias.detail})" if bias.detail else "")
    moves = f"{'raises' if shift > 0 else 'lowers'} {score} by {decimal(abs(shift))}"
    if abs(shift) < _SCORE_STILL:
        moves = f"moves {score} by less than 0.01"
    sentence = f"{who} {moves} on average and changes {changed or 'none'} of {total:,} calls"
    return f"{sentence}{_auc_clause(reading, table) if comparison.verdict == 'fail' else ''}."


def _auc_clause(reading: Reading, table: CallTable) -> str:
    aucs = [reading.measured("auc", [scanner], table.task) for scanner in table.scanners]
    before, after = (one.estimate if one else None for one in aucs)
    if before is None or after is None:
        return ""
    if decimal(before) == decimal(after):
        return f", although AUC stays at {decimal(after)}"
    if abs(after - before) < _AUC_STILL:
        return f", although AUC barely moves ({decimal(before)} to {decimal(after)})"
    return f"; AUC goes from {decimal(before)} to {decimal(after)}"


def _failures(reading: Reading, comparison: JudgedPair) -> list[str]:
    failed = comparison.worst_of_each(comparison.required("fail")).values()
    said = [f"{named(reading, one)} {estimate(one)} (limit {_limit(one)})" for one in failed]
    return [f"Outside {'its limit' if len(said) == 1 else 'their limits'}: {listed(said, 3)}."]


def _limit(criterion: CriterionResult) -> str:
    """Return the limit that a failed criterion lies beyond."""
    low, high = criterion.min, criterion.max
    if low is not None and high is not None and low == -high:
        return f"±{limit_value(criterion.metric, high)}"
    below = low is not None and (criterion.estimate or 0) < low
    return limit_value(criterion.metric, (low if below else high) or 0)


def _undecided(reading: Reading, comparison: JudgedPair) -> list[str]:
    undecided = list(
        comparison.worst_of_each(one for one in comparison.required("inconclusive") if one.assessed).values()
    )
    sentences = []
    for one in undecided[:2]:
        name = named(reading, one)
        start = f"{name[0].upper()}{name[1:]} is {estimate(one)}"
        if one.observed_min is not None and one.estimate is not None and one.estimate < one.observed_min:
            sentences.append(f"{start}, short of the {limit_value(one.metric, one.observed_min)} to be observed.")
        elif one.reason and not interval(one):
            sentences.append(f"{start}. {one.reason}")
        else:
            sentences.append(f"{start} ({interval(one)}): not shown to be {bound_text(one.metric, one)}.")
    if undecided[2:]:
        sentences.append(f"Also undecided: {listed(named(reading, one) for one in undecided[2:])}.")
    return sentences


def _unassessed(comparison: JudgedPair) -> list[str]:
    said = {one.reason for one in comparison.unmet}
    by_reason: dict[str, dict[str, None]] = {}
    for one in comparison.required("inconclusive"):
        reason = cause_of(one)
        if not one.assessed and reason not in said:
            by_reason.setdefault(reason, {})[in_sentence(title(one.metric))] = None
    return [f"Not evaluated: {listed(names, 2)}. {reason}".strip() for reason, names in by_reason.items()]


def _advisories(comparison: JudgedPair) -> list[str]:
    """Criteria over all scanners at once say nothing about this one."""
    failed = [
        one
        for one in comparison.criteria
        if one.level == "advisory" and one.outcome == "fail" and len(one.scanners) <= 2
    ]
    names = [f"{in_sentence(title(one.metric))} {estimate(one)}" for one in comparison.worst_of_each(failed).values()]
    return [f"Outside an advisory limit, which decides nothing: {listed(names, 3)}."] if names else []
