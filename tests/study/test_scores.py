import random
from dataclasses import replace

import pytest

from tests.study.folders import load, lost, own_profile, problems, write
from validator.study import LEFT_OUT


def scored(root, columns, *rows, labels=None):
    write(root, {"labels.csv": labels} if labels else {})
    return write(root, {"scores.csv": "\n".join([f"slide_id,scanner,{columns}", *rows])})


def test_one_score_is_the_probability_of_the_positive_class(tmp_path):
    study = load(scored(tmp_path, "score,patient_id", "B26/1,A,0.25,P", "B26/1,B/2,1,P"), "scores-only")
    assert (study.kind, study.scanners, study.patients) == ("scores", ("A", "B/2"), {"B26/1": "P"})
    assert study.scores["score"].probabilities == {("A", "B26/1"): (0.75, 0.25), ("B/2", "B26/1"): (0, 1)}
    assert not study.scores["score"].calls_only


def test_tasks_come_from_the_table_and_labels_from_the_fitting_column(tmp_path):
    rows = ["1,A,ER,0.9,,,", "1,A,Grade,,0.33,0.33,0.33", "1,A,grade_1v3,,0.25,,0.75", "1,A,Ki-67 high,0.5,,,"]
    labels = "slide_id,er,grade,Ki-67 high\n1,pos,II,no"
    study = load(scored(tmp_path, "task,score,score_1,score_2,score_3", *rows, labels=labels), "scores-only")
    assert {name: task.title for name, task in study.tasks.items()} == {
        "er": "ER",
        "grade": "Grade",
        "grade_1v3": "Grade 1 against 3",
        "ki_67_high": "Ki-67 high",
    }
    assert study.scores["grade"].probabilities["A", "1"] == pytest.approx((1 / 3,) * 3)
    assert study.scores["grade_1v3"].probabilities["A", "1"] == (0.25, 0.75)
    assert study.labels == {"er": {"1": 1}, "grade": {"1": 1}, "grade_1v3": {"1": LEFT_OUT}, "ki_67_high": {"1": 0}}


def test_a_score_column_may_spell_its_class_as_a_label_may(tmp_path):
    study = load(scored(tmp_path, "score_1,score_0", "1,A,0.75,0.25"), "scores-only")
    assert study.scores["score"].probabilities["A", "1"] == (0.25, 0.75)
    study = load(scored(tmp_path, "task,score_G3,score_G2,score_G1", "1,A,grade,0.5,0.375,0.125"), "scores-only")
    assert study.scores["grade"].probabilities["A", "1"] == (0.125, 0.375, 0.5)
    assert "no score for" in problems(scored(tmp_path, "score_1,score_2", "1,A,0.75,0.25"), chosen="breast-er")[0]


def test_columns_called_slide_and_patient_give_way_to_the_ids(tmp_path):
    study = load(scored(tmp_path, "Slide,Patient,patient_id,score", "1,A,HE 2,Doe,P7,0.5"), "scores-only")
    assert study.patients == {"1": "P7"}


@pytest.mark.parametrize("patient", ["NA", "unknown", "1,96E+11"])
def test_slides_that_share_a_placeholder_for_a_patient_are_pointed_out(tmp_path, patient):
    root = scored(tmp_path, "patient_id,score", f'1,A,"{patient}",0.5', f'2,A,"{patient}",0.5')
    assert "so they count as one patient" in problems(root, "warning", "scores-only")[0]


def test_classes_come_from_the_score_columns(tmp_path):
    study = load(scored(tmp_path, "score_low,Score mid,score_high,call", "1,A,0.2,0.1,0.7,HIGH"), "scores-only")
    assert study.tasks["score"].classes == ("low", "mid", "high")
    assert study.scores["score"].probabilities["A", "1"] == pytest.approx((0.2, 0.1, 0.7))
    study = load(scored(tmp_path, "score_positive,score_negative", "1,A,0.75,0.25"), "scores-only")
    assert study.scores["score"].probabilities["A", "1"] == (0.25, 0.75)


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ("slide_id,er,grade,note\n1,pos,2,x\n2,neg,3,y", {"er": {"1": 1, "2": 0}}),
        ("slide_id,Tumour found\n1,1\n2,0", {"tumour_found": {"1": 1, "2": 0}}),
        ("slide_id,er,pr\n1,pos,pos\n2,neg,neg", {"score": {}}),
    ],
)
def test_scores_that_name_no_task_take_labels_only_from_a_single_fitting_column(tmp_path, labels, expected):
    study = load(scored(tmp_path, "score", "1,A,0.9", "2,A,0.1", labels=labels), "scores-only")
    assert study.labels == expected
    assert bool(study.warnings) == ("score" in expected)


def test_the_products_own_scale_and_threshold(tmp_path):
    own = own_profile(tmp_path, "scores: {range: [0, 100], threshold: 30}")
    study = load(scored(tmp_path, "score,call", "1,A,30,pos", "1,B,12.5%,neg"), own)
    assert study.tasks["score"].threshold == 0.3
    assert [p[1] for p in study.scores["score"].probabilities.values()] == [0.3, 0.125]


