"""Small studies with a known scanner effect, and their corrections."""

import numpy as np
from scipy.special import softmax

from validator.correction import correct
from validator.measurement import Observations, TaskScores, gather_evidence
from validator.profile import Task, load_profile

LEVEL = 0.99


def tissue(rng, cases=60, width=48, rank=6):
    """Return embeddings as an encoder gives them: a large common part, and few directions in which cases differ."""
    return 3 + rng.normal(size=(cases, rank)) @ rng.normal(size=(rank, width)) / np.sqrt(rank)


def observed(embeddings=None, logits=None, labels=None, patients=None, reference="ref", **options):
    """`logits` are (heads, cases, classes) by scanner."""
    scanners = embeddings or {name: values[0] for name, values in logits.items()}
    cases = len(next(iter(scanners.values())))
    tasks = {}
    if logits:
        classes = ("negative", "positive", "other")[: next(iter(logits.values())).shape[2]]
        probabilities = {name: softmax(values, axis=2) for name, values in logits.items()}
        labels = np.full(cases, -1) if labels is None else labels
        tasks["er"] = TaskScores(Task(title="ER", classes=classes), probabilities, labels, **options)
    return Observations(
        cases=tuple(f"C-{index:08x}" for index in range(cases)),
        patients=np.arange(cases) if patients is None else patients,
        present={name: np.isfinite(rows).all(axis=1) for name, rows in scanners.items()},
        reference=reference,
        embeddings=embeddings or {},
        tasks=tasks,
    )


def corrected(observations, head_source="scores", **options):
    profile = load_profile("scores-only" if observations.tasks else "embedding-only").profile
    evidence = gather_evidence(observations, head_source, fail_level=LEVEL)
    return correct(observations, evidence, profile, fail_level=LEVEL, **options)


def change(correction, metric=None):
    """Return a metric's estimate before and after."""
    metric = metric or correction.judged_on
    sides = (correction.before, correction.measurements)
    return tuple(next(row.estimate for row in rows if row.metric == metric) for rows in sides)


def outcomes(correction):
    return {row.metric: row.outcome for row in correction.criteria}
