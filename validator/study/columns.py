"""What else the tables say of each slide: the columns that subgroups name, and others with few values, to screen."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from validator.errors import InputError
from validator.study.classes import words
from validator.study.exports import KEYS, is_result
from validator.study.patients import identifies
from validator.study.tables import NO_VALUE, Table, column_key
from validator.wording import quoted

MOST_VALUES = 10
_PERSONAL = re.compile(r"birth|^dob$|address|postcode|postalcode|zip|phone|email")

Columns = dict[str, dict[str, str]]  # by column and slide id


@dataclass(frozen=True)
class Described:
    """A table, with the slide that each of its rows is about."""

    table: Table
    slide_ids: Sequence[str]  # one for each of the table's rows
    ids: Sequence[str] = ()  # the columns that a mapping names as ids
    results: Sequence[str] = ()  # those that are not screened

    @classmethod
    def of_results(cls, table: Table) -> "Described":
        return cls(table, table.cells("slide_id"), results=[*KEYS, *filter(is_result, table.header)])

    def identifying(self, column: str) -> bool:
        mapped = column_key(column) in map(column_key, self.ids)
        return mapped or identifies(column) or bool(_PERSONAL.search(column_key(column)))


def subgroup_columns(tables: Iterable[Described], subgroups: Sequence[str]) -> Columns:
    """Return each named column that some table has, for all of the tables' slides."""
    found: dict[str, _Column] = defaultdict(_Column)
    for one in tables:
        for name in filter(one.table.has, subgroups):
            if one.identifying(name):
                cause = f'The column "{name}" identifies slides or patients, and a report prints its subgroups.'
                raise InputError(one.table.path, cause, 'Name another under "subgroups" in study.yaml.')
            pairs = zip(one.slide_ids, one.table.cells(name), strict=True)
            for (slide_id, cell), row in dict(zip(pairs, one.table.rows, strict=True)).items():
                values = found[name].add(slide_id, cell)
                if len(values) > 1:
                    cause = f'"{slide_id}" has more than one {name}: {quoted(values)}.'
                    raise InputError(one.table.place(row), cause, "Correct the one that is wrong.")
    return {name: column.by_slide() for name, column in found.items()}


def screened_columns(tables: Iterable[Described], slide_ids: Collection[str], subgroups: Sequence[str]) -> Columns:
    """Return the other columns that divide these slides into a few groups."""
    found: dict[str, _Column] = defaultdict(_Column)
    titles: dict[str, str] = {}
    for one in tables:
        rows = [
            (slide_id, row)
            for slide_id, row in zip(one.slide_ids, one.table.rows, strict=True)
            if slide_id in slide_ids
        ]
        for name in one.table.other_columns(*one.results, *subgroups):
            if not one.identifying(name):
                column = found[titles.setdefault(column_key(name), name)]
                for slide_id, row in rows:
                    column.add(slide_id, one.table.text(row, name))
    columns = {name: column.by_slide() for name, column in found.items()}
    return {name: values for name, values in columns.items() if _has_few_values(values, len(slide_ids))}


def _has_few_values(values: dict[str, str], slides: int) -> bool:
    """One value divides the slides too, if some of them lack it."""
    distinct = len(set(values.values()))
    return 2 <= distinct <= MOST_VALUES or (distinct == 1 and len(values) < slides)


class _Column:
    """Case makes no new value. A slide whose rows differ, as by scanner, has them all as its value."""

    def __init__(self) -> None:
        self._spellings: dict[str, str] = {}
        self._read: dict[str, str | None] = {}
        self._values: dict[str, tuple[str, ...]] = {}

    def add(self, slide_id: str, cell: str) -> tuple[str, ...]:
        if cell not in self._read:
            typed = words(cell)
            self._read[cell] = None if typed in NO_VALUE else self._spellings.setdefault(typed, cell)
        value, known = self._read[cell], self._values.get(slide_id, ())
        if value and value not in known:
            known = self._values[slide_id] = (*known, value)
        return known

    def by_slide(self) -> dict[str, str]:
        return {slide_id: " / ".join(sorted(values)) for slide_id, values in self._values.items()}
