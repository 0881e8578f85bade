import json

import pytest

from tests.preflight.studies import checked, features
from tests.study.folders import write
from validator.cli import invoke


def scores(root, count, positives, column="score", lost=0, per_patient=1, shift=0.001):
    rows = [f"slide_id,patient_id,scanner,{column}"]
    for at in range(count):
        score = (0.6 if at < positives else 0.1) + at / 997
        for scanner, value in (("A", score), ("B", score + shift))[: 1 if at < lost else 2]:
            rows.append(f"s{at},p{at // per_patient},{scanner},{value if column == 'score' else at < positives}")
    return write(root, {"scores.csv": "\n".join(rows), "study.yaml": "reference: A\nthreshold: 0.5\nscan_days: 5"})


@pytest.mark.parametrize(
    ("design", "said"),
    [
        ({"count": 59, "positives": 30}, "59 patients"),
        ({"count": 100, "positives": 50, "per_patient": 2}, "50 patients"),
        ({"count": 100, "positives": 85}, '15 patients are called "negative"'),
        ({"count": 100, "positives": 50, "lost": 6}, "6 of 100 cases (6.0%) are excluded"),
        ({"count": 100, "positives": 50, "column": "call"}, "calls-only"),
        ({"count": 100, "positives": 50, "shift": 0}, "copies"),
    ],
)
def test_what_rules_out_a_pass_is_said_beforehand(tmp_path, design, said):
    (obstacle,) = checked(scores(tmp_path, **design), "scores-only").summary.obstacles
    assert said in obstacle


def test_a_study_at_the_limits_can_pass(tmp_path):
    assert checked(scores(tmp_path, 60, 20), "scores-only").summary.pass_possible
    assert checked(scores(tmp_path, 100, 50, lost=5), "scores-only").summary.pass_possible
    assert checked(scores(tmp_path, 100, 50, "call"), "calls-only").summary.pass_possible
    assert "cannot be measured from scores" in checked(scores(tmp_path, 100, 50), "breast-er").summary.obstacles[0]


def run(capsys, root, *flags):
    code = invoke(["check", "--data", str(root), "--out", str(root / "out"), *flags])
    assert not (root / "out").exists()
    return code, capsys.readouterr()


def test_a_sound_study_exits_0_and_shows_its_counts(tmp_path, capsys):
    code, printed = run(capsys, scores(tmp_path, 100, 50, lost=1))
    assert code == 0
    assert "Cases: 100. Patients: 100. Usable on every scanner: 99." in printed.out
    assert printed.out.endswith("Nothing in the data rules out a pass.\n")
    assert "scores.csv, s0: There is no score" in printed.err


def test_json_lists_every_problem_at_once_and_exits_2(tmp_path, capsys):
    write(features(tmp_path, 3), {"features/B/s01.h5": "not HDF5", "labels.csv": "slide_id,er\ns00,2+\n"})
    (tmp_path / "features/A/s02.h5").write_bytes((tmp_path / "features/B/s02.h5").read_bytes())
    code, printed = run(capsys, tmp_path, "--profile", "breast-er", "--key", str(tmp_path / "no.key"), "--json")
    document = json.loads(printed.out)
    assert (code, document["can_run"], document["pass_possible"]) == (2, False, False)
    assert [(one["file"].removeprefix(str(tmp_path)), one["scanner"]) for one in document["problems"]] == [
        ("/no.key", None),
        ("/labels.csv, row 2", None),
        ("/features/B/s01.h5", "B"),
        ("/features/B/s02.h5", "B"),
    ]
    assert all(one["reason"] and one["fix"] for one in document["problems"] + document["warnings"])


@pytest.mark.parametrize("flags", [[], ["--profile", "breast-err"]])
def test_json_is_printed_even_when_nothing_can_be_read(tmp_path, capsys, flags):
    code, printed = run(capsys, tmp_path / "absent", *flags, "--json")
    assert (code, len(json.loads(printed.out)["problems"])) == (2, 1)
