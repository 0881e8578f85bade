"""scores.csv: what a closed product said of each scan, as probabilities or a quantity's value."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import cached_property
from itertools import compress
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from validator.errors import InputError
from validator.profile import Profile, Task, load_profile
from validator.profile.tasks import TwoClasses
from validator.study.classes import Classes, like_a_code, like_a_day, no_result
from validator.study.days import dates_in
from validator.study.exports import FAILED_ADVICE
from validator.study.labels import LabelTable
from validator.study.model import LEFT_OUT, Moment, ScoreTable
from validator.study.names import check_name
from validator.study.patients import PATIENT_COLUMNS, PatientIds
from validator.study.problems import MAX_TASKS, Problems, refuse_over
from validator.study.tables import NO_VALUE, Table, TableRow, column_key, without_collector
from validator.wording import quoted
from validator.yamlfile import checked

UNNAMED = "score"
_MOST_CELLS = 0.8
_LARGEST = 1e12
_FAILED = FAILED_ADVICE.format("scores")
_THOUSANDS = re.compile(r"[-+−]?[1-9]\d*,\d{3}")
_CLASS_COLUMN = re.compile(r"score[ _-]+(.+)", re.IGNORECASE)
_OWN_CLASSES = "Define the task and its classes in a profile that extends scores-only."

Key = tuple[str, str]  # scanner, slide id


@dataclass(frozen=True)
class ProductScores:
    tasks: dict[str, Task]
    tables: dict[str, ScoreTable]
    rows: set[Key]  # with a score or without
    unscored: dict[str, dict[Key, bool]]  # by task: whether each row without a score has a call
    dates: dict[Key, Moment] = field(default_factory=dict)

    def not_called_for(self, name: str) -> set[Key]:
        """Return the scans that are negative in the task's `only_if`, and so have no such output."""
        condition = self.tasks[name].only_if
        if condition is None:
            return set()
        outputs, kind = self.tables[condition].probabilities, self.tasks[condition].output
        return set(compress(outputs, kind.calls(np.reshape(list(outputs.values()), (-1, kind.width))) == 0))

    def only_as_called_for(self) -> "ProductScores":
        """Return the scores without the blanks and zeros of those scans."""
        tables, unscored = {}, {}
        for name, table in self.tables.items():
            negative = self.not_called_for(name)
            kept = {key: row for key, row in table.probabilities.items() if key not in negative}
            tables[name] = replace(table, probabilities=kept)
            unscored[name] = {key: called for key, called in self.unscored[name].items() if key not in negative}
        return replace(self, tables=tables, unscored=unscored)


class _Reading(NamedTuple):
    probabilities: tuple[float, ...] | None
    call: int | None


@without_collector()
def scores_in(
    table: Table,
    profile: Profile,
    labels: LabelTable | None,
    rescans: set[str],
    patients: PatientIds,
    problems: Problems,
    *,
    source_of: Callable[[TableRow], str] | None = None,
) -> ProductScores:
    """`source_of` tells the rows of one slide apart, where the column scanner does not."""
    path = table.path
    if not table.has("call") and not any(key.startswith("score") for key in table.columns):
        fix = "Add a column score; with three or more classes, a column score_<class> for each."
        raise InputError(path, f"It has no column score or call; it has {quoted(table.header)}.", fix)
    patients.look_for_column(table)
    scores = ProductScores({}, {}, set(), {})
    noted: dict[Key, tuple[str, ...]] = {}
    for name, (task, rows) in _rows_by_task(table, profile, labels, problems).items():
        reader = _TaskReader(table, rows, name, task, profile)
        errors = problems.errors
        sources = map(source_of, rows) if source_of else table.cells("scanner", rows)
        keys = zip(sources, table.cells("slide_id", rows), strict=True)
        whose = zip(*(table.cells(column, rows) for column in PATIENT_COLUMNS), strict=True)
        for row, key, patient, cells in zip(rows, keys, whose, reader.result_cells(), strict=True):
            try:
                if noted.get(key) != patient:  # Each task repeats a scan's names, which need checking only once.
                    place = table.place(row)
                    check_name(key[1], "slide_id", place, names_a_file=False)
                    check_name(key[0], "scanner", place, names_a_file=False)
                    noted[key] = patient
                    patients.note(key[1], table, row)
                reader.add(key, cells, row)
            except InputError as error:
                problems.error(error.source, error.cause, error.fix)
        scores.rows.update(noted)
        if not source_of:
            scores.dates.update(dates_in(table, {key: row for key, (_, row) in reader.readings.items()}))
        scores.tasks[name], scores.tables[name] = reader.task, reader.finish(name, rescans, problems)
        bare = {key: reading for key, (reading, _) in reader.readings.items() if not reading.probabilities}
        scores.unscored[name] = {key: reading.call is not None for key, reading in bare.items()}
        if not scores.tables[name].probabilities and problems.errors == errors:
            fix = f"Fill in score or call, or the columns {quoted(reader.columns)}."
            problems.error(path, f'It holds no score for the task "{name}".', fix)
    return scores


