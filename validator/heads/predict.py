"""Where a study's scores come from: a closed product, frozen heads, the training cohort, or cross-validation."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from validator.encoders import EncoderChoice
from validator.errors import InputError
from validator.features import Bag
from validator.heads.description import FrozenHead
from validator.heads.frozen import FeatureSource, class_order, doubts, frozen_record
from validator.profile import HeadTraining, Task
from validator.results.site import HeadRecord
from validator.results.verdict import HeadSource
from validator.runtime.devices import first_device
from validator.runtime.machine import Machine
from validator.runtime.progress import SILENT, Progress
from validator.runtime.watch import unless_inputs_change
from validator.study import Scan, Study

if TYPE_CHECKING:
    from validator.heads.score import Ensemble

ByScanner = dict[str, NDArray[np.float64]]  # (heads, cases, classes) in the order of the study's slides; NaN if absent


@dataclass(frozen=True, kw_only=True)
class HeadSettings:
    frozen: Mapping[str, FrozenHead]  # by task
    training: HeadTraining
    seed: int
    out: Path  # where trained heads are saved
    machine: Machine
    stated_encoder: str | None = None

    @property
    def device(self) -> str:
        """Finding it imports torch, which a study of scores never needs."""
        return first_device(self.machine.own_device)


@dataclass(frozen=True)
class Predictions:
    source: HeadSource
    scores: dict[str, ByScanner] = field(default_factory=dict)  # by task; a task with no head is absent
    heads: tuple[HeadRecord, ...] = ()
    warnings: tuple[str, ...] = ()
    work: dict[str, int] = field(default_factory=dict)  # counts for the logbook
    rescore: Callable[[Mapping[Scan, Bag]], dict[str, ByScanner]] | None = None  # other bags, by the same heads
    ensembles: Mapping[str, "Ensemble"] = field(default_factory=dict)  # by task: the heads that were run


def predict(
    study: Study,
    bags: Mapping[Scan, Bag],
    encoder: EncoderChoice | None,
    settings: HeadSettings,
    progress: Progress = SILENT,
) -> Predictions:
    """`bags` holds the usable scans, with the training cohort's. `encoder` made them, unless they came as files."""
    if study.own_scores:
        return Predictions("scores", {task: _stated_scores(study, task) for task in study.scores})
    if not study.tasks:
        return Predictions("none")
    source = FeatureSource.of(encoder or _first(bags), settings.stated_encoder)
    return (_with_frozen if settings.frozen else _with_surrogates)(study, bags, source, settings, progress)


def score_scans(
    heads: Mapping[str, FrozenHead],
    tasks: Mapping[str, Task],
    bags: Mapping[Scan, Bag],
    machine: Machine,
    progress: Progress = SILENT,
) -> dict[str, dict[Scan, NDArray[np.float64]]]:
    """Return what frozen heads give for scans that make up no study: (heads, classes), by task and scan."""
    from validator.heads.score import score_bags

    ensembles, device = _frozen_ensembles(heads, tasks), first_device(machine.own_device)
    slide_ids = [scan.slide_id for scan in bags]
    scores = score_bags(ensembles, {"": list(bags.values())}, slide_ids, device, machine.workers, progress)
    found = {}
    for name, head in heads.items():
        _refuse_fractions(head, name, tasks[name], scores[name].values())
        found[name] = dict(zip(bags, scores[name][""].swapaxes(0, 1), strict=True))
    return found


def _frozen_ensembles(heads: Mapping[str, FrozenHead], tasks: Mapping[str, Task]) -> dict[str, "Ensemble"]:
    from validator.heads.score import Ensemble

    return {name: Ensemble.frozen(head, class_order(head, tasks[name])) for name, head in heads.items()}


def _refuse_fractions(head: FrozenHead, name: str, task: Task, scores: Iterable[NDArray[np.float64]]) -> None:
    if task.given_as_fractions(max(np.nanmax(own, initial=0) for own in scores)):
        cause = f'The profile gives "{name}" in percent, and no value of this head is above 1.'
        raise InputError(head.path, cause, "Export the head so that it gives 23 for 0.23.")


def _first(bags: Mapping[Scan, Bag]) -> Bag:
    return next(bag for scan, bag in bags.items() if scan.scanner is not None)


def _stated_scores(study: Study, task: str) -> ByScanner:
    table, absent = study.scores[task], (np.nan,) * study.tasks[task].output.width
    rows = table.probabilities | table.set_aside
    return {
        scanner: np.array([[rows.get((scanner, slide_id), absent) for slide_id in study.slide_ids]])
        for scanner in study.scanners
    }


