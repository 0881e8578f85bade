"""scores.csv: what a closed product said of each scan, as probabilities."""

from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

from validator.errors import InputError
from validator.profile import Profile, Task
from validator.study.classes import Classes
from validator.study.manifest import CASES_AND_SCANNERS
from validator.study.model import LEFT_OUT, ScoreTable
from validator.study.names import check_name
from validator.study.patients import Patients
from validator.study.problems import Problems, listed
from validator.study.score_tasks import class_columns, rows_by_task
from validator.study.tables import Row, Table, read_table

Key = tuple[str, str]  # scanner, slide id
SUM_TOLERANCE = 0.05  # for each class: what rounding to one decimal can cost
_HAIR = 1e-9


@dataclass(frozen=True)
class Scores:
    tasks: dict[str, Task]
    tables: dict[str, ScoreTable]
    rows: set[Key]  # with a score or without


class _Reading(NamedTuple):
    probabilities: tuple[float, ...] | None
    call: int | None


def read_scores(
    path: Path, profile: Profile, labels: Table | None, rescans: set[str], patients: Patients, problems: Problems
) -> Scores:
    table = read_table(path, ("slide_id", "scanner"), CASES_AND_SCANNERS)
    if not table.has("call") and not any(key.startswith("score") for key in table.columns):
        fix = "Add a column score; with three or more classes, a column score_<class> for each."
        raise InputError(path, f"It has no column score or call; it has {listed(table.header)}.", fix)
    patients.look_for_column(table, problems)
    scores = Scores({}, {}, set())
    for name, (task, rows) in rows_by_task(table, profile, labels, problems).items():
        reader = _TaskReader(table, task, profile)
        errors = problems.errors
        for row in rows:
            with problems.collecting():
                slide_id = check_name(table.text(row, "slide_id"), "slide_id", table.place(row), names_a_file=False)
                scanner = check_name(table.text(row, "scanner"), "scanner", table.place(row), names_a_file=False)
                scores.rows.add((scanner, slide_id))
                reader.add((scanner, slide_id), row)
                patients.note(slide_id, table, row)
        scores.tasks[name], scores.tables[name] = reader.task, reader.finish(name, rescans, problems)
        if not scores.tables[name].probabilities and problems.errors == errors:
            fix = f"Fill in score or call, or the columns {listed(reader.columns)}."
            problems.error(path, f'It holds no score for the task "{name}".', fix)
    return scores


