"""What a scanner does to patients' calls, in the words of page one."""

from math import ceil

from validator.report.format import decimal
from validator.report.index import SEVERITY, JudgedPair, Reading
from validator.results.figures import CallTable
from validator.wording import counted, listed

_SCORE_STILL = 0.005  # a smaller change would print as zero
_MOST_DIRECTIONS = 3


def changed_calls(table: CallTable) -> tuple[int, int]:
    """Return the calls that differ, and all calls."""
    total = sum(map(sum, table.counts))
    return total - sum(row[index] for index, row in enumerate(table.counts)), total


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
    changed, total = changed_calls(table)
    start = "It" if reading.results.reference else "Against {}, {}".format(*map(reading.name, table.scanners))
    heads = reading.results.tasks[table.task].heads
    head = f" of classifier {table.head}, the worst of {heads}" if table.head else ""
    calls = reading.of_task(table.task, "calls" if total > 1 else "call")
    said = f"{start} changed {f'{changed:,}' if changed else 'none'} of {total:,} {calls}{head}"
    said += f": {_directions(reading, table)}." if changed else "."
    return " ".join(
        filter(None, [said, _reversals(reading, table) if reversals else None, _in_routine(reading, table)])
    )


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


def _reversals(reading: Reading, table: CallTable) -> str | None:
    facts = reading.task_facts(table.scanners, table.task)
    if not facts or not facts.reversals:
        return None
    return f"A confident call reversed in {counted(len(facts.reversals), 'case')}."


def _in_routine(reading: Reading, table: CallTable) -> str | None:
    task = reading.results.tasks[table.task]
    overall = reading.measured("agreement", table.scanners, table.task)
    if not reading.weighted(table.scanners, table.task) or overall is None or overall.estimate is None:
        return None
    expected = round(1000 * (1 - overall.estimate))
    said = f"In routine use, {f'about {expected:,}' if expected else 'fewer than 1'} of 1,000 calls would change"
    if overall.lower is not None:
        said += f", at most {ceil(round(1000 * (1 - overall.lower), 6)):,}"
    kept = reading.measured("positive_agreement", table.scanners, table.task)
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
