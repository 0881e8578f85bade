"""Which heads a task needs, and which slides each of them learns from and may score."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from validator.features import Bag
from validator.files import sha256_json
from validator.mil.learner import HeadJob, derived_seed
from validator.mil.network import Shape
from validator.mil.splits import Split, fold_splits, holdout_split, patient_strata
from validator.profile import HeadTraining, Task

TRAINER_VERSION = 1  # part of every head's cache key: raise it when the same inputs would give another head


@dataclass(frozen=True)
class Cohort:
    """Slides to learn from, by id. `patients` lists every enrolled slide, and `bags` those with usable features."""

    patients: Mapping[str, str]
    labels: Mapping[str, Mapping[str, int]]  # by task, then slide; a negative label takes no part
    bags: Mapping[str, Bag]

    def labelled(self, task: str) -> dict[str, int]:
        return {slide: label for slide, label in self.labels.get(task, {}).items() if label >= 0 and slide in self.bags}


@dataclass(frozen=True)
class PlannedHead:
    job: HeadJob
    repeat: int  # the folds of one repeat together play the part of one head
    scored: frozenset[str] | None  # the only patients that it may score, under cross-validation


def plan_heads(
    name: str, task: Task, cohort: Cohort, settings: HeadTraining, seed: int, cache: Path, *, cross_validate: bool
) -> list[PlannedHead]:
    """Return the task's heads, whose jobs index `sorted(cohort.bags)`; none if a head would lack a class."""
    strata = patient_strata(cohort.patients, cohort.labels.get(name, {}))
    labelled = cohort.labelled(name)
    if not labelled:
        return []
    slides = sorted(cohort.bags)
    bags = [cohort.bags[slide] for slide in slides]
    shape = Shape(bags[0].width, settings.hidden_width, settings.attention_width, len(task.classes))
    recipe = [TRAINER_VERSION, settings.model_dump(exclude={"splits"}), seed, [bag.sha256 for bag in bags]]
    common = sha256_json(recipe)

    def labels_of(patients: frozenset[str]) -> dict[int, int]:
        chosen = (index for index, slide in enumerate(slides) if cohort.patients[slide] in patients)
        return {index: labelled[slides[index]] for index in chosen if slides[index] in labelled}

    planned = []
    for repeat in range(settings.splits):
        for fold, split in enumerate(_splits(strata, settings, cross_validate, seed, repeat)):
            training, validation = labels_of(split.training), labels_of(split.validation)
            if len(set(training.values())) < shape.classes or not validation:
                return []
            head_seed = derived_seed(seed, repeat, fold)
            path = cache / f"{sha256_json([common, head_seed, training, validation])[:40]}.safetensors"
            job = HeadJob(path, shape, head_seed, training, validation)
            planned.append(PlannedHead(job, repeat, split.scored if cross_validate else None))
    return planned


def _splits(strata: Mapping[str, int], settings: HeadTraining, cross_validate: bool, *salt: int) -> list[Split]:
    if cross_validate:
        return fold_splits(strata, settings.folds, settings.validation_share, *salt)
    return [holdout_split(strata, settings.validation_share, *salt)]
