"""What a scanner does to patients' calls, in the words of page one."""

import re
from math import ceil

from validator.report.format import decimal, significant
from validator.report.index import JudgedPair, Reading
from validator.results.figures import CallTable
from validator.results.verdict import SEVERITY, Group, TaskRecord
from validator.wording import counted, listed, with_unit

_SCORE_STILL = 0.005  # a smaller change would print as zero
_MOST_DIRECTIONS = 3


def changed_calls(table: CallTable) -> tuple[int, int]:
    """Return the calls that differ, and all calls."""
    total = sum(map(sum, table.counts))
    return total - sum(row[index] for index, row in enumerate(table.counts)), total


def jumps(table: CallTable) -> int:
    """Return the calls that moved by two grades or bands, or more."""
    return sum(count for was, row in enumerate(table.counts) for now, count in enumerate(row) if abs(now - was) > 1)


def in_order(task: TaskRecord) -> bool:
    """Tell whether these are three or more grades, between which there are small steps and large ones."""
    classes = task.classes
    numbers = [int(found[0]) for name in classes if (found := re.search(r"\d{1,9}", name))]
    worded = classes[0].casefold().startswith("low") and classes[-1].casefold().startswith("high")
    return len(classes) > 2 and (
        task.ordered or worded or (len(numbers) == len(classes) and numbers == sorted(set(numbers)))
    )


def telling_tables(reading: Reading, comparison: JudgedPair) -> list[CallTable]:
    """Return the judged tasks' counts of calls, the worst first. Beside a fail, only those of the tasks that failed."""
    judged = [one for one in comparison.criteria if one.task and one.assessed]
    if comparison.verdict == "fail":
        judged = [one for one in judged if one.outcome == "fail" and one.level == "required"] or judged
    tables = [
        table
        for task in dict.fromkeys(one.task for one in judged)
        if (table := reading.tables.get((frozenset(comparison.scanners), task or ""))) and changed_calls(table)[1]
    ]
    return sorted(tables, key=lambda one: (SEVERITY[comparison.tasks.get(one.task, "pass")], -changed_calls(one)[0]))


def effect(reading: Reading, table: CallTable, *, reversals: bool) -> str:
    """Return the calls that changed in the study, and what to expect of routine patients where they are known."""
    if not reading.results.tasks[table.task].output.probabilities:
        return " ".join(filter(None, [_readings(reading, table), in_routine(reading, table)]))
    changed, total = changed_calls(table)
    start = "It" if reading.results.reference else "Against {}, {}".format(*map(reading.name, table.scanners))
    heads = reading.results.tasks[table.task].heads
    head = f" of classifier {table.head}, the worst of {heads}" if table.head else ""
    calls = reading.of_task(table.task, "calls" if total > 1 else "call")
    said = f"{start} changed {f'{changed:,}' if changed else 'none'} of {total:,} {calls}{head}"
    said += f": {_directions(reading, table)}." if changed else "."
    return " ".join(
        filter(None, [said, reversals_of(reading, table) if reversals else None, in_routine(reading, table)])
    )


def _readings(reading: Reading, table: CallTable) -> str:
    """Return, say, "GT450 reads 3.6 points higher at 30%, and moves 16 of 200 patients to a higher band"."""
    task, results = reading.results.tasks[table.task], reading.results
    first, second = map(reading.name, table.scanners)
    clauses = []
    biases = [(one.estimate, cutoff) for cutoff, one in reading.cutoff_biases(table) if one.estimate is not None]
    if biases:
        bias, cutoff = max(biases, key=lambda one: abs(one[0]))
        unit = task.difference_unit
        size = significant(abs(bias), 2) + (unit if unit == "%" else f" {unit}".rstrip())
        what = f"{task.title} " * (len(results.tasks) > 1)
        clauses.append(f"reads {what}{size} {'higher' if bias >= 0 else 'lower'} at {with_unit(cutoff, task.unit)}")
    changed, total = changed_calls(table)
    up = sum(sum(row[was + 1 :]) for was, row in enumerate(table.counts))
    moves = sorted([(up, "higher"), (changed - up, "lower")], key=lambda move: -move[0])
    among = counted(total, "patient" if results.study.patients == results.enrolled else "slide")
    said = (
        f"moves {moves[0][0]:,} of {among} to a {moves[0][1]} band"
        if changed
        else f"moves none of {among} to another band"
    )
    clauses.append(said + f" and {moves[1][0]:,} to a {moves[1][1]} one" * bool(moves[1][0]))
    start = second if results.reference else f"Against {first}, {second}"
    head = f", by classifier {table.head}, the worst of {task.heads}" if table.head else ""
    return f"{start} {', and '.join(clauses)}{head}."


