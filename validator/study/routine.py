"""routine.csv: the reference scanner's past scores, which stand for the laboratory's patients."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import logit

from validator.errors import InputError
from validator.profile import Profile
from validator.study.exports import of_scanner
from validator.study.model import RoutineScores, Study
from validator.study.patients import PatientIds
from validator.study.problems import Problems
from validator.study.scores import Key, ProductScores, scores_in
from validator.study.tables import Table, column_key
from validator.wording import counted, quoted

_MOST_BARE_CALLS = 0.01

# In logits. A rescan's noise is about 0.1, and up to 0.4 with a hesitant head.
_MOST_APART = 2.0  # one slide
_MOST_SCATTER = 0.8  # the root mean square over slides
_MOST_SHIFT = 0.3  # their mean, beyond three standard errors
_SURE = 4.0  # further from the threshold than this, rounding moves a score more than a rescan does
_USUAL_SD = 2.0
_SEVERAL = 5


def read_routine(table: Table, profile: Profile, problems: Problems | None = None) -> dict[str, RoutineScores]:
    """Return the scores by task: the profile's tasks or, where it has none, those of the table.

    A patient counts once, by the slide that is scored for most tasks, and of those the first by id. Errors go to
    `problems`; without them the first is raised.
    """
    found = problems or Problems()
    path = table.path
    scanners = sorted({table.text(row, "scanner") for row in table.rows} - {""})
    if len(scanners) > 1:
        cause = f"It holds scores from {quoted(scanners)}."
        raise InputError(path, cause, "Keep only the reference scanner's past scores.")
    if not table.rows:
        raise InputError(path, "It holds no scores.", "Add the reference scanner's past scores, or remove the file.")
    stated = PatientIds()
    source = next(iter(scanners), "the reference")
    read = scores_in(table, profile, None, set(), stated, found, source_of=lambda row: source)
    if all(scores.calls_only for scores in read.tables.values()):
        cause = f"It has calls but no scores for {quoted(read.tables)}, and a call does not tell how sure it is."
        found.error(path, cause, "Add the scores, or remove the file and state the sampling in study.yaml.")
    read = read.only_as_called_for()
    for name, rows in read.unscored.items():
        scored = read.tables[name].probabilities
        _query_unscored(
            {key: called for key, called in rows.items() if key not in scored}, len(scored), path, name, found
        )
        if not scored and not found.errors:
            found.error(path, f'No positive slide has a result for "{name}".', "Export more past results.")
    patients = stated.of(sorted(slide_id for _, slide_id in read.rows), path, found)
    if problems is None:
        found.raise_first()
    return _one_for_each_patient(read, patients, next(iter(scanners), None))


def _query_unscored(called: Mapping[Key, bool], scored: int, path: Path, task: str, problems: Problems) -> None:
    """A slide with a call is a routine patient's, and those whose score is withheld may be the borderline ones."""
    if not called or not scored:
        return
    slides = f'{counted(len(called), "slide")} with no score for "{task}": {quoted(slide for _, slide in called)}'
    if sum(called.values()) > _MOST_BARE_CALLS * scored:
        cause = f"It has {slides}. {sum(called.values()):,} have a call, so the rest do not stand for all patients."
        problems.error(path, cause, "Add their scores, or remove the file and state the sampling in study.yaml.")
    else:
        problems.warn(path, f"It has {slides}. The estimates leave them out.", "Add their scores, if there are any.")


def _one_for_each_patient(
    read: ProductScores, patients: Mapping[str, str], scanner: str | None
) -> dict[str, RoutineScores]:
    tasks_of = Counter(slide_id for table in read.tables.values() for _, slide_id in table.probabilities)
    routine = {}
    for name, table in read.tables.items():
        every = {slide_id: outputs for (_, slide_id), outputs in table.probabilities.items()}
        chosen: dict[str, str] = {}
        for slide_id in sorted(every, key=lambda slide_id: (-tasks_of[slide_id], slide_id)):
            chosen.setdefault(patients[slide_id], slide_id)
        slide_ids = tuple(sorted(chosen.values()))
        routine[name] = RoutineScores(
            task=read.tasks[name],
            slide_ids=slide_ids,
            patient_of=patients,
            outputs=np.array([every[slide_id] for slide_id in slide_ids]),
            every_slide=every,
            scanner=scanner,
            calls_only=table.calls_only,
        )
    return routine


def routine_slides(past: RoutineScores) -> tuple[list[str], NDArray[np.float64], NDArray[np.intp]]:
    """Return every slide's id, outputs and patient's number, in the order of the ids."""
    slide_ids = sorted(past.every_slide)
    patients = np.unique([past.patient_of[slide_id] for slide_id in slide_ids], return_inverse=True)[1]
    return slide_ids, np.array([past.every_slide[slide_id] for slide_id in slide_ids]), patients


