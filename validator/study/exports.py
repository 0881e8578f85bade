"""A product's results as one long table, from scores.csv and routine.csv or from the vendor's export as it is."""

import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Literal

from validator.errors import InputError
from validator.study.classes import words
from validator.study.config import StudyConfig
from validator.study.folders import Layout
from validator.study.label_map import ExportMap, ResultMap
from validator.study.label_rows import written_id
from validator.study.problems import MAX_CASES, MAX_SCANNERS, refuse_over
from validator.study.tables import MissingColumnError, Table, TableRow, column_key, read_table

Role = Literal["scores", "routine"]

KEYS = ("slide_id", "scanner", "patient_id", "case_id", "date")
FAILED_ADVICE = 'If it means that there is no result, list it as "failed" under "{}" in study.yaml.'


def is_result(header: str) -> bool:
    key = column_key(header)
    return key in ("task", "call") or key.startswith("score")


def results_files(layout: Layout, config: StudyConfig, role: Role) -> dict[Path, str | None]:
    """Return each file, with its scanner where the mapping gives one file for each."""
    declared: ExportMap = getattr(config, role)
    if isinstance(declared.file, dict):
        return {layout.root / name: scanner for scanner, name in declared.file.items()}
    if declared.file:
        return {layout.root / name: None for name in declared.file}
    path = layout.file(role)
    if not path and declared != ExportMap():
        raise InputError(layout.root, f"study.yaml maps {role}, and there is no {role}.csv.", 'Name it as "file".')
    return {path: None} if path else {}


def read_results(layout: Layout, config: StudyConfig, role: Role) -> Table | None:
    """Return a row for each result, with the columns of scores.csv and then the export's others. None if absent."""
    declared: ExportMap = getattr(config, role)
    files = results_files(layout, config, role)
    if not files:
        return None
    sources = [_read(path, declared, role, scanner) for path, scanner in files.items()]
    table = sources[0] if declared == ExportMap() else _long_table(sources, list(files.values()), declared, role)
    refuse_over(MAX_SCANNERS, len(set(table.cells("scanner"))), "scanners", table.path)
    if role == "scores":
        refuse_over(MAX_CASES, len(set(table.cells("slide_id"))), "cases", table.path)
    return table


def of_scanner(table: Table, scanner: str | None) -> Table:
    """Return one scanner's rows of an export that covers several. A table that lacks the scanner is returned whole."""
    rows = [row for row in table.rows if column_key(table.text(row, "scanner")) == column_key(scanner or "")]
    several = len(set(table.cells("scanner")) - {""}) > 1
    return replace(table, rows=rows) if scanner and rows and several else table


def _read(path: Path, declared: ExportMap, role: Role, scanner: str | None) -> Table:
    unnamed = ["scanner"] if role == "scores" and not scanner and not declared.scanner else []
    try:
        return read_table(path, [*declared.headers, *unnamed], sheet=declared.sheet)
    except MissingColumnError as error:
        other = f'Or name its own columns under "{role}" in study.yaml, which "validator init" drafts.'
        raise InputError(error.source, error.cause, f"{error.fix} {other}") from None


def _long_table(sources: list[Table], scanners: list[str | None], declared: ExportMap, role: Role) -> Table:
    unmapped: dict[tuple[str, bool], str] = {}
    for source in sources:
        unmapped |= {(column_key(name), "%" in name): name for name in source.other_columns(*KEYS, *declared.headers)}
    others = [name for name in unmapped.values() if not is_result(name)]
    results = [name for name in unmapped.values() if is_result(name)]
    if declared.columns:
        results = ["task", *dict.fromkeys(column for one in declared.columns.values() for column in one.sources)]
    rows: list[TableRow] = []
    for source, scanner in zip(sources, scanners, strict=True):
        rows += _Export(source, scanner, declared, role).long_rows(results, others)
    keys = [name if at == 0 or any(row.cells[at] for row in rows) else "" for at, name in enumerate(KEYS)]
    table = Table.of(sources[0].path, (*keys, *results, *others), rows)
    return replace(table, further_files=tuple(source.path for source in sources[1:]))


class _Export:
    """One file, as its mapping reads it."""

    def __init__(self, table: Table, scanner: str | None, declared: ExportMap, role: Role) -> None:
        self.table, self.scanner, self.declared, self.role = table, scanner, declared, role
        self.failed = set(map(words, declared.failed))
        self._meanings: dict[tuple[str, str, str], str] = {}

    def long_rows(self, results: list[str], others: list[str]) -> Iterator[TableRow]:
        table = self.table
        with_result: set[tuple[str, ...]] = set()
        unused: dict[tuple[str, ...], TableRow] = {}
        for row in table.rows:
            keys, rest = self._keys(row), tuple(table.text(row, name) for name in others)
            own = list(self._results(row, results))
            for cells in own:
                yield TableRow(row.number, (*keys, *cells, *rest), table.path)
            if own:
                with_result.add(keys[:2])
            else:
                blank = (next(iter(self.declared.columns)), *("" for _ in results[1:]))
                unused[keys[:2]] = TableRow(row.number, (*keys, *blank, *rest), table.path)
        # A scan that no "where" fits is lost, and must not pass as one that was never made.
        yield from (row for key, row in unused.items() if key not in with_result)

    def _keys(self, row: TableRow) -> tuple[str, ...]:
        table, declared = self.table, self.declared
        first = table.text(row, declared.id[0])
        if not first:
            fix = "Export it with the id in every row, and with no merged cells or totals."
            raise InputError(table.place(row), f"The column {declared.id[0]} is empty.", fix)
        return (
            sys.intern(written_id(table, row, declared.id)),
            self.scanner or table.text(row, declared.scanner or "scanner"),
            table.text(row, declared.patient or "patient_id"),
            first if declared.id[1:] else table.text(row, "case_id"),  # The cores of one accession are one patient's.
            table.text(row, declared.date or "date"),
        )

    def _results(self, row: TableRow, results: list[str]) -> Iterator[tuple[str, ...]]:
        table = self.table
        if not self.declared.columns:
            cells = (table.text(row, name) for name in results)
            yield tuple("" if words(cell) in self.failed else cell for cell in cells)
        for task, one in self.declared.columns.items():
            if not one.where or all(words(table.text(row, name)) == words(cell) for name, cell in one.where.items()):
                yield (task, *[self._result(row, task, one, column) for column in results[1:]])

    def _result(self, row: TableRow, task: str, declared: ResultMap, column: str) -> str:
        header = declared.sources.get(column)
        if header is None:
            return ""
        cell = self.table.text(row, header)
        if (task, column, cell) not in self._meanings or len(row.cells) > len(self.table.header):
            self._meanings[task, column, cell] = self._meaning(row, header, declared, is_call=column == "call")
        return self._meanings[task, column, cell]

    def _meaning(self, row: TableRow, header: str, declared: ResultMap, *, is_call: bool) -> str:
        cell = self.table.text(row, header)
        typed = words(cell)
        if typed in self.failed:
            return ""
        for written, meaning in declared.values.items():
            if words(written) == typed:
                return meaning or ""
        if not is_call:
            self.table.decimal(row, header, percent_of=1, advice=FAILED_ADVICE.format(self.role))
        return cell
