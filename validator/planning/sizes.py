"""The chance that a scanner passes, by cohort size."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from validator.acceptance import PRECONDITIONS, obstacles
from validator.errors import InputError
from validator.measurement import Observations
from validator.measurement.judged import JudgedCases
from validator.measurement.per_patient import by_patient
from validator.planning.selection import NO_SCORE, Archive
from validator.planning.simulation import RATIO_PER_NOISE, REFERENCE, Design, Effect, class_counts, simulate, verdict_of
from validator.profile import METRICS, Profile, Task
from validator.results import Results
from validator.results.verdict import FEWEST_ROUTINE
from validator.runtime.progress import SILENT, Progress
from validator.study.model import RoutineScores
from validator.wording import quoted

LARGEST = 2000
_FEWEST_IN_PILOT = 10
_GROWTH = (1, 4 / 3, 5 / 3, 2.5, 4, 6.5)  # from 60: 80, 100, 150, 240, 390
_GIVE_UP_AFTER = 30  # studies without one pass


@dataclass(frozen=True)
class Size:
    patients: int
    per_class: dict[str, dict[str, int]]  # by task
    chance: float
    held_back_by: str | None  # the criterion or precondition that was most often unmet


@dataclass(frozen=True)
class Plan:
    sizes: tuple[Size, ...]  # ascending; none if no cohort up to LARGEST has the minimum counts
    recommended: Size | None
    not_simulated: tuple[str, ...]  # required criteria that are taken to pass


def plan_study(
    profile: Profile,
    design: Design,
    *,
    chance: float = 0.9,
    studies: int = 200,
    seed: int = 0,
    progress: Progress = SILENT,
) -> Plan:
    """Try larger and larger cohorts until one passes with `chance`.

    The tasks are the profile's, unless the design has real scores.
    """
    tasks = (
        (design.tasks if design.scores else profile.tasks or {"score": Task()}) if profile.predictions_decide else {}
    )
    not_simulated = tuple(name for name, metric in profile.required.items() if metric.family == "tiles")
    sizes = []
    for patients in _ladder(profile, tasks, design.prevalence):
        progress.note(f"Simulating studies of {patients} cases.")
        sizes.append(
            _size(
                profile, replace(design, patients=patients, tasks=tasks, looks=len(profile.looks) or 1), studies, seed
            )
        )
        if sizes[-1].chance >= chance:
            return Plan(tuple(sizes), sizes[-1], not_simulated)
    return Plan(tuple(sizes), None, not_simulated)


def usual_noise(profile: Profile, task: str) -> float:
    """Return a guess at a good scanner's noise: in logits, or for a quantity one that leaves its limits room."""
    in_unit = [name for name in profile.required_of(task) if METRICS[name].shown_as == "unit"]
    reach = {name: max(map(abs, profile.criteria_of(task)[name].limits)) for name in in_unit}
    rooms = [own / (4 if name == "limits_of_agreement" else 1) for name, own in reach.items()]
    return min(rooms, default=Effect().noise)


def with_routine(design: Design, routine: Mapping[str, RoutineScores]) -> Design:
    """Return the design with the laboratory's own scores, from which its cases are drawn as `select` draws them."""
    tasks = {name: past.task.model_copy(update={"left_out": ()}) for name, past in routine.items()}
    design = replace(design, tasks=tasks, cases="drawn", prevalence=None)
    archive, shuffled = Archive.of(routine), np.random.default_rng(0)
    order = shuffled.permutation(len(archive.slide_ids))
    one_each = order[np.unique(archive.patients[order], return_index=True)[1]]
    if any(past.task.combines_slides or past.task.only_if or past.calls_only for past in routine.values()):
        return _with_slides(design, routine, [archive.slide_ids[entry] for entry in one_each])
    rows = {name: own[one_each] for name, own in archive.rows.items()}
    shared = np.all([own != NO_SCORE for own in rows.values()], axis=0)
    # Where enough patients have every task, they keep how the tasks go together.
    kept = {name: own[shared if shared.sum() >= FEWEST_ROUTINE else own != NO_SCORE] for name, own in rows.items()}
    return replace(design, scores={name: outputs[kept[name]] for name, outputs in archive.outputs.items()})


def _with_slides(design: Design, routine: Mapping[str, RoutineScores], patients: list[list[str]]) -> Design:
    slide_ids, scores = [slide_id for own in patients for slide_id in own], {}
    for name, past in routine.items():
        absent = (np.nan,) * past.task.output.width
        scores[name] = np.array([past.every_slide.get(slide_id, absent) for slide_id in slide_ids])
    whose = np.repeat(np.arange(len(patients)), list(map(len, patients)))
    return replace(
        design, scores=scores, whose=whose, calls_only=[name for name in routine if routine[name].calls_only]
    )