def _with_frozen(
    study: Study, bags: Mapping[Scan, Bag], source: FeatureSource, settings: HeadSettings, progress: Progress
) -> Predictions:
    ensembles = _frozen_ensembles(settings.frozen, study.tasks)
    scores = _score(ensembles, study, bags, settings, progress)
    for name, head in settings.frozen.items():
        _refuse_fractions(head, name, study.tasks[name], scores[name].values())
    records = tuple(frozen_record(name, head, study, scores[name], bags) for name, head in settings.frozen.items())
    warnings: list[str] = []
    for record in records:
        warnings += doubts(study.tasks[record.task].title or record.task, settings.frozen[record.task], record, source)
    rescore = partial(_score, ensembles, study, settings=settings, progress=SILENT)
    return Predictions("frozen", scores, records, tuple(warnings), rescore=rescore, ensembles=ensembles)


def _with_surrogates(
    study: Study, bags: Mapping[Scan, Bag], source: FeatureSource, settings: HeadSettings, progress: Progress
) -> Predictions:
    from validator.heads.surrogates import (
        TrainingSet,
        ensemble_of,
        held_out_aucs,
        plan_heads,
        save_heads,
        surrogate_record,
    )
    from validator.heads.train import Group, train_heads

    home = None if study.training else next(scanner for scanner in study.scanners if scanner not in study.repeats)
    owner, training, seed = study.training or study, settings.training, settings.seed
    aside = set(study.set_aside)
    taught = {scan.slide_id: bag for scan, bag in bags.items() if scan.scanner == home and scan not in aside}
    cohort = TrainingSet(owner.patients, owner.labels, taught)
    plans, warnings, cache = {}, [], settings.machine.cache / "heads"
    place = "The training cohort" if study.training else "There is no frozen head or training cohort, and the study"
    for name, task in study.tasks.items():
        if planned := plan_heads(name, task, cohort, training, seed, cache, cross_validate=not study.training):
            plans[name] = planned
        else:
            title = task.title or name
            warnings.append(f"{place} has too few labelled patients of each class to train a head for {title}.")
    if not plans:
        return Predictions("none", warnings=tuple(warnings))
    if not study.training and not study.reference:
        warnings.append(f"There is no reference, so the heads were cross-validated on {home}.")

    jobs = [head.job for planned in plans.values() for head in planned]
    in_order = [cohort.bags[slide] for slide in sorted(cohort.bags)]
    group = Group(jobs, in_order, training, seed, settings.device, settings.machine.workers)
    with unless_inputs_change(job.path for job in jobs):
        trained = train_heads(group, settings.machine, progress)
    ensembles = {name: ensemble_of(planned) for name, planned in plans.items()}
    scores = _score(ensembles, study, bags, settings, progress)
    rescore = partial(_score, ensembles, study, settings=settings, progress=SILENT)

    first = _first(bags)
    tiling = first.tiling or (first.tile_size.tiling if first.tile_size else None)
    held = held_out_aucs(plans, cohort, settings.device, settings.machine.workers) if study.training else {}
    records = tuple(surrogate_record(name, study.tasks[name], plans[name], cohort, held.get(name)) for name in plans)
    for record in records:
        task = study.tasks[record.task]
        path = save_heads(settings.out, record, task, plans[record.task], cohort, source, tiling)
        progress.note(f"The {task.title or record.task} heads are saved as {path}")
    work = {"heads_trained": trained, "heads_reused": len(jobs) - trained}
    origin: HeadSource = "training_cohort" if study.training else "cross_validation"
    return Predictions(origin, scores, records, tuple(warnings), work, rescore, ensembles)


def _score(
    ensembles: Mapping[str, "Ensemble"],
    study: Study,
    bags: Mapping[Scan, Bag],
    settings: HeadSettings,
    progress: Progress,
) -> dict[str, ByScanner]:
    from validator.heads.score import score_bags

    found = {(scan.scanner, scan.slide_id): bag for scan, bag in bags.items()}
    cases = {scanner: [found.get((scanner, slide_id)) for slide_id in study.slide_ids] for scanner in study.scanners}
    patients = [study.patients[slide_id] for slide_id in study.slide_ids]
    return score_bags(ensembles, cases, patients, settings.device, settings.machine.workers, progress)
