"""Keeping a spreadsheet from running users' text as a formula."""

# Full-width forms start a formula in East Asian editions of Excel.
_FORMULA_STARTS = tuple("=+-@＝＋－＠")


def _is_formula(text: str) -> bool:
    return text.lstrip().startswith(_FORMULA_STARTS)


def shown_as_text(value: object) -> object:
    """Return a cell for people to read: a leading apostrophe where needed. Numbers stay numbers."""
    return f"'{value}" if isinstance(value, str) and _is_formula(value) else value


def inert(cell: str) -> str:
    """Return a cell for a table that is read again, wrapped where needed in a way that `read_table` takes off."""
    return '="' + cell.replace('"', '""') + '"' if _is_formula(cell) else cell
