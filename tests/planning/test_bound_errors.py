"""A quick, seeded sample of benchmarks/bound_errors.py, at the sizes and heads where the bounds are weakest."""

from dataclasses import replace

import pytest
from scipy.stats import binom

from benchmarks import bound_errors
from benchmarks.error_rates_truth import at_limit, truth

STUDIES = 200
LIMITS = {limit.metric: limit for limit in bound_errors.LIMITS}


def most(target, studies=STUDIES):
    """The highest rate that so few studies show by chance when the true one is on target: 5% over all the limits."""
    return binom.ppf(1 - 0.05 / len(LIMITS), studies, target) / studies


@pytest.mark.parametrize("metric", LIMITS)
def test_a_bound_is_seldom_wrong_when_the_truth_lies_at_the_limit(metric):
    limit = LIMITS[metric]
    design = list(bound_errors.cohorts_for(limit).values())[1]
    tuned = at_limit(design, limit.metric, limit.value, limit.knob, limit.span, 60_000)
    assert truth(tuned, limit.metric, 60_000) == pytest.approx(limit.value, abs=0.003)
    rates = bound_errors.rates_at_limit(limit, replace(tuned, patients=60), STUDIES)
    assert rates["bound"] <= most(0.05)
    assert rates["fail_bound"] <= most(0.05 / 8)


def test_the_benchmark_sees_a_bound_that_is_wrong():
    limit = next(limit for limit in bound_errors.LIMITS if limit.metric == "score_bias")
    good = replace(bound_errors.cohorts_for(limit)["confident"], patients=100)
    assert bound_errors.rates_at_limit(limit, good, 10) == {"bound": 1, "fail_bound": 0}
