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

STEADY = "." * 10


def shifted(by=1, visits=13, since=12, seed=0):
    logits = steady(visits, seed)
    logits[since:] += by
    return logits


def chart_of(record):
    return next(iter(record.scanners["AT2"].periods[0].charts.values()))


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
    assert statuses(record) == STEADY + "..X"
    typed = [(name, scanner, f"{when:%d/%m/%Y} 09:{at % 60:02}", p) for at, (name, scanner, when, p) in enumerate(rows)]
    again = judge(typed[::-1])
    assert (statuses(again), chart_of(again)) == (statuses(record), chart_of(record))


def test_with_no_validation_the_profile_sets_the_allowance(judge):
    rows = rows_of(shifted(0.3, 7, 6))
    assert statuses(judge(rows))[6] == "."
    assert judge(rows, profile="qc: {allowance: {score: 0.25}}").scanners["AT2"].visits[-1].rules == ("allowance",)


def test_rows_with_their_own_times_fall_into_the_day_s_visits(judge):
    logits = shifted(visits=3, since=1)
    logits[2] = steady(seed=5)[0]
    rows = rows_of(logits[:1])
    for visit, hour in ((1, 8), (2, 14)):
        rows += [(f"H25-{at:04}", "AT2", f"{day(1)} {hour}:{10 + at}", expit(logits[visit, at])) for at in range(5)]
    record = judge(rows)
    assert (statuses(record), record.verdict) == (".X.", "in_control")
    assert record.scanners["AT2"].outcome == "alarm_open"
    del rows[5]  # The morning lacked its first control, and the afternoon's is not taken for it.
    assert [len(visit.missing) for visit in judge(rows).scanners["AT2"].periods[0].visits] == [0, 1, 0]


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
    assert statuses(record) == ".w" + "." * 9 + "?X"
    assert [len(visit.missing) for visit in record.scanners["AT2"].periods[0].visits[-3:]] == [0, 1, 1]


def test_rounded_scores_with_no_spread_neither_alarm_at_one_step_nor_hide_a_shift(judge):
    scores = np.tile([0.12, 0.31, 0.52, 0.71, 0.89], (13, 1))
    scores[11, 1] += 0.01
    scores[12] += 0.1
    assert statuses(judge(rows_of(scores, digits=2, shown=float))) == STEADY + "..X"


def test_saturated_controls_dilute_no_shift_and_alone_show_nothing(judge):
    logits = shifted(0.7)
    logits[:, :3] = 12
    record = judge(rows_of(logits, digits=3))
    assert statuses(record) == STEADY + "..X"
    assert "can hide a shift" in said(record)
    logits[:, 3:] = -12
    logits[12, 0] = -2
    assert statuses(judge(rows_of(logits, digits=3))) == "?" * 12 + "X"


def test_scores_copied_from_another_visit_are_missing(judge):
    logits = steady()
    logits[12] = logits[4]
    record = judge(rows_of(logits))
    assert statuses(record)[-1] == "?"
    assert f"a copy of those from AT2 on {day(4)}" in said(record)


def test_what_is_no_probability_is_charted_in_its_own_unit_and_needs_a_profile(judge):
    rows = rows_of(shifted(2), digits=1, shown=lambda value: 25 + 8 * value)
    record = judge(rows, profile="scores: {range: [0, 80]}")
    assert statuses(record) == STEADY + "..X"
    assert (chart_of(record).allowance, chart_of(record).values[0]) == (4, pytest.approx(25 + 8 * LOGITS, abs=3))
    with pytest.raises(InputError, match="outside the range"):
        judge(rows)


def test_a_quantity_with_no_limit_is_not_judged(tmp_path):
    tasks = "tasks: {ki67: {kind: quantity, cutoffs: [30]}}"
    criteria = "criteria: {deming_slope: {min: 0.9, max: 1.1, origin: test, rationale: test}}"
    data = write_scores(tmp_path, rows_of(steady(), shown=lambda value: 25 + 8 * value))
    record = record_of(data, write_profile(tmp_path, f"{tasks}\n{criteria}", "quantity"))
    assert (record.verdict, record.scanners["AT2"].visits[-1].rules) == ("incomplete", ("no_limit",))


def test_percentages_are_probabilities_where_the_profile_says_so(judge):
    record = judge(rows_of(shifted(), shown=lambda value: 100 * expit(value)), profile="scores: {range: [0, 100]}")
    assert chart_of(record).values[0] == pytest.approx(steady()[0], abs=1e-3)