def with_pilot(design: Design, pilot: Results, place: Path) -> Design:
    """Return the design with each candidate of a pilot, differing as it did there, on the pilot's own scores."""
    first, *others = (name for name in pilot.analysed if name not in pilot.repeats)
    effects, scores = {}, {}
    for other in others:
        seen = {}
        for name, record in pilot.tasks.items():
            both = [own for case in pilot.figures.cases if (own := case.scores.get(name, {})).keys() >= {first, other}]
            if len(both) >= _FEWEST_IN_PILOT and not record.calls_only:
                outputs = np.array([[own[scanner].probabilities for own in both] for scanner in (first, other)])
                before, after = record.output.to_working(outputs)
                scores[name], seen[name] = (
                    outputs[0],
                    after - before if record.kind == "classes" else np.hstack([before, after]),
                )
        ratio = next(
            (
                one.estimate
                for one in pilot.measurements
                if one.metric == "distance_ratio" and one.scanners == (first, other)
            ),
            None,
        )
        if seen or ratio is not None:
            (assumed,) = design.scanners.values()
            noise = assumed.embedding_noise if ratio is None else (ratio / RATIO_PER_NOISE) ** 0.5
            effects[other] = replace(assumed, seen=seen, embedding_noise=noise)
    if not effects:
        cause = f"It has no {_FEWEST_IN_PILOT} cases with scores on two scanners, and no embeddings."
        raise InputError(place, cause, "Give the report of a larger pilot, or state --noise and --shift.")
    if design.scores and (unseen := design.scores.keys() - scores.keys() - {*design.calls_only}):
        raise InputError(place, f"It has no scores for {quoted(sorted(unseen))}.", "Give a pilot of the same tasks.")
    if design.scores or not scores:
        return replace(design, scanners=effects)
    apart = {"only_if", "per_patient"}  # each task's cases are resampled alone
    tasks = {name: Task(**pilot.tasks[name].model_dump(include=Task.model_fields.keys() - apart)) for name in scores}
    return replace(design, scanners=effects, tasks=tasks, scores=scores, prevalence=None)


def _per_class(tasks: Mapping[str, Task], patients: int, prevalence: float | None) -> dict[str, dict[str, int]]:
    return {name: class_counts(task, patients, prevalence) for name, task in tasks.items()}


def _ladder(profile: Profile, tasks: Mapping[str, Task], prevalence: float | None) -> list[int]:
    """Return sizes from the smallest that could pass."""
    for smallest in range(profile.cohort.min_cases, max(LARGEST, profile.cohort.min_cases) + 1):
        if not obstacles(profile, smallest, _per_class(tasks, smallest, prevalence)):
            larger = {round(max(smallest, 20) * growth / 10) * 10 for growth in _GROWTH[1:]}
            return [smallest, *sorted(size for size in larger if smallest < size <= LARGEST)]
    return []


def _size(profile: Profile, design: Design, studies: int, seed: int) -> Size:
    chance = 1.0
    unmet: Counter[str] = Counter()
    with threadpool_limits(1):
        for index, (part, part_design, repeats) in enumerate(_parts(profile, design)):
            passed = 0
            for study in range(studies):
                judged = verdict_of(simulate(part_design, np.random.default_rng([seed, index, study])), part)
                passed += judged.verdict == "pass"
                reasons = [PRECONDITIONS[check.name].title for check in judged.preconditions if not check.met] or [
                    METRICS[row.metric].title for row in judged.criteria if row.outcome != "pass"
                ]
                unmet.update(dict.fromkeys(reasons, repeats))
                if study + 1 == _GIVE_UP_AFTER and not passed:
                    break
            chance *= (passed / studies) ** repeats
            if not chance:
                break
    per_class = _per_class(design.tasks, design.patients, design.prevalence)
    if design.scores:
        per_class = _calls_in(simulate(replace(design, width=0), seed))
    return Size(design.patients, per_class, chance, max(unmet, key=unmet.__getitem__, default=None))


def _calls_in(study: Observations) -> dict[str, dict[str, int]]:
    """Return each task's patients by the reference's call, in one study of the laboratory's own scores."""
    counts = {}
    for name, task in study.tasks.items():
        view = by_patient(study, name, (REFERENCE, REFERENCE)) if task.settings.combines_slides else study
        cases = JudgedCases.of(view, view.tasks[name], (REFERENCE,))
        calls = task.output.calls(cases.outputs[0][0])
        counts[name] = {title: len(np.unique(cases.patients[calls == at])) for at, title in enumerate(task.classes)}
    return counts


def _parts(profile: Profile, design: Design) -> Iterator[tuple[Profile, Design, int]]:
    """Yield the geometry and each kind of task, with the number of its kind.

    They are generated independently, so their chances multiply, and tasks of one kind need be simulated only once.
    """

    def part(*families: str) -> Profile:
        required = [name for name in profile.required_of(None) if METRICS[name].family in families]
        return profile.model_copy(update={"criteria": {name: profile.criteria[name] for name in required}})

    if (geometry := part("geometry", "tissue")).criteria:
        yield (
            geometry.model_copy(update={"tasks": {}}),
            replace(design, tasks={}, whose=None, cases="random", slides="tissue_ratio" in geometry.criteria),
            1,
        )
    if design.scores and design.tasks:
        yield part("prediction"), replace(design, width=0), 1  # one draw serves all the tasks
        return
    kinds: dict[tuple[object, ...], list[str]] = {}
    for name, task in design.tasks.items():
        alike = task.model_dump_json(exclude={"title", "column", "classes", "left_out"})
        kinds.setdefault((len(task.classes), len(task.left_out), alike), []).append(name)
    for names in kinds.values():
        one = {names[0]: design.tasks[names[0]]}
        scores = part("prediction").model_copy(update={"tasks": one if profile.tasks else {}})
        own = replace(design, tasks=one, width=0)
        if design.tasks[names[0]].only_if:
            own = replace(own, patients=max(round(design.patients * (design.prevalence or 0.5)), 2), prevalence=None)
        yield scores, own, len(names)
