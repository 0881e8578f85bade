"""The true value of each metric for a simulated design: its definition, applied to a very large population."""

from dataclasses import replace

import numpy as np
from scipy.optimize import brentq
from scipy.special import logit, softmax
from scipy.stats import rankdata

from validator.metrics import lowess
from validator.planning import Design, simulate

POPULATION = 300_000


def truth(design: Design, metric: str, population: int = POPULATION) -> float:
    if design.width:
        study = simulate(replace(design, patients=population // 90 * 30, max_slides=1), seed=1)
        return _of_embeddings(*study.embeddings.values())[metric]
    study = simulate(replace(design, patients=population), seed=1)
    if design.slides:
        first, second = study.tissue_mm2.values()
        return float(np.exp(np.log(second / first).mean()))
    (task,) = study.tasks.values()
    if task.settings.cutoffs:
        return float(max(_of_values(metric, task, study.patients), key=abs))
    first, second = (scores[0, :, 1] for scores in task.probabilities.values())
    return float(_of_scores(metric, first, second, task.labels, study.patients))


def of_scores(metric: str, task, largest_unit: float = np.inf) -> list[float]:
    """Return a metric of a pair for each judged head and class, where each patient has one case."""
    if task.settings.cutoffs:
        return _of_values(metric, task, np.arange(len(task.labels)))
    first, second = (own.mean(axis=0, keepdims=True) if task.surrogate else own for own in task.probabilities.values())
    first, second = _in_unit(first, second, largest_unit)
    patients, several = np.arange(first.shape[1]), first.shape[2] > 2
    values = []
    for one, other in zip(first, second, strict=True):
        if several and metric == "agreement":
            values.append(np.mean(one.argmax(axis=1) == other.argmax(axis=1)))
            continue
        for column in range(one.shape[1]) if several else [1]:
            called = several and (metric.endswith("agreement") or metric.startswith("net_"))
            x, y = ((own.argmax(axis=1) == column if called else own[:, column]) for own in (one, other))
            values.append(_of_scores(metric, x, y, task.labels, patients))
    return values


def _in_unit(first, second, largest):
    """Return scores whose median patient lies 1.25 logits from another call, for the least confident head."""
    logs = np.log(np.clip([first, second], 1e-300, 1))
    ranked = np.sort(logs[0], axis=-1)
    unit = min(np.median(ranked[..., -1] - ranked[..., -2], axis=1).min() / 1.25, largest)
    return softmax(logs / unit, axis=-1)


def at_limit(
    design: Design, metric: str, limit: float, knob: str, span: tuple[float, float], population: int
) -> Design:
    """Return the design with one setting of its candidate (or head) turned until the truth lies at the limit."""

    def turned(value: float) -> Design:
        if knob == "separation":
            return replace(design, head=replace(design.head, separation=value))
        return replace(design, scanners={"candidate": replace(design.scanners["candidate"], **{knob: value})})

    def excess(value: float, size: int = population // 30) -> float:
        return truth(turned(value), metric, size) - limit

    rough, step = brentq(excess, *span, xtol=1e-3), (span[1] - span[0]) / 40
    slope = (excess(rough + step) - excess(rough - step)) / (2 * step)
    value = rough - excess(rough, population) / slope
    return turned(value - excess(value, population) / slope)


def _of_embeddings(first, second):
    one, other = (
        (rows / np.linalg.norm(rows, axis=1, keepdims=True)).reshape(-1, 30, rows.shape[1]) for rows in (first, second)
    )
    across = one @ other.swapaxes(1, 2)  # galleries of 30
    within = [1 - (rows @ rows.swapaxes(1, 2))[:, *np.triu_indices(30, 1)].ravel() for rows in (one, other)]
    return {
        "match_rate_30": np.mean([across.argmax(axis=axis) == np.arange(30) for axis in (1, 2)]),
        "mantel": np.corrcoef(*within)[0, 1],
        "distance_ratio": (1 - across.diagonal(axis1=1, axis2=2)).mean() / np.mean(within),
    }


def _of_values(metric, task, patients):
    """Return a quantity's metric: for each cut-off, or as both limits, where it has several."""
    both = np.stack([own[0, :, 0] for own in task.probabilities.values()])
    weights = 1 / np.bincount(patients)[patients]
    means, covariance = np.average(both, axis=1, weights=weights), np.cov(both, aweights=weights)
    shift, spread = means[1] - means[0], np.sqrt([-1, 1] @ covariance @ [-1, 1])
    across, up = np.linalg.eigh(covariance).eigenvectors[:, -1]
    intercept, bands = means[1] - up / across * means[0], np.digitize(both, task.settings.cutoffs)
    by_chance = bands.var(axis=1).sum() + np.diff(bands.mean(axis=1))[0] ** 2
    near = [np.argsort(np.abs(both[0] - cutoff))[: len(patients) // 100] for cutoff in task.settings.cutoffs]
    return {
        "band_loss": [np.mean(bands[1][bands[0] == band] != band) for band in np.unique(bands[0])],
        "agreement": [np.average(bands[0] == bands[1], weights=weights)],
        "weighted_kappa": [1 - np.mean((bands[0] - bands[1]) ** 2) / by_chance],
        "mean_difference": [shift],
        "limits_of_agreement": [shift - 1.96 * spread, shift + 1.96 * spread],
        "deming_slope": [up / across],
        "deming_intercept": [intercept],
        "cutoff_bias": [np.mean(both[1, cases] - both[0, cases]) for cases in near],
    }[metric]


def _of_scores(metric, first, second, labels, patients):
    def mean(values, among=slice(None)):
        counts = np.bincount(patients[among])
        return np.mean(np.bincount(patients[among], values[among])[counts > 0] / counts[counts > 0])

    def auc(scores):
        return (rankdata(scores)[labels == 1].mean() - (labels.sum() + 1) / 2) / (labels == 0).sum()

    def deviations():
        order = np.argsort(first)[: len(first) // 1000 * 1000]
        x, y = (scores[order].reshape(1000, -1).mean(axis=1) for scores in (first, second))
        return np.abs(lowess(x, y) - x)

    def logit_bias():
        one, other = (logit(np.clip(scores, 1e-6, 1 - 1e-6)) for scores in (first, second))
        return max(mean(other - one, one + other >= 0), mean(other - one, one + other < 0), key=abs)

    def threshold_bias():
        one, other = (logit(np.clip(scores, 1e-12, 1 - 1e-12)) for scores in (first, second))
        return np.polyfit((one + other) / 2, other - one, 1)[1]

    positive, same = first >= 0.5, (first >= 0.5) == (second >= 0.5)
    called = (positive.mean() + (second >= 0.5).mean()) / 2
    net = mean((second >= 0.5) - 1.0 * positive)
    return {
        "net_change": lambda: net,
        "net_loss": lambda: max(-net / positive.mean(), net / (1 - positive.mean())),
        "agreement": lambda: mean(same),
        "positive_agreement": lambda: mean(same, positive),
        "negative_agreement": lambda: mean(same, ~positive),
        "score_bias": lambda: mean(second - first),
        "logit_bias": logit_bias,
        "threshold_bias": threshold_bias,
        "large_change_rate": lambda: mean(np.abs(second - first) > 0.2),
        "lowess_mean_deviation": lambda: deviations().mean(),
        "lowess_max_deviation": lambda: deviations().max(),
        "fleiss_kappa": lambda: 1 - mean(~same) / (2 * called * (1 - called)),
        "auc_difference": lambda: auc(second) - auc(first),
        "auc": lambda: auc(first),
    }[metric]()
