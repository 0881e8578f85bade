import numpy as np
import pytest
from scipy import stats

from validator import metrics
from validator.metrics.bounds import Tail, guarded, student_t
from validator.metrics.estimate import extreme, furthest


@pytest.mark.parametrize(("hits", "n"), [(20, 20), (57, 60), (60, 60), (0, 9)])
def test_shares_have_exact_binomial_bounds(hits, n):
    expected = stats.binomtest(hits, n).proportion_ci(0.9, "exact")
    assert metrics.share_of(np.arange(n) < hits).bounds() == pytest.approx(tuple(expected))


def test_slides_are_averaged_within_a_patient_first():
    found = metrics.share_of([1, 1, 1, 0, 0], ["a", "a", "a", "a", "b"])
    assert (found.value, found.patients) == (0.375, 2)  # (3/4 + 0) / 2


def test_the_mean_of_skewed_values_has_the_bootstrap_t_bound_on_its_long_side():
    rng = np.random.default_rng(0)
    values = rng.exponential(size=40) ** 1.5
    draws = rng.choice(values, (20_000, 40))
    pivot = np.quantile((draws.mean(axis=1) - values.mean()) / stats.sem(draws, axis=1), 1 - guarded(0.95))
    lower, upper = (np.array(metrics.mean_of(values).bounds()) - values.mean()) / stats.sem(values)
    assert upper == pytest.approx(-pivot, rel=0.12)
    assert lower == pytest.approx(-stats.t.ppf(guarded(0.95), 39))
    assert upper > -1.15 * lower


def test_a_mean_that_is_nearly_all_zeros_has_tight_bounds():
    lower, upper = metrics.mean_of(np.r_[np.zeros(58), 0.01, 0.01]).bounds()
    assert -0.002 < lower < 0 < upper < 0.002


def test_two_patients_give_a_value_and_no_bounds():
    found = metrics.mean_of([1.0, 2.0])
    assert (found.value, found.bounds()) == (1.5, (-np.inf, np.inf))
    assert "too few" in found.caveat


def test_a_tail_goes_on_past_the_last_draw():
    tail = Tail(stats.norm.ppf((np.arange(1000) + 0.5) / 1000))
    assert tail(0.99999) == pytest.approx(stats.norm.ppf(0.99999), rel=0.02)


def parts(**values):
    return {name: lambda pair=pair: student_t(*pair, 10**9) for name, pair in values.items()}


def test_the_lowest_part_shares_its_error_rate_on_the_good_side_only():
    found = extreme(parts(a=(0.8, 0.01), b=(0.85, 0.1)), "lowest")
    assert (found.value, found.detail) == (0.8, "a")
    assert found.bounds() == pytest.approx((0.85 - 0.1645, 0.8 + 0.0196), abs=1e-4)


def test_a_noisy_part_neither_hides_behind_a_sure_one_nor_masks_it():
    found = furthest(parts(noisy=(-1.2, 1), sure=(1, 0.01)))
    assert (found.value, found.detail) == (-1.2, "noisy")
    assert found.bounds() == pytest.approx((-1.2 - 1.645, 1.016), abs=1e-3)
    assert found.fail_bounds(0.95) == pytest.approx((1 - 0.0196, 1 + 0.0196), abs=1e-4)


def test_a_part_that_is_undefined_can_still_fail_but_never_pass():
    def undefined():
        raise metrics.UndefinedError("No cases.")

    some = parts(a=(1, 0.01)) | {"b": undefined}
    assert furthest(some).bounds() == (-np.inf, np.inf)
    assert furthest(some).fail_bounds(0.95)[0] > 0.9
    assert extreme(some, "lowest").bounds()[0] == -np.inf
    assert extreme(some, "highest").bounds()[1] == np.inf
    assert extreme(some, "highest").caveat == "No cases (b)."
