"""Where the scores come from: a closed product, a frozen head, the training cohort, or cross-validation."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from validator.pipeline.features import Features
from validator.pipeline.inputs import Plan
from validator.provenance import Logbook
from validator.results.site import HeadRecord
from validator.results.verdict import HeadSource
from validator.runtime.progress import Progress

Scores = dict[tuple[str, str], NDArray[np.float64]]  # by scanner and slide id: (heads, classes)


@dataclass(frozen=True)
class Predictions:
    source: HeadSource
    scores: dict[str, Scores] = field(default_factory=dict)  # by task; a task with no head is absent
    heads: tuple[HeadRecord, ...] = ()
    warnings: tuple[str, ...] = ()


def predict(plan: Plan, features: Features, logbook: Logbook, progress: Progress) -> Predictions:
    study = plan.study
    if study.kind == "scores":
        tables = {task: table.probabilities for task, table in study.scores.items()}
        return Predictions(
            "scores", {task: {key: np.array([row]) for key, row in rows.items()} for task, rows in tables.items()}
        )
    if not study.tasks:
        return Predictions("none")
    from validator.pipeline import heads  # imports torch

    if plan.heads:
        return heads.predict_with_frozen(plan, features, progress)
    return heads.predict_with_surrogates(plan, features, logbook, progress)
