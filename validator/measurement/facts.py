"""The counts that the preconditions are decided on."""

import numpy as np

from validator import metrics
from validator.measurement.copies import find_copies
from validator.measurement.observations import (
    LEFT_OUT,
    UNLABELLED,
    Mask,
    Observations,
    TaskScores,
    analysed,
    count_patients,
    embedded,
    has_score,
    scored,
    scores_of,
)
from validator.results.verdict import PairFacts, TaskFacts, TaskRecord


def task_record(task: TaskScores) -> TaskRecord:
    codes = {name: index for index, name in enumerate(task.classes)}
    counts = {name: int((task.labels == code).sum()) for name, code in codes.items()}
    others = {"unlabelled": int((task.labels == UNLABELLED).sum()), "left out": int((task.labels == LEFT_OUT).sum())}
    return TaskRecord(
        title=task.title,
        classes=task.classes,
        threshold=task.threshold,
        calls_only=task.calls_only,
        label_counts=counts | {name: count for name, count in others.items() if count},
    )


def pair_facts(observations: Observations, pair: tuple[str, str]) -> PairFacts:
    paired = (embedded if observations.embeddings.keys() >= set(pair) else analysed)(observations, pair)
    copies = find_copies(observations, pair)
    return PairFacts(
        scanners=pair,
        enrolled=len(observations.cases),
        paired=int(paired.sum()),
        patients=count_patients(observations, paired),
        copied=int(np.logical_or.reduce(list(copies.values())).sum()),
        copied_kinds=tuple(kind for kind, cases in copies.items() if cases.any()),
        tasks={name: _task_facts(observations, task, pair, paired) for name, task in observations.tasks.items()},
    )


def _task_facts(observations: Observations, task: TaskScores, pair: tuple[str, str], paired: Mask) -> TaskFacts:
    cases = scored(observations, task, pair)
    scores = scores_of(task, pair[0], cases)
    patients = observations.patients[cases]
    scored_anywhere = np.logical_or.reduce([has_score(task, scanner) for scanner in observations.present])

    def per_class(classes: np.ndarray) -> dict[str, int]:
        return {name: len(np.unique(patients[classes == index])) for index, name in enumerate(task.classes)}

    spreads = scores[..., list(task.output.measured.values())].std(axis=1) if cases.any() else None
    return TaskFacts(
        patients=count_patients(observations, cases),
        patients_per_class=per_class(task.labels[cases]),
        patients_per_call=per_class(task.output.calls(scores.mean(axis=0))),
        left_out=count_patients(observations, cases | (paired & (task.labels == LEFT_OUT))) - len(np.unique(patients)),
        unscored=int((paired & scored_anywhere & ~cases).sum()),
        score_sd=None if spreads is None else float(spreads.mean(axis=0).min()),
        agreement_with_losses=_agreement_with_losses(observations, task, pair),
    )


def _agreement_with_losses(observations: Observations, task: TaskScores, pair: tuple[str, str]) -> float | None:
    expected, cases = scored(observations, task, pair[:1]), scored(observations, task, pair)
    if not expected.any():
        return None
    matches = np.zeros(len(cases))
    first, second = (task.output.calls(scores_of(task, scanner, cases)) for scanner in pair)
    matches[cases] = (first == second).mean(axis=0)
    return metrics.share_of(matches[expected], observations.patients[expected]).value
