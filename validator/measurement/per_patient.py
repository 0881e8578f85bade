"""A task's slides combined into one result for each patient, as a study of its own with one case a patient."""

from dataclasses import replace

import numpy as np

from validator.measurement.observations import (
    UNLABELLED,
    Mask,
    Observations,
    TaskScores,
    expected,
    scored,
    scores_of,
)
from validator.metrics.patients import Floats, Patients
from validator.metrics.strata import NOT_ROUTINE
from validator.results.verdict import Pair

_MOST_LEFT_BEHIND = 0.1  # of the routine slides of the study's patients: some may be of another visit


def has_several_slides(observations: Observations, task: TaskScores) -> bool:
    in_routine = task.strata is not None and task.strata.patients.sizes.max() > 1
    return in_routine or len(np.unique(observations.patients)) < len(observations.patients)


def by_patient(observations: Observations, name: str, pair: Pair, *, losses: bool = False) -> Observations:
    """Combine the slides that both scanners scored.

    With `losses`, a patient whose result a lost slide could have changed has none on the second scanner.
    """
    task, patients = observations.tasks[name], Patients(observations.patients, len(observations.cases))
    paired = scored(observations, task, pair)
    owed = expected(observations, task, pair) if losses else paired
    first, second = _combined(task, pair[0], owed, patients), _combined(task, pair[1], paired, patients)
    could_change = patients.sum(owed & ~paired) > 0
    if task.settings.per_patient == "highest":
        could_change &= (task.output.calls(second) < len(task.classes) - 1).any(axis=0)
    second[:, could_change] = np.nan

    combined = replace(
        task,
        settings=task.settings.model_copy(update={"only_if": None}),
        probabilities=dict(zip(pair, (first, second), strict=True)),
        labels=np.full(patients.count, UNLABELLED),
        surrogate=False,
    )
    a_slide = np.unique(patients.index, return_index=True)[1]
    return Observations(
        cases=tuple(observations.cases[slide] for slide in a_slide),
        patients=np.arange(patients.count),
        present=dict.fromkeys(pair, np.ones(patients.count, dtype=bool)),
        reference=observations.reference,
        tasks={name: _with_routine_patients(combined, patients)},
        sampling=observations.sampling,
        gone=observations.gone,
        days={scanner: days[a_slide] for scanner, days in observations.days.items()},
        looks=observations.looks,
    )


def _combined(task: TaskScores, scanner: str, slides: Mask, patients: Patients) -> Floats:
    """Return (judged heads, patients, outputs), with NaN for a patient who has none of the slides."""
    heads = scores_of(task, scanner, slides)
    heads = heads.mean(axis=0, keepdims=True) if task.surrogate else heads
    found = np.full((len(heads), patients.count, task.output.width), np.nan)
    if slides.any():
        own = Patients(patients.index[slides], slides.sum())
        by_head = [task.output.combined(outputs, own, task.settings.per_patient) for outputs in heads]
        found[:, np.unique(patients.index[slides])] = by_head
    return found


def _with_routine_patients(task: TaskScores, patients: Patients) -> TaskScores:
    if task.routine is None:
        return task
    archive, rows = Patients(task.routine_patients, len(task.routine)), np.full(patients.count, NOT_ROUTINE)
    if task.routine_rows is not None:
        drawn = task.routine_rows != NOT_ROUTINE
        rows[patients.index[drawn]] = archive.index[task.routine_rows[drawn]]
    routine = task.output.combined(task.routine, archive, task.settings.per_patient)
    return replace(task, routine=routine, routine_patients=None, routine_rows=rows)


def slides_left_behind(task: TaskScores) -> dict[str, int]:
    """Return, as what a study lacks, the routine slides of its patients that it does not hold, if they are many."""
    if task.strata is None or task.routine_rows is None:
        return {}
    archive, rows = task.strata.patients, task.routine_rows[task.routine_rows != NOT_ROUTINE]
    whole = int(archive.sizes[np.unique(archive.index[rows])].sum())
    absent = whole - len(rows)
    return {"another slide of one of its patients": absent} if absent > _MOST_LEFT_BEHIND * whole else {}
