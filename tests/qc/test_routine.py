"""Routine scores by week, with no control slides."""

import csv
from datetime import date, timedelta

import numpy as np
import pytest
from scipy.special import expit, logit

from benchmarks.control_routine import MOST_FALSE_ALARMS, MOST_SLIDES, caught, false_alarms
from tests.pipeline.sites import command, write_table
from tests.qc.visits import record_of
from validator.acceptance.control_routine import _fitted


def routine(tmp_path, shifts, weeks=36, study=""):
    """`shifts` gives each scanner's change of logits from the 29th week on."""
    rng, rows = np.random.default_rng(1), []
    for week, slide in np.ndindex(weeks, 40):
        for name, shift in shifts.items():
            score = expit(rng.normal(0, 1.5) + shift * (week >= 28))
            rows.append(
                (
                    f"R{len(rows)}",
                    name,
                    date.today() - timedelta(weeks=weeks - week),
                    f"{score:.4f}",
                    f"P{name}{week}-{slide // 2}",
                )
            )
    write_table(tmp_path / "data/routine.csv", "slide_id,scanner,date,score,patient_id", rows)
    (tmp_path / "data/study.yaml").write_text(study)
    return tmp_path / "data"


def signals(record):
    return {name: {one.against for one in own.signals} for name, own in record.routine.scanners.items()}


@pytest.mark.parametrize(
    ("weeks", "shift", "status", "code"), [(36, 0, "steady", 0), (36, 2, "drifted", 4), (9, 0, "too_few", 4)]
)
def test_the_json_and_the_exit_code(tmp_path, weeks, shift, status, code):
    outcome = command("qc", "--data", routine(tmp_path, {"A": shift}, weeks), "--json", out=tmp_path / "out")
    assert (outcome.json["routine"]["A"]["status"], outcome.code) == (status, code)


@pytest.mark.parametrize("shifts", [{"A": 0, "B": 1.5, "C": 0}, {"A": 0, "B": -1.5}])
def test_one_scanner_s_drift_is_not_blamed_on_its_peers(tmp_path, shifts):
    found = signals(record_of(routine(tmp_path, shifts)))
    assert ("peers" in found.pop("B"), any(found.values())) == (True, False)


def test_a_change_on_all_and_separate_patients_leave_only_the_own_past(tmp_path):
    assert signals(record_of(routine(tmp_path, {"A": 2, "B": 2}))) == {"A": {"own_past"}, "B": {"own_past"}}
    separate = routine(tmp_path, {"A": 2, "B": 0}, study="separate_patients: true")
    assert signals(record_of(separate)) == {"A": {"own_past"}, "B": set()}


def test_a_patient_counts_once_in_a_week(tmp_path):
    chart = record_of(routine(tmp_path, {"A": 0}, 3)).routine.charts[0]
    assert chart.scanners["A"].patients == (20, 20, 20)
    assert np.mean(chart.scanners["A"].means) == pytest.approx(0.5)


def test_the_variance_between_weeks_of_equal_size_is_what_sampling_leaves():
    values = np.array([1.0, 2, 4, 7])
    assert _fitted(values, np.full(4, 2.0)) == pytest.approx((3.5, values.var(ddof=1) - 2, values.var(ddof=1) / 4))


def test_the_published_rates_on_real_scores(shared):
    with (shared / "data/real-scores/breast.csv").open() as file:
        logits = logit([float(row["score"]) for row in csv.DictReader(file) if row["task"] == "er"])
    assert false_alarms(logits, 10, varied=False) <= MOST_FALSE_ALARMS
    assert caught(logits, 1, 5, varied=False)[0] <= MOST_SLIDES
