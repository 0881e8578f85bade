"""A model's outputs as they are charted: probabilities in logits, and a quantity in its own unit."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from validator.acceptance.control_charts import Floats
from validator.errors import InputError
from validator.profile import Profile, Task
from validator.results.control import Measure
from validator.study import Table, TableRow
from validator.study.classes import like_a_code
from validator.study.controls import ONE_A_DAY, Controls, ControlScan
from validator.study.labels import PatientIds
from validator.study.problems import Problems
from validator.study.scores import UNNAMED, scores_in
from validator.study.tables import column_key

LOGIT_ALLOWANCE = 0.5  # the built-in profiles' limit on the bias between two scanners
FINEST_STEP = 1e-7  # of a probability in single precision
_STRAY_SHARE = 0.05


@dataclass(frozen=True)
class Output:
    """One number for each scan, as the model gave it."""

    task: str
    title: str
    unit: str | None  # None for a probability
    values: dict[ControlScan, float]
    step: float  # to which they are rounded

    @classmethod
    def of(cls, task: str, title: str, unit: str | None, values: dict[ControlScan, float]) -> "Output":
        return cls(task, title, unit, values, _step(np.array(list(values.values())), probability=unit is None))

    def measure(self, profile: Profile) -> Measure:
        usual = LOGIT_ALLOWANCE if self.unit is None else None
        unit, allowance = "logits" if self.unit is None else self.unit, profile.qc.allowance.get(self.task, usual)
        return Measure(title=self.title, unit=unit, family="score", allowance=allowance)

    def charted(self, given: Floats) -> tuple[Floats, Floats]:
        """Turn (visits, controls) into the values on the chart, and their steps. An end counts as half a step away."""
        if self.unit is not None:
            return given, np.full(given.shape, self.step)
        half = self.step / 2
        logits = logit(np.where(given < FINEST_STEP, half, np.where(given > 1 - FINEST_STEP, 1 - half, given)))
        return logits, np.minimum(self.step / (expit(logits) * expit(-logits)), 2)

    def at_an_end(self, given: Floats) -> Floats:
        ends = (np.minimum(given, 1 - given) < FINEST_STEP) & (self.unit is None)
        return np.where(np.isnan(given), np.nan, ends)


def _step(values: Floats, *, probability: bool) -> float:
    """Return the coarsest power of ten that nearly all the values are multiples of."""
    values = values[(values > 0) & (values < 1)] if probability else values
    for digits in range(probability, 8):
        if len(values) and np.mean(np.abs(values - values.round(digits)) < 1e-11) >= 0.75:
            return 10.0**-digits
    return FINEST_STEP


def task_outputs(
    name: str, task: Task, rows: Mapping[ControlScan, Sequence[float]], scale: tuple[float, float] = (0, 1)
) -> list[Output]:
    """Return what is charted of one task. Only a `scale` of 0 to 1 or 0 to 100 can be that of a probability."""
    kind, title, (low, high) = task.output, task.title or name, scale
    unit: str | None = None
    if task.kind == "quantity":
        unit, low, high = task.unit, 0, 1
    elif scale not in ((0, 1), (0, 100)):
        unit = ""
    found = []
    for label, column in kind.measured.items():
        values = {key: row[column] if unit is None else low + row[column] * (high - low) for key, row in rows.items()}
        found.append(Output.of(name, f"{title}, {label}" if len(kind.measured) > 1 else title, unit, values))
    return found


def table_outputs(controls: Controls, profile: Profile, problems: Problems, *, guessing: bool) -> list[Output]:
    """Read scores.csv. With no profile to give its scale, `guessing` takes what is no probability as a quantity."""
    if not (table := controls.table):
        return []
    by_task: dict[str, dict[TableRow, ControlScan]] = defaultdict(dict)
    for row, key in zip(table.rows, controls.rows, strict=True):
        by_task[column_key(table.text(row, "task"))][row] = key
    found = []
    rest: dict[TableRow, ControlScan] = {}
    for name, rows in sorted(by_task.items()):
        _refuse_second_results(table, rows)
        numbers = {key: table.number(row, "score") for row, key in rows.items()} if guessing else {}
        given = {key: number for key, number in numbers.items() if number is not None}
        outside = sum(not 0 <= number <= 1 and not like_a_code(number) for number in given.values())
        if outside > max(1, _STRAY_SHARE * len(given)):
            title = table.text(next(iter(rows)), "task")[:80] or UNNAMED
            cause = f'The values of "{title}" are no probabilities, so they are charted as they are, with no allowance.'
            problems.warn(table.path, cause, "Give their range, or their unit and qc.allowance, in a profile.")
            found.append(Output.of(name or UNNAMED, title, "", given))
        else:
            rest |= rows
    return found + (_read(table, rest, profile, problems) if rest else [])


def _refuse_second_results(table: Table, rows: Mapping[TableRow, ControlScan]) -> None:
    columns = [name for name in table.header if column_key(name).startswith("score")]
    first: dict[ControlScan, TableRow] = {}
    for row, key in rows.items():
        earlier = first.setdefault(key, row)
        if any(table.text(row, column) != table.text(earlier, column) for column in columns):
            cause = f'"{key[1]}" has another result for {key[0]}, in row {earlier.number}.'
            raise InputError(table.place(row), cause, ONE_A_DAY)


def _read(table: Table, rows: Mapping[TableRow, ControlScan], profile: Profile, problems: Problems) -> list[Output]:
    """Read the rows by the rules of a study's scores. A call cannot be charted."""
    if not any(key.startswith("score") for key in table.columns):
        raise InputError(table.path, "It has no column score, and a call cannot be charted.", "Add the scores.")
    occasions = {str(occasion): occasion for occasion, _ in rows.values()}
    columns = {key: places for key, places in table.columns.items() if key not in ("call", "patientid")}
    scored, own = Table(table.path, table.header, list(rows), columns), Problems()
    scores = scores_in(scored, profile, None, set(), PatientIds(), own, source_of=lambda row: str(rows[row][0]))
    own.raise_first()
    problems.extend(own)
    found = []
    for name, task in scores.tasks.items():
        given = scores.tables[name].probabilities
        keyed = {(occasions[occasion], slide_id): row for (occasion, slide_id), row in given.items()}
        found += task_outputs(name, task, keyed, profile.scores.range)
    return found
