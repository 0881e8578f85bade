"""selection.csv: the slides that were chosen for a study before it was scanned, and their spares."""

from pathlib import Path

from validator.errors import InputError
from validator.study.model import Selected
from validator.study.names import check_name
from validator.study.problems import MAX_CASES
from validator.study.tables import Table, TableRow, read_table


def read_selection(path: Path) -> dict[str, Selected]:
    """Return the rows by slide id, in their order. A plain list of ids is all cases, in the order of the list."""
    table = read_table(path, ("slide_id",), {"slide_id": (MAX_CASES, "cases")})
    selection: dict[str, Selected] = {}
    for row in sorted(table.rows, key=lambda row: _order(table, row)):
        slide_id = check_name(table.text(row, "slide_id"), "slide_id", table.place(row), names_a_file=False)
        role = table.text(row, "role").casefold() or "case"
        if role not in ("case", "spare"):
            raise InputError(table.place(row), f'"{role[:80]}" is not a role.', "Write case or spare.")
        if slide_id in selection:
            raise InputError(table.place(row), f'"{slide_id}" is listed twice.', "Keep one of the two rows.")
        patient = table.text(row, "patient_id") or slide_id
        selection[slide_id] = Selected(patient, role == "spare", table.text(row, "replaces"))
    if all(one.spare for one in selection.values()):
        raise InputError(path, "It lists no case.", 'List the slides to scan, or draw them with "validator select".')
    return selection


def _order(table: Table, row: TableRow) -> float:
    order = table.number(row, "order")
    return float("inf") if order is None else order
