"""A quick, seeded sample of benchmarks/error_rates.py, at the sizes and heads where the bounds are weakest."""

from dataclasses import replace

import pytest
from scipy.stats import binom

from benchmarks import error_rates
from benchmarks.error_rates_truth import at_limit, truth

STUDIES = 200
LIMITS = {limit.metric: limit for limit in error_rates.LIMITS}


def most(target, studies=STUDIES):
    """The highest rate that so few studies show by chance when the true one is on target: 5% over all the limits."""
    return binom.ppf(1 - 0.05 / len(LIMITS), studies, target) / studies


@pytest.mark.parametrize("metric", LIMITS)
def test_a_bound_is_seldom_wrong_when_the_truth_lies_at_the_limit(metric):
    limit = LIMITS[metric]
    design = list(error_rates.cohorts_for(limit).values())[1]
    tuned = at_limit(design, limit.metric, limit.value, limit.knob, limit.span, 60_000)
    assert truth(tuned, limit.metric, 60_000) == pytest.approx(limit.value, abs=0.003)
    rates = error_rates.rates_at_limit(limit, replace(tuned, patients=60), STUDIES)
    assert rates.get("outside_passes", 0) <= rates["bound"] <= most(0.05)
    assert rates["fail_bound"] <= most(0.05 / 8)


def test_the_benchmark_sees_a_bound_that_is_wrong():
    limit = next(limit for limit in error_rates.LIMITS if limit.metric == "score_bias")
    good = replace(error_rates.cohorts_for(limit)["confident"], patients=100)
    assert error_rates.rates_at_limit(limit, good, 10) == {"bound": 1, "fail_bound": 0, "outside_passes": 1}


def test_a_scanner_just_inside_every_limit_seldom_fails_and_a_good_one_passes():
    design = replace(error_rates.COHORTS["confident"], patients=60)
    assert error_rates.share_with_verdict("fail", error_rates.just_inside(design, 60_000), 80) <= 0.05
    assert error_rates.share_with_verdict("pass", design, 30) >= 0.9
