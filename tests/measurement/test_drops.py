"""The size of a study that would show rare drops, against hand calculations."""

from math import inf, log

import numpy as np
import pytest

from validator.measurement.drops import RareDrops
from validator.metrics.patients import Drawn
from validator.profile import Task

TASK = Task(kind="quantity", cutoffs=(30,))
DROPS = RareDrops(TASK, 0.7, (-6, 6))
VALUES = np.repeat([0.0, 50], [60, 40])


def on_the_limit(fall, limit, noise=0):
    """The share q of all readings at which q fall + 1.96 sqrt(noise² + q (1 − q) fall²) is the limit."""
    z = 1.96**2
    return np.roots([(1 + z) * fall**2, -(2 * limit * fall + z * fall**2), limit**2 - z * noise**2]).min()


@pytest.mark.parametrize("noise", [0, 1.5, 2.5])
def test_a_band_must_be_expected_to_hold_three_drops(noise):
    found = DROPS.facts(VALUES, None, np.resize([noise, -noise], 100))
    assert (found.among, found.patients, found.in_routine) == ('in the band "30 or more"', 40, None)
    assert found.needed == pytest.approx(log(20) * 0.4 / on_the_limit(35, 6, noise), rel=0.01)


def test_drawn_cases_stand_for_their_routine_share():
    found = DROPS.facts(VALUES, Drawn(np.arange(100), (VALUES > 0).astype(int), np.array([0.9, 0.1]), 800))
    assert (found.needed, found.in_routine) == (pytest.approx(log(20) * 0.1 / on_the_limit(35, 6), abs=1), 80)


def test_each_of_a_patient_s_slides_can_show_a_drop():
    alone = DROPS.facts(VALUES, None).needed
    assert DROPS.facts(VALUES, np.arange(100) // 2).needed == pytest.approx(alone / 2, abs=1)


def test_with_no_cutoff_the_high_readings_are_a_band_whatever_the_unit_and_its_zero():
    found = RareDrops(Task(kind="quantity"), 0.7, (-60, 60)).facts(10 * VALUES + 273, None)
    assert (found.among, found.needed) == ("with high readings", DROPS.facts(VALUES, None).needed)


def test_with_relative_limits_every_reading_falls_alike():
    found = RareDrops(TASK.model_copy(update={"relative": True}), 0.7, (log(0.5), inf)).facts(VALUES + 1, None)
    assert found.needed / found.patients == pytest.approx(log(20) / on_the_limit(-log(0.3), log(2)) / 100, abs=0.03)


def test_no_size_is_asked_where_the_limits_are_broken_already():
    assert DROPS.facts(VALUES, None, np.resize([4.0, -4], 100)).needed == 0
