"""One column of a table of labels, read as a task's classes."""

import math
import re
from collections.abc import Collection, Iterable
from functools import cached_property

from validator.errors import InputError
from validator.profile import Task
from validator.study.classes import DASHES, Classes, amount, ihc_score, like_a_code, like_a_day, no_result, words
from validator.study.label_map import ColumnMap
from validator.study.tables import Table, TableRow, column_key

IHC_VALUES = {"0": "negative", "1": "negative", "2": "unlabelled", "3": "positive"}
_HIGHEST_SCORE = 300  # an H-score
_HER2 = re.compile(r"her2|erbb2")


class LabelColumn:
    def __init__(self, table: Table, name: str, task: Task, declared: ColumnMap, key: str = "labels") -> None:
        """`name` is the column as the profile calls it, and `key` the part of study.yaml that maps this table."""
        self.table, self.name, self.declared, self.key = table, name, declared, key
        self.header = declared.column or name
        self.classes, self.binary = Classes(task), len(task.classes) == 2
        self.her2 = bool(self.classes.poles and _HER2.search(column_key(f"{name} {task.title or ''}")))
        self.values = {words(cell): meaning or "" for cell, meaning in declared.values.items()}

    def check_mapping(self) -> None:
        place = f"study.yaml, {self.key}.columns.{self.name}"
        if wrong := [meaning for meaning in self.values.values() if not self.classes.fit(meaning)]:
            raise InputError(place, f'"{wrong[0]}" is not a value of {self.name}.', self.classes.advice)
        if self.declared.positive_from is not None and not self.binary:
            raise InputError(place, "A cut-off needs a task with two classes.", 'Map each value under "values".')

    def cell(self, row: TableRow) -> str:
        wanted = all(words(self.table.text(row, name)) == words(cell) for name, cell in self.declared.where.items())
        return self.table.text(row, self.header) if wanted else ""

    def read(self, cell: str) -> int | None:
        """Return the class's index, LEFT_OUT, or None for no label. Any other value is a KeyError."""
        if words(cell) in self.values:
            return self.classes.read(self.values[words(cell)])
        if (cutoff := self.declared.positive_from) is not None and not no_result(cell):
            span = amount(cell)
            if span is None or span[0] < cutoff <= span[1] or self._doubt(cell):
                raise KeyError(cell)
            label = self.classes.poles.get(span[0] >= cutoff, int(span[0] >= cutoff))
            # A word beside a percentage may follow another cut-off. A bare number may be on another scale.
            word = re.split(r"[\W\d]", cell)[0] if "%" not in cell else ""
            if word and self.classes.fit(word) and self.classes.read(word) not in (None, label):
                raise KeyError(cell)
            return label
        score, certain = (ihc_score(cell) if self.her2 else None) or (0, False)
        if certain:
            return None if score == 2 else self.classes.poles[score == 3]
        return self.classes.read(cell)

    @cached_property
    def _has_percent_signs(self) -> bool:
        return any("%" in cell and amount(cell) for cell in set(map(self.cell, self.table.rows)))

    @cached_property
    def _has_shares(self) -> bool:
        bare = [amount(cell) for cell in set(map(self.cell, self.table.rows)) if "%" not in cell]
        return any(span and 0 < span[0] <= 1 for span in bare)

    def _doubt(self, cell: str) -> str | None:
        """Say why a number may not be the measurement that it seems to be."""
        cutoff, span = self.declared.positive_from, amount(cell)
        if cutoff is None or span is None:
            return None
        value = span[0] if math.isinf(span[1]) else span[1]
        in_percent = self._has_percent_signs or re.search("%|percent", words(self.header))
        if in_percent and value > 100:
            return "is no percentage: it may be a code, or a range that a spreadsheet made a date"
        if cutoff <= _HIGHEST_SCORE < value and (like_a_code(value) or like_a_day(value)):
            return "looks like a code, or a range that a spreadsheet made a date"
        if re.fullmatch(r"0[1-9][.,][0-3]\d", cell):
            return 'looks like a date, which a spreadsheet makes of a range such as "1-5"'
        if "%" in cell and span[0] / 100 < cutoff <= span[0] and cutoff < 1 and self._has_shares:
            return f"stands among shares, so the cut-off could be {cutoff:g}% or {100 * cutoff:g}%"
        is_bare = "%" not in cell and span[0] == span[1]
        if self._has_percent_signs and is_bare and value <= 1 and value < cutoff <= 100 * value:
            return f"could be {value:g}% or {100 * value:g}%, since other cells have a percent sign"
        return None

    def fit(self, cell: str) -> bool:
        try:
            self.read(cell)
        except KeyError:
            return False
        return True

    def refusal(self, row: TableRow) -> InputError:
        cell, cutoff = self.cell(row)[:80], self.declared.positive_from
        cause = f'"{cell}" is not a value of {self.header}.'
        if cutoff is not None:
            doubt = self._doubt(cell) or f"is not plainly on one side of the cut-off {cutoff:g}"
            cause = f'"{cell}" in the column {self.header} {doubt}.'
        return InputError(self.table.place(row), cause, f"{self.classes.advice} {self._map({cell: '...'})}")

    def refuse_ambiguous(self, rows: Iterable[TableRow]) -> None:
        """Refuse, once, values of the study's `rows` that the rest of the column gives a second meaning."""
        own = {self.cell(row): row for row in sorted(rows, reverse=True) if words(self.cell(row)) not in self.values}
        cells = {self.cell(row) for row in self.table.rows}
        if self.declared.positive_from is not None:
            self._refuse_shares(cells)
            return
        if self.her2 and (doubtful := self.bare_scores(own)):
            cause = f'The column {self.header} seems to hold IHC scores from 0 to 3, so "{doubtful[0]}" is not clear.'
            values = IHC_VALUES if doubtful[0][0] != "+" else {"+": "negative", "++": "unlabelled", "+++": "positive"}
            raise InputError(self.table.path, cause, f"Write 0, 1+, 2+ and 3+. {self._map(values)}")
        # Beside "+" a dash is a negative. Beside the word "negative" it may mean that there is no result.
        dashes = sorted(own.keys() & DASHES - set(self.classes.names))
        if dashes and "+" not in cells and self.fit("-"):
            others = sorted(cell for cell in cells - DASHES if self.fit(cell) and self.read(cell) == self.read("-"))
            if set(others) & own.keys():
                since = f'since other rows say "{others[0]}"'
                cause = f"A dash in the column {self.header} may mean negative or no result, {since}."
                fix = f'Write "{others[0]}", or leave the cell empty. {self._map({dashes[0]: "..."})}'
                raise InputError(self.table.place(own[dashes[0]]), cause, fix)

    def bare_scores(self, own: Collection[str]) -> list[str]:
        """Return those of the study's `own` cells that may be IHC scores or not. Among 0 and 1 alone, 1 is positive."""
        cells = map(self.cell, self.table.rows)
        telling = [cell for cell in cells if ihc_score(cell) not in (None, (0, True), (1, False))]
        # One odd row of another case may be a slip.
        scored = len(telling) > 1 or set(telling) & set(own) or "score" in column_key(self.header)
        # What is left of scores once someone has written out the 3s.
        worded = {self.classes.read(cell) for cell in own if cell[:1].isalpha() and self.classes.fit(cell)} - {None}
        if not scored and not ("0" in own and worded == {self.classes.poles[True]}):
            return []
        return sorted(cell for cell in own if (score := ihc_score(cell)) and not score[1])

    def _refuse_shares(self, cells: set[str]) -> None:
        """A spreadsheet's 95% is saved as 0.95 once it loses its format, and would fall below a cut-off of 1."""
        most = [span[1] for cell in cells if "%" not in cell and (span := amount(cell)) and cell.strip()[0] != "<"]
        shares = most and max(most) <= 1 and any(0 < one < 1 for one in most)
        if shares and not self._has_percent_signs and (self.declared.positive_from or 0) >= 1:
            cause = f"No bare number in the column {self.header} is above 1, so they seem to be shares."
            raise InputError(self.table.path, cause, 'Give "positive_from" on that scale: 0.01 for 1%.')

    def _map(self, values: dict[str, str]) -> str:
        pairs = ", ".join(f'"{cell}": {meaning}' for cell, meaning in values.items())
        return f"Or keep the file as it is, and give {self.key}.columns.{self.name} in study.yaml values: {{{pairs}}}."
