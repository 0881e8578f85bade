"""Heads that the product trains itself: which patients each learns from, and how they are recorded and saved.

Splits go by patient and are stratified. They depend on the seed, the ids and the labels alone, so all encoders share
them.
"""

import secrets
import shutil
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import yaml

from validator.features import Bag
from validator.heads.abmil import AbmilShape
from validator.heads.description import HeadDescription, HeadTiling, MadeFor, TrainedOn, salted
from validator.heads.frozen import FeatureSource
from validator.heads.learner import HeadJob, derived_seed
from validator.heads.score import Ensemble, Member, score_bags
from validator.heads.train import TRAINER_VERSION
from validator.metrics import UndefinedError, auc
from validator.profile import HeadTraining, Task, Tiling
from validator.results.site import HeadRecord
from validator.runtime.files import sha256_file, sha256_json, written_whole

NO_CLASS = -1


@dataclass(frozen=True)
class TrainingSet:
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
    name: str, task: Task, cohort: TrainingSet, settings: HeadTraining, seed: int, cache: Path, *, cross_validate: bool
) -> list[PlannedHead]:
    """Return the task's heads, whose jobs index `sorted(cohort.bags)`; none if a head would lack a class."""
    strata = patient_strata(cohort.patients, cohort.labels.get(name, {}))
    labelled = cohort.labelled(name)
    if not labelled:
        return []
    slides = sorted(cohort.bags)
    bags = [cohort.bags[slide] for slide in slides]
    shape = AbmilShape(bags[0].width, settings.hidden_width, settings.attention_width, len(task.classes))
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


@dataclass(frozen=True)
class Split:
    """Patients. `scored` is the held-out fold under cross-validation, and empty otherwise."""

    training: frozenset[str]
    validation: frozenset[str]
    scored: frozenset[str] = frozenset()


def patient_strata(patients: Mapping[str, str], labels: Mapping[str, int]) -> dict[str, int]:
    """Give each patient the commonest class among their slides (the higher on a tie), or NO_CLASS."""
    counts: dict[str, Counter[int]] = {patient: Counter() for patient in patients.values()}
    for slide_id, patient in patients.items():
        if labels.get(slide_id, NO_CLASS) >= 0:
            counts[patient][labels[slide_id]] += 1
    return {
        patient: max(((count, label) for label, count in seen.items()), default=(0, NO_CLASS))[1]
        for patient, seen in counts.items()
    }


def _shuffled_strata(strata: Mapping[str, int], *salt: object) -> dict[int, list[str]]:
    groups = defaultdict(list)
    for patient in sorted(strata, key=lambda patient: sha256_json([*salt, patient])):
        groups[strata[patient]].append(patient)
    return dict(sorted(groups.items()))


def holdout_split(strata: Mapping[str, int], share: float, *salt: object) -> Split:
    """Set `share` of each class aside for early stopping: at least one patient, and never a class's only one."""
    training: set[str] = set()
    validation: set[str] = set()
    for label, group in _shuffled_strata(strata, "holdout", *salt).items():
        if label != NO_CLASS:
            held = min(max(round(share * len(group)), 1), len(group) - 1)
            validation.update(group[:held])
            training.update(group[held:])
    return Split(frozenset(training), frozenset(validation))


def fold_splits(strata: Mapping[str, int], folds: int, share: float, *salt: object) -> list[Split]:
    """Score every patient once, unlabelled ones too. Early stopping uses a part of the other folds."""
    dealt = [patient for group in _shuffled_strata(strata, "folds", *salt).values() for patient in group]
    splits = []
    for fold in range(min(folds, len(dealt))):
        scored = frozenset(dealt[fold::folds])
        rest = {patient: label for patient, label in strata.items() if patient not in scored}
        inner = holdout_split(rest, share, *salt, fold)
        splits.append(Split(inner.training, inner.validation, scored))
    return splits


def _splits(strata: Mapping[str, int], settings: HeadTraining, cross_validate: bool, *salt: int) -> list[Split]:
    if cross_validate:
        return fold_splits(strata, settings.folds, settings.validation_share, *salt)
    return [holdout_split(strata, settings.validation_share, *salt)]


