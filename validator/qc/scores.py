"""A model's outputs as they are charted: probabilities in logits, a quantity in its own unit, and bare calls."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
from scipy.special import expit, logit

from validator.acceptance.control_charts import Floats
from validator.acceptance.control_limits import allowance_of
from validator.errors import InputError
from validator.profile import Profile, Task
from validator.study import Table, TableRow
from validator.study.controls import GIVE_TIMES, Controls, ControlScan
from validator.study.patients import PatientIds
from validator.study.problems import Problems
from validator.study.scores import scores_in
from validator.study.tables import NO_VALUE, column_key

FINEST_STEP = 1e-7  # of a probability in single precision
_LEAST_SHARE = 0.01  # of the lowest cut-off: a relative change of anything smaller means nothing

Scale = Literal["logits", "own", "relative", "call"]


@dataclass(frozen=True)
class Scored:
    """One task's outputs, from a table or from its heads."""

    name: str
    task: Task
    rows: dict[ControlScan, Floats]  # (heads, outputs)
    weights: tuple[str, ...] = ()  # of the heads; a table has none
    calls_only: bool = False
    range: tuple[float, float] = (0, 1)  # of the product's scores, which the rows have as shares of it
    not_called_for: frozenset[ControlScan] = frozenset()  # negative in the task's `only_if`, so no result is owed


@dataclass(frozen=True)
class Output:
    """One number that is charted for each scan."""

    scored: Scored
    title: str
    scale: Scale
    head: int = 0
    column: int = 0

    @property
    def unit(self) -> str:
        task = self.scored.task
        return {"logits": "logits", "own": task.difference_unit, "relative": "%", "call": ""}[self.scale]

    @property
    def key(self) -> str:
        """What stays the same from one record to the next."""
        source = "head" if self.scored.weights else "table"
        return f"{self.scored.name} {source} {self.head} {self.column} {self.scale}"

    def given(self, rows: Floats | None) -> float:
        """Return the number as the model gave it, from one scan's (heads, outputs)."""
        if rows is None or self.head >= len(rows):
            return np.nan
        task, (low, high) = self.scored.task, self.scored.range
        if self.scale == "call":
            return float(task.output.calls(rows[self.head]))
        value = float(rows[self.head, self.column])
        return low + value * (high - low) if self.scale == "own" and task.kind == "classes" else value

    @cached_property
    def step(self) -> float:
        """The coarsest power of ten that nearly all the values are multiples of."""
        values = np.array([self.given(rows) for rows in self.scored.rows.values()])
        probability = self.scale == "logits"
        values = values[(values > 0) & (values < 1)] if probability else values
        for digits in range(probability, 8):
            if len(values) and np.mean(np.abs(values - values.round(digits)) < 1e-11) >= 0.75:
                return 10.0**-digits
        return FINEST_STEP

    def charted(self, given: Floats, step: float) -> Floats:
        """A probability of 0 or 1 counts as half a step away from it."""
        if self.scale == "logits":
            return logit(np.clip(given, step / 2, 1 - step / 2))
        if self.scale == "relative":
            return 100 * np.log(np.maximum(given, _LEAST_SHARE * min(self.scored.task.cutoffs, default=1)))
        return given

    def rounding(self, charted: Floats, step: float) -> Floats:
        """Return the size of one step in logits, which is large near 0 and 1."""
        if self.scale != "logits":
            return np.zeros(charted.shape)
        return np.minimum(step / (expit(charted) * expit(-charted)), 2)

    def last_digit(self, charted: Floats) -> Floats:
        """Return the size of one step in the chart's unit."""
        if self.scale == "relative":
            return 100 * self.step / np.exp(charted / 100)
        return self.rounding(charted, self.step) if self.scale == "logits" else np.full(charted.shape, self.step)

    def allowance(self, profile: Profile, scale_unit: float) -> float | None:
        """Return the profile's limit on bias, in the chart's unit."""
        if self.scale == "call":
            return 1
        return allowance_of(profile, self.scored.name, self.scored.task, scale_unit, self.scored.range)


def outputs_of(scored: Scored, *, with_calls: bool = False) -> Iterator[Output]:
    """Only a range of 0 to 1 or 0 to 100 can be that of a probability."""
    task, title = scored.task, scored.task.title or scored.name
    if scored.calls_only or with_calls:
        yield Output(scored, f"{title}, call", "call")
    if scored.calls_only or not scored.rows:
        return
    scale: Scale = "logits" if task.kind == "classes" and scored.range in ((0, 1), (0, 100)) else "own"
    heads, measured = len(next(iter(scored.rows.values()))), task.output.measured
    for head in range(heads):
        for label, column in measured.items():
            parts = [title, label if len(measured) > 1 else None, f"head {head + 1}" if heads > 1 else None]
            yield Output(scored, ", ".join(filter(None, parts)), "relative" if task.relative else scale, head, column)


def table_scores(controls: Controls, profile: Profile, problems: Problems) -> list[Scored]:
    """Read the controls' rows by the rules of a study's scores."""
    table = controls.table
    if not table:
        return []
    keys = dict(zip(table.rows, controls.rows, strict=True))
    _refuse_second_results(table, keys)
    occasions = {str(occasion): occasion for occasion, _ in controls.rows}
    sources = {(row.file, row.number): str(occasion) for row, (occasion, _) in keys.items()}
    own = Problems()
    read = scores_in(
        _without_needless_calls(table),
        profile,
        None,
        set(),
        PatientIds(),
        own,
        source_of=lambda row: sources[row.file, row.number],
    )
    own.raise_first()
    problems.extend(own)
    found, read = [], read.only_as_called_for()
    for name, task in read.tasks.items():
        given = read.tables[name]
        rows = {(occasions[source], slide): np.array([row]) for (source, slide), row in given.probabilities.items()}
        negative = frozenset((occasions[source], slide) for source, slide in read.not_called_for(name))
        found.append(Scored(name, task, rows, (), given.calls_only, profile.scores.range, negative))
    return found


def _without_needless_calls(table: Table) -> Table:
    """Where a task has scores, a visit with only calls lacks them, and must not reduce all the others to calls."""
    columns = {key: places for key, places in table.columns.items() if key not in ("patientid", "caseid")}
    if not table.has("call"):
        return replace(table, columns=columns)
    by_task: dict[str, list[TableRow]] = defaultdict(list)
    for row in table.rows:
        by_task[column_key(table.text(row, "task"))].append(row)
    (at,), rows = table.places("call"), []
    for own in by_task.values():
        has_scores = any(cell.casefold() not in NO_VALUE for row in own for cell in _results(table, row, "score"))
        rows += [row._replace(cells=(*row.cells[:at], "", *row.cells[at + 1 :])) for row in own] if has_scores else own
    return replace(table, rows=rows, columns=columns)


def _results(table: Table, row: TableRow, *kinds: str) -> list[str]:
    return [table.text(row, column) for column in table.header if column_key(column).startswith(kinds)]


def _refuse_second_results(table: Table, keys: Mapping[TableRow, ControlScan]) -> None:
    first: dict[tuple[ControlScan, str], TableRow] = {}
    for row, key in keys.items():
        earlier = first.setdefault((key, column_key(table.text(row, "task"))), row)
        if earlier is not row and _results(table, row, "score", "call") != _results(table, earlier, "score", "call"):
            cause = f'"{key[1]}" has another result for {key[0]}, in row {earlier.number}.'
            raise InputError(table.place(row), cause, GIVE_TIMES)
