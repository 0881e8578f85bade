"""The estimates for routine patients and the criteria on scores, each against an independent answer."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import stats
from scipy.special import expit, logit

from validator import metrics
from validator.metrics.patients import Drawn
from validator.metrics.quantities import both_limits
from validator.metrics.strata import hesitant_change
from validator.metrics.subgroups import subgroup_bias
from validator.profile import Task

TWO = Task().output


def strata_of(logits, patients=None):
    return TWO.strata(TWO.from_working(np.asarray(logits)[:, None]), patients)


@pytest.mark.parametrize("misses", [0, 1, 4, 15])
def test_one_stratum_of_hits_and_misses_gives_clopper_pearson(misses):
    found = metrics.share_of(np.arange(60) >= misses, Drawn(np.arange(60), np.zeros(60, int), np.ones(1)))
    exact = stats.binomtest(60 - misses, 60).proportion_ci(0.9)
    assert found.bounds() == pytest.approx((exact.low, exact.high), abs=0.005)


def test_strata_weigh_by_their_share_and_a_patient_counts_once():
    drawn = Drawn(np.array([0, 0, 1, 2, 3, 4]), np.array([0, 0, 0, 1, 1, 1]), np.array([0.2, 0.8]))
    values = [1, 0, 1, 0, 0, 1]
    expected = 0.2 * (0.5 + 1) / 2 + 0.8 / 3
    assert [metrics.share_of(values, drawn).value, metrics.mean_of(values, drawn).value] == pytest.approx(
        [expected] * 2
    )


def test_each_call_has_its_nearest_15_percent_the_next_25_and_the_rest():
    strata = strata_of(np.append(-np.arange(1, 101), np.arange(1, 301)) / 100)
    assert strata.shares * 400 == pytest.approx([15, 25, 60, 45, 75, 180])
    assert strata.quotas == pytest.approx([0.15, 0.15, 0.2] * 2)
    assert list(strata.of(np.array([0, 0, 1]), np.array([0.15, 1e9, 0.46]))) == [0, 2, 4]
    assert list(strata.needs) == [2, 3, 9, 6, 11, 27]


def test_tied_scores_leave_no_empty_stratum_to_be_filled():
    strata = strata_of(np.repeat([-1.0, 1, 2], [50, 25, 25]))
    assert list(strata.shares[strata.needs > 0]) == [0.5, 0.25, 0.25]
    assert strata.quotas.sum() == pytest.approx(1)


def test_the_calls_that_a_difference_changes_in_a_hesitant_head():
    rng = np.random.default_rng(0)
    logits = rng.choice([-1.2, 1.2], 400_000) + rng.standard_normal(400_000)
    differences = np.array([0, 0.4, -1, 3])
    simulated = [np.mean((logits > 0) != (logits + one > 0)) for one in differences]
    assert hesitant_change(differences) == pytest.approx(simulated, abs=0.003)


def test_threshold_bias_is_the_intercept_of_a_line_with_robust_bounds_and_room_for_a_jump():
    rng = np.random.default_rng(0)
    first = rng.normal(0, 2, 200)
    second = 1.2 * first + 0.3 + rng.normal(0, 0.5, 200)
    line = sm.OLS(second - first, sm.add_constant((first + second) / 2 - logit(0.3))).fit(cov_type="HC2")
    found = metrics.threshold_bias(expit(first), expit(second), threshold=0.3)
    assert found.value == pytest.approx(line.params[0])
    margin = np.hypot(stats.norm.ppf(0.97) * line.bse[0], -np.log(0.05) * 4 / 200)
    assert found.bounds() == pytest.approx((found.value - margin, found.value + margin), abs=0.01)


def test_scores_at_the_end_of_their_scale_do_not_dilute_threshold_bias():
    logits = np.append(np.linspace(-3, 3, 20), np.tile([-40, 40], 100))
    assert metrics.threshold_bias(expit(logits), expit(logits + 1)).value == pytest.approx(1)


def test_a_large_change_is_more_than_two_tenths():
    assert metrics.large_change_rate([0.5, 0.5, 0.9, 0.1], [0.7, 0.71, 0.6, 0.1]).value == 0.5


def test_a_patient_s_slides_share_one_weight():
    strata = strata_of([-1.0, 1, 1, 1], np.array([0, 0, 1, 1]))
    assert (strata.patients.count, strata.shares[0], strata.shares[3]) == (2, 0.25, 0.75)


def test_each_side_of_a_cut_off_has_its_nearest_twelve_or_at_most_half_an_outer_band():
    bands = Task(kind="quantity", cutoffs=(20, 400)).output.strata(np.arange(600.0)[:, None])
    assert bands.shares * 600 == pytest.approx([0, 10, 10, 12, 356, 12, 12, 188, 0])


def test_net_change_is_a_stratified_mean_with_the_variance_of_a_count_added():
    first = np.repeat([True, False], 20)
    second = first ^ np.isin(np.arange(40), [0, 1, 2, 3, 20])
    drawn = Drawn(np.arange(40), np.repeat([1, 0], 20), np.array([0.7, 0.3]), 500)
    gains = second - 1.0 * first
    net = 0.3 * -4 / 20 + 0.7 * 1 / 20
    variance = (0.3**2 * gains[:20].var(ddof=1) + 0.7**2 * gains[20:].var(ddof=1)) / 20 + abs(net) / 500
    margin = stats.t.ppf(0.97, 34) * variance**0.5
    found, lost = metrics.net_change(first, second, drawn), metrics.net_loss(first, second, drawn)
    assert (found.value, *found.bounds()) == pytest.approx((net, net - margin, net + margin))
    assert (lost.value, *lost.bounds()) == pytest.approx((-net / 0.3, 0, (margin - net) / 0.3))


def test_days_that_differ_give_the_t_bounds_of_their_means():
    days, means = np.arange(100) % 5, np.array([0.02, -0.03, 0.05, 0, 0.01])
    moved = means[days] + np.repeat(np.linspace(-0.01, 0.01, 20), 5)
    found = metrics.score_bias(np.full(100, 0.5), 0.5 + moved, days=days)
    assert found.bounds() == pytest.approx(tuple(stats.ttest_1samp(means, 0).confidence_interval(0.9)))


@pytest.mark.parametrize("metric", [metrics.agreement, metrics.positive_agreement, metrics.band_loss])
def test_a_share_of_calls_has_the_t_bounds_of_its_days_too(metric):
    days, lost = np.arange(500) % 5, np.array([2, 40, 10, 30, 18])
    kept = np.arange(500) // 5 >= lost[days]
    found = metric(np.ones(500), kept, days=days)
    by_day = stats.ttest_1samp(lost / 100 if metric is metrics.band_loss else 1 - lost / 100, 0)
    of_one_call = metric in (metrics.positive_agreement, metrics.band_loss)
    assert found.bounds() == pytest.approx(tuple(by_day.confidence_interval(0.94 if of_one_call else 0.9)))
    assert found.fail_bounds(0.995) == pytest.approx(tuple(by_day.confidence_interval(0.95)))


@pytest.mark.parametrize(("jumps", "rate"), [(1, 0), (3, 0.04)])
def test_jumps_in_a_light_stratum_widen_the_net_change_as_if_every_stratum_had_them(jumps, rate):
    strata, jumped = np.arange(100) // 80, np.arange(100) < jumps
    patients, weights = Drawn(np.arange(100), strata, np.array([0.1, 0.9])), np.where(strata, 0.9 / 20, 0.1 / 80)
    found = metrics.net_change(np.zeros(100), jumped, patients, jumped=jumped)
    variance = max(0.1**2 * jumped[:80].var(ddof=1) / 80, rate * (1 - rate) * weights @ weights)
    assert found.bounds()[1] == pytest.approx(0.1 * jumps / 80 + stats.t.ppf(0.97, 94) * variance**0.5)


def test_three_days_that_differ_do_not_shield_a_large_shift_from_a_fail():
    days, first = np.arange(300) % 3, np.linspace(-3, 3, 300)
    moved = np.array([1, 1.5, 2])[days] + np.random.default_rng(0).normal(0, 0.3, 300)
    found = metrics.threshold_bias(expit(first), expit(first + moved), days=days)
    assert (found.fail_bounds(0.995)[0] > 0.5, found.days_differ) == (True, True)
    assert not metrics.threshold_bias(expit(first), expit(first + moved), days=np.arange(300) // 3 % 5).days_differ


def test_days_that_differ_widen_the_limits_of_agreement_and_a_subgroup_s_bias():
    days, first, rng = np.arange(2000) % 5, np.linspace(0, 50, 2000), np.random.default_rng(0)
    moved = np.array([-2, -1, 0, 1, 2])[days] + rng.normal(0, 1, 2000)

    def upper_limit(kept):
        return moved[kept].mean() + 1.96 * moved[kept].std()

    without_a_day = np.array([upper_limit(days != day) for day in range(5)])
    margin = stats.t.ppf(0.95, 4) * 2 * without_a_day.std()  # the jackknife over days
    found = both_limits(first, first + moved, days=days)[1]
    assert (found.bounds()[1] - found.value, found.days_differ) == (pytest.approx(margin, rel=0.1), True)

    bias = subgroup_bias(moved, np.arange(2000), first > 25, days=days)
    by_day = stats.ttest_1samp([moved[days == day].mean() for day in range(5)], 0).confidence_interval(0.9)
    assert np.ptp(bias.bounds()) == pytest.approx(by_day.high - by_day.low)


def test_days_that_differ_widen_the_share_of_two_steps():
    days = np.arange(500) % 5
    second = 2 * ((days == 0) & (np.arange(500) < 250))
    by_day = stats.ttest_1samp([0.5, 0, 0, 0, 0], 0).confidence_interval(0.9)
    assert metrics.two_step_rate(np.zeros(500), second, days=days).bounds()[1] == pytest.approx(by_day.high)
