from pathlib import Path

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import optimize, stats
from sklearn.metrics import cohen_kappa_score

from validator import metrics
from validator.metrics.patients import Drawn
from validator.metrics.quantities import both_limits, deming, jackknife_error

PLATELETS = Path(__file__).parents[3] / "shared/data/real-scores/platelets.csv"


def readings(count=80, seed=0):
    rng = np.random.default_rng(seed)
    first = rng.uniform(1, 60, count)
    return first, 1 + 1.1 * first + rng.normal(0, 0.3 + first / 30)


@pytest.mark.skipif(not PLATELETS.is_file(), reason="the shared data are absent")
def test_the_worked_example_of_clsi_ep09():
    first, second = np.loadtxt(PLATELETS, delimiter=",", skiprows=1, usecols=(1, 2)).T
    assert metrics.mean_difference(first, second).value == pytest.approx(7.33, abs=0.005)
    assert [one.value for one in both_limits(first, second)] == pytest.approx([-24.01, 38.67], abs=0.005)
    line = deming(first, second)
    assert (line.intercepts[0], line.slopes[0]) == pytest.approx((4.335885, 1.012951), abs=1e-6)
    assert [jackknife_error(own) for own in (line.intercepts, line.slopes)] == pytest.approx(
        [1.568968, 0.009309], abs=1e-6
    )
    assert line.bias_at(30)[0] == pytest.approx(4.724, abs=5e-4)
    assert metrics.passing_bablok(first, second) == pytest.approx((3.189, 1.0306), abs=5e-4)


def test_deming_is_orthogonal_regression():
    first, second = readings()

    def distances(line):
        return (second - line[1] - line[0] * first) / np.hypot(1, line[0])

    slope, intercept = optimize.least_squares(distances, [1, 0], ftol=1e-14).x
    assert metrics.deming_slope(first, second).value == pytest.approx(slope, rel=1e-5)
    assert metrics.deming_intercept(first, second).value == pytest.approx(intercept, rel=1e-4)


def test_the_outer_bound_is_no_narrower_than_the_exact_one_for_normal_differences():
    moved = np.random.default_rng(1).normal(1, 2, 60)
    exact = moved.mean() + moved.std(ddof=1) * stats.nct.ppf(0.95, 59, 1.96 * 60**0.5) / 60**0.5
    found = metrics.limits_of_agreement(np.zeros(60), moved)
    assert found.value == pytest.approx(moved.mean() + 1.96 * moved.std(ddof=1))
    assert exact < found.bounds()[1] < 1.15 * exact
    assert metrics.limits_of_agreement(moved, np.zeros(60)).bounds()[0] == pytest.approx(-found.bounds()[1])


def test_a_patients_slides_neither_narrow_the_limits_nor_count_twice():
    moved = np.tile([3.0, -3.0], 30) * np.repeat(np.linspace(0.5, 1.5, 30), 2)
    found = metrics.limits_of_agreement(np.zeros(60), moved, np.repeat(np.arange(30), 2))
    assert found.patients == 30
    assert abs(found.value) == pytest.approx(1.96 * np.sqrt(np.mean(moved**2) * 30 / 29))


def test_drawn_cases_give_the_limits_of_routine_patients():
    """Nine in ten routine patients move by 1, and the rest by 5, so the sd is the root of 0.9 + 2.5."""
    moved, strata = np.tile([1.0, -1, 5, -5], 500), np.tile([0, 0, 1, 1], 500)
    found = metrics.limits_of_agreement(0 * moved, moved, Drawn(np.arange(2000), strata, np.array([0.9, 0.1])))
    assert abs(found.value) == pytest.approx(1.96 * 3.4**0.5, rel=1e-3)


def test_relative_differences_are_taken_on_logarithms():
    first, second = readings()
    logs = np.log(second / first)
    assert metrics.mean_difference(first, second, relative=True).value == pytest.approx(100 * np.expm1(logs.mean()))
    limits = 100 * np.expm1(logs.mean() + np.array([-1.96, 1.96]) * logs.std(ddof=1))
    assert [one.value for one in both_limits(first, second, relative=True)] == pytest.approx(limits)
    with pytest.raises(metrics.UndefinedError, match="zero or below"):
        metrics.limits_of_agreement(first - first.min(), second, relative=True)


def test_weighted_kappa():
    first, second = (np.digitize(own, [5, 30, 33]) for own in readings())
    assert metrics.weighted_kappa(first, second).value == pytest.approx(
        cohen_kappa_score(first, second, weights="quadratic")
    )
    lower, upper = metrics.weighted_kappa(first, first).bounds()
    assert 0.9 < lower < upper == 1


def test_values_that_do_not_vary_give_no_line():
    with pytest.raises(metrics.UndefinedError, match="do not vary"):
        metrics.deming_slope(np.full(20, 7.1), np.arange(20))


def test_the_bias_at_a_cut_off_is_a_line_through_the_twenty_nearest_with_hc3_bounds():
    first, second = readings()
    near = np.argsort(np.abs(first - 30))[:20]
    line = sm.OLS((second - first)[near], sm.add_constant(first[near] - 30)).fit(cov_type="HC3")
    found, margin = metrics.cutoff_bias(first, second, cutoff=30), stats.t.ppf(0.97, 18) * line.bse[0]
    assert (found.value, *found.bounds()) == pytest.approx(line.params[0] + np.array([0, -margin, margin]))
    with pytest.raises(metrics.UndefinedError, match="of the 10 patients"):
        metrics.cutoff_bias(first, second, cutoff=30, limit=0.3)


def test_falling_values_give_no_rising_line():
    first, second = readings()
    with pytest.raises(metrics.UndefinedError, match="do not rise together"):
        metrics.passing_bablok(first, 100 - second / 1.1)


def test_a_narrow_dip_among_sparse_patients_stays_within_the_bounds():
    first = np.linspace(24.3, 35.7, 20)
    second = first - 2.5 * np.exp(-(((first - 30) / 2) ** 2) / 2)
    found = metrics.cutoff_bias(first, second, cutoff=30, limit=2)
    assert (found.value, found.bounds()[0]) == pytest.approx((np.mean(second - first), -2.5))
    assert found.fail_bounds(0.95)[0] > -2


def test_a_dip_of_one_whole_value_among_dense_patients_stays_within_the_bounds():
    first = np.repeat([29.0, 30, 31], 8)
    found = metrics.cutoff_bias(first, first - 3 * (first == 30), cutoff=30, limit=2)
    assert (found.value, found.bounds()[0]) == pytest.approx((-1, -3))