class _TaskReader:
    def __init__(self, table: Table, rows: list[TableRow], name: str, task: Task, profile: Profile) -> None:
        self.table, self.rows = table, rows
        self.low, self.high = profile.scores.range
        self.quantity = task.kind == "quantity"
        range_is_of_classes = any(other.kind == "classes" for other in profile.tasks.values())
        self.unbounded = self.quantity and ((self.low, self.high) == (0, 1) or range_is_of_classes)
        if self.unbounded:
            self.low, self.high = -_LARGEST, _LARGEST
        self.in_percent = task.unit == "%" if self.quantity else self.high == 100
        self.origin: float = 0 if self.quantity else self.low
        self.span: float = 1 if self.quantity else self.high - self.low
        own = profile.scores.threshold_of(name) if isinstance(task.output, TwoClasses) else None
        self.task = task if own is None else task.model_copy(update={"threshold": self._scaled(own)})
        self.kind = self.task.output
        self.classes = Classes(task)
        self.columns = ["score"] if self.quantity else _class_columns(table, task)
        self.readings: dict[Key, tuple[_Reading, TableRow]] = {}
        self._result_columns = ["call", "score", *filter(table.has, self.columns)]
        self._by_cells: dict[tuple[str, ...], _Reading] = {}  # A large export holds each result many times.
        self.last_digit = 0  # the power of ten of the finest digit in any score

    def _scaled(self, score: float) -> float:
        return (score - self.origin) / self.span

    def result_cells(self) -> Iterator[tuple[str, ...]]:
        return zip(*(self.table.cells(column, self.rows) for column in self._result_columns), strict=True)

    def add(self, key: Key, cells: tuple[str, ...], row: TableRow) -> None:
        if cells not in self._by_cells or len(row.cells) > len(self.table.header):
            self._by_cells[cells] = _Reading(self._probabilities(row), self._call(row))
        reading = self._by_cells[cells]
        first, earlier = self.readings.setdefault(key, (reading, row))
        if first != reading:
            cause = f'"{key[1]}" on {key[0]} has another result in row {earlier.number}.'
            fix = "Keep one row. Name different tasks in a column task, and give a rescan a scanner name of its own."
            raise InputError(self.table.place(row), cause, fix)

    def _call(self, row: TableRow) -> int | None:
        cell = self.table.text(row, "call")
        if cell and (not self.classes.fit(cell) or self.classes.read(cell) == LEFT_OUT):
            fix = f"Write one of {quoted(self.task.classes)}, or name the product's classes in a profile's tasks."
            raise InputError(self.table.place(row), f'"{cell[:80]}" is not a call of this task.', f"{fix} {_FAILED}")
        return self.classes.read(cell) if cell else None

    def _score(self, row: TableRow, column: str) -> float | None:
        written: Decimal | None = self.table.decimal(row, column, 100 if self.in_percent else 1, _FAILED)
        if written is None:
            return None
        cell = self.table.text(row, column)
        if self.high >= 1000 and not self.in_percent and _THOUSANDS.fullmatch(cell) and not self._decimal_commas:
            cause = f'The comma of "{cell}" could mark decimals or thousands.'
            raise InputError(self.table.place(row), cause, "Write a decimal point, and no thousands separator.")
        if self.in_percent:
            self._refuse_lost_format(row, cell, written)
        if not self.low <= float(written) <= self.high:
            fix = "Correct it, or give the product's scale in the profile, as in scores: {range: [0, 100]}."
            cause = f"The {column} {cell} is outside the range of {self.low:g} to {self.high:g}."
            raise InputError(self.table.place(row), cause, fix)
        self.last_digit = min(self.last_digit, int(written.as_tuple().exponent))
        return self._scaled(float(written))

    def _refuse_lost_format(self, row: TableRow, cell: str, percent: Decimal) -> None:
        """A spreadsheet's cell that lost its format holds 0.9 for 90%, and the number of a day for "1-5"."""
        if not cell.endswith("%") and 0 < percent <= 1 and self._percent_signs:
            cause = (
                f'Beside cells with a percent sign, "{cell}" could be {percent}% or {(100 * percent).normalize():f}%.'
            )
            raise InputError(self.table.place(row), cause, "Write it with its percent sign.")
        if like_a_day(float(percent)):
            cause = f'"{cell}" is no percentage, and looks like a date as a spreadsheet stores it.'
            raise InputError(self.table.place(row), cause, "Write the value, or leave the cell empty.")

    @cached_property
    def _percent_signs(self) -> bool:
        return any(cell.endswith("%") for cells in self.result_cells() for cell in cells)

    @cached_property
    def _decimal_commas(self) -> bool:
        cells = self.table.cells("score")
        return any("," in cell and not _THOUSANDS.fullmatch(cell) for cell in cells)

    def _probabilities(self, row: TableRow) -> tuple[float, ...] | None:
        single = self._score(row, "score")
        each = (
            []
            if single is not None and len(self.kind.measured) == 1
            else [self._score(row, one) for one in self.columns]
        )
        return self.kind.parsed(single, each, self.table.place(row))

    def finish(self, name: str, rescans: set[str], problems: Problems) -> ScoreTable:
        scored: dict[Key, tuple[float, ...]] = {}
        calls: dict[Key, int] = {}
        for key, ((probabilities, call), row) in sorted(self.readings.items(), key=itemgetter(0)):
            if probabilities and call is None:
                scored[key] = probabilities
            elif probabilities:
                with problems.collecting():
                    scored[key] = self._agreeing(probabilities, call, row)
            elif call is not None:
                calls[key] = call
        self._refuse_fractions(name, scored, problems)
        if self.unbounded:
            self._refuse_codes(scored, problems)
        # A rescan is never judged, so its bare calls must not cost the others their scores.
        spared = {scanner for scanner, _ in scored} | (rescans if scored else set())
        without_scores = sorted({scanner for scanner, _ in calls} - spared)
        if not without_scores or self.quantity:
            return ScoreTable(False, scored, with_calls=all(self.readings[key][0].call is not None for key in scored))
        if scored:
            cause = f'{quoted(without_scores)} gave calls but no scores for "{name}", so only calls are compared.'
            problems.warn(self.table.path, cause, "Add the scores, if the product gives them.")
        calls |= {key: int(self.kind.calls(np.array(probabilities))) for key, probabilities in scored.items()}
        one_hot = list(map(tuple, np.eye(len(self.columns)).tolist()))
        return ScoreTable(True, {key: one_hot[call] for key, call in sorted(calls.items())}, partly_scored=bool(scored))

    def _refuse_fractions(self, name: str, scored: dict[Key, tuple[float, ...]], problems: Problems) -> None:
        """Read as percentages, scores of 0 to 1 would shrink every difference a hundredfold."""
        columns = self.kind.measured.values()
        highest = {key: max(outputs[column] for column in columns) for key, outputs in scored.items()}
        if not scored:
            return
        if self._like_fractions(max(highest.values())):
            where = ""
        elif not self._percent_signs and (scanners := list(self._on_another_scale(highest))):
            where = f" on {quoted(scanners)}"
        else:
            return
        if self.quantity:
            cause = f'The profile gives "{name}" in percent, and no value{where} is above 1.'
            problems.error(self.table.path, cause, "Write 23 or 23% for 0.23.")
        else:
            cause = f'The profile gives a range of 0 to 100, and no score for "{name}"{where} is above 1.'
            problems.error(self.table.path, cause, "Write the scores on that scale, or set the range to [0, 1].")

    def _like_fractions(self, highest: float) -> bool:
        if self.quantity:
            return self.task.given_as_fractions(highest)
        return (self.low, self.high) == (0, 100) and highest <= self._scaled(1)

    def _on_another_scale(self, values: dict[Key, float]) -> Iterator[str]:
        """Yield each scanner with values up to 1 for slides that read ten times as high elsewhere."""
        by_scanner: dict[str, dict[str, float]] = defaultdict(dict)
        for (scanner, slide_id), value in values.items():
            by_scanner[scanner][slide_id] = value
        for scanner, own in by_scanner.items():
            if len(own) > 2 and self._like_fractions(max(own.values())):
                anywhere = max(value for (_, slide_id), value in values.items() if slide_id in own)
                if 0 < 10 * max(own.values()) <= anywhere and not self._like_fractions(anywhere):
                    yield scanner

    def _refuse_codes(self, scored: dict[Key, tuple[float, ...]], problems: Problems) -> None:
        """A code for "no result" that all scanners share would count as a perfect reading, and pin the regression."""
        by_slide: dict[str, dict[Key, float]] = defaultdict(dict)
        for key, (value,) in scored.items():
            by_slide[key[1]][key] = value
        plain = [value for (value,) in set(scored.values()) if not like_a_code(value)] or [-_LARGEST, _LARGEST]
        width = max(plain) - min(plain) or _LARGEST
        low, high = (0, 100) if self.in_percent else (min(plain) - width, max(plain) + width)
        for own in by_slide.values():
            codes = {key: value for key, value in own.items() if not low <= value <= high and like_a_code(value)}
            if codes and (self.in_percent or codes == own):
                key, value = next(iter(codes.items()))
                cause = f"The value {value:g} looks like a code for a missing result."
                fix = "Leave the cell empty. If it is a reading, give the product's scores.range in the profile."
                problems.error(self.table.place(self.readings[key][1]), cause, fix)

    def _agreeing(self, probabilities: tuple[float, ...], call: int | None, row: TableRow) -> tuple[float, ...]:
        """Where rounding moved a score across the threshold or made a tie, the product's own call stands."""
        if call is None or call == self.kind.calls(np.array(probabilities)):
            return probabilities
        if called := self.kind.as_called(probabilities, call, 10.0**self.last_digit / 2 / self.span):
            return called
        rule = self.kind.rule(self.low, self.high)
        cause = f'The call "{self.table.text(row, "call")}" contradicts the score: the call is {rule}.'
        setting = '"cutoffs" in the profile' if self.quantity else '"threshold" in study.yaml'
        fix = f"Correct the row, or write the product's own {setting}."
        raise InputError(self.table.place(row), cause, fix)


