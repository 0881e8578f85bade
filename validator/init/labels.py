"""Drafts the mapping for a table of labels that lies in the folder. What is not plain is left as a question."""

import re
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from validator.errors import InputError
from validator.profile import Task, load_profile
from validator.study.classes import amount, words
from validator.study.folders import Layout, slide_id_of
from validator.study.label_columns import IHC_VALUES, LabelColumn
from validator.study.label_map import ColumnMap, LabelMap
from validator.study.label_rows import rows_of_slides, starts, written_id
from validator.study.labels import open_labels
from validator.study.names import loose
from validator.study.patients import LIKE_A_PATIENT, PatientIds, tcga_patient
from validator.study.problems import Problems
from validator.study.tables import Table, TableRow, column_key, read_table
from validator.wording import counted, quoted

_HEADERS = {
    "er": r"\ber\b|^erstatus|strog[eè]n",
    "pr": r"\bpg?r\b|^prstatus|progest",
    "her2": r"her\W?2|erb\W?b\W?2",
    "grade": r"\bgrad(e|ing)?\b|nottingham",
}
_NO_RESULT_HEADER = r"control|intensit|\bdone\b|perform|order|\bdate\b|clone|antibod"  # these are about the test
_SEVERAL = 10
_LIKE_AN_ID = (r"accession|slide|specimen|barcode|\bcase\b", r"\bblock\b")


class _Match(NamedTuple):
    cases: int  # different ids that were found
    slides: int
    columns: tuple[str, ...]
    whole: bool  # every id that was found is all of a slide's


def draft_mapping(
    root: Path, folder: Layout, slide_ids: Collection[str], patients: PatientIds, problems: Problems
) -> dict[str, Any] | None:
    """Return the mapping for the table in `folder` that labels most slides. None if none needs one."""
    with suppress(InputError):
        own = folder.file("labels")
        if own and rows_of_slides(
            open_labels(own, LabelMap()).table, ["slide_id"], slide_ids, patients, declared=False
        ):
            return None
    drafts = []
    for path in folder.tables():
        try:
            table = read_table(path, (), keep_spilled=True)
        except InputError as error:
            problems.warn(error.source, error.cause, error.fix)
            continue
        found, mapping = _of_table(table, slide_ids, patients)
        if mapping["columns"] or (found and "patient" in mapping):
            drafts.append((found, len(mapping["columns"]), {"file": path.relative_to(root).as_posix(), **mapping}))
    if not drafts:
        return None
    best, *others = (mapping for *_, mapping in sorted(drafts, key=lambda draft: draft[:2], reverse=True))
    if others:
        best["to_settle"].append(f"Is this the right file? There is also {quoted(one['file'] for one in others)}.")
    return {key: value for key, value in best.items() if value}


def _of_table(table: Table, slide_ids: Collection[str], patients: PatientIds) -> tuple[int, dict[str, Any]]:
    """Return how many slides the table has a row for, and its mapping."""
    headers = [name for name in table.header if column_key(name) and len(table.places(name)) == 1]
    questions: list[str] = []
    whole, table = table, _rows_that_may_match(table, slide_ids, patients)
    ids = _id_columns(table, headers, slide_ids, patients, questions)
    found = rows_of_slides(table, ids, slide_ids, patients, declared=True) if ids else {}
    mapping: dict[str, Any] = {"id": list(ids)}
    named = [name for key in LIKE_A_PATIENT for name in headers if column_key(name) == key]
    if named and not all(map(tcga_patient, slide_ids)):
        mapping["patient"] = named[0]
    elif not all(map(patients.names, slide_ids)):
        questions.append(
            'Does a column identify the patient? Name it as "patient", or each id is a patient of its own.'
        )
    rows = [row for own in found.values() for row in own] or whole.rows
    tasks = load_profile("breast-panel").profile.tasks
    columns = {name: _column(whole, headers, rows, name, tasks[name], questions) for name in _HEADERS}
    mapping["columns"] = {name: column for name, column in columns.items() if column}
    return len(found), mapping | {"to_settle": questions}


def _rows_that_may_match(table: Table, slide_ids: Collection[str], patients: PatientIds) -> Table:
    """An export is mostly of other cases, and every column is tried as the id, so those rows are dropped first."""
    wanted = {loose(name) for slide_id in slide_ids for name in (*starts(slide_id), *patients.names(slide_id))}
    cells = {cell for row in table.rows for cell in row.cells}
    matching = {cell for cell in cells if loose(slide_id_of(cell) if "." in cell else cell) in wanted}
    return replace(table, rows=[row for row in table.rows if not matching.isdisjoint(row.cells)])


