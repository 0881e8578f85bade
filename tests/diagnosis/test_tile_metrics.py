import numpy as np
import pytest
from scipy.stats import beta

from validator.acceptance.criteria import judge_criterion
from validator.diagnosis.tile_metrics import measure_tiles
from validator.measurement import Meter
from validator.profile import Criterion
from validator.registration.register import Budget

NONE = np.array([], int)


def measured(first, second, patients, lost=NONE):
    return measure_tiles(
        ("a", "b"), (np.array(first, float), np.array(second, float)), np.array(patients), lost, Meter(0.95, 0.99)
    )


def outcome(measurement, **limit):
    return judge_criterion(measurement, Criterion(origin="Test", rationale="Test", **limit)).outcome


def test_a_worked_example():
    """Patient 0's two tiles have changed places: both are misses, at distance 1. Three other patients match."""
    distance, match = measured(np.eye(5), np.eye(5)[[1, 0, 2, 3, 4]], [0, 0, 1, 2, 3])
    assert (distance.estimate, distance.n, match.estimate, match.n) == (pytest.approx(0.25), 4, 0.75, 4)
    assert (match.lower, match.fail_bounds[1]) == pytest.approx((beta.ppf(0.05, 3, 2), beta.ppf(0.99, 4, 1)))


def test_a_tie_is_a_miss():
    assert measured(np.ones((6, 3)), np.ones((6, 3)), range(6))[1].estimate == 0


def test_more_tiles_of_the_same_patients_do_not_narrow_the_bounds():
    rows = np.random.default_rng(0).normal(size=(200, 16))
    assert measured(rows, rows, np.arange(200) % 10)[1].lower == pytest.approx(0.05 ** (1 / 10))


def test_unaligned_cases_help_neither_a_pass_nor_a_fail():
    rng = np.random.default_rng(1)
    first = rng.normal(size=(40, 64))
    second = first + rng.normal(0, 0.2, first.shape)
    distance, match = measured(first, second, range(40))
    assert (outcome(distance, max=0.05), outcome(match, min=0.9), outcome(distance, max=0.015)) == (
        "pass",
        "pass",
        "fail",
    )

    doubtful, missed = measured(first, second, range(40), np.arange(40, 60))
    assert (doubtful.estimate, missed.estimate) == pytest.approx((distance.estimate, 2 / 3))
    assert {outcome(doubtful, max=0.05), outcome(missed, min=0.9), outcome(doubtful, max=0.015)} == {"inconclusive"}
    assert "unaligned" in doubtful.detail


def test_with_nothing_aligned_there_is_a_reason_and_no_number():
    for measurement in measured(np.empty((0, 4)), np.empty((0, 4)), NONE, np.arange(5)):
        assert (measurement.estimate, "aligned" in measurement.reason) == (None, True)


@pytest.mark.parametrize(("cases", "tiles_each"), [(30, 200), (60, 1000), (100, 10_000), (384, 15_000), (20_000, 50)])
def test_the_sample_stays_a_small_part_of_a_study(cases, tiles_each):
    budget = Budget.for_study(cases, cases * tiles_each, max_tiles=512)
    sample = budget.cases * budget.tiles_per_case
    embedded = 2 * sample + 6 * budget.experiment_tiles + 2 * budget.map_cases * budget.map_tiles
    assert min(cases, 512) <= sample <= 512
    assert embedded < 0.05 * 2 * cases * tiles_each