def _rows_by_task(
    table: Table, profile: Profile, labels: LabelTable | None, problems: Problems
) -> dict[str, tuple[Task, list[TableRow]]]:
    """Return the profile's tasks or, where it has none, those of the table."""
    groups: dict[str, list[TableRow]] = defaultdict(list)
    for row, written in zip(table.rows, table.cells("task"), strict=True):
        groups[column_key(written)].append(row)
    refuse_over(MAX_TASKS, len(groups), "tasks", table.path)
    if "" in groups and len(groups) > 1:
        raise InputError(table.place(groups[""][0]), "The task is empty.", "Name the task in every row, or in none.")
    if profile.tasks:
        return _of_profile(table, groups, profile, problems)
    built_in = load_profile("breast-panel").profile.tasks
    tasks: dict[str, tuple[Task, list[TableRow]]] = {}
    for key, rows in sorted(groups.items()):
        written = table.text(rows[0], "task")
        name = _named(key, built_in)
        task = built_in[name] if name else _inferred(table, rows)
        if not written:
            column = _only_fitting_column(labels, task, built_in, problems)
            name = _named(column_key(column), built_in) if column else UNNAMED
            if name in built_in and built_in[name].classes == task.classes:
                task = built_in[name]
            elif column:
                written, task = column, task.model_copy(update={"title": column[:80], "column": column})
        elif not name:
            task = task.model_copy(update={"title": written[:80], "column": written})
        name = name or re.sub(r"[^a-z0-9]+", "_", written.lower()).strip("_")[:36] or "task"
        if labels and written and not labels.has(task.column or name):
            cause = f'It has no column "{task.column or name}", so the task "{written}" has no labels.'
            problems.warn(labels.path, cause, "Name the column after the task.")
        tasks[f"{name}_{len(tasks) + 1}" if name in tasks else name] = (task, rows)
    return tasks