def test_a_call_stands_where_only_rounding_contradicts_it(tmp_path):
    study = load(scored(tmp_path, "score,call", "1,A,0.50,negative", "1,B,0.5,positive"), "scores-only")
    below, at = (p[1] for p in study.scores["score"].probabilities.values())
    assert 0.4999 < below < 0.5 == at
    study = load(scored(tmp_path, "score_1,score_2,score_3,call", "1,A,0.4,0.4,0.2,2"), "scores-only")
    first, second, _ = study.scores["score"].probabilities["A", "1"]
    assert first < second == pytest.approx(0.4)


@pytest.mark.parametrize(
    ("calls", "classes", "expected"),
    [
        (("+", "Negative"), ("negative", "positive"), [(0, 1), (1, 0)]),
        (("Malignant", "benign"), ("benign", "malignant"), [(0, 1), (1, 0)]),
        (("G3", "2"), ("1", "2", "3"), [(0, 0, 1), (0, 1, 0)]),
    ],
)
def test_calls_alone(tmp_path, calls, classes, expected):
    study = load(scored(tmp_path, "call", f"1,A,{calls[0]}", f"1,B,{calls[1]}"), "scores-only")
    assert study.tasks["score"].classes == classes
    assert study.scores["score"].calls_only
    assert list(study.scores["score"].probabilities.values()) == expected


def test_a_scanner_with_calls_alone_makes_the_task_one_of_calls(tmp_path):
    study = load(scored(tmp_path, "score,call", "1,A,0.8,", "1,B,,neg"), "scores-only")
    assert study.scores["score"].probabilities == {("A", "1"): (0, 1), ("B", "1"): (1, 0)}
    assert "only calls are compared" in study.warnings[0].reason


def test_a_scan_with_no_score_is_lost_and_a_blank_in_one_task_leaves_the_others(tmp_path):
    both = [f"{key},{scanner},{task},0.5" for key in "123" for scanner in "AB" for task in ("er", "pr")]
    rows = [row for row in both if not row.startswith(("2,B,pr", "3,A,pr", "3,B,pr"))]
    study = load(scored(tmp_path, "task,score", *rows, "4,A,er,NaN", "4,B,er,0.1"), "scores-only")
    assert lost(study) == (("4", "A", "There is no score of this case from this scanner.", False),)
    assert ("B", "2") in study.scores["er"].probabilities
    assert [one.reason for one in study.warnings] == [
        'B has no result in "pr" for 1 slide that another scanner has one for: "2".'
    ]
    assert ("B", "3") in study.scores["er"].probabilities


@pytest.mark.parametrize(
    ("columns", "rows", "said"),
    [
        ("score", ["1,A,0.5", "1,B,1.01"], "row 3: The score 1.01 is outside the range of 0 to 1"),
        ("score", ["1,A,-0.1"], "outside the range"),
        ("score", ["1,A,0.5", "1,A,0.6"], 'row 3: "1" on A has another result in row 2'),
        ("score,call", ["1,A,0.49,positive"], 'row 2: The call "positive" contradicts the score'),
        ("score,call", ["1,A,1,negative"], "contradicts the score"),
        ("call", ["1,A,positive", "1,B,postive"], 'row 3: "postive" is not a call'),
        ("score_a,score_b,score_c", ["1,A,0.9,0.9,0.9"], "add up to 270%"),
        ("score_a,score_b,score_c", ["1,A,0.2,0.3,0.5", "1,B,0.5,,0.5"], "a score for 2 of them"),
        ("score_a,score_b,score_c,call", ["1,A,0.2,0.3,0.5,a"], "contradicts the score"),
        ("task,score", ["1,A,grade,0.5"], '"score_1", "score_2", "score_3"'),
        ("task,score", ["1,A,er,0.5", "1,B,,0.5"], "row 3: The task is empty"),
        ("probability", ["1,A,0.5"], "no column score or call"),
        ("score", ["1,A,"], "It holds no score"),
        ("score", [f"1,{at},0.5" for at in range(33)], "more than 32 scanners"),
        ("score", [f"{at},A,0.5" for at in range(50_001)], "more than 50,000 cases"),
    ],
)
def test_scores_that_cannot_be_right_are_refused(tmp_path, columns, rows, said):
    (found,) = problems(scored(tmp_path, columns, *rows), chosen="scores-only")
    assert said in found


def test_a_profile_with_tasks_takes_just_those(tmp_path):
    study = load(scored(tmp_path, "task,score", "1,A,ER,0.5", "1,A,pr,0.5"), "breast-er")
    assert list(study.scores) == ["er"]
    assert '"pr" are not used' in study.warnings[0].reason
    assert 'no row for "her2"' in problems(tmp_path, chosen="breast-her2")[0]
    assert "which task" in problems(scored(tmp_path, "score", "1,A,0.5"), chosen="breast-panel")[0]


def test_the_order_of_rows_changes_nothing(tmp_path):
    rows = [f"{key},{scanner},{task},0.{key}" for key in range(9) for scanner in "AB" for task in ("er", "own")]
    first = load(scored(tmp_path, "task,score", *rows), "scores-only")
    random.Random(0).shuffle(rows)
    second = load(scored(tmp_path, "task,score", *rows), "scores-only")
    assert second.scanned == first.scanned
    assert repr(replace(second, scanned=first.scanned)) == repr(first)