def test_each_task_has_its_chart(tmp_path):
    rows = [(*row, "ER") for row in rows_of(steady(seed=3))][:-1] + [(*row, "PR") for row in rows_of(steady())]
    write_table(tmp_path / "data/scores.csv", "slide_id,scanner,date,score,task", rows)
    record = record_of(tmp_path / "data")
    assert (len(record.scanners["AT2"].periods[0].charts), statuses(record)[-1]) == (2, "?")


def test_bare_calls_alarm_when_one_changes(tmp_path):
    logits = np.tile(LOGITS, (4, 1))
    logits[3, 1] = 1
    rows = [(*row[:3], "positive" if float(row[3]) > 0.5 else "negative") for row in rows_of(logits)]
    write_table(tmp_path / "data/scores.csv", "slide_id,scanner,date,call", rows)
    record = record_of(tmp_path / "data")
    assert (statuses(record), record.scanners["AT2"].visits[-1].rules) == ("...X", ("call_changed",))


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (("H25-0001", "AT2", f"{day(12)} 16:00", 0.3), "one has no time"),
        (("H25-0001", "AT2", day(12), 0.3), "give each its time"),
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


def test_a_declared_baseline_is_shown_and_moves_no_target(judge):
    rows = rows_of(shifted(visits=15, since=11))
    record = judge(rows, f"events: [{{date: {day(13):%d %B %Y}, kind: Baseline, reason: H25-0001 validated again}}]")
    assert statuses(record) == STEADY + ".XXXX"
    assert [event.kind for event in record.scanners["AT2"].events] == ["baseline"]
    assert "H25" not in record.model_dump_json()


def test_a_replacement_takes_no_target_from_a_visit_that_is_out_of_control(judge):
    logits = steady(6)
    logits[2:4] += 2
    rows = [("H26-0009" if row[0] == "H25-0000" and row[2] >= day(2) else row[0], *row[1:]) for row in rows_of(logits)]
    event = "{{date: {}, kind: replacement, control: H25-000{}, by: H26-000{}, reason: Cracked}}"
    record = judge(rows, f"events: [{event.format(day(2), 0, 9)}]")
    (examined,) = Watched.of(record, "AT2").periods
    assert statuses(record) == "..XX.."
    assert next(iter(examined.watches.values())).targets[-1] == pytest.approx(logits[4, 0], abs=1e-3)

    all_new = [(row[0].replace("H25", "H26") if row[2] >= day(2) else row[0], *row[1:]) for row in rows_of(logits[:4])]
    events = ", ".join(event.format(day(2), at, at) for at in range(5))
    assert statuses(judge(all_new, f"events: [{events}]")) == "..??"


@pytest.mark.parametrize("successor", ["H25-0000", "H26-0009"])
def test_a_replaced_control_gets_its_own_target_while_the_others_watch(judge, successor):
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
        return shared_change([Watched.of(record, name) for name in record.scanners])

    assert "fading glass" in remark(shifted(visits=22, since=20, seed=1))
    for other in (
        steady(22, 1),
        shifted(-1, 22, 20, seed=1),
    ):
        assert remark(other) is None


def test_an_alarm_that_was_taken_out_of_the_data_is_told(judge):
    before = judge(rows_of(shifted(since=11)))
    gone, cleared = changes_since(before, "AT2", judge(rows_of(steady()[:12])).scanners["AT2"].visits)
    assert (str(day(12)) in gone, str(day(11)) in cleared) == (True, True)


@pytest.mark.parametrize("visit", [1, 5])
@pytest.mark.parametrize("step", [1.5, (4, 0, 0, 0, 0)], ids=["all", "one"])
def test_a_lasting_change_is_caught_from_its_first_visit(tmp_path, visit, step):
    logits = steady()
    logits[visit:] += step
    assert statuses(record_of(write_scores(tmp_path, rows_of(logits)))) == "." * visit + "X" * (13 - visit)


@pytest.mark.parametrize("code", ["-1", "999", "1e400"])
def test_codes_for_no_result_do_not_turn_probabilities_into_a_quantity(tmp_path, code):
    rows = [(*row[:3], code) if at % 9 == 0 else row for at, row in enumerate(rows_of(steady()))]
    with pytest.raises(InputError, match=f"{code}.* is (outside the range|not a number)"):
        record_of(write_scores(tmp_path, rows))


def test_a_folder_that_is_passed_over_is_told(tmp_path):
    data = write_scores(tmp_path, rows_of(steady()), "input: scores")
    (data / "controls").mkdir()
    assert "controls: It is not read" in command("qc", "--data", data, out=tmp_path / "out").stderr