def _directions(reading: Reading, table: CallTable) -> str:
    classes = reading.results.tasks[table.task].classes
    moves = [
        (count, sum(row), was, now)
        for was, row in zip(classes, table.counts, strict=True)
        for now, count in zip(classes, row, strict=True)
        if count and now != was
    ]
    moves.sort(key=lambda move: -move[0])
    said = [
        f"{count:,} of {counted(among, f'{was} call')} became {now}"
        if was[0].isalpha() and now[0].isalpha()
        else f"{count:,} of {counted(among, 'call')} of “{was}” became “{now}”"
        for count, among, was, now in moves[:_MOST_DIRECTIONS]
    ]
    if rest := sum(move[0] for move in moves[_MOST_DIRECTIONS:]):
        said.append(f"{rest:,} changed in other ways")
    return listed(said)


def reversals_of(reading: Reading, table: CallTable) -> str | None:
    facts = reading.task_facts(table.scanners, table.task)
    if not facts or not facts.reversals:
        return None
    return f"A confident call reversed in {counted(len(facts.reversals), 'case')}."


def in_routine(reading: Reading, table: CallTable, patients: Group | None = None) -> str | None:
    """Where slides are combined, it speaks of the `patients`' results."""
    task, weighted = reading.results.tasks[table.task], reading.weighted(table.scanners, table.task)
    overall, kept = (reading.measured(name, table.scanners, table.task) for name in ("agreement", "positive_agreement"))
    what = task.output.words.would_change
    if patients and patients.record and patients.facts:
        measured = {one.metric: one for one in patients.measurements}
        task, weighted, what = patients.record, patients.facts.weighted, "patients' results would change"
        overall, kept = measured.get("agreement"), measured.get("positive_agreement")
    if not weighted or overall is None or overall.estimate is None:
        return None
    expected = round(1000 * (1 - overall.estimate))
    said = f"In routine use, {f'about {expected:,}' if expected else 'fewer than 1'} of 1,000 {what}"
    if overall.lower is not None:
        said += f", at most {ceil(round(1000 * (1 - overall.lower), 6)):,}"
    # `detail` names the worst head. Shares of two different heads cannot be set against each other.
    comparable = kept and (kept.scanners, kept.detail) == (table.scanners, overall.detail)
    if expected and comparable and kept and kept.estimate is not None and task.routine and len(task.classes) == 2:
        negative, positive = task.classes
        lost = round(1000 * task.routine.call_shares.get(positive, 0) * (1 - kept.estimate))
        said += f"; {min(lost, expected) or 'none'} of them {positive} to {negative}"
    return f"{said}."


def shift(reading: Reading, table: CallTable) -> list[str]:
    """Return a sentence on which way the scores move, if they do."""
    bias = reading.measured("score_bias", table.scanners, table.task)
    if bias is None or bias.estimate is None or abs(bias.estimate) < _SCORE_STILL:
        return []
    higher = (bias.estimate > 0) == (bias.scanners == table.scanners)
    whose = "It" if reading.results.reference else reading.name(table.scanners[1])
    score = reading.of_task(table.task, "score") + (f" ({plainly(bias.detail)})" if bias.detail else "")
    by = decimal(abs(bias.estimate))
    return [f"{whose} {'raises' if higher else 'lowers'} the {score} by {by} on average, on a scale of 0 to 1."]


def plainly(detail: str) -> str:
    """Page one calls a head a classifier."""
    return detail.replace("head ", "classifier ")
