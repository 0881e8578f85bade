"""A product's results as one long table, from scores.csv and routine.csv or from the vendor's export as it is."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import compress
from pathlib import Path
from typing import Literal

from validator.errors import InputError
from validator.study.classes import words
from validator.study.config import StudyConfig
from validator.study.folders import Layout
from validator.study.label_map import ExportMap, ResultMap
from validator.study.label_rows import written_ids
from validator.study.problems import MAX_SCANNERS, MAX_SCORED_CASES, refuse_over
from validator.study.tables import MissingColumnError, Table, TableRow, column_key, read_table, without_collector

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


@without_collector()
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
        refuse_over(MAX_SCORED_CASES, len(set(table.cells("slide_id"))), "cases", table.path)
    return table


def under_usual_names(table: Table, usual: Mapping[str, str]) -> Table:
    """Return the table with each scanner under the laboratory's name for it."""
    if usual.keys().isdisjoint(table.cells("scanner")):
        return table
    (at,) = table.places("scanner")
    rows = [
        row._replace(cells=(*row.cells[:at], usual[name], *row.cells[at + 1 :])) if name in usual else row
        for row, name in zip(table.rows, table.cells("scanner"), strict=True)
    ]
    return replace(table, rows=rows)


def of_scanner(table: Table, scanner: str | None) -> Table:
    """Return one scanner's rows of an export that covers several. A table that lacks the scanner is returned whole."""
    cells = table.cells("scanner")
    names = set(cells) - {""}
    own = {name for name in names if column_key(name) == column_key(scanner or "")}
    if not own or own == names:
        return table
    return replace(table, rows=[row for row, name in zip(table.rows, cells, strict=True) if name in own])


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

    def long_rows(self, results: list[str], others: list[str]) -> list[TableRow]:
        table = self.table
        keys, rest = self._keys(), [table.cells(name) for name in others]

        def rows_with(own: Iterable[list[str]]) -> list[TableRow]:
            cells = zip(*keys, *own, *rest, strict=True)
            return [TableRow(row.number, one, table.path) for row, one in zip(table.rows, cells, strict=True)]

        if not self.declared.columns:
            return rows_with(self._meanings(name, {}) for name in results)
        rows: list[TableRow] = []
        for task, one in self.declared.columns.items():
            fits = self._fitting(one)
            own = [self._results(one, column, fits) for column in results[1:]]
            rows += compress(rows_with([[task] * len(fits), *own]), fits)
        if any(one.where for one in self.declared.columns.values()):
            # A scan that no "where" fits is lost, and must not pass as one that was never made.
            with_result = {row.cells[:2] for row in rows}
            blank = rows_with([cell] * len(table.rows) for cell in (task, *("" for _ in results[1:])))
            rows += [row for row in blank if row.cells[:2] not in with_result]
        return rows

    def _keys(self) -> list[list[str]]:
        """Return the cells of each of KEYS."""
        table, declared = self.table, self.declared
        first = table.cells(declared.id[0])
        if "" in first:
            fix = "Export it with the id in every row, and with no merged cells or totals."
            raise InputError(table.place(table.rows[first.index("")]), f"The column {declared.id[0]} is empty.", fix)
        return [
            written_ids(table, declared.id),
            [self.scanner] * len(first) if self.scanner else table.cells(declared.scanner or "scanner"),
            table.cells(declared.patient or "patient_id"),
            first if declared.id[1:] else table.cells("case_id"),  # The cores of one accession are one patient's.
            table.cells(declared.date or "date"),
        ]

    def _fitting(self, declared: ResultMap) -> list[bool]:
        fits = [True] * len(self.table.rows)
        for column, wanted in declared.where.items():
            cells = self.table.cells(column)
            spellings = {cell for cell in set(cells) if words(cell) == words(wanted)}
            fits = [fit and cell in spellings for fit, cell in zip(fits, cells, strict=True)]
        return fits

    def _meanings(self, header: str, values: Mapping[str, str | None]) -> list[str]:
        cells = self.table.cells(header)
        mapped = {words(cell): meaning or "" for cell, meaning in values.items()} | dict.fromkeys(self.failed, "")
        meanings = {cell: mapped.get(words(cell), cell) for cell in set(cells)}
        return [meanings[cell] for cell in cells]

    def _results(self, declared: ResultMap, column: str, fits: list[bool]) -> list[str]:
        table, header = self.table, declared.sources.get(column)
        if header is None:
            return [""] * len(fits)
        meanings = self._meanings(header, declared.values)
        if column != "call":
            # A cell that is no number is refused here, where its column still has the export's name.
            sound: set[str] = set()
            for row, cell, meaning in compress(zip(table.rows, table.cells(header), meanings, strict=True), fits):
                if meaning == cell and (cell not in sound or len(row.cells) > len(table.header)):
                    table.decimal(row, header, percent_of=1, advice=FAILED_ADVICE.format(self.role))
                    sound.add(cell)
        return meanings
