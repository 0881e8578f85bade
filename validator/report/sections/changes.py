"""The changed calls: one for each that a pair's table of calls counts."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from markupsafe import Markup

from validator.report.effects import changed_calls
from validator.report.index import Reading
from validator.report.plot import GRID, INK, Axis, Plot
from validator.results.figures import CallTable
from validator.results.site import CasePicture


@dataclass(frozen=True)
class ChangeRow:
    case: str
    label: str | None
    table: CallTable
    calls: tuple[str, str]  # on each scanner of the table
    scores: tuple[float, float] | None  # of the output that moved most
    output: str | None  # its name, where the task has several
    reversal: bool
    picture: CasePicture | None
    strip: Markup | None = None

    @property
    def size(self) -> float:
        return abs(self.scores[1] - self.scores[0]) if self.scores else 0


def changes_shown(reading: Reading, most: int) -> tuple[list[ChangeRow], int]:
    """Return the `most` largest changes with any that have a finding or a picture, and how many there are in all."""
    found = [
        one
        for task in reading.results.tasks
        for table in reading.tables_of(task)
        if changed_calls(table)[0]
        for one in _changes(reading, table)
    ]
    found.sort(key=lambda one: -one.size)
    shown = [
        one for place, one in enumerate(found) if place < most or one.picture or one.case in reading.results.findings
    ]
    return [replace(one, strip=_strip(reading, one)) for one in shown], len(found)


def other_reversals(reading: Reading, shown: list[ChangeRow]) -> list[str]:
    """Return the cases whose reversal bars a pass, and that have no row to say so."""
    judged = [facts for one in reading.comparisons if (facts := reading.facts_of(*one.scanners))]
    cases = {case for facts in judged for task in facts.tasks.values() for case in task.reversals}
    return sorted(cases - {one.case for one in shown if one.reversal})


def _changes(reading: Reading, table: CallTable) -> Iterator[ChangeRow]:
    measured = reading.results.tasks[table.task].output.measured
    facts = reading.task_facts(table.scanners, table.task)
    pictures = {
        one.case: one
        for one in reading.results.case_pictures
        if (one.task, one.scanners) == (table.task, table.scanners)
    }
    for case in reading.results.figures.cases:
        if (pair := reading.counted(case, table)) and pair[0].call != pair[1].call:
            before, after = (one.probabilities for one in pair)
            moves = {name: (before[at], after[at]) for name, at in measured.items()} if before and after else {}
            name, scores = max(moves.items(), key=lambda move: abs(move[1][1] - move[1][0]), default=(None, None))
            yield ChangeRow(
                case=case.case,
                label=case.labels.get(table.task),
                table=table,
                calls=(pair[0].call, pair[1].call),
                scores=scores,
                output=name if len(measured) > 1 else None,
                reversal=facts is not None and case.case in facts.reversals,
                picture=pictures.get(case.case),
            )


def _strip(reading: Reading, change: ChangeRow) -> Markup | None:
    if change.scores is None:
        return None
    axis = reading.value_axis(change.table.task)
    plot = Plot(Axis(axis.low, axis.high, ((axis.low, ""), (axis.high, ""))), None, 80, 16)
    plot.line((axis.low, axis.high), (0, 0), GRID, 0.6)
    for cutoff in reading.results.tasks[change.table.task].output.cutoffs:
        plot.line((cutoff, cutoff), (-1, 1), INK, 0.6)
    for scanner, score in zip(change.table.scanners, change.scores, strict=True):
        plot.points((score,), (0,), reading.marks[scanner], 2.2, 0.85)
    return plot.svg("Each scanner's score beside the threshold")
