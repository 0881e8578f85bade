"""Heads that the product trains itself: on a training cohort, or by cross-validation on the reference scanner."""

import secrets
import shutil
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
import yaml
from numpy.typing import NDArray

from validator.features import Bag
from validator.heads.abmil import Shape, load_weights
from validator.heads.bags import probabilities, score_bags
from validator.heads.description import Description, FeatureSource, HeadTiling, MadeFor, TrainedOn, salted
from validator.heads.splits import Split, fold_splits, holdout_split, patient_strata
from validator.heads.train import Group, HeadJob, derived_seed, train_group
from validator.profile import HeadTraining, Task, Tiling
from validator.results.site import HeadRecord
from validator.runtime.dask import connect
from validator.runtime.files import sha256_file, sha256_json, written_whole
from validator.runtime.progress import SILENT, Progress

TRAINER_VERSION = 1  # part of every head's cache key: raise it when the same inputs would give another head

HEADS_PER_CLUSTER_JOB = 5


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


def save_heads(
    parent: Path,
    record: HeadRecord,
    task: Task,
    planned: Sequence[PlannedHead],
    cohort: Cohort,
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
    description = Description(
        task=record.task,
        classes=task.classes,
        threshold=task.threshold if len(task.classes) == 2 else None,
        encoder=MadeFor(name=source.name, weights_sha256=source.weights_sha256, fingerprint=source.fingerprint),
        tiling=HeadTiling(**tiling.model_dump(exclude={"min_sharpness"})) if tiling else None,
        weights=names,
        combine="separate",
        surrogate=True,
        trained_on=TrainedOn(salt=salt, hashes=tuple(sorted(salted(salt, item) for item in ids))),
    )
    values = {"format": description.format} | description.model_dump(mode="json", exclude_defaults=True)
    with written_whole(path) as scratch:
        scratch.write_text(yaml.safe_dump(values, sort_keys=False, allow_unicode=True), encoding="utf-8")
    return path


@dataclass(frozen=True)
class Compute:
    """`device` is this machine's. A cluster's workers call `worker_device` to find their own."""

    device: str = "cpu"
    workers: int | None = None
    scheduler: str | None = None
    progress: Progress = SILENT
    worker_device: Callable[[], str] = lambda: "cpu"


def train_heads(jobs: Sequence[HeadJob], cohort: Cohort, settings: HeadTraining, seed: int, compute: Compute) -> int:
    """Train those that the cache lacks, and return how many they were."""
    missing = list({job.path: job for job in jobs if job.best_epoch() is None}.values())
    if not missing:
        return 0
    bags = [cohort.bags[slide] for slide in sorted(cohort.bags)]
    group = Group(missing, bags, settings, seed, compute.device, compute.workers)
    if compute.scheduler is None:
        with compute.progress.stage("Training heads", len(missing) * settings.max_epochs, "epochs") as advance:
            train_group(group, advance)
        return len(missing)
    # Workers have another working folder.
    jobs = [replace(job, path=job.path.absolute()) for job in missing]
    group = replace(group, bags=[replace(bag, path=bag.path.absolute()) for bag in bags])
    starts = range(0, len(jobs), HEADS_PER_CLUSTER_JOB)
    parts = [replace(group, jobs=jobs[start : start + HEADS_PER_CLUSTER_JOB]) for start in starts]
    with (
        connect(compute.scheduler, compute.progress) as cluster,
        compute.progress.stage("Training heads", len(missing), "heads") as done,
    ):
        for index, _ in cluster.run(partial(_train_on_worker, compute.worker_device), parts):
            done(len(parts[index].jobs))
    return len(missing)


def _train_on_worker(device: Callable[[], str], group: Group) -> None:
    train_group(replace(group, device=device()))


def score_with_planned(
    plans: Mapping[str, Sequence[PlannedHead]], bags: Sequence[Bag], patients: Sequence[str], compute: Compute
) -> dict[str, NDArray[np.float64]]:
    """Return each task's probabilities (repeats, bags, classes). `patients` names the patient of each bag."""
    heads = [head for planned in plans.values() for head in planned]
    allowed = np.array([[head.scored is None or patient in head.scored for patient in patients] for head in heads])
    weights = [load_weights(head.job.path) for head in heads]
    with compute.progress.stage("Scoring", len(bags), "scans") as advance:
        found = score_bags(weights, bags, allowed, torch.device(compute.device), compute.workers, advance)

    scores = {}
    rows = iter(zip(found, allowed, strict=True))
    for task, planned in plans.items():
        stacked = np.full((planned[-1].repeat + 1, len(bags), planned[0].job.shape.classes), np.nan)
        for head in planned:
            logits, scored = next(rows)
            stacked[head.repeat, scored] = logits[scored]
        scores[task] = probabilities(stacked, "separate")
    return scores


def surrogate_record(name: str, task: Task, planned: Sequence[PlannedHead], cohort: Cohort) -> HeadRecord:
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
        overlap_checked=True,
    )
