"""Each metric against statsmodels, scikit-learn or a worked example."""

import numpy as np
import pytest
from scipy.special import expit, logit, softmax
from sklearn.metrics import brier_score_loss, roc_auc_score
from statsmodels.genmod.families import Binomial
from statsmodels.genmod.generalized_linear_model import GLM
from statsmodels.nonparametric.smoothers_lowess import lowess
from statsmodels.stats import inter_rater

from validator import metrics


def scores(n=80, shift=0.5, seed=0):
    rng = np.random.default_rng(seed)
    labels = np.arange(n) % 2
    logits = 2 * labels - 1 + 1.5 * rng.normal(size=n)
    return expit(logits), expit(logits + shift + 0.4 * rng.normal(size=n)), labels


def reference_curve(x, y, at=None):
    return lowess(y, x, frac=2 / 3, it=0, xvals=at, return_sorted=False)


def test_agreement_of_a_two_by_two_table():
    first, second = np.repeat([1, 1, 0, 0], [36, 4, 2, 18]), np.repeat([1, 0, 1, 0], [36, 4, 2, 18])
    positive, negative = metrics.positive_agreement(first, second), metrics.negative_agreement(second, first)
    assert metrics.agreement(first, second).value == pytest.approx(54 / 60)
    assert (positive.value, positive.patients) == pytest.approx((36 / 40, 40))
    assert (negative.value, negative.patients) == pytest.approx((18 / 22, 22))
    assert positive.bounds() == pytest.approx(metrics.share_of(np.arange(40) < 36).bounds())


def test_heads_are_averaged_and_add_no_patients():
    first, second = [[1, 1, 1, 1], [1, 1, 0, 0]], [[1, 1, 1, 1], [1, 0, 0, 0]]
    found = metrics.positive_agreement(first, second)
    assert (found.value, found.patients) == (0.75, 3)  # (4/4 + 1/2) / 2, on (4 + 2) / 2 patients
    assert metrics.agreement(first, second).patients == 4


def test_positive_agreement_needs_a_positive_call():
    with pytest.raises(metrics.UndefinedError, match="no case positive"):
        metrics.positive_agreement([0, 0], [0, 1])


def test_fleiss_kappa():
    rng = np.random.default_rng(0)
    calls = np.where(rng.random((4, 50)) < 0.8, rng.integers(3, size=50), rng.integers(3, size=(4, 50)))
    expected = inter_rater.fleiss_kappa(inter_rater.aggregate_raters(calls.T)[0])
    found = metrics.fleiss_kappa(calls)
    assert found.value == pytest.approx(expected)
    assert found.bounds()[0] < expected < found.bounds()[1]


def test_perfect_agreement_and_separation_are_not_certainty():
    labels = np.arange(60) % 2
    assert metrics.fleiss_kappa([labels, labels]).bounds()[0] == pytest.approx(1 - 2 * (1 - 0.03 ** (1 / 60)))
    assert 0.9 < metrics.auc(labels, labels).bounds()[0] < 0.97
    assert metrics.auc_difference(labels, labels, labels).bounds()[0] < -0.005


def test_biases():
    first, second, _ = scores()
    moved, above = logit(second) - logit(first), logit(second) + logit(first) >= 2 * logit(0.3)
    assert metrics.score_bias(first, second).value == pytest.approx(np.mean(second - first))
    assert metrics.logit_bias(first, second, threshold=0.3).value == pytest.approx(
        max(moved[above].mean(), moved[~above].mean())
    )


def test_logit_bias_finds_a_shift_on_one_side():
    logits = np.r_[np.linspace(-6, -3, 10), np.linspace(3, 6, 90)]
    found = metrics.logit_bias(expit(logits), expit(logits - (logits < 0)))
    assert (found.value, found.detail, found.patients) == (pytest.approx(-1), "below the threshold", 10)


@pytest.mark.parametrize("shift", [0, 1])
def test_logit_bias_survives_rounding_to_the_ends_of_the_scale(shift):
    rng = np.random.default_rng(0)
    logits = rng.choice([-5, 5], 400) + 2 * rng.normal(size=400)
    first, second = expit(logits).round(2), expit(logits + shift + 0.3 * rng.normal(size=400)).round(2)
    assert np.mean(np.isin(first, (0, 1))) > 0.3
    assert metrics.logit_bias(first, second).value == pytest.approx(shift, abs=0.15)


@pytest.mark.parametrize("shift", [0.1, 1])
def test_logit_bias_sees_beyond_the_clip_when_nothing_else_is_left(shift):
    logits = np.r_[np.linspace(-22, -16, 30), np.linspace(16, 22, 30)]
    assert metrics.logit_bias(expit(logits), expit(logits + shift)).bounds() == pytest.approx((shift, shift), abs=1e-4)


