"""What the statistics are computed from, and which cases each rests on.

Every array has one entry per enrolled case, in the order of `cases`.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import combinations
from math import inf
from typing import Any

import numpy as np
from numpy.typing import NDArray

from validator.measurement.drops import RareDrops
from validator.metrics.strata import Strata
from validator.profile import METRICS, Profile, Task
from validator.profile.tasks import TaskKind
from validator.results.verdict import Sampling
from validator.study import LEFT_OUT

UNLABELLED = -1

Mask = NDArray[np.bool_]
ByScanner = dict[str, NDArray[np.float64]]


@dataclass(frozen=True)
class TaskScores:
    settings: Task
    probabilities: dict[str, NDArray[np.float64]]  # by scanner: (heads, cases, outputs), NaN where there is no score
    labels: NDArray[np.int64]  # an index into `classes`, UNLABELLED or LEFT_OUT
    calls_only: bool = False  # the probabilities are one-hot calls, and only agreement is defined
    partly_scored: bool = False  # and yet some scanners gave scores
    surrogate: bool = False  # a run trained the heads, so their mean is judged; deployed heads are judged one by one
    held_out_auc: float | None = None  # its lower bound, on training patients that the heads were not fitted on
    routine: NDArray[np.float64] | None = None  # the reference's past outputs, as (slides, classes)
    routine_patients: NDArray[np.int64] | None = None  # whose each of those is; by default, each its own
    routine_rows: NDArray[np.intp] | None = None  # each case's row among them, or NOT_ROUTINE
    largest_unit: float = inf  # this and the next two follow from the profile: see `under_profile`
    cutoff_limit: float | None = None
    drops: RareDrops | None = None

    @classmethod
    def of(cls, name: str, task: Task, outputs: ByScanner, labels: NDArray[np.int64], **rest: Any) -> "TaskScores":
        return cls(task.model_copy(update={"title": task.title or name}), outputs, labels, **rest)

    @property
    def classes(self) -> tuple[str, ...]:
        return self.settings.classes

    @cached_property
    def output(self) -> TaskKind:
        return self.settings.output

    @cached_property
    def strata(self) -> Strata | None:
        return None if self.routine is None else self.output.strata(self.routine, self.routine_patients)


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
    stand_in_encoder: bool = False  # the embeddings are not what the scores come from, and a case needs none
    sampling: Sampling | None = None
    set_aside: dict[str, Mask] = field(default_factory=dict)  # by scanner: excluded by the laboratory, yet measured
    gone: int = 0  # cases that a lock or an earlier run had, and that now lack even the first scanner's scan
    vanished: int = 0  # those of them that are not among `cases` at all
    left_out_late: dict[str, tuple[str, ...]] = field(default_factory=dict)  # by task: cases that were once in it
    with_finding: frozenset[str] = frozenset()  # cases
    days: dict[str, NDArray[np.int64]] = field(default_factory=dict)  # by scanner: each scan's day as an ordinal, or -1
    looks: int = 1  # among which the error rate is divided
    columns: dict[str, NDArray[np.str_]] = field(default_factory=dict)  # what else the tables say; "" for a blank
    subgroups: dict[str, tuple[str, ...]] = field(default_factory=dict)  # the declared columns, with all their values


def under_profile(observations: Observations, profile: Profile) -> Observations:
    """Return the study with the settings of its measurement that follow from the profile's limits.

    A unit above 1 widens the limits on scores, which is safe only beside a limit on the net change of calls.
    """
    tasks = {}
    for name, task in observations.tasks.items():
        criteria = profile.criteria_of(name)
        required = profile.required_of(name)
        unguarded = "net_change" not in required and any(METRICS[metric].scaled for metric in required)
        limit = max(map(abs, criteria["cutoff_bias"].limits)) if "cutoff_bias" in criteria else None
        drops = RareDrops.of(profile, name, task.settings, observations.looks)
        tasks[name] = replace(task, largest_unit=1 if unguarded else inf, cutoff_limit=limit, drops=drops)
    return replace(observations, tasks=tasks)


def with_set_aside(observations: Observations) -> Observations:
    """Return the study as if the laboratory had excluded nothing that could be measured."""
    present = {name: own | observations.set_aside.get(name, False) for name, own in observations.present.items()}
    tasks = dict(observations.tasks)
    for name in observations.left_out_late.keys() & tasks.keys():
        late = np.isin(observations.cases, observations.left_out_late[name])
        tasks[name] = replace(tasks[name], labels=np.where(late, UNLABELLED, tasks[name].labels))
    return replace(observations, present=present, tasks=tasks)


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


def not_called_for(observations: Observations, task: TaskScores, scanners: tuple[str, ...]) -> Mask:
    """Return the cases that one of the scanners calls negative in the task's `only_if`. They have no such output."""
    found = np.zeros(len(task.labels), dtype=bool)
    condition = observations.tasks.get(task.settings.only_if or "")
    if condition is None:
        return found
    for scanner in condition.probabilities.keys() & set(scanners):
        outputs = condition.probabilities[scanner].mean(axis=0)
        found |= np.isfinite(outputs).all(axis=1) & (condition.output.calls(outputs) == 0)
    return found


def scored(observations: Observations, task: TaskScores, scanners: tuple[str, ...]) -> Mask:
    wanted = analysed(observations, scanners) & ~not_called_for(observations, task, scanners)
    return np.logical_and.reduce([wanted, *(has_score(task, name) for name in scanners)])


def expected(observations: Observations, task: TaskScores, pair: tuple[str, ...]) -> Mask:
    """Return the cases for which the second scanner owes a result. Any that it lacks is lost."""
    return scored(observations, task, pair[:1]) & ~not_called_for(observations, task, pair)


def scores_of(task: TaskScores, scanner: str, cases: Mask) -> NDArray[np.float64]:
    """Return (heads, cases, classes). A scanner with no scores has no cases."""
    if not cases.any():
        return np.empty((1, 0, task.output.width))
    return task.output.clipped(task.probabilities[scanner][:, cases].astype(np.float64))


def count_patients(observations: Observations, cases: Mask) -> int:
    return len(np.unique(observations.patients[cases]))


def scanner_order(observations: Observations) -> tuple[str, ...]:
    return tuple(sorted(observations.present, key=lambda name: (name != observations.reference, name)))


def pairs_of(observations: Observations) -> list[tuple[str, str]]:
    return list(combinations(scanner_order(observations), 2))


def distinct_scanners(observations: Observations) -> tuple[str, ...]:
    """Return the scanners without the rescans, which would flatter a metric of all scanners at once."""
    return tuple(name for name in scanner_order(observations) if name not in observations.repeats)
