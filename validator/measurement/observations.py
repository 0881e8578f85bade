"""What the statistics are computed from. Every array has one entry per enrolled case, in the order of `cases`."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

UNLABELLED = -1
LEFT_OUT = -2


@dataclass(frozen=True)
class TaskScores:
    title: str
    classes: tuple[str, ...]
    threshold: float
    probabilities: dict[str, NDArray[np.float64]]  # by scanner: (heads, cases, classes), NaN where there is no score
    labels: NDArray[np.int64]  # an index into `classes`, UNLABELLED or LEFT_OUT
    calls_only: bool = False  # the probabilities are one-hot calls, and only agreement is defined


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
