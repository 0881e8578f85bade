"""The arithmetic of the estimate, with every measurement fixed. `benchmarks.durations` holds it against the clock."""

import numpy as np
import pytest

from tests.pipeline.sites import command, write_bag, write_labels, write_profile
from validator.pipeline import durations
from validator.wording import duration


@pytest.fixture
def data(tmp_path):
    rng = np.random.default_rng(0)
    for scanner in ("a", "b"):
        for case in range(10):
            write_bag(tmp_path / "data/features" / scanner / f"slide-{case:03}.h5", rng.standard_normal((2048, 32)))
    write_labels(tmp_path / "data/labels.csv", "slide", np.arange(10) % 2)
    return tmp_path / "data"


def notes(data, heads):
    profile = write_profile(data.parent, f"heads: {{{heads}}}")
    return command("check", "--profile", profile, "--data", data, "--json", out=data.parent / "out").json["notes"]


def test_check_gives_each_stage_and_says_when_a_cpu_would_take_months(data, monkeypatch):
    monkeypatch.setattr(durations, "_seconds_each", lambda work, threads: 9)
    # 10 slides in 4 of 5 folds and 10 repeats, for 100 epochs. 20 scans of twice the timed tiles, by 10 heads.
    assert "(training 4 days, scoring 60 minutes)" in notes(data, "")[-1]
    assert "would take 3 months on the CPU" in notes(data, "min_epochs: 2000, max_epochs: 2000")[-1]


def test_a_run_says_it_before_it_trains(data, monkeypatch):
    monkeypatch.setattr("validator.pipeline.observe.umaps", lambda *given, **options: {})
    profile = write_profile(data.parent, "heads: {splits: 1, folds: 2, max_epochs: 1, hidden_width: 8}")
    said = command("--profile", profile, "--data", data, out=data.parent / "out", whole=True).stderr
    assert said.index("Time: about") < said.index("Training heads")


@pytest.mark.parametrize(("seconds", "said"), [(0.2, "1 second"), (119, "119 seconds"), (7200, "2 hours")])
def test_a_time_is_said_in_the_largest_unit_of_which_there_are_two(seconds, said):
    assert duration(seconds) == said