def _class_columns(table: Table, task: Task) -> list[str]:
    """Return the score column of each class, which may spell the class as a label may: score_1, score_pos, score_G2."""
    classes = Classes(task)
    matches = filter(None, map(_CLASS_COLUMN.fullmatch, table.header))
    spelled = {classes.read(match[1]): match[0] for match in matches if classes.fit(match[1])}
    plain = [f"score_{name}" for name in task.classes]
    # All or none: score_1 is the positive class beside score_0, and a grade beside score_2.
    if any(map(table.has, plain)) or not spelled.keys() >= set(range(len(plain))):
        return plain
    return [spelled[at] for at in range(len(plain))]


def _named(key: str, tasks: dict[str, Task]) -> str | None:
    by_name = {column_key(name): name for name in tasks}
    return ({column_key(task.title): name for name, task in tasks.items() if task.title} | by_name).get(key)


def _of_profile(
    table: Table, groups: dict[str, list[TableRow]], profile: Profile, problems: Problems
) -> dict[str, tuple[Task, list[TableRow]]]:
    if "" in groups and len(profile.tasks) > 1:
        cause = f'It does not say which task its scores are for, and the profile "{profile.name}" has several.'
        raise InputError(table.path, cause, f"Add a column task, with the values {quoted(profile.tasks)}.")
    tasks: dict[str, tuple[Task, list[TableRow]]] = {name: (task, []) for name, task in profile.tasks.items()}
    for key, rows in groups.items():
        unnamed = not key or (list(tasks) == [UNNAMED] and len(groups) == 1)
        if name := next(iter(tasks)) if unnamed else _named(key, profile.tasks):
            tasks[name][1].extend(rows)
        else:
            cause = f'The rows of the task "{table.text(rows[0], "task")}" are not used: the profile has no such task.'
            problems.warn(table.path, cause, f"The profile's tasks are {quoted(profile.tasks)}.")
    if absent := [name for name, (_, rows) in tasks.items() if not rows]:
        cause = f'It has no row for {quoted(absent)}, which the profile "{profile.name}" judges.'
        other = ", or use the profile scores-only, which judges what is there" if profile.name != "scores-only" else ""
        raise InputError(table.path, cause, f"Add the rows{other}.")
    return tasks


