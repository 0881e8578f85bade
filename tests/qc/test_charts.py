"""The rules of one chart, on values worked by hand and at their published rates."""

import numpy as np
import pytest

from benchmarks.control_charts import CHANGES, DESIGNS, MOST_FALSE_ALARMS, caught, false_alarms
from validator.acceptance.control_charts import Watch


def broken(*visits, spread=0.125):
    """The allowance is 0.5, so one slide may move by 1.25, and five may scatter by 1.6 × 0.125 × 3 = 0.6."""
    watch = Watch(np.zeros(5), 0.5, spread)
    readings = [watch.read(np.broadcast_to(np.array(visit, float), 5)) for visit in visits]
    return [" ".join(rule for rule, is_broken in one.broken.items() if is_broken) for one in readings]


def test_each_rule_on_either_side_of_its_limit():
    assert (broken(0.5), broken(-0.51)) == ([""], ["allowance"])
    assert broken([1.2, 0, 0, 0, 0], [-1.3, 0, 0, 0, 0]) == ["", "one_slide"]
    assert broken([-0.2, -0.19, 0, 0.2, 0.9], [-0.2, -0.21, 0, 0.2, 0.9]) == ["", "scatter"]
    assert broken([2.9, 0, 0, 0, -1], [3.1, 0, 0, 0, -1.2], spread=None) == ["", "one_slide"]


def test_a_creep_adds_up_and_a_scanner_that_comes_back_is_in_control_at_once():
    assert broken(0.38, 0.38, 0.38, 0.31, 0.2) == ["", "", "creep", "creep", ""]  # 0.08 more each time, up to 0.2
    assert broken(4, 4, 0) == ["allowance one_slide", "allowance one_slide", ""]


def test_two_early_rescans_join_a_target_only_where_the_noise_needs_it():
    for spread, target in ((0.14, 0), (0.42, 0.1)):
        watch = Watch(np.zeros(1), 0.5, spread)
        for value in (0.1, 0.2, 0.4):
            watch.average_in(np.array([value]), np.array([True]))
        assert watch.targets == pytest.approx([target])


@pytest.mark.parametrize("design", DESIGNS, ids=str)
def test_the_published_rates(design):
    assert false_alarms(design, 4000) <= MOST_FALSE_ALARMS + 0.003  # two standard errors of so few series
    for change in CHANGES.values():
        assert caught(design, change, 4000) >= change.goal
