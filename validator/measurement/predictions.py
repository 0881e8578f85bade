"""The measurements of one task's scores and calls. With three or more classes, each is measured against the rest."""

from collections.abc import Callable
from functools import partial

import numpy as np

from validator import metrics
from validator.measurement.observations import (
    Observations,
    TaskScores,
    calls_of,
    count_patients,
    measured_classes,
    scored,
    scores_of,
)
from validator.measurement.recording import Computations, Recorder
from validator.metrics import Estimate, UndefinedError
from validator.metrics.estimate import Parts, extreme, furthest
from validator.results.verdict import Measurement

_lowest, _highest = partial(extreme, worst="lowest"), partial(extreme, worst="highest")
_CALLS_ONLY = "The product gives calls and no scores. The profile calls-only judges it on agreement alone."
_NO_LABELS = "No case has a label."


def of_pair(observations: Observations, name: str, pair: tuple[str, str], recorder: Recorder) -> list[Measurement]:
    task, seed = observations.tasks[name], recorder.seed
    cases = scored(observations, task, pair)
    patients, labels = observations.patients[cases], task.labels[cases]
    first, second = (scores_of(task, scanner, cases) for scanner in pair)
    before, after = calls_of(task, first), calls_of(task, second)
    known = labels >= 0

    def of_calls(function: Callable[..., Estimate]) -> Callable[[], Estimate]:
        return _worst_class(task, _lowest, lambda index: function(before == index, after == index, patients))

    def of_scores(function: Callable[..., Estimate], worst: Callable[[Parts], Estimate]) -> Callable[[], Estimate]:
        return _worst_class(task, worst, lambda i: function(first[..., i], second[..., i], patients, seed=seed))

    def logit_bias(index: int) -> Estimate:
        # Among three classes a probability below a half can be the call, so the side is that of the pair's call.
        above = (first * second).argmax(axis=2) == index if len(task.classes) > 2 else None
        one, other = first[..., index], second[..., index]
        return metrics.logit_bias(one, other, patients, threshold=task.threshold, above=above, seed=seed)

    def auc_difference() -> Estimate:
        one, other = _ranked(first[:, known]), _ranked(second[:, known])
        return metrics.auc_difference(one, other, labels[known], patients[known], seed=seed)

    from_calls: Computations = {
        "agreement": partial(metrics.agreement, before, after, patients),
        "positive_agreement": of_calls(metrics.positive_agreement),
        "negative_agreement": of_calls(metrics.negative_agreement),
    }
    from_scores: Computations = {
        "score_bias": of_scores(metrics.score_bias, furthest),
        "logit_bias": _worst_class(task, furthest, logit_bias),
        "lowess_mean_deviation": of_scores(metrics.lowess_mean_deviation, _highest),
        "lowess_max_deviation": of_scores(metrics.lowess_max_deviation, _highest),
        **_unless(not known.any(), _NO_LABELS, {"auc_difference": auc_difference}),
    }
    computations: Computations = {**from_calls, **_unless(task.calls_only, _CALLS_ONLY, from_scores)}
    computations = _unless(not cases.any(), "No case has a score on both scanners.", computations)
    return recorder.all_of(computations, pair, count_patients(observations, cases), name)


def of_scanner(observations: Observations, name: str, scanner: str, recorder: Recorder) -> list[Measurement]:
    task = observations.tasks[name]
    cases = scored(observations, task, (scanner,)) & (task.labels >= 0)
    scores, labels, patients = scores_of(task, scanner, cases), task.labels[cases], observations.patients[cases]

    def against_labels(function: Callable[..., Estimate], worst: Callable[[Parts], Estimate]) -> Callable[[], Estimate]:
        return _worst_class(task, worst, lambda i: function(scores[..., i], labels == i, patients, seed=recorder.seed))

    computations: Computations = {
        "auc": partial(metrics.auc, _ranked(scores), labels, patients),
        "brier": against_labels(metrics.brier, _highest),
        "ece": against_labels(metrics.ece, _highest),
        "calibration_slope": against_labels(metrics.calibration_slope, partial(furthest, ideal=1)),
        "calibration_intercept": against_labels(metrics.calibration_intercept, furthest),
    }
    computations = _unless(task.calls_only, _CALLS_ONLY, _unless(not cases.any(), _NO_LABELS, computations))
    return recorder.all_of(computations, (scanner,), count_patients(observations, cases), name)


def of_all(observations: Observations, name: str, scanners: tuple[str, ...], recorder: Recorder) -> list[Measurement]:
    task = observations.tasks[name]
    cases = scored(observations, task, scanners)

    def kappa() -> Estimate:
        calls = [calls_of(task, scores_of(task, scanner, cases)) for scanner in scanners]
        return metrics.fleiss_kappa(calls, observations.patients[cases], seed=recorder.seed)

    return recorder.all_of({"fleiss_kappa": kappa}, scanners, count_patients(observations, cases), name)


def _ranked(scores: np.ndarray) -> np.ndarray:
    return scores[..., 1] if scores.shape[2] == 2 else scores


def _worst_class(
    task: TaskScores, worst: Callable[[Parts], Estimate], of_class: Callable[[int], Estimate]
) -> Callable[[], Estimate]:
    if len(task.classes) == 2:
        return partial(of_class, 1)
    return partial(worst, {f"class {name}": partial(of_class, index) for name, index in measured_classes(task).items()})


def _unless(undefined: bool, reason: str, computations: Computations) -> Computations:
    def refuse() -> Estimate:
        raise UndefinedError(reason)

    return dict.fromkeys(computations, refuse) if undefined else computations
