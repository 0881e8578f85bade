"""The scores of a run, wherever they came from."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from validator.results.model import HeadRecord
from validator.results.verdict import HeadSource

Scores = dict[tuple[str, str], NDArray[np.float64]]  # by scanner and slide id: (heads, classes)


@dataclass(frozen=True)
class Predictions:
    source: HeadSource
    scores: dict[str, Scores] = field(default_factory=dict)  # by task; a task with no head is absent
    heads: tuple[HeadRecord, ...] = ()
    warnings: tuple[str, ...] = ()
