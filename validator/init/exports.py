"""Drafts the mapping for a vendor's export that lies in the folder. What it cannot know is left as a question."""

import re
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from validator.errors import InputError
from validator.init.outputs import Outputs, draft_outputs
from validator.study.classes import words
from validator.study.folders import Layout
from validator.study.label_rows import written_ids
from validator.study.patients import LIKE_A_PATIENT, identifies
from validator.study.tables import Table, column_key, read_table
from validator.wording import quoted

_SCANNER = r"scanner|device|instrument"
_ID = r"slide ?(id|name)|barcode|accession|(specimen|sample|case|image) ?(id|no|number)|^(slide|case|file ?name)$"
_PART = r"\b(part|block|core|level|section|slide)\b"
_DATE = r"scanned|scan\W*(date|time)|^date"


class ExportDraft(NamedTuple):
    mappings: dict[str, dict[str, Any]]  # by their key in study.yaml
    outputs: Outputs
    files: list[Path]
    scanners: set[str]
    patients: dict[str, str]  # by slide id; "" where none is named


def draft_export(layout: Layout) -> ExportDraft | None:
    """An export names its scanners in a column, or comes as several files with one header."""
    alike: dict[tuple[str, ...], list[Table]] = defaultdict(list)
    for path in (*filter(None, map(layout.file, ("scores", "routine"))), *layout.tables()):
        with suppress(InputError):  # The draft of the labels names a table that cannot be read.
            table = read_table(path, ())
            alike[table.header].append(table)
    for tables in alike.values():
        past = [table for table in tables if "routine" in table.path.name.lower()]
        own = [table for table in tables if "routine" not in table.path.name.lower()]
        if own and _headed(own[0], _ID) and (own[1:] or _headed(own[0], _SCANNER)):
            return _drafted(own, past)
    return None


def _headed(table: Table, pattern: str) -> list[str]:
    return [name for name in table.other_columns() if re.search(pattern, words(name))]


def _drafted(tables: list[Table], past: list[Table]) -> ExportDraft:
    first, questions = tables[0], []
    table = Table.of(first.path, first.header, [row._replace(file=one.path) for one in tables for row in one.rows])
    scanner = max(_headed(table, _SCANNER), key=lambda name: len(set(table.cells(name))) > 1, default=None)
    scanners = [table.text(row, scanner) if scanner else Path(row.file or "").stem for row in table.rows]
    if not scanner:
        questions.append('Is each file one scanner\'s? They were named after the files under "file".')
    ids = _id_columns(table, scanners, questions)
    slide_ids = written_ids(table, ids)
    patient = next((name for name in table.other_columns() if column_key(name) in LIKE_A_PATIENT), None)
    if not patient:
        questions.append('Does a column identify the patient? Name it as "patient".')
    day = next((name for name in _headed(table, _DATE) if "birth" not in words(name)), None)
    keys: dict[str, Any] = {"id": ids, "patient": patient, "scanner": scanner, "date": day}
    rest = table.other_columns(*ids, *filter(None, (patient, scanner, day)))
    outputs = draft_outputs(table, [name for name in rest if not identifies(name)], slide_ids, questions)
    keys |= {"columns": outputs.columns, "failed": outputs.failed}
    keys = {key: value for key, value in keys.items() if value}

    patients = {
        key: table.text(row, patient) if patient else "" for key, row in zip(slide_ids, table.rows, strict=True)
    }
    if len(set(patients.values())) < len(patients) and (patient or ids[1:]):
        questions.append(
            "How do a patient's slides make their result? Give each task in profile.yaml its per_patient: "
            "each, highest, mean or sum."
        )
    if not day:
        questions.append('On how many days were the slides scanned? Name a column as "date", or state scan_days.')
    files = _names(tables) if scanner else {one.path.stem: one.path.name for one in tables}
    mappings = {"scores": {"file": files, **keys, "to_settle": questions}}
    if past:
        mappings["routine"] = {"file": _names(past), **keys}
    return ExportDraft(mappings, outputs, [one.path for one in (*tables, *past)], set(scanners) - {""}, patients)


def _names(tables: list[Table]) -> str | list[str]:
    return [table.path.name for table in tables] if tables[1:] else tables[0].path.name


def _id_columns(table: Table, scanners: list[str], questions: list[str]) -> list[str]:
    """Return the column that tells most slides apart, and then those parts that tell more."""

    def scans(*columns: str) -> int:
        return len(set(zip(scanners, *map(table.cells, columns), strict=True)))

    def on_all_scanners(column: str) -> bool:
        return len(set(table.cells(column))) < scans(column)  # An image's own number pairs nothing.

    named = _headed(table, _ID)
    ids = [max(named, key=lambda name: (on_all_scanners(name), scans(name)))]
    for name in _headed(table, _PART):
        if len(set(table.cells(name))) <= len(table.rows) / 2 and scans(*ids, name) > scans(*ids):
            ids.append(name)
    if scans(*ids) < len(table.rows):
        questions.append(f"Which columns make a slide's id? With {quoted(ids)}, a slide has several rows on a scanner.")
    return ids
