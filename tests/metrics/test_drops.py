"""The size of a study that would show rare drops, against hand calculations and a simulation."""

from math import inf, log

import numpy as np
import pytest

from validator.metrics.drops import RareDrops
from validator.metrics.patients import Drawn

DROPS = RareDrops(0.7, (-6, 6), relative=False, alpha=0.05)
VALUES = np.repeat([0.0, 50], [60, 40])
BANDS = (VALUES > 0).astype(int)


def on_the_limit(fall, limit, noise=0):
    """The share q of all readings at which q fall + 1.96 sqrt(noise² + q (1 − q) fall²) is the limit."""
    z = 1.96**2
    return np.roots([(1 + z) * fall**2, -(2 * limit * fall + z * fall**2), limit**2 - z * noise**2]).min()


@pytest.mark.parametrize("noise", [0, 1.5, 2.5])
def test_random_cases_must_be_expected_to_hold_three_drops(noise):
    needed = DROPS.patients_needed(VALUES, BANDS, np.arange(100), np.resize([noise, -noise], 100))
    assert needed == pytest.approx(log(20) / on_the_limit(35, 6, noise), rel=0.01)


def test_a_draw_of_more_high_values_needs_fewer_patients():
    drawn = Drawn(np.arange(100), BANDS, np.array([0.9, 0.1]))
    at_random = DROPS.patients_needed(VALUES, BANDS, np.arange(100))
    assert DROPS.patients_needed(VALUES, BANDS, drawn) == pytest.approx(at_random / 4, rel=0.02)


def test_each_of_a_patient_s_slides_can_show_a_drop():
    alone = DROPS.patients_needed(VALUES, BANDS, np.arange(100))
    assert DROPS.patients_needed(VALUES, BANDS, np.arange(100) // 2) == pytest.approx(alone / 2, rel=0.02)


def test_neither_the_unit_nor_its_zero_matters():
    other = RareDrops(0.7, (-60, 60), relative=False, alpha=0.05)
    assert other.patients_needed(10 * VALUES + 273, BANDS, None) == DROPS.patients_needed(VALUES, BANDS, None)


def test_with_relative_limits_every_reading_falls_alike():
    drops = RareDrops(0.7, (log(0.5), inf), relative=True, alpha=0.05)
    needed = drops.patients_needed(VALUES + 1, BANDS, None)
    assert needed == pytest.approx(log(20) / on_the_limit(-log(0.3), log(2)), abs=1)


def test_no_size_is_asked_where_the_limits_are_broken_already():
    assert DROPS.patients_needed(VALUES, BANDS, None, np.resize([4.0, -4], 100)) == 0
