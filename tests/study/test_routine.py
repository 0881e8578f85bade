"""routine.csv and selection.csv."""

import numpy as np
import pytest
from scipy.special import expit

from tests.study.folders import load, own_profile, problems, profile, slides, write
from validator.errors import InputError
from validator.study import read_table
from validator.study.load import read_study
from validator.study.routine import read_routine, refuse_other_model
from validator.study.selection import read_selection

_RNG = np.random.default_rng(0)
LOGITS, NOISE = _RNG.normal(0, 2, 60), _RNG.standard_normal(60)


def site(root, past=LOGITS, config="reference: A", scale=1):
    rows = [f"s{at},{name},{scale * score}" for name in "AB" for at, score in enumerate(expit(LOGITS))]
    routine = [f"s{at},{scale * score:.4f}" for at, score in enumerate(expit(past))]
    tables = {"scores.csv": ["slide_id,scanner,score", *rows], "routine.csv": ["slide_id,score", *routine]}
    return write(root, {name: "\n".join(lines) for name, lines in tables.items()} | {"study.yaml": config})


def test_a_patient_counts_once_by_a_slide_that_the_scores_do_not_choose(tmp_path):
    rows = ["c;p;ER;0,9", "b;p;ER;0,2", "a;p;ER;0,6", "b;p;PR;0,3", "c;p;PR;0,1", "d;;ER;0,4"]
    write(tmp_path, {"routine.csv": "\n".join(["Past scores", "Slide ID;Patient ID;Task;Score", *rows])})
    routine = read_routine(read_table(tmp_path / "routine.csv", ["slide_id"]), profile("scores-only"))
    assert (routine["er"].slide_ids, routine["er"].patients, routine["pr"].slide_ids) == (
        ("b", "d"),
        ("p", "d"),
        ("b",),
    )
    assert routine["er"].outputs == pytest.approx(np.array([[0.8, 0.2], [0.6, 0.4]]))


def test_a_rescan_is_the_same_model(tmp_path):
    assert len(load(site(tmp_path, LOGITS + 0.4 * NOISE), "scores-only").routine["score"].slide_ids) == 60


@pytest.mark.parametrize(
    "past",
    [-LOGITS, LOGITS + 0.6, 1.6 * LOGITS, LOGITS + NOISE, np.where(np.arange(60) == np.argmax(LOGITS), -1, LOGITS)],
    ids=["classes swapped", "shifted", "another scale", "another model", "one slide"],
)
def test_past_scores_of_another_model_are_refused(tmp_path, past):
    (found,) = problems(site(tmp_path, past), chosen="scores-only")
    assert "more than a rescan explains" in found


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"study.yaml": ""}, "no reference"),
        ({"routine.csv": "slide_id,call\nx,positive"}, "calls but no scores"),
        ({"routine.csv": "slide_id,scanner,score\nx,C,0.1\nx,B,0.2"}, "Keep only the reference"),
        ({"routine.csv": "slide_id,scanner,score\nx,B,0.2"}, "are from B"),
        ({"routine.csv": "slide_id,score\nx,45"}, "outside the range"),
        ({"routine.csv": "slide_id,score"}, "no scores"),
    ],
)
def test_a_file_that_cannot_stand_for_the_patients_is_refused(tmp_path, files, words):
    assert words in problems(write(site(tmp_path), files), chosen="scores-only")[0]


def test_fractions_are_not_taken_for_percentages(tmp_path):
    percent = own_profile(tmp_path, "scores: {range: [0, 100]}")
    assert load(site(tmp_path, scale=100), percent).routine["score"].outputs.max() > 0.9
    assert all("no score" in found and "above 1" in found for found in problems(site(tmp_path), chosen=percent))
    assert len(problems(tmp_path, chosen=percent)) == 2


def test_only_one_frozen_model_has_past_scores(tmp_path):
    study = load(slides(tmp_path, files={"routine.csv": "slide_id,score\nx,0.2", "study.yaml": "reference: A"}))
    refuse_other_model(study, {"er": True})
    for heads, words in (({}, "train its own heads"), ({"er": False}, "one by one")):
        with pytest.raises(InputError, match=words):
            refuse_other_model(study, heads)


def test_a_selection_is_in_its_order_or_else_as_listed(tmp_path):
    path = tmp_path / "selection.csv"
    path.write_text("slide_id,patient_id,role,order,replaces\nb,q,Spare,3,near\nc,r,case,10,far\na,p,case,2,near\n")
    assert [(key, one.spare, one.stratum) for key, one in read_selection(path).items()] == [
        ("a", False, "near"),
        ("b", True, "near"),
        ("c", False, "far"),
    ]
    path.write_text("Slide ID\n007\n003\n")
    assert list(read_selection(path)) == ["007", "003"]
    for rows, words in (("a,case\na,spare", "twice"), ("a,reserve", "not a role"), ("a,spare", "no case")):
        path.write_text(f"slide_id,role\n{rows}")
        with pytest.raises(InputError, match=words):
            read_selection(path)


@pytest.mark.parametrize("table", ["routine.csv", "selection.csv"])
def test_patients_that_only_the_archive_names_are_the_study_s(tmp_path, table):
    rows = [f"s{at},p{at // 2},{score:.4f}" for at, score in enumerate(expit(LOGITS))]
    write(site(tmp_path), {table: "\n".join(["slide_id,patient_id,score", *rows])})
    assert load(tmp_path, "scores-only").patients == {f"s{at}": f"p{at // 2}" for at in range(60)}


@pytest.mark.parametrize(("call", "severity"), [("", "warning"), ("positive", "error")])
def test_past_slides_without_a_score_are_never_dropped_in_silence(tmp_path, call, severity):
    rows = [f"s{at},{score:.4f}," if at > 9 else f"s{at},,{call}" for at, score in enumerate(expit(LOGITS))]
    write(site(tmp_path), {"routine.csv": "\n".join(["slide_id,score,call", *rows])})
    (found,) = read_study(tmp_path, profile("scores-only"))[1]
    assert (found.severity, "10 slides with no score" in found.reason) == (severity, True)


@pytest.mark.parametrize(("scanner", "refused"), [("a", False), ("b", True), ("P1000", True)])
def test_past_scores_must_be_the_reference_s(tmp_path, scanner, refused):
    rows = [f"s{at},{scanner},{score:.4f}" for at, score in enumerate(expit(LOGITS))]
    write(site(tmp_path), {"routine.csv": "\n".join(["slide_id,scanner,score", *rows])})
    causes = [one.reason for one in read_study(tmp_path, profile("scores-only"))[1]]
    assert causes == [f"Its scores are from {scanner}, and the reference is A."] * refused


def test_a_candidate_that_is_spelled_nearly_as_the_reference_is_still_not_it(tmp_path):
    scores = (site(tmp_path) / "scores.csv").read_text().replace(",B,", ",A-,")
    write(tmp_path, {"scores.csv": scores, "routine.csv": "slide_id,scanner,score\nr1,A-,0.5"})
    causes = [one.reason for one in read_study(tmp_path, profile("scores-only"))[1]]
    assert causes == ["Its scores are from A-, and the reference is A."]
