"""Drawing the cases of a study from the routine patients, mostly near the threshold."""

import csv
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from validator.errors import InputError
from validator.heads.description import read_head
from validator.heads.frozen import bound_profile
from validator.metrics.strata import Strata
from validator.profile import LoadedProfile, Profile
from validator.results.verdict import FEWEST_IN_STRATUM, FEWEST_ROUTINE
from validator.runtime.files import written_whole
from validator.runtime.progress import SILENT, Progress
from validator.study import read_config
from validator.study.exports import of_scanner, read_results
from validator.study.folders import Layout
from validator.study.model import RoutineScores
from validator.study.problems import Problems
from validator.study.routine import read_routine
from validator.study.thresholds import with_declared_threshold
from validator.wording import counted, inert, listed

Places = NDArray[np.intp]
NO_SCORE = -1
_FEWEST_SPARES, _SPARE_SHARE = 6, 0.1


@dataclass(frozen=True)
class Selection:
    rows: list[dict[str, str | int]]  # of selection.csv: the cases, then the spares
    warnings: list[str]

    def write(self, path: Path) -> None:
        with written_whole(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
            writer = csv.writer(file)
            writer.writerows([list(self.rows[0]), *([inert(str(cell)) for cell in row.values()] for row in self.rows)])


def routine_in(data: Path, loaded: LoadedProfile, progress: Progress = SILENT) -> dict[str, RoutineScores]:
    """Return a data folder's routine scores, at the thresholds that a run will use, which its heads may set."""
    config = read_config(data)
    if (table := read_results(Layout.of(data), config, "routine")) is None:
        fix = "Export the reference scanner's past scores as routine.csv, with the columns slide_id and score."
        raise InputError(data, "It has no routine.csv.", fix)
    loaded = with_declared_threshold(loaded, data)
    heads = {head.description.task.casefold(): head for head in (read_head(data / name) for name in config.head)}
    by_task = {name: heads[name.casefold()] for name in loaded.profile.tasks if name.casefold() in heads}
    problems = Problems()
    profile = (bound_profile(loaded, by_task) if by_task else loaded).profile
    routine = read_routine(of_scanner(table, config.reference), profile, problems)
    problems.raise_first()
    for one in problems.all():
        progress.note(f"warning: {one.file}: {one.reason} {one.fix}")
    return routine


def by_patient(routine: Mapping[str, RoutineScores]) -> tuple[dict[str, str], dict[str, Places]]:
    """Return each patient's slide and, by task, each patient's row of the outputs or NO_SCORE."""
    tasks_of = Counter(pair for past in routine.values() for pair in zip(past.patients, past.slide_ids, strict=True))
    slides: dict[str, str] = {}
    for patient, slide_id in sorted(tasks_of, key=lambda pair: (pair[0], -tasks_of[pair], pair[1])):
        slides.setdefault(patient, slide_id)
    rows = {name: {slide_id: row for row, slide_id in enumerate(past.slide_ids)} for name, past in routine.items()}
    return slides, {name: np.array([own.get(one, NO_SCORE) for one in slides.values()]) for name, own in rows.items()}


def select_cases(routine: Mapping[str, RoutineScores], profile: Profile, cases: int, seed: int) -> Selection:
    slides, rows = by_patient(routine)
    if len(slides) < max(cases, FEWEST_ROUTINE):
        needed = f"{cases:,} cases were asked for" if cases > FEWEST_ROUTINE else f"a study needs {FEWEST_ROUTINE}"
        fix = 'Export more past scores, or take consecutive cases and write "sampling: consecutive" in study.yaml.'
        raise InputError("routine.csv", f"It has {counted(len(slides), 'patient')}, and {needed}.", fix)
    strata = {name: past.task.output.strata(past.outputs) for name, past in routine.items()}
    members = {
        name: np.where(rows[name] == NO_SCORE, NO_SCORE, own.members[rows[name]]) for name, own in strata.items()
    }
    spares = max(_FEWEST_SPARES, round(_SPARE_SHARE * cases))
    chosen = draw([(strata[name], members[name]) for name in routine], cases + spares, np.random.default_rng(seed))
    patients = list(slides)

    def stratum(patient: int) -> str:
        places = {name: own[patient] for name, own in members.items() if own[patient] != NO_SCORE}
        return "; ".join(f"{name} {Strata.named(at, routine[name].task.output.classes)}" for name, at in places.items())

    table: list[dict[str, str | int]] = [
        {
            "slide_id": slides[patients[patient]],
            "patient_id": patients[patient],
            "role": "case" if order <= cases else "spare",
            "order": order,
            "replaces": stratum(patient),
        }
        for order, patient in enumerate(chosen, 1)
    ]
    warnings = [
        f"{name}: {sentence} No pass is possible on these cases."
        for name, past in routine.items()
        for sentence in _shortfalls(past, strata[name], members[name][chosen[:cases]], profile)
    ]
    if cases < profile.cohort.min_cases:
        warnings.append(f"The profile asks for {profile.cohort.min_cases} cases, so {cases} cannot pass.")
    return Selection(table, warnings)


def _shortfalls(past: RoutineScores, strata: Strata, drawn: Places, profile: Profile) -> Iterator[str]:
    counts, classes = np.bincount(drawn[drawn != NO_SCORE], minlength=len(strata.shares)), past.task.output.classes
    if len(past.patients) < FEWEST_ROUTINE:
        yield f"routine.csv has {counted(len(past.patients), 'patient')}, and {FEWEST_ROUTINE} are needed."
    elif thin := [
        f'"{Strata.named(int(at), classes)}"' for at in np.flatnonzero(strata.needed & (counts < FEWEST_IN_STRATUM))
    ]:
        yield f"Fewer than {FEWEST_IN_STRATUM} cases are {listed(thin, 3)}: draw more, or export more past scores."
    elif (fewest := counts.reshape(len(classes), -1).sum(axis=1).min()) < profile.cohort.min_per_class:
        yield f"One call has {counted(fewest, 'case')}, and the profile asks for {profile.cohort.min_per_class}."


def draw(tasks: Sequence[tuple[Strata, Places]], count: int, rng: np.random.Generator) -> Places:
    """Return `count` patients in the order of drawing, given each one's stratum in each task, or NO_SCORE.

    Each turn takes a random one of the patients who best fill the strata that are behind their quota. So the choice
    depends on nothing but the strata, every beginning of the draw is a draw itself, and one serves all tasks.
    """
    order = rng.permutation(len(tasks[0][1]))
    quotas = np.concatenate([*(strata.quotas for strata, _ in tasks), [0]])
    starts = np.cumsum([0, *(len(strata.shares) for strata, _ in tasks)])[:-1]
    cells = np.array([np.where(own == NO_SCORE, -1, own + at) for (_, own), at in zip(tasks, starts, strict=True)])
    cells, taken, closed, chosen = cells[:, order], np.zeros(len(quotas)), np.zeros(len(order)), []
    for turn in range(1, min(count, len(order)) + 1):
        behind = (quotas * turn - taken) / np.sqrt(np.maximum(quotas, 1e-9))
        behind[-1] = -1
        best = int((behind[cells].sum(axis=0).round(9) + closed).argmax())
        taken[cells[:, best]] += 1
        closed[best] = -np.inf
        chosen.append(best)
    return order[chosen]
