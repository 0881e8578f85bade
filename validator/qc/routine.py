"""From the rows of routine slides to weekly counts and means, which name nobody."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import date

import numpy as np
from numpy.typing import NDArray

from validator.acceptance.control_charts import Floats
from validator.acceptance.control_routine import BASELINE_WEEKS, routine_statuses
from validator.profile import Profile, Task
from validator.results.control import Routine, RoutineChart, RoutineScores, Weekly
from validator.study.controls import Controls
from validator.study.patients import PatientIds
from validator.study.problems import Problems
from validator.study.scores import scores_in

_LEAST_VARIANCE = 0.02  # of a call that the baseline hardly ever saw
Places = NDArray[np.int64]


@dataclass(frozen=True)
class Slides:
    """One task's routine slides."""

    name: str
    task: Task
    calls_only: bool
    outputs: Floats  # (slides, outputs)
    scanners: Places
    days: Places  # ordinals
    patients: Places


def read_slides(controls: Controls, profile: Profile, problems: Problems) -> list[Slides]:
    """Read the routine table by the rules of a study's scores. Scanners go by their place in `controls.scanners`."""
    table = controls.routine
    assert table
    scanners = {name: at for at, name in enumerate(controls.scanners)}
    sources, places = {}, {}
    for row, (scanner, day, clock) in zip(table.rows, controls.routine_rows, strict=True):
        source = f"{scanner} on {day} {clock}".removesuffix(" 00:00:00")
        sources[row.file, row.number] = source
        places[source] = scanners[scanner], day.toordinal()
    stated, own = PatientIds(), Problems()
    read = scores_in(
        table, profile, None, set(places), stated, own, source_of=lambda row: sources[row.file, row.number]
    )
    own.raise_first()
    problems.extend(own)
    found = []
    for name, given in read.tables.items():
        where = np.array([places[source] for source, _ in given.probabilities])
        numbers: dict[str, int] = {}
        patients = (next(iter(stated.names(slide_id)), slide_id) for _, slide_id in given.probabilities)
        own_numbers = np.array([numbers.setdefault(patient, len(numbers)) for patient in patients])
        outputs = np.array(list(given.probabilities.values()))
        found.append(Slides(name, read.tasks[name], given.calls_only, outputs, where[:, 0], where[:, 1], own_numbers))
    return found


def chart_routine(tasks: list[Slides], scanners: list[str], restarts: Mapping[str, date], *, compared: bool) -> Routine:
    days, used = (np.concatenate([getattr(one, part) for one in tasks]) for part in ("days", "scanners"))
    mondays = np.unique(_mondays(days))
    last = np.zeros((len(scanners), len(mondays)), int)
    np.maximum.at(last, (used, np.searchsorted(mondays, _mondays(days))), days)
    last_days = {scanners[at]: [date.fromordinal(day) if day else None for day in last[at]] for at in np.unique(used)}
    scores = RoutineScores(
        weeks=[date.fromordinal(monday) for monday in mondays],
        last_days=last_days,
        restarts={name: day for name, day in restarts.items() if name in last_days},
        compared=compared,
        charts=[
            chart
            for one in tasks
            for chart in _charts(one, mondays, {name: scanners.index(name) for name in last_days})
        ],
    )
    return Routine(**dict(scores), scanners=routine_statuses(scores))


def _mondays(days: Places) -> Places:
    return days - (days - 1) % 7


def _charts(slides: Slides, mondays: Places, scanners: Mapping[str, int]) -> Iterator[RoutineChart]:
    """A patient counts once on a scanner in a week, by the mean of the slides."""
    cell_of_slide = slides.scanners * len(mondays) + np.searchsorted(mondays, _mondays(slides.days))
    _, first, patient = np.unique(cell_of_slide * len(cell_of_slide) + slides.patients, True, True)
    cells, size = cell_of_slide[first], (max(scanners.values()) + 1) * len(mondays)
    weeks = cells % len(mondays)
    in_baseline = weeks <= np.unique(weeks)[:BASELINE_WEEKS][-1]
    counts = np.bincount(cells, minlength=size).reshape(-1, len(mondays))
    for title, by_slide, is_call in _measures(slides):
        values = np.bincount(patient, by_slide) / np.bincount(patient)
        values = values if is_call else _percentiles(values, values[in_baseline])
        sums = np.bincount(cells, values, size).reshape(counts.shape)
        weekly = {}
        for name, at in scanners.items():
            means = [
                round(total / count, 6) if count else None for total, count in zip(sums[at], counts[at], strict=True)
            ]
            weekly[name] = Weekly(patients=counts[at].tolist(), means=means)
        variance = max(round(float(values[in_baseline].var()), 6), _LEAST_VARIANCE)
        yield RoutineChart(task=slides.name, title=title, variance=variance, scanners=weekly)


def _measures(slides: Slides) -> Iterator[tuple[str, Floats, bool]]:
    """Yield each chart's title, its value for each slide, and whether that is a call."""
    task, kind = slides.task, slides.task.output
    title, several = task.title or slides.name, len(kind.measured) > 1
    for label, column in () if slides.calls_only else kind.measured.items():
        named = f"{title}, {label}" if several else title
        yield f"{named}: the score's percentile", slides.outputs[:, column], False
    calls = kind.calls(slides.outputs)
    for at in range(1 if len(task.classes) == 2 else 0, len(task.classes)):
        yield f"{title}: the share called {task.classes[at]}", (calls == at).astype(float), True


def _percentiles(values: Floats, baseline: Floats) -> Floats:
    """Return each value's place in the baseline, from 0 to 1. Ties share their middle."""
    ordered = np.sort(baseline)
    return (np.searchsorted(ordered, values, "left") + np.searchsorted(ordered, values, "right")) / (2 * len(ordered))
