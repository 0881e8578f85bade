"""What the statistics are computed from, and which cases each rests on.

Every array has one entry per enrolled case, in the order of `cases`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from validator.features import Bag
from validator.profile.task_kinds import TaskKind, kind_of
from validator.results.verdict import Sampling
from validator.study import LEFT_OUT, Scan, Study

UNLABELLED = -1

Mask = NDArray[np.bool_]
ByScanner = dict[str, NDArray[np.float64]]


@dataclass(frozen=True)
class TaskScores:
    title: str
    classes: tuple[str, ...]
    threshold: float
    probabilities: dict[str, NDArray[np.float64]]  # by scanner: (heads, cases, classes), NaN where there is no score
    labels: NDArray[np.int64]  # an index into `classes`, UNLABELLED or LEFT_OUT
    calls_only: bool = False  # the probabilities are one-hot calls, and only agreement is defined
    surrogate: bool = False  # a run trained the heads, so their mean is judged; deployed heads are judged one by one
    held_out_auc: float | None = None  # its lower bound, on training patients that the heads were not fitted on
    routine: NDArray[np.float64] | None = None  # the reference's past outputs, as (patients, classes)

    @property
    def output(self) -> TaskKind:
        return kind_of(self.classes, self.threshold)


@dataclass(frozen=True)
class Observations:
    cases: tuple[str, ...]  # pseudonyms, which differ between sites: no measurement may depend on them
    patients: NDArray[np.int64]  # cases of one patient share a number
    present: dict[str, NDArray[np.bool_]]  # by scanner, the reference first: the cases that were analysed
    reference: str | None = None
    repeats: dict[str, str] = field(default_factory=dict)  # a rescan, and the scanner that it repeats
    embeddings: dict[str, NDArray[np.float64]] = field(default_factory=dict)  # (cases, width), NaN rows where absent
    tissue_mm2: dict[str, NDArray[np.float64]] = field(default_factory=dict)  # slides only
    digests: dict[str, tuple[str | None, ...]] = field(default_factory=dict)  # of each scan's file, to find copies
    tasks: dict[str, TaskScores] = field(default_factory=dict)
    sampling: Sampling | None = None
    set_aside: dict[str, Mask] = field(default_factory=dict)  # by scanner: excluded by the laboratory, yet measured
    gone: int = 0  # cases that a lock or an earlier run had, and that now lack even the first scanner's scan
    with_finding: frozenset[str] = frozenset()  # cases
    looks: int = 1  # among which the error rate is divided


def observe(
    study: Study,
    cases: Sequence[str],
    bags: Mapping[Scan, Bag],
    tissue_mm2: Mapping[Scan, float],
    digests: Mapping[Scan, str],
    scores: Mapping[str, ByScanner],
) -> Observations:
    """Lay a study out as arrays. `cases` are the pseudonyms of its slides, and `scores` are by task."""
    site = {(scan.scanner, scan.slide_id): scan for scan in bags}
    usable = {*site, *(key for table in study.scores.values() for key in table.probabilities)}
    scans = {name: [site.get((name, slide_id)) for slide_id in study.slide_ids] for name in study.scanners}
    return Observations(
        cases=tuple(cases),
        patients=np.unique([study.patients[slide_id] for slide_id in study.slide_ids], return_inverse=True)[1],
        present={name: np.array([(name, slide_id) in usable for slide_id in study.slide_ids]) for name in scans},
        reference=study.reference,
        repeats=study.repeats,
        embeddings=_by_scanner(scans, {scan: bag.mean for scan, bag in bags.items()}),
        tissue_mm2=_by_scanner(scans, tissue_mm2),
        digests={name: tuple(digests[scan] if scan else None for scan in own) for name, own in scans.items() if bags},
        tasks={name: _task_scores(study, name, scores.get(name)) for name in study.tasks},
    )


def _by_scanner(scans: Mapping[str, Sequence[Scan | None]], values: Mapping[Scan, Any]) -> ByScanner:
    """Return an array (cases, ...) per scanner with NaN where a case is absent, or nothing if there are no values."""
    if not values:
        return {}
    absent = np.full(np.shape(next(iter(values.values()))), np.nan)
    return {name: np.array([values[scan] if scan else absent for scan in own]) for name, own in scans.items()}


def _task_scores(study: Study, name: str, scores: ByScanner | None) -> TaskScores:
    task = study.tasks[name]
    unscored = dict.fromkeys(study.scanners, np.full((1, len(study.slide_ids), len(task.classes)), np.nan))
    return TaskScores(
        title=task.title or name,
        classes=task.classes,
        threshold=task.threshold,
        probabilities=scores or unscored,
        labels=np.array([study.labels[name].get(slide_id, UNLABELLED) for slide_id in study.slide_ids]),
        calls_only=name in study.scores and study.scores[name].calls_only,
    )


def analysed(observations: Observations, scanners: tuple[str, ...]) -> Mask:
    return np.logical_and.reduce([observations.present[scanner] for scanner in scanners])


def embedded(observations: Observations, scanners: tuple[str, ...]) -> Mask:
    finite = [np.isfinite(observations.embeddings[scanner]).all(axis=1) for scanner in scanners]
    return np.logical_and.reduce([analysed(observations, scanners), *finite])


def has_score(task: TaskScores, scanner: str) -> Mask:
    """Return the cases that take part in the task and that every head scored on this scanner."""
    if scanner not in task.probabilities:
        return np.zeros(len(task.labels), dtype=bool)
    return np.isfinite(task.probabilities[scanner]).all(axis=(0, 2)) & (task.labels != LEFT_OUT)


def scored(observations: Observations, task: TaskScores, scanners: tuple[str, ...]) -> Mask:
    return np.logical_and.reduce([analysed(observations, scanners), *(has_score(task, name) for name in scanners)])


def scores_of(task: TaskScores, scanner: str, cases: Mask) -> NDArray[np.float64]:
    """Return (heads, cases, classes). A scanner with no scores has no cases."""
    if not cases.any():
        return np.empty((1, 0, len(task.classes)))
    return np.clip(task.probabilities[scanner][:, cases], 0, 1, dtype=np.float64)


def count_patients(observations: Observations, cases: Mask) -> int:
    return len(np.unique(observations.patients[cases]))


def scanner_order(observations: Observations) -> tuple[str, ...]:
    return tuple(sorted(observations.present, key=lambda name: (name != observations.reference, name)))


def pairs_of(observations: Observations) -> list[tuple[str, str]]:
    return list(combinations(scanner_order(observations), 2))


def distinct_scanners(observations: Observations) -> tuple[str, ...]:
    """Return the scanners without the rescans, which would flatter a metric of all scanners at once."""
    return tuple(name for name in scanner_order(observations) if name not in observations.repeats)
