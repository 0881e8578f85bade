"""A table of dated scores, as a laboratory would keep it and as one that wants a pass might."""

from datetime import date, timedelta

import numpy as np
import pytest
from scipy.special import expit

from tests.pipeline.sites import command, write_profile, write_table
from tests.qc.visits import LOGITS, day, record_of, rows_of, statuses, steady, write_scores
from validator.errors import InputError
from validator.register.controls import changes_since
from validator.report.control_findings import Watched, shared_change

BASELINE = "b" * 10


def shifted(by=1, visits=13, since=12, seed=0):
    logits = steady(visits, seed)
    logits[since:] += by
    return logits


def said(record):
    return " ".join(Watched.of(record, "AT2").latest)


@pytest.fixture
def judge(tmp_path):
    def judged(rows, study="", profile=None):
        path = write_profile(tmp_path, profile, "scores-only") if profile else ""
        return record_of(write_scores(tmp_path, rows, study), path)

    return judged


def test_visits_go_by_date_in_any_row_order_and_spelling(judge):
    rows = rows_of(shifted())
    record = judge(rows)
    assert statuses(record) == BASELINE + "..X"
    typed = [(name, scanner, f"{when:%d/%m/%Y} 09:{at % 60:02}", p) for at, (name, scanner, when, p) in enumerate(rows)]
    assert judge(typed[::-1]).scanners == record.scanners


def test_the_profile_sets_the_baseline_and_the_allowance(judge):
    record = judge(rows_of(shifted(0.25, 7, 6)), profile="qc: {baseline_visits: 5, allowance: {score: 0.15}}")
    assert statuses(record)[:5] + statuses(record)[6] == "bbbbbX"
    assert "allowance" in record.scanners["AT2"].visits[-1].rules


@pytest.mark.parametrize(
    ("profile", "message"), [("qc: {baseline_visits: 4}", "equal to 5"), ("qc: {allowance: {err: 1}}", '"err"')]
)
def test_settings_that_cannot_work_are_refused(judge, profile, message):
    with pytest.raises(InputError, match=message):
        judge(rows_of(steady()), profile=profile)


def test_a_missing_control_makes_its_visit_incomplete_unless_it_is_out_of_control(judge):
    logits = shifted()
    logits[[0, 11, 12], 2] = np.nan
    record = judge([*rows_of(logits), ("H25-0002", "AT2", day(11), "")])
    assert statuses(record) == "?" + "b" * 9 + ".?X"
    assert [len(visit.missing) for visit in record.scanners["AT2"].periods[0].visits[-3:]] == [0, 1, 1]


def test_a_control_that_missed_most_of_the_baseline_is_judged_once_it_has_five_scans(judge):
    logits = steady(16)
    logits[2:10, 0] = np.nan
    assert "Not yet judged" in said(judge(rows_of(logits[:12])))
    logits[15, 0] += 4
    assert statuses(judge(rows_of(logits)))[10:] == ".....X"


def test_rounded_scores_with_no_spread_neither_alarm_at_one_step_nor_hide_a_shift(judge):
    scores = np.tile([0.12, 0.31, 0.52, 0.71, 0.89], (13, 1))
    scores[11, 1] += 0.01
    scores[12] += 0.04
    assert statuses(judge(rows_of(scores, digits=2, shown=float))) == BASELINE + "..X"


def test_saturated_controls_dilute_no_shift_and_alone_show_nothing(judge):
    logits = shifted(0.7)
    logits[:, :3] = 12
    record = judge(rows_of(logits, digits=3))
    assert statuses(record) == BASELINE + "..X"
    assert "can hide a shift" in said(record)
    logits[:, 3:] = -12
    logits[12, 0] = 0
    assert statuses(judge(rows_of(logits, digits=3))) == BASELINE + "??X"


def test_scores_copied_from_another_visit_are_missing(judge):
    logits = steady()
    logits[12] = logits[4]
    record = judge(rows_of(logits))
    assert statuses(record)[-1] == "?"
    assert f"a copy of those from AT2 on {day(4)}" in said(record)


@pytest.mark.parametrize("profile", [None, "scores: {range: [0, 60]}"])
def test_what_is_no_probability_is_charted_in_its_own_unit(judge, profile):
    record = judge(rows_of(shifted(2), digits=1, shown=lambda value: 25 + 8 * value), profile=profile)
    assert statuses(record) == BASELINE + "..X"
    assert record.measures["score-1"].allowance is None
    assert record.scanners["AT2"].periods[0].readings["score-1"].values[0] == pytest.approx(25 + 8 * LOGITS, abs=3)


def test_percentages_are_probabilities_where_the_profile_says_so(judge):
    record = judge(rows_of(shifted(), shown=lambda value: 100 * expit(value)), profile="scores: {range: [0, 100]}")
    assert record.scanners["AT2"].periods[0].readings["score-1"].values[0] == pytest.approx(steady()[0], abs=1e-3)


