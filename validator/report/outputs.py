"""A line for each of a product's outputs: what changed for patients, and then for their slides."""

from collections.abc import Sequence

from validator.report.effects import changed_calls, in_routine, reversals_of
from validator.report.format import number, percent
from validator.report.index import JudgedPair, Reading
from validator.results.figures import CallTable
from validator.results.verdict import PATIENTS, Group, Outcome, TaskRecord
from validator.wording import counted, listed

_MOST_DIRECTIONS = 2


def output_lines(reading: Reading, pair: JudgedPair) -> list[tuple[Outcome, str]]:
    """Return each task's verdict with its sentences, or nothing where the tasks are told of as slides alone."""
    lines = []
    for task, verdict in pair.tasks.items() if reading.by_output else ():
        table = reading.tables.get((frozenset(pair.scanners), task))
        if table and changed_calls(table)[1]:
            said = [_calls(reading, table), _readings(reading, table), reversals_of(reading, table)]
            said.append(in_routine(reading, table, _patients(reading, table)) if len(table.counts) > 1 else None)
            lines.append((verdict, " ".join(filter(None, [*said, _subgroups(reading, pair, task, verdict)]))))
        else:
            lines.append((verdict, f"No slide has a {reading.of_task(task, 'result')} on both scanners."))
    return lines


def _subgroups(reading: Reading, pair: JudgedPair, task: str, verdict: Outcome) -> str | None:
    """Return the subgroups that kept the task from passing, since the counts of all patients may look harmless."""
    groups = dict.fromkeys(one.group for one in pair.required(verdict) if one.task == task)
    names = [reading.group_title(group) for group in groups if group not in (None, PATIENTS)]
    if verdict == "pass" or not names:
        return None
    return f"It is {'outside' if verdict == 'fail' else 'not shown to be within'} its limit in {listed(names, 3)}."


def _patients(reading: Reading, table: CallTable) -> Group | None:
    place = (PATIENTS, table.scanners, table.task)
    return next((one for one in reading.results.groups if (one.name, one.scanners, one.task) == place), None)


def _calls(reading: Reading, table: CallTable) -> str | None:
    task, facts = reading.results.tasks[table.task], reading.task_facts(table.scanners, table.task)
    if facts is None or len(task.classes) == 1:
        return None
    changed, total = changed_calls(table)
    slides = f"{changed or 'none'} of {counted(total, 'slide')}"
    combined = _patients(reading, table)
    if combined:
        moved, _ = changed_calls(table.model_copy(update={"counts": combined.counts}))
        results = reading.of_task(table.task, "results" if task.kind == "classes" else "bands")
        start = f"{moved or 'None'} of {combined.patients:,} patients' {results} changed"
        return f"{start}{_directions(task, combined.counts)}; {slides} did."
    result = reading.of_task(table.task, "result" if task.kind == "classes" else "band")
    start = f"{facts.patients_changed or 'None'} of {counted(facts.patients, 'patient')} had a changed {result}"
    on_slides = f", on {slides}" if total > facts.patients else ""
    return f"{start}{on_slides}{_directions(task, table.counts)}."


def _directions(task: TaskRecord, counts: Sequence[Sequence[int]]) -> str:
    classes = task.classes
    moves = [
        (count, f"from {was} to {now}" if was.isalpha() else f"from “{was}” to “{now}”")
        for was, row in zip(classes, counts, strict=True)
        for now, count in zip(classes, row, strict=True)
        if count and now != was
    ]
    if len(moves) > _MOST_DIRECTIONS and task.kind == "classes" and not task.ordered:
        return ""
    if len(moves) > _MOST_DIRECTIONS:
        up = sum(sum(row[was + 1 :]) for was, row in enumerate(counts))
        return f", {up:,} up and {sum(count for count, _ in moves) - up:,} down"
    if len(moves) == 1:
        return f", {'all ' if moves[0][0] > 1 else ''}{moves[0][1]}"
    return f", {listed(f'{count:,} {way}' for count, way in moves)}" if moves else ""


def _readings(reading: Reading, table: CallTable) -> str | None:
    """Return how far a quantity moves, or how many grades jump."""
    task, facts = reading.results.tasks[table.task], reading.task_facts(table.scanners, table.task)
    jumps = reading.measured("two_step_rate", table.scanners, table.task)
    if jumps and jumps.estimate:
        return f"{percent(jumps.estimate)} moved by two classes or more."
    limits = reading.compared(table).limits_of_agreement if task.kind == "quantity" else None
    if not limits or facts is None:
        return None
    low, high = (number("limits_of_agreement", limit) for limit in limits)
    span = f"{low} to {high} {task.difference_unit}".rstrip()
    return (
        f"In {counted(facts.patients, 'patient')}, 19 of 20 {reading.of_task(table.task, 'readings')} move by {span}."
    )
