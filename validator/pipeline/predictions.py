"""Where the scores come from: a closed product, a frozen head, the training cohort, or cross-validation."""

import numpy as np

from validator.pipeline.embedding import Features
from validator.pipeline.plan import Plan
from validator.pipeline.scores import Predictions
from validator.progress import Progress
from validator.provenance import Logbook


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