class _TaskReader:
    def __init__(self, table: Table, task: Task, profile: Profile) -> None:
        self.table = table
        self.low, self.high = profile.scores.range
        self.binary = len(task.classes) == 2
        own = profile.scores.threshold
        self.task = (
            task.model_copy(update={"threshold": self._scaled(own)}) if own is not None and self.binary else task
        )
        self.classes = Classes(task)
        self.columns = class_columns(table, task)
        self.readings: dict[Key, tuple[_Reading, Row]] = {}
        self.last_digit = 0  # the power of ten of the finest digit in any score

    def _scaled(self, score: float) -> float:
        return (score - self.low) / (self.high - self.low)

    def add(self, key: Key, row: Row) -> None:
        reading = _Reading(self._probabilities(row), self._call(row))
        first, earlier = self.readings.setdefault(key, (reading, row))
        if first != reading:
            cause = f'"{key[1]}" on {key[0]} has another result in row {earlier.number}.'
            fix = "Keep one row. Name different tasks in a column task, and give a rescan a scanner name of its own."
            raise InputError(self.table.place(row), cause, fix)

    def _call(self, row: Row) -> int | None:
        cell = self.table.text(row, "call")
        if cell and (not self.classes.fit(cell) or self.classes.read(cell) == LEFT_OUT):
            fix = f"Write one of {listed(self.task.classes)}, or name the product's classes in a profile's tasks."
            raise InputError(self.table.place(row), f'"{cell[:80]}" is not a call of this task.', fix)
        return self.classes.read(cell) if cell else None

    def _score(self, row: Row, column: str) -> float | None:
        written: Decimal | None = self.table.decimal(row, column, percent_of=100 if self.high == 100 else 1)
        if written is None:
            return None
        cell = self.table.text(row, column)
        if self.high >= 1000 and cell[-4:-3] == "," and not cell.startswith("0"):
            cause = f'The comma of "{cell}" could mark decimals or thousands.'
            raise InputError(self.table.place(row), cause, "Write a decimal point, and no thousands separator.")
        if not self.low <= float(written) <= self.high:
            fix = "Correct it, or give the product's scale in the profile, as in scores: {range: [0, 100]}."
            cause = f"The {column} {cell} is outside the range of {self.low:g} to {self.high:g}."
            raise InputError(self.table.place(row), cause, fix)
        self.last_digit = min(self.last_digit, int(written.as_tuple().exponent))
        return self._scaled(float(written))

    def _probabilities(self, row: Row) -> tuple[float, ...] | None:
        single = self._score(row, "score")
        if self.binary and single is not None:
            return (1 - single, single)
        each = [self._score(row, column) for column in self.columns]
        given = [score for score in each if score is not None]
        if not given and single is None:
            return None
        if self.binary and each[0] is None:
            return (1 - given[0], given[0])
        if len(given) < len(each):
            cause = f"This task has {len(each)} classes, and the row has a score for {len(given)} of them."
            raise InputError(self.table.place(row), cause, f"Fill in the columns {listed(self.columns, 10)}.")
        if abs(sum(given) - 1) > SUM_TOLERANCE * len(given) + _HAIR:
            cause = f"The scores of its classes add up to {sum(given):.0%} of the range, not 100%."
            raise InputError(self.table.place(row), cause, "Give the probability of each class.")
        return (1 - given[1], given[1]) if self.binary else tuple(score / sum(given) for score in given)

    def finish(self, name: str, rescans: set[str], problems: Problems) -> ScoreTable:
        scored: dict[Key, tuple[float, ...]] = {}
        calls: dict[Key, int] = {}
        for key, ((probabilities, call), row) in sorted(self.readings.items()):
            if probabilities:
                with problems.collecting():
                    scored[key] = self._agreeing(probabilities, call, row)
            elif call is not None:
                calls[key] = call
        # A rescan is never judged, so its bare calls must not cost the others their scores.
        spared = {scanner for scanner, _ in scored} | (rescans if scored else set())
        without_scores = sorted({scanner for scanner, _ in calls} - spared)
        if not without_scores:
            return ScoreTable(False, scored)
        if scored:
            cause = f'{listed(without_scores)} gave calls but no scores for "{name}", so only calls are compared.'
            problems.warn(self.table.path, cause, "Add the scores, if the product gives them.")
        calls |= {key: self._called(probabilities) for key, probabilities in scored.items()}
        places = range(len(self.columns))
        return ScoreTable(True, {key: tuple(float(at == call) for at in places) for key, call in sorted(calls.items())})

    def _called(self, probabilities: tuple[float, ...]) -> int:
        return int(probabilities[1] >= self.task.threshold) if self.binary else probabilities.index(max(probabilities))

    def _agreeing(self, probabilities: tuple[float, ...], call: int | None, row: Row) -> tuple[float, ...]:
        """Where rounding moved a score across the threshold or made a tie, the product's own call stands."""
        if call is None or call == self._called(probabilities):
            return probabilities
        threshold = self.task.threshold
        rounding = 10.0**self.last_digit / 2 / (self.high - self.low)
        if self.binary and abs(probabilities[1] - threshold) < rounding - _HAIR * rounding:
            score = threshold if call else threshold - _HAIR
            return (1 - score, score)
        if not self.binary and probabilities[call] == max(probabilities):
            return tuple((score + _HAIR * (at == call)) / (1 + _HAIR) for at, score in enumerate(probabilities))
        rule = f"a threshold of {self.low + threshold * (self.high - self.low):g}" if self.binary else "the largest"
        cause = f'The call "{self.table.text(row, "call")}" contradicts the score, going by {rule}.'
        fix = "Correct the row, or give the product's threshold in the profile, as in scores: {threshold: 0.3}."
        raise InputError(self.table.place(row), cause, fix)