def _inferred(table: Table, rows: list[TableRow]) -> Task:
    """Take the classes from the score_<class> columns that are filled, or else from the calls."""

    def filled(column: str) -> bool:
        return any(cell.casefold() not in NO_VALUE for cell in table.cells(column, rows))

    binary = Classes(Task())
    matches = [] if filled("score") else [_CLASS_COLUMN.fullmatch(name) for name in table.header]
    names = [match[1] for match in matches if match and filled(match[0])]
    if not names and not filled("score"):
        calls = {call for call in map(str.casefold, set(table.cells("call", rows))) if not no_result(call)}
        grade = load_profile("breast-grade").profile.tasks["grade"]
        if not all(map(binary.fit, calls)) and all(map(Classes(grade).fit, calls)):
            return Task(classes=grade.classes, ordered=True)
        names = sorted(calls)
        if any(map(binary.fit, calls - {"0", "1"})):
            return Task()  # Among positives and negatives any other word is a slip, and is refused with its row.
    if all(map(binary.fit, names)):
        return Task()
    if not 2 <= len(names) <= 10:
        raise InputError(table.path, f"A task needs 2 to 10 classes, and it has {quoted(names)}.", _OWN_CLASSES)
    return checked(Task, {"classes": names}, table.path)


def _only_fitting_column(
    labels: LabelTable | None, task: Task, built_in: dict[str, Task], problems: Problems
) -> str | None:
    """Scores that name no task belong to the labels' one column of such classes, if there is just one."""
    if not labels:
        return None
    fitting = []
    for name in labels.names:
        column = labels.column(name, task)
        cells = Counter(filter(None, map(column.cell, labels.table.rows)))
        read = {cell: column.read(cell) for cell in cells if column.fit(cell)}
        known = _named(column_key(name), built_in)
        # A column with a few slips still fits, so that they are refused by their rows and not passed over.
        mostly = sum(cells[cell] for cell in read) >= _MOST_CELLS * cells.total() and len({*read.values()} - {None}) > 1
        if mostly or (known and built_in[known].classes == task.classes):
            fitting.append(name)
    if len(fitting) > 1:
        cause = f"Its labels are not used: scores.csv does not say which of {quoted(fitting)} it predicts."
        problems.warn(labels.path, cause, "Add a column task to scores.csv.")
    return fitting[0] if len(fitting) == 1 else None
