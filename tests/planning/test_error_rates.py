"""A quick, seeded sample of benchmarks/error_rates.py."""

import pytest

from benchmarks import error_rates
from benchmarks.error_rates_faults import Fault

SETTINGS = error_rates.settings({})


@pytest.mark.parametrize(
    ("name", "fault", "limit"),
    [
        ("hesitant head, drawn", "shift up", "net_change"),
        ("hesitant head, drawn, judged on calls alone", "noise", "agreement"),
        ("confident head, random", "shift and 3% jumps", "score_bias"),
    ],
)
def test_a_scanner_on_a_limit_seldom_passes_and_seldom_fails(name, fault, limit):
    setting = SETTINGS[name]
    effect, reached = error_rates.on_first_limit(setting, fault, 60_000)
    found = error_rates.verdicts(setting, effect, range(80))
    assert reached == limit
    assert max(found["pass"], found["fail"]) <= 8  # the most that 80 studies show by chance, at 5%


def test_the_benchmark_sees_passes_and_fails():
    setting = SETTINGS["hesitant head, drawn"]
    assert error_rates.verdicts(setting, error_rates.GOOD, range(30), "agreement")["pass"] >= 24
    assert error_rates.verdicts(setting, Fault(shift=1), range(5)) == {"fail": 5}
