"""labels.csv: a class per slide and task, and which slides belong to one patient."""

import re
from collections import Counter
from collections.abc import Collection, Iterable
from pathlib import Path

from validator.errors import InputError
from validator.profile import Task
from validator.study.folders import slide_id_of
from validator.study.model import LEFT_OUT, Labels
from validator.study.names import Lookalikes, difference, folded
from validator.study.problems import Problems
from validator.study.tables import NO_VALUE, Table, TableRow, column_key
from validator.wording import counted, quoted

UNLABELLED = NO_VALUE | {"unknown", "equivocal"}
_DASHES = frozenset("-−–")
_POLARITY = {
    **dict.fromkeys(("negative", "neg", "-ve", "0", "no", "n", "false", *_DASHES), False),
    **dict.fromkeys(("positive", "pos", "+ve", "1", "yes", "y", "true", "+"), True),
}
_ROMAN = {"i": "1", "ii": "2", "iii": "3", "iv": "4", "v": "5"}
_GRADE = re.compile(r"(?:g|grade)?\s*(?:0*([0-9]+?)(?:[.,]0+)?(?:e\+?0+)?|(i{1,3}|iv|v))")

_SHORTENED = re.compile(r"\d([.,]\d+)?E\+\d+")  # what a spreadsheet makes of a long number
_LIKE_A_PATIENT = {"caseid", "case", "mrn", "pid", "subject", "subjectid", "patientno", "patientnumber"}


class Classes:
    """Reads cells as one task's classes, as people write them: "Positive", "pos", "+"; "2.0", "II" or "G2"."""

    def __init__(self, task: Task) -> None:
        self.names = task.classes + task.left_out
        self._exact = {_words(name): at if at < len(task.classes) else LEFT_OUT for at, name in enumerate(self.names)}
        grades = [_grade(name) for name in self._exact]
        distinct = len(set(grades)) == len(grades) and None not in grades
        self._grades = dict(zip(grades, self._exact.values(), strict=True)) if distinct else {}
        poles = [_polarity(_words(name)) for name in task.classes]
        self._poles = {pole: at for at, pole in enumerate(poles)} if poles in ([False, True], [True, False]) else {}

    def read(self, cell: str) -> int | None:
        """Return the class's index, LEFT_OUT, or None for no label. Any other value is a KeyError."""
        text = _words(cell)
        if text in self._exact:
            return self._exact[text]
        if text in UNLABELLED:
            return None
        pole = _polarity(text)
        return self._poles[pole] if pole in self._poles else self._grades[_grade(text[:40])]

    def fit(self, cell: str) -> bool:
        try:
            self.read(cell)
        except KeyError:
            return False
        return True

    @property
    def advice(self) -> str:
        *others, last = sorted(self.names)
        return f"Write {', '.join(others)} or {last}, or leave the cell empty."


def _words(text: str) -> str:
    return " ".join(folded(text).replace("_", " ").split())


def _grade(text: str) -> str | None:
    match = _GRADE.fullmatch(text)
    return (match[1] or _ROMAN[match[2]]) if match else None


def _polarity(text: str) -> bool | None:
    return _POLARITY.get(re.sub(r"^([01])[.,]0+$", r"\1", text))


class PatientIds:
    """Which patient each slide is from, as the tables state it."""

    def __init__(self) -> None:
        self._stated: dict[str, tuple[str, Table, TableRow]] = {}

    def note(self, slide_id: str, table: Table, row: TableRow) -> None:
        if patient := table.text(row, "patient_id"):
            known, other_table, other_row = self._stated.setdefault(slide_id, (patient, table, row))
            if known != patient:
                where = other_table.place(other_row)
                cause = f'"{slide_id}" belongs to the patient "{patient}" here, and to "{known}" in {where}.'
                raise InputError(table.place(row), cause, "Correct the one that is wrong.")

    def look_for_column(self, table: Table, problems: Problems) -> None:
        """Slides of one patient that count as independent narrow every bound, so a near miss is pointed out."""
        near = [name for name in table.header if column_key(name) in _LIKE_A_PATIENT]
        if near and not table.has("patient_id"):
            cause = f'The column "{near[0]}" is not read, so it does not group slides by patient.'
            problems.warn(table.path, cause, 'If it identifies the patient, call it "patient_id".')

    def of(self, slide_ids: Iterable[str], source: Path, problems: Problems) -> dict[str, str]:
        """Return each slide's patient. A slide with none is its own."""
        patients = {key: self._stated[key][0] if key in self._stated else key for key in slide_ids}
        unstated = [key for key in patients if key not in self._stated]
        if self._stated and unstated:
            cause = f"No patient_id is given for {counted(len(unstated), 'slide')}: {quoted(unstated)}."
            problems.warn(source, cause, "Fill it in. Until then each of them counts as a patient of its own.")
        for name, count in Counter(patients.values()).items():
            if count > 1 and (name.casefold() in UNLABELLED or _SHORTENED.fullmatch(name)):
                cause = f'{count:,} slides have the patient_id "{name}", so they count as one patient.'
                problems.warn(source, cause, "Write each id in full, as text, or leave the cell empty.")
        stated = sorted({patient for patient, _, _ in self._stated.values()})
        lookalikes = Lookalikes(stated)
        twins = [(name, other) for name in stated if (other := lookalikes.of(name)) and other < name]
        for name, other in twins[:5]:
            cause = f"Two patients may be one: {difference(name, other)}"
            problems.warn(source, cause, "If they are, write the patient_id the same way in every row.")
        return patients


