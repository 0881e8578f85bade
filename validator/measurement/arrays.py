"""A study, its features and its scores, laid out as the arrays that the statistics take."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from validator.features import Bag
from validator.measurement.observations import UNLABELLED, ByScanner, Mask, Observations, TaskScores
from validator.metrics.strata import NOT_ROUTINE
from validator.study import Scan, Study
from validator.study.routine import refuse_other_scores, routine_slides


def observe(
    study: Study,
    cases: Sequence[str],
    bags: Mapping[Scan, Bag],
    tissue_mm2: Mapping[Scan, float],
    digests: Mapping[Scan, str],
    scores: Mapping[str, ByScanner],
    surrogates: Mapping[str, float | None],
) -> Observations:
    """`cases` are the pseudonyms of the slides, and `scores` are by task.

    `surrogates` are the tasks with trained heads, each with the bound of its held-out AUC if there is one.
    The scans of cases that were set aside come with the others.
    """
    site = {(scan.scanner, scan.slide_id): scan for scan in bags}
    usable = {*site, *(key for table in study.scores.values() for key in (*table.probabilities, *table.set_aside))}
    scans = {name: [site.get((name, slide_id)) for slide_id in study.slide_ids] for name in study.scanners}
    measured = {name: np.array([(name, slide_id) in usable for slide_id in study.slide_ids]) for name in scans}
    excluded = np.array([slide_id in study.config.exclusions for slide_id in study.slide_ids])
    named = dict(zip(study.slide_ids, cases, strict=True))
    return Observations(
        cases=tuple(cases),
        patients=np.unique([study.patients[slide_id] for slide_id in study.slide_ids], return_inverse=True)[1],
        present={name: own & ~excluded for name, own in measured.items()},
        reference=study.reference,
        repeats=study.repeats,
        embeddings=_by_scanner(scans, {scan: bag.mean for scan, bag in bags.items()}),
        tissue_mm2=_by_scanner(scans, tissue_mm2),
        digests={name: tuple(digests[scan] if scan else None for scan in own) for name, own in scans.items() if bags},
        tasks={name: _task_scores(study, name, scores.get(name), surrogates) for name in study.tasks},
        stand_in_encoder=study.stand_in_encoder,
        sampling=study.config.sampling,
        set_aside={name: own & excluded for name, own in measured.items()},
        with_finding=frozenset(named[slide_id] for slide_id in study.config.findings),
        columns={name: np.array([own.get(one, "") for one in study.slide_ids]) for name, own in study.columns.items()},
        subgroups={
            name: tuple(sorted(set(own.values())))
            for name, own in study.columns.items()
            if name in study.config.subgroups
        },
    )


def _by_scanner(scans: Mapping[str, Sequence[Scan | None]], values: Mapping[Scan, Any]) -> ByScanner:
    """Return an array (cases, ...) per scanner with NaN where a case is absent, or nothing if there are no values."""
    if not values:
        return {}
    absent = np.full(np.shape(next(iter(values.values()))), np.nan)
    return {name: np.array([values[scan] if scan else absent for scan in own]) for name, own in scans.items()}


def _task_scores(
    study: Study, name: str, scores: ByScanner | None, surrogates: Mapping[str, float | None]
) -> TaskScores:
    task, past = study.tasks[name], study.routine.get(name)
    unscored = dict.fromkeys(study.scanners, np.full((1, len(study.slide_ids), task.output.width), np.nan))
    if past and scores and study.reference:
        own = zip(study.slide_ids, scores[study.reference].mean(axis=0), strict=True)
        kept = {case: row for case, row in own if np.isfinite(row).all() and case not in study.config.exclusions}
        refuse_other_scores(past, kept, study.tables["routine"])
    return TaskScores.of(
        name,
        task,
        scores or unscored,
        np.array([study.labels[name].get(slide_id, UNLABELLED) for slide_id in study.slide_ids]),
        calls_only=name in study.scores and study.scores[name].calls_only,
        partly_scored=name in study.scores and study.scores[name].partly_scored,
        surrogate=name in surrogates,
        held_out_auc=surrogates.get(name),
        **routine_arrays(study, name),
    )


def routine_arrays(study: Study, task: str) -> dict[str, Any]:
    """Return the fields of a task's `TaskScores` that describe its routine patients, if it has any."""
    if task not in study.routine:
        return {}
    slide_ids, outputs, patients = routine_slides(study.routine[task])
    row_of = {slide_id: row for row, slide_id in enumerate(slide_ids)}
    rows = np.array([row_of.get(slide_id, NOT_ROUTINE) for slide_id in study.slide_ids], dtype=np.intp)
    return {"routine": outputs, "routine_patients": patients, "routine_rows": rows}


def without_set_aside(observations: Observations) -> Observations:
    """Return the observations as if the cases that were set aside had no data, for all that is not a verdict."""
    aside = observations.set_aside

    def blanked(arrays: ByScanner, axis: int = 0) -> ByScanner:
        return {name: _blanked(values, aside.get(name), axis) for name, values in arrays.items()}

    tasks = observations.tasks.items()
    return replace(
        observations,
        embeddings=blanked(observations.embeddings),
        tissue_mm2=blanked(observations.tissue_mm2),
        tasks={name: replace(task, probabilities=blanked(task.probabilities, axis=1)) for name, task in tasks},
        set_aside={},
    )


def _blanked(values: np.ndarray, cases: Mask | None, axis: int) -> np.ndarray:
    if cases is None or not cases.any():
        return values
    blank = values.copy()
    blank.swapaxes(0, axis)[cases] = np.nan
    return blank
