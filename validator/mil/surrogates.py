"""Heads that the product trains itself: on a training cohort, or by cross-validation on the reference scanner."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray

from validator.cluster import connect
from validator.features import Bag
from validator.files import sha256_file
from validator.mil.checkpoints import load_weights
from validator.mil.jobs import Cohort, PlannedHead
from validator.mil.learner import HeadJob
from validator.mil.scoring import probabilities, score_bags
from validator.mil.training import Group, train_group
from validator.profile import HeadTraining, Task
from validator.progress import SILENT, Progress
from validator.results.model import HeadRecord

HEADS_PER_CLUSTER_JOB = 5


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