@pytest.mark.parametrize(("crossed", "fails"), [(4, False), (12, True)])
def test_a_few_scores_that_cross_one_rounding_step_prove_no_shift(crossed, fails):
    first = np.repeat([0, 0.9], 30)
    found = metrics.logit_bias(first, first + 0.01 * (np.arange(60) < crossed))
    assert found.value == pytest.approx(logit(0.01) - logit(0.005))
    assert (found.fail_bounds(0.99)[0] > 0.5) == fails


@pytest.mark.parametrize("digits", [12, 2, 1])
def test_lowess_is_that_of_statsmodels(digits):
    first, second = (column.round(digits) for column in scores()[:2])
    at = np.linspace(0.1, 0.9, 7)
    assert metrics.lowess(first, second) == pytest.approx(reference_curve(first, second), abs=1e-7)
    assert metrics.lowess(first, second, at) == pytest.approx(reference_curve(first, second, at), abs=1e-7)


def test_lowess_weights_are_those_of_a_resample():
    first, second, _ = scores()
    drawn, at = np.random.default_rng(0).integers(80, size=80), np.linspace(0.1, 0.9, 7)
    weighted = metrics.lowess(first, second, at, np.bincount(drawn, minlength=80))
    assert weighted == pytest.approx(reference_curve(first[drawn], second[drawn], at), abs=1e-7)


@pytest.mark.parametrize(("n", "tolerance"), [(80, 1e-7), (384, 5e-4)])
def test_lowess_deviations(n, tolerance):
    first, second, _ = scores(n)
    expected = np.abs(reference_curve(first, second) - first)
    assert metrics.lowess_mean_deviation(first, second).value == pytest.approx(expected.mean(), abs=tolerance)
    assert metrics.lowess_max_deviation(first, second).value == pytest.approx(expected.max(), abs=tolerance)


def test_noise_alone_is_not_a_deviation():
    first, second, _ = scores(shift=0)
    for deviation in (metrics.lowess_mean_deviation, metrics.lowess_max_deviation):
        assert deviation(first, second).value > 0.005
        assert deviation(first, second).bounds()[0] == 0


def test_the_band_is_that_of_resampling_statsmodels():
    first, second, _ = scores()
    band = metrics.lowess_band(first, second, points=12)
    draws = np.random.default_rng(1).integers(80, size=(400, 80))
    curves = [reference_curve(first[drawn], second[drawn], band.x) for drawn in draws]
    assert set(band.x) <= set(first)
    expected = np.clip(np.quantile(curves, [0.025, 0.975], axis=0), 0, 1)
    assert np.stack([band.lower, band.upper]) == pytest.approx(expected, abs=0.008)


@pytest.mark.parametrize("digits", [12, 1])
def test_auc(digits):
    first, second, labels = (column.round(digits) for column in scores())
    before, after = roc_auc_score(labels, first), roc_auc_score(labels, second)
    assert metrics.auc(first, labels).value == pytest.approx(before)
    assert metrics.auc([first, second], labels).value == pytest.approx((before + after) / 2)
    assert metrics.auc_difference(first, second, labels).value == pytest.approx(after - before)


def test_auc_of_three_classes_weighs_patients_equally():
    rng = np.random.default_rng(0)
    labels, patients = rng.integers(3, size=90), rng.integers(50, size=90)
    probabilities = softmax(np.eye(3)[labels] + rng.normal(size=(90, 3)), axis=1)
    weights = 1 / np.bincount(patients)[patients]
    expected = roc_auc_score(labels, probabilities, multi_class="ovr", sample_weight=weights)
    assert metrics.auc(probabilities[None], labels, patients).value == pytest.approx(expected)


def test_brier_and_ece():
    first, _, labels = scores()
    assert metrics.brier(first, labels).value == pytest.approx(brier_score_loss(labels, first))
    four = [0.12, 0.18, 0.9, 1.0], [0, 1, 1, 1]
    assert metrics.ece(*four).value == pytest.approx(0.2)  # (|0.15 − 0.5| + |0.95 − 1|) / 2
    bins = metrics.reliability(*four)
    assert [*bins.predicted, *bins.observed, *bins.counts] == pytest.approx([0.15, 0.95, 0.5, 1, 2, 2])


@pytest.mark.parametrize("gain", [0.01, 1, 2.5])
def test_calibration_slope_and_intercept(gain):
    _, second, labels = scores()
    logits = gain * logit(second)
    slope = GLM(labels, np.c_[np.ones(80), logits], family=Binomial()).fit().params[1]
    intercept = GLM(labels, np.ones(80), offset=logits, family=Binomial()).fit().params[0]
    assert metrics.calibration_slope(expit(logits), labels).value == pytest.approx(slope)
    assert metrics.calibration_intercept(expit(logits), labels).value == pytest.approx(intercept)


def test_separated_classes_have_no_slope():
    with pytest.raises(metrics.UndefinedError, match="do not overlap"):
        metrics.calibration_slope([0.1, 0.2, 0.8, 0.9], [0, 0, 1, 1])
