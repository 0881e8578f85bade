"""Generated studies, altered in one way, and judged by the real rules."""

from dataclasses import replace
from functools import cache

import numpy as np

from validator.acceptance import fail_level, judge
from validator.measurement import gather_evidence
from validator.planning import Design, Effect, simulate
from validator.profile import Profile, Task, load_profile

PAIR = ("reference", "candidate")
_loaded = cache(load_profile)


def profile(name="breast-er", **criteria):
    """Return a built-in profile, with criteria changed or added by their fields, or removed by None."""
    loaded = _loaded(name).profile.model_dump()
    why = {"origin": "laboratory", "rationale": "A test."}
    merged = loaded["criteria"] | {key: value and why | value for key, value in criteria.items()}
    return Profile(**loaded | {"criteria": {k: v for k, v in merged.items() if v}})


def study(effect=None, seed=0, **design):
    return simulate(Design(**{"scanners": {"candidate": effect or Effect()}} | design), seed)


def evidence(observations, rule=None, source="training_cohort", **fields):
    level = fail_level(rule or profile(), len(observations.tasks))
    return gather_evidence(observations, source, fail_level=level).model_copy(update=fields)


def judged(observations, rule=None, source="training_cohort", **fields):
    rule = rule or profile()
    return judge(evidence(observations, rule, source, **fields), rule)


def with_task(observations, name="er", **fields):
    return replace(observations, tasks=observations.tasks | {name: replace(observations.tasks[name], **fields)})


def positive_scores(observations):
    return [observations.tasks["er"].probabilities[scanner][0, :, 1].copy() for scanner in PAIR]


def with_scores(observations, first, second, threshold=0.5, **fields):
    columns = {name: np.stack([1 - p, p], axis=1)[None] for name, p in zip(PAIR, (first, second), strict=True)}
    return with_task(observations, settings=Task(title="ER", threshold=threshold), probabilities=columns, **fields)


def without(observations, scanner, cases):
    present = observations.present[scanner].copy()
    present[cases] = False
    return replace(observations, present=observations.present | {scanner: present})


def unmet(judgement):
    return {check.name: check.reason for check in judgement.preconditions if not check.met}


def row(judgement, metric):
    return next(result for result in judgement.criteria if result.metric == metric)
