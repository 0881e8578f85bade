"""The chance that a scanner passes, by cohort size."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np
from threadpoolctl import threadpool_limits

from validator.acceptance import PRECONDITIONS, obstacles
from validator.planning.simulation import Design, class_counts, simulate, verdict_of
from validator.profile import METRICS, Profile, Task
from validator.runtime.progress import SILENT, Progress

LARGEST = 2000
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
    """Try larger and larger cohorts until one passes with `chance`. The tasks are the profile's, not the design's."""
    tasks = (profile.tasks or {"score": Task()}) if profile.predictions_decide else {}
    not_simulated = tuple(name for name, metric in profile.required.items() if metric.family == "tiles")
    sizes = []
    for patients in _ladder(profile, tasks, design.prevalence):
        progress.note(f"Simulating studies of {patients} cases.")
        sizes.append(_size(profile, replace(design, patients=patients, tasks=tasks), studies, seed))
        if sizes[-1].chance >= chance:
            return Plan(tuple(sizes), sizes[-1], not_simulated)
    return Plan(tuple(sizes), None, not_simulated)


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
    return Size(design.patients, per_class, chance, max(unmet, key=unmet.__getitem__, default=None))


def _parts(profile: Profile, design: Design) -> Iterator[tuple[Profile, Design, int]]:
    """Yield the geometry and each kind of task, with the number of its kind.

    They are generated independently, so their chances multiply, and tasks of one kind need be simulated only once.
    """

    def part(*families: str) -> Profile:
        criteria = {name: profile.criteria[name] for name, one in profile.required.items() if one.family in families}
        return profile.model_copy(update={"criteria": criteria})

    if (geometry := part("geometry", "tissue")).criteria:
        yield geometry, replace(design, tasks={}, slides="tissue_ratio" in geometry.criteria), 1
    kinds: dict[tuple[int, int, float], list[str]] = {}
    for name, task in design.tasks.items():
        kinds.setdefault((len(task.classes), len(task.left_out), task.threshold), []).append(name)
    for names in kinds.values():
        one = {names[0]: design.tasks[names[0]]}
        scores = part("prediction").model_copy(update={"tasks": one if profile.tasks else {}})
        yield scores, replace(design, tasks=one, width=0), len(names)
