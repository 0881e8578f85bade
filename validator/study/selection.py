"""selection.csv: the slides that were chosen for a study before it was scanned, and their spares."""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from validator.errors import InputError
from validator.study.model import Selected
from validator.study.names import check_name
from validator.study.problems import MAX_CASES
from validator.study.tables import Table, TableRow, read_table


def read_selection(path: Path) -> dict[str, Selected]:
    """Return the rows by slide id, in their order. A plain list of ids is all cases, in the order of the list."""
    table = read_table(path, ("slide_id",), {"slide_id": (MAX_CASES, "cases")})
    selection: dict[str, Selected] = {}
    others = table.other_columns("slide_id", "patient_id", "role", "order", "replaces", "day")
    for row in sorted(table.rows, key=lambda row: _order(table, row)):
        slide_id = check_name(table.text(row, "slide_id"), "slide_id", table.place(row), names_a_file=False)
        role = table.text(row, "role").casefold() or "case"
        if role not in ("case", "spare"):
            raise InputError(table.place(row), f'"{role[:80]}" is not a role.', "Write case or spare.")
        if slide_id in selection:
            raise InputError(table.place(row), f'"{slide_id}" is listed twice.', "Keep one of the two rows.")
        patient = table.text(row, "patient_id") or slide_id
        stratum, order = table.text(row, "replaces"), table.number(row, "order")
        notes = {name: table.text(row, name) for name in ("day", *others)}
        selection[slide_id] = Selected(patient, role == "spare", stratum, order, notes)
    if named := [one.stratum for one in selection.values() if one.stratum in selection]:
        cause = f'The column replaces names the slide "{named[0]}", and it is meant for a group of cases.'
        raise InputError(
            path, cause, "Empty that column, or give a spare the same word as the cases that it may replace."
        )
    if all(one.spare for one in selection.values()):
        raise InputError(path, "It lists no case.", 'List the slides to scan, or draw them with "validator select".')
    return selection


def _order(table: Table, row: TableRow) -> float:
    order = table.number(row, "order")
    return float("inf") if order is None else order


def save_selection(path: Path, write: Callable[[Path], None]) -> None:
    """A list that is there may be locked or half scanned, so it is never replaced. The same list is left as it is."""
    if not os.path.lexists(path):
        write(path)
        return
    with TemporaryDirectory(prefix=".validator-", dir=path.parent) as scratch, suppress(InputError):
        drawn = Path(scratch, path.name)
        write(drawn)
        if list(read_selection(path).items()) == list(read_selection(drawn).items()):
            return
    cause = "It holds another selection, and select replaces none."
    fix = "Keep it if the study was locked or begun with it. To draw anew, move it away, or choose another --out."
    raise InputError(path, cause, fix)
