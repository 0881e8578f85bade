"""The ways in which a generated scanner goes wrong, beyond those that `validator plan` simulates."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit, logit

from validator.measurement import Observations
from validator.planning import Design, Effect, simulate


@dataclass(frozen=True)
class Fault(Effect):
    day_spread: float = 0  # the sd of a shift that all of a day's scans share
    confident_reversals: float = 0  # the share of positives beyond 2 logits whose logit changes sign
    hesitant_reversals: float = 0  # the share of those within 2 logits
    false_calls: float = 0  # the share of negatives that come out just positive, wherever they lay
    drops: float = 0  # the share of the top band that reads 0.3 times its value
    dip: float = 0  # added at the last cut-off, and fading within about `dip_width` of it
    dip_width: float = 5
    low_shift: float = 0  # added in the first band, and fading just above it


@dataclass(frozen=True)
class Circumstances:
    sharpened: float = 1  # multiplies every logit, after all else
    rescanned: float = 0  # the noise between a quantity's routine value and the reference's new scan
    explained: bool = False  # every reversal has a finding
    withheld: float = np.inf  # the candidate has no result where it moved by more
    lost: float = 0  # nor for this share of the cases, taken at random


def generate(design: Design, fault: Fault, how: Circumstances, rng: np.random.Generator, days=None) -> Observations:
    """Return a study whose candidate has the fault in every task."""
    study = simulate(replace(design, scanners={"candidate": fault}), rng)
    days = study.days["candidate"] if days is None else days
    of_day = fault.day_spread * rng.standard_normal(days.max() + 1)[days, None]
    tasks = {}
    for name, task in study.tasks.items():
        if task.settings.cutoffs:
            task = _of_values(task, fault, how, of_day, rng)
        elif len(task.classes) == 2:
            task = _of_scores(task, fault, how, of_day, rng)
        tasks[name] = _with_losses(task, how, rng) if how.lost or np.isfinite(how.withheld) else task
    return replace(study, tasks=tasks, with_finding=frozenset(study.cases if how.explained else ()))


def _with_losses(task, how, rng):
    first, second = task.probabilities.values()
    second = np.where(np.abs(second - first).max(axis=-1, keepdims=True) > how.withheld, np.nan, second)
    if how.lost:
        second[:, rng.choice(len(task.labels), round(how.lost * len(task.labels)), replace=False)] = np.nan
    return replace(task, probabilities={"reference": first, "candidate": second})


def _of_scores(task, fault, how, of_day, rng):
    def logits(scores):
        return logit(scores[..., 1:].clip(1e-15, 1 - 1e-15))

    def scores(logits):
        return expit(how.sharpened * logits * [-1, 1])

    first, second = map(logits, task.probabilities.values())
    chance = fault.confident_reversals * (first > 2) + fault.hesitant_reversals * (np.abs(first) < 2)
    second = np.where(rng.random(first.shape[1:]) < chance, -second, second) + of_day
    if fault.false_calls:
        second = np.where((rng.random(first.shape[1:]) < fault.false_calls) & (second < 0), 0.3, second)
    routine = None if task.routine is None else scores(logits(task.routine))
    return replace(task, probabilities={"reference": scores(first), "candidate": scores(second)}, routine=routine)


def _of_values(task, fault, how, of_day, rng):
    first, second = task.probabilities.values()
    low, high = task.settings.cutoffs[0], task.settings.cutoffs[-1]
    second = second + of_day + fault.dip * np.exp(-(((first - high) / fault.dip_width) ** 2) / 2)
    second = second + fault.low_shift * expit(4 * (low - 1 - first))
    second = np.where((first >= high) & (rng.random(first.shape) < fault.drops), 0.3 * second, second)
    again = how.rescanned * (0.2 + 0.8 * first / high) * rng.standard_normal(first.shape)
    return replace(task, probabilities={"reference": first + again, "candidate": second})