def ensemble_of(planned: Sequence[PlannedHead]) -> Ensemble:
    members = [Member(head.job.path, head.repeat, head.scored) for head in planned]
    return Ensemble(members, range(planned[0].job.shape.classes))


def held_out_aucs(
    plans: Mapping[str, Sequence[PlannedHead]], cohort: TrainingSet, device: str, workers: int | None
) -> dict[str, float]:
    """Return the lower bound of each task's AUC, with each patient scored by the heads that did not learn from them.

    Those patients decided when the heads stopped, which flatters the figure a little.
    """
    slides = sorted(cohort.bags)
    patients = [cohort.patients[slide] for slide in slides]
    ensembles = {}
    for name, planned in plans.items():
        held = [frozenset(patients[index] for index in head.job.validation) for head in planned]
        members = [Member(head.job.path, row, held[row]) for row, head in enumerate(planned)]
        ensembles[name] = Ensemble(members, range(planned[0].job.shape.classes))
    scores = score_bags(ensembles, {"": [cohort.bags[slide] for slide in slides]}, patients, device, workers)
    bounds = {}
    for name, planned in plans.items():
        labels = {index: label for head in planned for index, label in head.job.validation.items()}
        mean = np.nanmean(scores[name][""][:, list(labels)], axis=0, keepdims=True)
        with suppress(UndefinedError):
            lower, _ = auc(mean, list(labels.values()), [patients[index] for index in labels]).bounds(0.95)
            bounds[name] = round(max(float(lower), 0), 4)
    return bounds


def surrogate_record(
    name: str, task: Task, planned: Sequence[PlannedHead], cohort: TrainingSet, held_out_auc: float | None
) -> HeadRecord:
    labelled = cohort.labelled(name)
    counts = Counter(labelled.values())
    return HeadRecord(
        task=name,
        heads=planned[-1].repeat + 1,
        surrogate=True,
        weights_sha256=tuple(sha256_file(head.job.path) for head in planned),
        training_slides=len(labelled),
        training_patients=len({cohort.patients[slide] for slide in labelled}),
        training_classes={title: counts[index] for index, title in enumerate(task.classes)},
        best_epochs=tuple(head.job.best_epoch() or 0 for head in planned),
        held_out_auc=held_out_auc,
        overlap_checked=True,
    )


def save_heads(
    parent: Path,
    record: HeadRecord,
    task: Task,
    planned: Sequence[PlannedHead],
    cohort: TrainingSet,
    source: FeatureSource,
    tiling: Tiling | None,
) -> Path:
    """Write `<parent>/<task>-<digest>/` unless it is there already, and return the path of its description."""
    slides = cohort.labelled(record.task)
    ids = sorted({*slides, *(cohort.patients[slide] for slide in slides)})
    digest = sha256_json([record.weights_sha256, task.model_dump(), ids, source.name])
    path = parent / f"{record.task}-{digest[:10]}" / f"{record.task}.yaml"
    names = tuple(f"{record.task}-{number:02}.safetensors" for number in range(1, len(planned) + 1))
    for name, head in zip(names, planned, strict=True):
        if not path.with_name(name).is_file():
            with written_whole(path.with_name(name)) as scratch:
                shutil.copyfile(head.job.path, scratch)
    if path.is_file():
        return path

    salt = secrets.token_hex(16)
    description = HeadDescription(
        task=record.task,
        classes=task.classes,
        threshold=task.threshold if len(task.classes) == 2 else None,
        encoder=MadeFor(name=source.name, weights_sha256=source.weights_sha256, fingerprint=source.fingerprint),
        tiling=HeadTiling(**tiling.model_dump(exclude={"min_sharpness"})) if tiling else None,
        weights=names,
        combine="separate",
        surrogate=True,
        held_out_auc=record.held_out_auc,
        trained_on=TrainedOn(salt=salt, hashes=tuple(sorted(salted(salt, item) for item in ids))),
    )
    values = {"format": description.format} | description.model_dump(mode="json", exclude_defaults=True)
    with written_whole(path) as scratch:
        scratch.write_text(yaml.safe_dump(values, sort_keys=False, allow_unicode=True), encoding="utf-8")
    return path
