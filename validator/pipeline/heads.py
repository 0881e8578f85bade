"""Scoring a study's bags with frozen heads, or with heads trained for the purpose."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from numpy.typing import NDArray

from validator.extraction import first_device
from validator.heads.description import FeatureSource, FrozenHead, check_encoder
from validator.heads.frozen import score_with_frozen
from validator.heads.production import reproduction
from validator.heads.surrogates import (
    Cohort,
    Compute,
    plan_heads,
    save_heads,
    score_with_planned,
    surrogate_record,
    train_heads,
)
from validator.pipeline.features import Features
from validator.pipeline.inputs import Plan, feature_source
from validator.pipeline.predictions import Predictions, Scores
from validator.provenance import Logbook
from validator.results.site import HeadRecord
from validator.results.verdict import HeadSource
from validator.runtime.progress import Progress


def predict_with_frozen(plan: Plan, features: Features, progress: Progress) -> Predictions:
    study, site = plan.study, features.site
    bags = [features.bags[scan] for scan in site.values()]
    scores = _by_scan(score_with_frozen(plan.heads, study.tasks, bags, _compute(plan, progress)), features)
    source = feature_source(plan, features.encoder, bags[0])
    records: list[HeadRecord] = []
    warnings: list[str] = []
    for name, head in plan.heads.items():
        means = {key: rows.mean(axis=0) for key, rows in scores[name].items()}
        reproduced, error = reproduction(head, study.tasks[name], study, means)
        record = HeadRecord(
            task=name,
            heads=len(next(iter(scores[name].values()))),
            surrogate=head.description.surrogate,
            combine=head.description.combine or "separate",
            weights_sha256=head.weights_sha256,
            overlap_checked=head.description.trained_on is not None,
            reproduced_scores=reproduced,
            reproduction_error=error,
        )
        records.append(record)
        warnings += _doubts(study.tasks[name].title or name, head, record, source)
    return Predictions("frozen", scores, tuple(records), tuple(warnings))


def _doubts(title: str, head: FrozenHead, record: HeadRecord, source: FeatureSource) -> Iterator[str]:
    if not check_encoder(head, source):
        yield f"No hash confirms that the {title} head was made for these features; names and width were compared."
    if not record.overlap_checked:
        yield f"The {title} head lists no training cases, so an overlap with this study's patients was not checked."
    if not record.surrogate and not record.reproduced_scores:
        yield f"No production scores were given, so it was not checked that the {title} head runs here as deployed."


def predict_with_surrogates(plan: Plan, features: Features, logbook: Logbook, progress: Progress) -> Predictions:
    study, settings, training = plan.study, plan.settings, plan.profile.heads
    cohort, cache = _cohort(plan, features), settings.cache / "heads"
    wanted = {
        name: plan_heads(name, task, cohort, training, settings.seed, cache, cross_validate=not study.training)
        for name, task in study.tasks.items()
    }
    plans = {name: planned for name, planned in wanted.items() if planned}
    place = "The training cohort" if study.training else "There is no frozen head or training cohort, and the study"
    warnings = [
        f"{place} has too few labelled patients of each class to train a head for {task.title or name}."
        for name, task in study.tasks.items()
        if name not in plans
    ]
    if not plans:
        return Predictions("none", warnings=tuple(warnings))
    if not study.training and not study.reference:
        warnings.append(f"There is no reference, so the heads were cross-validated on {_home_scanner(plan)}.")

    compute = _compute(plan, progress)
    jobs = [head.job for planned in plans.values() for head in planned]
    trained = train_heads(jobs, cohort, training, settings.seed, compute)
    logbook.work |= {"heads_trained": trained, "heads_reused": len(jobs) - trained}
    scans = features.site.values()
    bags = [features.bags[scan] for scan in scans]
    scores = score_with_planned(plans, bags, [study.patients[scan.slide_id] for scan in scans], compute)

    records = tuple(surrogate_record(name, study.tasks[name], planned, cohort) for name, planned in plans.items())
    source = feature_source(plan, features.encoder, bags[0])
    for record in records:
        task, planned = study.tasks[record.task], plans[record.task]
        path = save_heads(settings.out / "heads", record, task, planned, cohort, source, bags[0].tiling)
        progress.note(f"The {task.title or record.task} heads are saved as {path}")
    kind: HeadSource = "training_cohort" if study.training else "cross_validation"
    return Predictions(kind, _by_scan(scores, features), records, tuple(warnings))


def _home_scanner(plan: Plan) -> str:
    return next(scanner for scanner in plan.study.scanners if scanner not in plan.study.repeats)


def _cohort(plan: Plan, features: Features) -> Cohort:
    study = plan.study
    scanner = None if study.training else _home_scanner(plan)
    bags = {scan.slide_id: bag for scan, bag in features.bags.items() if scan.scanner == scanner}
    owner = study.training or study
    return Cohort(owner.patients, owner.labels, bags)


def _compute(plan: Plan, progress: Progress) -> Compute:
    settings = plan.settings
    on_workers = partial(first_device, settings.device)
    return Compute(first_device(settings.own_device), settings.workers, settings.scheduler, progress, on_workers)


def _by_scan(scores: dict[str, NDArray[np.float64]], features: Features) -> dict[str, Scores]:
    return {task: dict(zip(features.site, found.swapaxes(0, 1), strict=True)) for task, found in scores.items()}