def _id_columns(
    table: Table, headers: list[str], slide_ids: Collection[str], patients: PatientIds, questions: list[str]
) -> tuple[str, ...]:
    def match(*columns: str) -> _Match:
        found = rows_of_slides(table, columns, slide_ids, patients, declared=True)
        found = {key: rows for key, rows in found.items() if written_id(table, rows[0], columns)}
        ids = {key: loose(written_id(table, rows[0], columns)) for key, rows in found.items()}
        whole = all(loose(key) == written for key, written in ids.items())
        return _Match(len(set(ids.values())), len(ids), columns, whole)

    singles = sorted(map(match, headers), key=lambda one: one[:2], reverse=True)
    if not singles or not singles[0].cases:
        questions.append(f"Which columns make a slide's id? None holds ids like {quoted(sorted(slide_ids), 2)}.")
        likely = [[name for name in headers if re.search(pattern, words(name))] for pattern in _LIKE_AN_ID]
        return tuple(names[0] for names in likely if names)
    best = singles[0]
    if ties := [one.columns[0] for one in singles[1:] if one[:2] == best[:2]]:
        questions.append(f'Is the id in "{best.columns[0]}"? {quoted(ties)} fits as many slides.')
    while not best.whole and not all(map(patients.names, slide_ids)):
        longer = [match(*best.columns, name) for name in headers if name not in best.columns and _filled(table, name)]
        if not longer or max(longer)[:2] < best[:2]:
            break
        best = max(longer)
    return best.columns


def _filled(table: Table, header: str) -> bool:
    return 2 * sum(bool(table.text(row, header)) for row in table.rows) > len(table.rows)


def _column(
    table: Table, headers: list[str], rows: list[TableRow], name: str, task: Task, questions: list[str]
) -> str | dict[str, Any] | None:
    """Return the mapping of the column that labels most of the study's `rows` for this task."""
    named = [header for header in headers if re.search(_HEADERS[name], words(header))]
    cells = {
        header: Counter(filter(None, (table.text(row, header) for row in rows)))
        for header in named
        if not re.search(_NO_RESULT_HEADER, words(header))
    }
    if named and not cells:
        questions.append(f'Is {name} in {quoted(named)}? That seems to be about the test, so it is not in "columns".')
    shares = [header for header in cells if re.search("%|percent", words(header))]
    columns = {header: LabelColumn(table, name, task, ColumnMap(column=header)) for header in cells.keys() - shares}
    labelled = Counter(
        {
            header: sum(count for cell, count in cells[header].items() if one.fit(cell) and one.read(cell) is not None)
            for header, one in sorted(columns.items())
        }
    )
    if not +labelled:
        measured = [header for header in (*shares, *cells) if any(map(amount, cells[header]))]
        if measured and name in ("er", "pr"):
            questions.append(f'Is {name} positive from 1 in "{measured[0]}"? Set "positive_from" to your cut-off.')
            return {"column": measured[0], "positive_from": 1}
        filled = [header for header in columns if any(not columns[header].fit(cell) for cell in cells[header])]
        labelled = Counter(filled[:1])
    if not labelled:
        return None
    (best, most), *others = labelled.most_common()
    if rivals := [header for header, count in others if 4 * count >= most]:
        questions.append(f'Is {name} in "{best}"? There is also {quoted(rivals)}.')
    column = columns[best]
    if most >= _SEVERAL and len({column.read(cell) for cell in cells[best] if column.fit(cell)} - {None}) == 1:
        questions.append(f'Is {name} in "{best}"? It gives every case the same class.')
    if column.her2 and column.bare_scores(cells[best]):
        questions.append(f'Does "{best}" hold IHC scores? They were mapped as such.')
        return {"column": best, "values": dict(IHC_VALUES)}
    if odd := [cell[:80] for cell in cells[best] if not column.fit(cell)]:
        questions.append(
            f'What does "{best}" mean by {counted(len(odd), "value")}, {quoted(odd)}? Map each in "values".'
        )
        return {"column": best, "values": dict.fromkeys(odd[:20], "?")}
    return best