def test_each_task_has_its_chart_and_its_scale(tmp_path):
    rows = [(*row, "ER") for row in rows_of(steady(seed=3))][:-1]
    rows += [(*row, "Ki-67") for row in rows_of(steady(), digits=0, shown=lambda value: 25 + 8 * value)]
    write_table(tmp_path / "data/scores.csv", "slide_id,scanner,date,score,task", rows)
    record = record_of(tmp_path / "data")
    assert sorted(measure.unit for measure in record.measures.values()) == ["", "logits"]
    assert statuses(record)[-1] == "?"


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (("H25-0001", "AT2", f"{day(12)} 16:00", 0.3), "one visit a day"),
        (("H25-0001", "AT2", date.today() + timedelta(days=30), 0.3), "in the future"),
        (("H25-0001", "AT2", "03/04/2025", 0.3), 'row 67: The date "03/04/2025" is ambiguous'),
        (("H25-0001", "AT2", "", 0.3), "row 67: The date is empty"),
        (("H25-0001", "at2", day(13), 0.3), "upper and lower case"),
        (("H25-0001", "AT2", day(13), 31), "row 67: The score 31 is outside"),
    ],
)
def test_bad_rows_are_refused(judge, row, message):
    with pytest.raises(InputError, match=message):
        judge([*rows_of(steady()), row])


def test_a_new_baseline_is_declared_and_the_old_series_stays(judge):
    rows = rows_of(shifted(visits=24, since=11))
    record = judge(rows, f"events: [{{date: {day(13):%d %B %Y}, kind: Baseline, reason: H25-0001 validated again}}]")
    assert statuses(record) == BASELINE + ".XX" + BASELINE + "."
    assert "H25" not in record.model_dump_json()
    with pytest.raises(InputError, match="reason"):
        judge(rows, f"events: [{{date: {day(13)}, kind: baseline}}]")


@pytest.mark.parametrize("successor", ["H25-0000", "H26-0009"])
def test_a_replaced_control_gets_its_own_baseline_while_the_others_watch(judge, successor):
    logits = steady(19)
    logits[11:, 0] += 3
    logits[13, 1:] += 1
    logits[13, 0] += 1
    logits[18, 0] += 3
    rows = [(successor if row[0] == "H25-0000" and row[2] >= day(11) else row[0], *row[1:]) for row in rows_of(logits)]
    study = f"events: [{{date: {day(11)}, kind: replacement, control: H25-0000, by: {successor}, reason: Cracked}}]"
    assert statuses(judge(rows, study))[10:] == "...X....X"
    assert statuses(judge(rows))[11] in "X?"
    assert statuses(judge([row for row in rows if row[0] != successor or row[2] != day(11)], study))[11] == "?"


def test_a_change_on_all_scanners_at_once_points_to_the_glass(judge):
    def remark(other):
        record = judge(rows_of(shifted(visits=22, since=20)) + rows_of(other, "GT450"))
        return shared_change([Watched.of(record, name) for name in record.scanners], 30)

    assert "fading glass" in remark(shifted(visits=22, since=20, seed=1))
    for other in (steady(22, 1), shifted(-1, 22, 20, seed=1), shifted(1, 22, 11, seed=1)):
        assert remark(other) is None


def test_an_alarm_that_was_taken_out_of_the_data_is_told(judge):
    before = judge(rows_of(shifted(since=11)))
    gone, cleared = changes_since(before, judge(rows_of(steady()[:12])), before.scanners)
    assert (str(day(12)) in gone, str(day(11)) in cleared) == (True, True)


@pytest.mark.parametrize("visit", [2, 3, 4, 5])
@pytest.mark.parametrize("step", [1.5, (4, 0, 0, 0, 0)], ids=["all", "one"])
def test_a_lasting_change_early_in_the_baseline_does_not_become_the_baseline(tmp_path, visit, step):
    logits = steady()
    logits[visit:] += step
    assert statuses(record_of(write_scores(tmp_path, rows_of(logits))))[10:] == "XXX"


@pytest.mark.parametrize("code", ["-1", "999", "1e400"])
def test_codes_for_no_result_do_not_turn_probabilities_into_a_quantity(tmp_path, code):
    rows = [(*row[:3], code) if at % 9 == 0 else row for at, row in enumerate(rows_of(steady()))]
    with pytest.raises(InputError, match=f"{code}.* is (outside the range|not a number)"):
        record_of(write_scores(tmp_path, rows))


@pytest.mark.parametrize(
    ("shown", "study", "said"),
    [(expit, "input: scores", "controls: It is not read"), (lambda value: 30 + value, "", "with no allowance")],
)
def test_a_folder_that_is_passed_over_and_a_guessed_scale_are_told(tmp_path, shown, study, said):
    data = write_scores(tmp_path, rows_of(steady(), shown=shown), study)
    if study:
        (data / "controls").mkdir()
    assert said in command("qc", "--data", data, out=tmp_path / "out").stderr
