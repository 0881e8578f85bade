"""The table of labels: labels.csv, or a laboratory's own export as study.yaml maps it."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from validator.errors import InputError
from validator.profile import Task
from validator.study.columns import Described
from validator.study.folders import Layout, slide_id_of
from validator.study.label_columns import LabelColumn
from validator.study.label_map import ColumnMap, LabelMap
from validator.study.label_rows import rows_of_slides, written_id, written_ids
from validator.study.model import Labels
from validator.study.names import Lookalikes, difference
from validator.study.patients import PATIENT_COLUMNS, PatientIds, identifiers_in, tcga_patient
from validator.study.problems import Problems
from validator.study.tables import MissingColumnError, Table, TableRow, column_key, read_table
from validator.wording import counted, quoted


@dataclass(frozen=True)
class LabelTable:
    table: Table
    declared: LabelMap
    key: str  # of the mapping in study.yaml

    @property
    def path(self) -> Path:
        return self.table.path

    @property
    def id_columns(self) -> tuple[str, ...]:
        return self.declared.id or ("slide_id",)

    @property
    def names(self) -> list[str]:
        """The columns that may hold labels: the mapped ones, if any are."""
        own = [name for name in self.table.header if len(self.table.places(name)) == 1]
        ids = {"", *map(column_key, (*self.id_columns, *PATIENT_COLUMNS))}
        return list(self.declared.columns) or [name for name in own if column_key(name) not in ids]

    @property
    def identifiers(self) -> set[str]:
        """A block or a part identifies nothing without the columns before it."""
        joined = set(written_ids(self.table, self.id_columns))
        return joined | identifiers_in(self.table, [self.id_columns[0], "patient_id"])

    def rows_of(self, slide_ids: Collection[str], patients: PatientIds) -> dict[str, list[TableRow]]:
        return rows_of_slides(self.table, self.id_columns, slide_ids, patients, declared=bool(self.declared.id))

    def described(self, rows: dict[str, list[TableRow]], tasks: dict[str, Task]) -> Described:
        names = [task.column or name for name, task in tasks.items()]
        labels = [(self._mapped(name) or ColumnMap()).column or name for name in names]
        table = replace(self.table, rows=[row for own in rows.values() for row in own])
        slide_ids = [slide_id for slide_id, own in rows.items() for _ in own]
        return Described(table, slide_ids, [*self.id_columns, *filter(None, [self.declared.patient])], labels)

    def _mapped(self, name: str) -> ColumnMap | None:
        return next((one for key, one in self.declared.columns.items() if column_key(key) == column_key(name)), None)

    def has(self, name: str) -> bool:
        return bool(self._mapped(name)) or self.table.has(name)

    def column(self, name: str, task: Task) -> LabelColumn:
        return LabelColumn(self.table, name, task, self._mapped(name) or ColumnMap(), self.key)


def label_file(root: Path, folder: Layout, declared: LabelMap, problems: Problems) -> Path | None:
    """Return the file that is named from the data folder `root`, or else the labels.csv of `folder`."""
    if declared.file:
        return root / declared.file
    path = folder.file("labels")
    if not path and declared != LabelMap():
        problems.error(folder.root, "study.yaml maps labels, and there is no labels.csv.", 'Name the table as "file".')
    return path


def open_labels(path: Path, declared: LabelMap, key: str = "labels") -> LabelTable:
    mapped = [column for name, one in declared.columns.items() for column in (one.column or name, *one.where)]
    named = [*declared.id, *filter(None, [declared.patient]), *mapped]
    keys = [[]] if declared.id or declared.patient else [[column] for column in ("slide_id", *PATIENT_COLUMNS)]
    refusals = []
    for columns in keys:
        try:
            table = read_table(path, [*columns, *named], sheet=declared.sheet, keep_spilled=True)
        except InputError as error:
            refusals.append(error)
        else:
            return LabelTable(
                table.calling(declared.patient, "patient_id") if declared.patient else table, declared, key
            )
    first = refusals[0]
    if not isinstance(first, MissingColumnError):
        raise first
    other = f'Or name its own columns under "{key}" in study.yaml, which "validator init" drafts.'
    raise InputError(first.source, first.cause, f"{first.fix} {other}")


def read_labels(
    source: LabelTable, tasks: dict[str, Task], slide_ids: Collection[str], patients: PatientIds, problems: Problems
) -> Labels:
    """Return the labels of the slides in `slide_ids`, and tell `patients` what the table says of them."""
    table = source.table
    rows = source.rows_of(slide_ids, patients)
    _query_unmatched(source, rows, slide_ids, problems)
    patients.look_for_column(table)
    for slide_id, own in rows.items():
        for row in own:
            with problems.collecting():
                table.refuse_spilled(row)
                _note_patient(source, slide_id, row, patients)
    labels: Labels = {name: {} for name in tasks}
    reported: set[tuple[str, int]] = set()
    for name, task in tasks.items():
        with problems.collecting():
            if task.kind == "classes" and source.has(task.column or name):
                column = source.column(task.column or name, task)
                _query_unused(source, column, problems)
                labels[name] = _read_column(column, rows, reported, problems)
    return labels


def _note_patient(source: LabelTable, slide_id: str, row: TableRow, patients: PatientIds) -> None:
    written = written_id(source.table, row, source.id_columns)
    if not written:
        return  # The row was found by its patient.
    if slide_id not in (written, slide_id_of(written)):
        patients.accessions.setdefault(slide_id, written)
    # TCGA's tables have a patient_id too, which is only the end of the barcode.
    if source.declared.patient or not (source.declared.id and tcga_patient(slide_id)):
        patients.note(slide_id, source.table, row)


def _query_unmatched(
    source: LabelTable, rows: dict[str, list[TableRow]], slide_ids: Collection[str], problems: Problems
) -> None:
    """An export is mostly of other cases, so there it is a slide without a row that is worth a word."""
    table, used = source.table, {row.number for own in rows.values() for row in own}
    without_row = sorted(set(slide_ids) - rows.keys())
    lookalikes, strangers, errors = Lookalikes(without_row), [], problems.errors
    for row in table.rows:
        if row.number not in used:
            written = slide_id_of(written_id(table, row, source.id_columns))
            if meant := lookalikes.of(written):
                fix = f'Write "{meant}". In a spreadsheet, format the column as text first.'
                problems.error(table.place(row), difference(written, meant), fix)
            else:
                patient = next(filter(None, (table.text(row, column) for column in PATIENT_COLUMNS)), "")
                strangers.append(written or patient or f"row {row.number}")
    if strangers and not rows and problems.errors == errors:
        examples = f"It has {quoted(strangers, 3)}; the slides are {quoted(without_row, 3)}."
        cause = f"No row is about a slide of the study. {examples}"
        fix = (
            f'If its ids are the start of the slides\', name their columns as "id" under "{source.key}" in study.yaml. '
            "If they are patients, give each slide's patient_id in manifest.csv or scores.csv."
        )
        problems.error(table.path, cause, fix)
    elif source.declared.file or source.declared.id:
        if without_row:
            cause = f"It has no row for {counted(len(without_row), 'slide')}: {quoted(without_row)}."
            problems.warn(table.path, cause, "Export those cases too. Until then they are unlabelled.")
    elif strangers:
        cause = f"There is no such slide for {counted(len(strangers), 'row')}: {quoted(strangers)}."
        problems.warn(table.path, cause, "If they belong to the study, add their scans or correct the ids.")


def _query_unused(source: LabelTable, column: LabelColumn, problems: Problems) -> None:
    table, where = source.table, column.declared.where
    filled = [row for row in table.rows if column.cell(row)]
    if where and not filled:
        found = dict.fromkeys(table.text(row, name) for row in table.rows for name in where)
        cause = f'No row with a value fits "where" for {column.name}. The table has {quoted(filter(None, found), 8)}.'
        problems.error(table.path, cause, "Write it in study.yaml as the table has it.")
    keys = (*source.id_columns, *PATIENT_COLUMNS)
    nameless = [row for row in filled if not any(table.text(row, key) for key in keys)]
    if nameless and (source.declared.file or source.declared.id):
        cause = f"It has {counted(len(nameless), 'row')} with a value for {column.name} and no id, which are not used."
        problems.warn(table.place(nameless[0]), cause, "Export it with the id in every row, and no merged cells.")


def _read_column(
    column: LabelColumn, rows: dict[str, list[TableRow]], reported: set[tuple[str, int]], problems: Problems
) -> dict[str, int]:
    """`reported` holds the cells already refused, since two tasks can share a column and two slides a row."""
    column.check_mapping()
    column.refuse_ambiguous(row for own in rows.values() for row in own)
    fit, read = cache(column.fit), cache(column.read)
    first: dict[str, tuple[int, TableRow]] = {}
    for row, slide_id in sorted((row, slide_id) for slide_id, own in rows.items() for row in own):
        cell = column.cell(row)
        if not cell or (column.header, row.number) in reported:
            continue
        try:
            if not fit(cell):
                raise column.refusal(row)
            if (label := read(cell)) is None:
                continue
            value, earlier = first.setdefault(slide_id, (label, row))
            if value != label:
                was = f'"{column.cell(earlier)}" in row {earlier.number}'
                fix = 'Keep the row that is right. If they are of different specimens or tests, map "id" or "where".'
                raise InputError(
                    column.table.place(row), f'"{slide_id}" has {column.name} "{cell}" here and {was}.', fix
                )
        except InputError as error:
            reported.add((column.header, row.number))
            problems.error(error.source, error.cause, error.fix)
    return {slide_id: first[slide_id][0] for slide_id in sorted(first)}