def routine_of(study: Study, table: Table, profile: Profile, problems: Problems) -> dict[str, RoutineScores]:
    """Return the routine scores of the study's tasks, or refuse a file that cannot describe this study."""
    path = table.path
    if study.reference is None:
        cause = "It holds the reference scanner's past scores, and the study has no reference."
        raise InputError(path, cause, 'Name that scanner as "reference" in study.yaml, or remove the file.')
    routine = read_routine(
        of_scanner(table, study.reference), profile.model_copy(update={"tasks": study.tasks}), problems
    )
    for name, past in routine.items():
        if name in study.scores and study.scores[name].calls_only and not past.calls_only:
            cause = f'The study has only calls for "{name}", so its cases cannot be placed among these scores.'
            raise InputError(path, cause, "Add the study's scores, or remove this file.")
        if past.calls_only and study.scanned and not (name in study.scores and study.scores[name].calls_only):
            cause = f'It has calls but no scores for "{name}", and the study has scores.'
            raise InputError(path, cause, "Add the scores, or remove the file and state the sampling in study.yaml.")
        another = past.scanner in set(study.scanners) - {study.reference}  # its name may differ only in spelling
        if another or column_key(past.scanner or study.reference) != column_key(study.reference):
            cause = f"Its scores are from {past.scanner}, and the reference is {study.reference}."
            raise InputError(path, cause, "Give the reference scanner's past scores, under its name in this study.")
        if name in study.scores:
            own = study.scores[name].probabilities.items()
            refuse_other_scores(past, {case: row for (scanner, case), row in own if scanner == study.reference}, path)
    return routine


def refuse_other_model(study: Study, judged_as_one: Mapping[str, bool]) -> None:
    """Past scores describe one model that gives one score for each scan. Only tasks with a frozen head are given."""
    if study.own_scores or not (study.scanned or study.config.input or judged_as_one):
        return  # The study holds scores, or they may be what is yet to come.
    for name in sorted(study.routine.keys() - study.scores.keys()):
        if name not in judged_as_one:
            cause = "This run would train its own heads, and these scores are not theirs."
            fix = 'Name the model that gave them as "head" in study.yaml, or remove the file.'
            raise InputError(study.tables["routine"], cause, fix)
        if not judged_as_one[name]:
            cause = f"The heads for {name} are judged one by one, and these scores cannot be those of each."
            fix = 'Set "combine" in their description as the deployed model does, or remove the file.'
            raise InputError(study.tables["routine"], cause, fix)


def refuse_other_scores(past: RoutineScores, now: Mapping[str, ArrayLike], path: Path) -> None:
    """Refuse past scores that the study's own, by slide id, show to be of another model, scale or order of classes."""
    shared = sorted(now.keys() & past.every_slide.keys())
    if not shared or past.calls_only:
        return
    before = _logits(past, np.array([past.every_slide[slide_id] for slide_id in shared]))
    after = _logits(past, np.array([now[slide_id] for slide_id in shared]))
    apart = np.abs(after - before).max(axis=1)
    far = [slide_id for slide_id, one in zip(shared, apart, strict=True) if one > _MOST_APART]
    if far or any(map(_unlike, before.T, after.T)):
        named = far or [shared[at] for at in np.argsort(-apart)[:3]]
        cause = (
            f"Of the {counted(len(shared), 'slide')} that it shares with the study, the reference scores differ by "
            f"more than a rescan explains. See {quoted(named)}."
        )
        fix = (
            "Give scores of the same model, scale and positive class, from the reference scanner. "
            "If a single slide has changed since, check that it is the right one, then remove its row from this file."
        )
        raise InputError(path, cause, fix)


def _logits(past: RoutineScores, outputs: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return (slides, measured outputs), from the threshold. A quantity is scaled to spread as logits usually do."""
    task = past.task
    if task.kind == "quantity":
        return np.clip(_USUAL_SD * (outputs - past.outputs.mean()) / (past.outputs.std() or 1), -_SURE, _SURE)
    measured = outputs[:, list(task.output.measured.values())]
    return np.clip(logit(np.clip(measured, 0, 1)) - logit(task.threshold), -_SURE, _SURE)


def _unlike(before: NDArray[np.float64], after: NDArray[np.float64]) -> bool:
    moves = (after - before)[np.minimum(np.abs(before), np.abs(after)) < _SURE]
    if len(moves) < _SEVERAL:
        return False
    error = moves.std(ddof=1) / np.sqrt(len(moves))
    return bool(np.sqrt(np.mean(moves**2)) > _MOST_SCATTER or abs(moves.mean()) > _MOST_SHIFT + 3 * error)
