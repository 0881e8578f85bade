import numpy as np
import pytest
from scipy.special import expit, logit

from tests.correction.studies import change, corrected, observed, outcomes
from validator.correction.fits import fit_recalibration


def binary(logits):
    return np.stack([np.zeros_like(logits), logits], axis=-1)


def recalibrated(reference, candidate, head_source="scores", **options):
    (correction,) = corrected(observed(logits={"ref": reference, "new": candidate}, **options), head_source).corrections
    return correction


def test_the_fit_is_a_fractional_logistic_regression():
    import statsmodels.api as sm

    rng = np.random.default_rng(0)
    scores, weights = expit(rng.normal(0, 2, 80)), rng.choice([0.5, 1.0], 80)
    wanted = expit(0.7 * logit(scores) - 0.8 + rng.normal(0, 0.3, 80))
    fit = fit_recalibration(np.column_stack([1 - scores, scores]), np.column_stack([1 - wanted, wanted]), weights)
    theirs = sm.GLM(wanted, sm.add_constant(logit(scores)), sm.families.Binomial(), var_weights=weights).fit().params
    assert (fit.intercept[1] - fit.intercept[0], fit.slope) == pytest.approx(theirs, abs=1e-3)


def test_a_shift_of_one_logit_is_removed_and_the_criteria_would_be_met():
    rng = np.random.default_rng(1)
    logits = rng.normal(0, 3, (2, 100))
    correction = recalibrated(binary(logits), binary(1.2 * logits + 1 + rng.normal(0, 0.1, logits.shape)))
    before, after = change(correction)
    assert (correction.task, correction.improved) == ("er", True)
    assert after < 0.2 * before
    assert abs(change(correction, "logit_bias")[1]) < 0.1
    assert {row.outcome for row in correction.criteria if row.level == "required"} == {"pass"}


def test_three_classes():
    rng = np.random.default_rng(2)
    logits = rng.normal(0, 2, (1, 60, 3))
    correction = recalibrated(logits, 0.8 * logits + [1, 0, -0.5])
    assert correction.improved
    assert change(correction, "agreement")[1] == 1 > change(correction, "agreement")[0]


@pytest.mark.parametrize("noise", [0.4, 2, 20])
def test_independent_noise_shows_no_gain(noise):
    rng = np.random.default_rng(3)
    logits = rng.normal(0, 2, (1, 80))
    assert not recalibrated(binary(logits), binary(logits + rng.normal(0, noise, logits.shape))).improved


def test_a_head_with_no_signal_meets_no_criterion_however_it_is_corrected():
    rng = np.random.default_rng(4)
    logits = rng.normal(0, 3, (1, 100))
    labels = rng.integers(2, size=100)
    correction = recalibrated(binary(logits), binary(logits + 1), "training_cohort", labels=labels, surrogate=True)
    assert set(outcomes(correction).values()) == {"inconclusive"}


def test_bare_calls_and_a_task_with_no_head_are_not_tried():
    calls = binary(np.tile([-1e3, 1e3], (1, 20)))
    assert "calls" in recalibrated(calls, calls, calls_only=True).summary
    assert not recalibrated(calls * np.nan, calls * np.nan, "none").tried
