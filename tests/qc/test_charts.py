"""The statistics, against hand calculation and simulations with a known truth."""

import numpy as np
import pytest
from scipy import stats

from benchmarks.control_charts import CHANGES, EVERY_CHART, MOST_FALSE_ALARMS, SCORE, caught, false_alarms
from tests.qc.visits import steady
from validator.acceptance.control_charts import chart, distances_from_baseline
from validator.acceptance.control_status import out_of_control


def alarms(logits, allowance=None):
    return out_of_control({"score": chart(logits, np.zeros(1), 10, allowance=allowance)})[..., 10:]


def many(visits):
    return np.array([steady(visits, seed) for seed in range(200)])


def test_the_warning_limit_is_the_prediction_interval_of_the_visits_means():
    logits = steady() + np.random.default_rng(1).normal(0, 0.2, (13, 1))
    means, found = logits.mean(axis=1), chart(logits, np.zeros(1), 10)
    assert found.mean == pytest.approx(means - means[:10].mean())
    assert found.warning[-1] == pytest.approx(stats.t.ppf(0.98, 9) * means[:10].std(ddof=1) * np.sqrt(1.1))


@pytest.mark.parametrize("tails", [None, 3])
def test_the_published_targets_are_met(tails):
    assert false_alarms(tails, EVERY_CHART, 10, 10, 300) <= MOST_FALSE_ALARMS
    for measures in (SCORE, EVERY_CHART):
        for change, visits, target in list(CHANGES.values())[:3]:
            assert caught(tails, measures, change, visits, 10, 1000) >= target


@pytest.mark.parametrize("bad", [[3], [0, 1, 7], [5, 6, 7, 8, 9]])
@pytest.mark.parametrize(("shift", "allowance"), [(1, 0.5), (3, None)])
def test_bad_visits_in_the_baseline_hide_no_change_like_their_own(bad, shift, allowance):
    logits = many(11)
    logits[:, [*bad, 10]] += shift
    assert alarms(logits, allowance).mean() > 0.9


def test_one_bad_scan_in_the_baseline_hides_no_later_one():
    logits = many(11)
    logits[:, [2, 10], 0] += 4
    assert alarms(logits).mean() >= 0.99


def test_slides_that_move_in_opposite_directions_are_caught():
    logits = many(11)
    logits[:, 10] *= 1.6
    assert alarms(logits, 0.5).mean() > 0.99


def test_a_repaired_scanner_is_in_control_again():
    logits = many(22)
    logits[:, 10:21] += 1
    found = alarms(logits, 0.5)
    assert found[:, :-1].all()
    assert found[:, -1].mean() < 0.08


def test_a_later_visit_changes_no_earlier_status():
    logits = many(20) + np.linspace(0, 0.6, 20)[:, None]
    assert (alarms(logits)[:, :5] == alarms(logits[:, :15])).all()


def test_a_distance_is_from_the_median_of_the_first_other_scans():
    embeddings = np.tile([3.0, 4.0], (7, 1))
    embeddings[[1, 6], 0] += 1
    assert distances_from_baseline(embeddings) == pytest.approx([0, 20, 0, 0, 0, 0, 20])