def read_labels(
    table: Table, tasks: dict[str, Task], slide_ids: Collection[str], patients: PatientIds, problems: Problems
) -> Labels:
    """Return the labels of the slides in `slide_ids`, and tell `patients` what the table says of them."""
    rows = _rows_by_id(table, slide_ids, problems)
    patients.look_for_column(table, problems)
    for slide_id, row in rows:
        if slide_id in slide_ids:
            with problems.collecting():
                patients.note(slide_id, table, row)
    labels: Labels = {name: {} for name in tasks}
    reported: set[tuple[str, int]] = set()
    for name, task in tasks.items():
        column = task.column or name
        if table.has(column):
            found = _read_column(table, rows, column, Classes(task), reported, problems)
            labels[name] = {key: found[key] for key in sorted(found) if key in slide_ids}
    return labels


def _rows_by_id(table: Table, slide_ids: Collection[str], problems: Problems) -> list[tuple[str, TableRow]]:
    rows = []
    for row in table.rows:
        written = table.text(row, "slide_id")
        if written:
            rows.append((written if written in slide_ids else slide_id_of(written), row))
        else:
            problems.error(table.place(row), "The slide_id is empty.", "Fill it in, or delete the row.")
    without_row = Lookalikes(sorted(set(slide_ids).difference(slide_id for slide_id, _ in rows)))
    strangers = []
    for slide_id, row in rows:
        if slide_id in slide_ids:
            continue
        if meant := without_row.of(slide_id):
            fix = f'Write "{meant}". In a spreadsheet, format the column as text first.'
            problems.error(table.place(row), difference(slide_id, meant), fix)
        else:
            strangers.append(slide_id)
    if strangers:
        cause = f"There is no such slide for {counted(len(strangers), 'row')}: {quoted(strangers)}."
        problems.warn(table.path, cause, "If they belong to the study, add their scans or correct the ids.")
    return rows


def _read_column(
    table: Table,
    rows: list[tuple[str, TableRow]],
    column: str,
    classes: Classes,
    reported: set[tuple[str, int]],
    problems: Problems,
) -> dict[str, int]:
    """`reported` holds the cells already refused, since two tasks can share a column."""
    first: dict[str, tuple[int | None, TableRow]] = {}
    for slide_id, row in rows:
        cell = table.text(row, column)
        if not cell or (column, row.number) in reported:
            continue
        try:
            if not classes.fit(cell):
                raise InputError(table.place(row), f'"{cell[:80]}" is not a value of {column}.', classes.advice)
            value, earlier = first.setdefault(slide_id, (classes.read(cell), row))
            if value != classes.read(cell):
                was = table.text(earlier, column)
                cause = f'"{slide_id}" has {column} "{cell}" here and "{was}" in row {earlier.number}.'
                raise InputError(table.place(row), cause, "Keep the row that is right.")
        except InputError as error:
            reported.add((column, row.number))
            problems.error(error.source, error.cause, error.fix)
    _query_dashes(table, column, classes, problems)
    return {slide_id: value for slide_id, (value, _) in first.items() if value is not None}


def _query_dashes(table: Table, column: str, classes: Classes, problems: Problems) -> None:
    """Beside "+" a dash is a negative. Beside the word "negative" it may mean that there is no result."""
    cells = {table.text(row, column) for row in table.rows}
    dashes = cells & _DASHES - set(classes.names)
    if not dashes or "+" in cells or not classes.fit("-"):
        return
    if others := sorted(
        cell for cell in cells - dashes if classes.fit(cell) and classes.read(cell) == classes.read("-")
    ):
        row = next(row for row in table.rows if table.text(row, column) in dashes)
        cause = f'A dash in the column {column} may mean negative or no result, since other rows say "{others[0]}".'
        problems.error(table.place(row), cause, f'Write "{others[0]}", or leave the cell empty.')
