"""Studies that must never pass, each with the reason that the report gives."""

from dataclasses import replace

import numpy as np
import pytest

from tests.acceptance.studies import (
    PAIR,
    judged,
    positive_scores,
    profile,
    row,
    study,
    unmet,
    with_scores,
    with_task,
    without,
)
from validator.measurement import UNLABELLED
from validator.planning import HEADS, Confidence, Effect
from validator.results.verdict import Flag


def test_the_study_that_the_others_spoil_passes():
    assert judged(study()).verdict == "pass"
    assert judged(study(tasks={}), profile("embedding-only"), "none").verdict == "pass"
    assert judged(study(width=0), profile("scores-only"), "scores").verdict == "pass"


@pytest.mark.parametrize("collapse", [lambda rows: 1 + 1e-3 * rows, np.ones_like, np.zeros_like])
@pytest.mark.parametrize("name", ["breast-er", "embedding-only"])
def test_a_collapsed_encoder(collapse, name):
    good = study()
    found = judged(replace(good, embeddings={s: collapse(rows) for s, rows in good.embeddings.items()}), profile(name))
    assert found.verdict == "inconclusive"
    assert list(unmet(found)) == ["encoder_not_collapsed"]
    assert row(found, "mantel").reason.startswith("The encoder")
    assert "collapsed" in row(found, "mantel").reason


def test_an_encoder_whose_spread_is_near_its_numerical_floor():
    assert list(unmet(judged(study(), numerical_floor=0.01))) == ["encoder_not_collapsed"]


def test_an_encoder_that_collapses_on_the_candidate_fails():
    good = study()
    assert judged(replace(good, embeddings=good.embeddings | {"candidate": np.ones((100, 32))})).verdict == "fail"


def test_a_head_that_gives_everyone_about_the_same_score():
    good = study()
    found = judged(with_scores(good, *(0.5 + (p - 0.5) / 100 for p in positive_scores(good))))
    assert found.verdict == "inconclusive"
    assert list(unmet(found)) == ["head_spread"]
    assert "nearly the same score" in row(found, "agreement").reason


def test_copied_scores_of_a_very_confident_head():
    good = study(head=Confidence(13, 1), width=0)
    first, _ = positive_scores(good)
    assert judged(good, profile("scores-only"), "scores").verdict == "pass"
    assert list(unmet(judged(with_scores(good, first, first), profile("scores-only"), "scores"))) == ["not_copies"]


def test_a_head_with_no_signal_neither_passes_nor_fails_a_scanner():
    found = judged(study(Effect(shift=2), head=Confidence(0, 2)))
    assert found.verdict == "inconclusive"
    assert "not shown to carry signal" in unmet(found)["head_auc"]


@pytest.mark.parametrize("scale", [1 / 3, 1, 4])
@pytest.mark.parametrize("noise", [0, 0.3])
def test_a_shift_of_one_unit_fails_though_auc_stays(scale, noise):
    found = judged(study(Effect(shift=scale, noise=scale * noise), head=Confidence(1.2 * scale, scale)))
    assert found.verdict == row(found, "threshold_bias").outcome == "fail"
    assert abs(row(found, "auc_difference").estimate) <= noise / 10


def test_a_constant_offset_in_feature_space():
    found = judged(study(Effect(offset=1), tasks={}), profile("embedding-only"))
    assert found.verdict == row(found, "distance_ratio").outcome == "fail"
    assert row(found, "mantel").outcome == "pass"


@pytest.mark.parametrize("shift", [1, -1])
def test_a_shift_confined_to_the_minority_class_where_logit_bias_is_required(shift):
    shifted = study(Effect(minority_shift=4 * shift), patients=300, prevalence=0.85, head=HEADS["confident"])
    found = judged(shifted, profile(logit_bias={"min": -0.5, "max": 0.5}))
    assert found.verdict == row(found, "logit_bias").outcome == "fail"
    assert row(found, "logit_bias").detail == "below the threshold"


@pytest.mark.parametrize("copied", [100, 1])
def test_copied_files(copied):
    first = tuple(f"a{case}" for case in range(100))
    second = first[:copied] + tuple(f"b{case}" for case in range(copied, 100))
    found = judged(replace(study(), digests=dict(zip(PAIR, (first, second), strict=True))))
    assert found.verdict == "inconclusive"
    assert f"files of {copied} of 100 cases are copies" in unmet(found)["not_copies"]


@pytest.mark.parametrize(("copied", "scale"), [(100, 1), (100, 3.7), (2, 0.1)])
def test_copied_features(copied, scale):
    good = study()
    good.embeddings["candidate"][:copied] = (scale * good.embeddings["reference"][:copied]).astype(np.float32)
    found = judged(good)
    assert found.verdict == "inconclusive"
    assert f"features of {copied} of 100 cases are copies" in unmet(found)["not_copies"]


@pytest.mark.parametrize(("copied", "digits"), [(100, 15), (100, 4), (100, 2), (3, 15), (10, 6), (40, 4)])
def test_copied_scores(copied, digits):
    good = study(width=0)
    first, second = (p.round(digits) for p in positive_scores(good))
    second[:copied] = first[:copied]
    found = judged(with_scores(good, first, second), profile("scores-only"), "scores")
    assert found.verdict == "inconclusive"
    assert "The scores of" in unmet(found)["not_copies"]


@pytest.mark.parametrize(
    ("repeats", "verdicts"),
    [
        ({}, ["inconclusive", "inconclusive"]),
        ({"b": "reference"}, ["inconclusive", "repeat"]),
        ({"b": "a"}, ["pass", "repeat"]),
    ],
)
def test_a_candidate_copied_from_a_third_scanner(repeats, verdicts):
    three = replace(study(scanners=dict.fromkeys("ab", Effect()), tasks={}), repeats=repeats)
    three.embeddings["b"] = three.embeddings["a"]
    found = judged(three, profile("embedding-only"))
    assert [found.scanners[name].verdict for name in "ab"] == verdicts


def test_too_few_cases():
    found = judged(study(patients=59, max_slides=3, head=HEADS["confident"]))
    assert found.verdict == "inconclusive"
    assert unmet(found) == {
        "min_cases": "Too few cases: 59 patients have a scan on both scanners, and the profile asks for 60."
    }


def test_too_few_of_one_class():
    found = judged(study(prevalence=0.81, head=HEADS["confident"]))
    assert found.verdict == "inconclusive"
    assert '19 patients are labelled "negative"' in unmet(found)["min_per_class"]


@pytest.mark.parametrize("scanner", PAIR)
def test_too_many_exclusions(scanner):
    allowed = judged(without(study(), scanner, range(5)))  # but those that the candidate lost count as reversed
    expected = ("pass", set()) if scanner == "reference" else ("inconclusive", {"every_case"})
    assert (allowed.verdict, set(unmet(allowed))) == expected
    found = judged(without(study(), scanner, range(6)))
    assert found.verdict == "inconclusive"
    assert "6 of 100 cases (6.0%) are excluded" in unmet(found)["max_excluded"]


def test_scores_that_one_task_lacks_are_exclusions():
    good = study()
    good.tasks["er"].probabilities["candidate"][:, :6] = np.nan
    assert list(unmet(judged(good))) == ["max_excluded", "every_case"]


@pytest.mark.parametrize("source", ["frozen", "none"])
def test_no_labels_under_a_profile_that_needs_them(source):
    unlabelled = with_task(study(), labels=np.full(100, UNLABELLED))
    if source == "none":
        unlabelled = with_scores(unlabelled, *np.full((2, 100), np.nan))
    found = judged(unlabelled, source=source)
    assert found.verdict == "inconclusive"
    assert unmet(found) == {"labels": "No case has a label for ER, and the profile needs labels."}


def test_a_task_or_a_required_metric_that_was_not_measured():
    assert judged(study(), profile("breast-panel")).verdict == "inconclusive"
    assert judged(study(tasks={}), profile("scores-only")).verdict == "inconclusive"
    found = judged(study(width=0), source="scores")
    assert found.verdict == "inconclusive"
    assert row(found, "mantel").reason == "It was not measured: it needs embeddings."


@pytest.mark.parametrize(
    ("scanners", "finding", "verdicts"),
    [
        (("reference", "a"), None, ["inconclusive", "pass"]),
        (("reference", "a"), " ", ["inconclusive", "pass"]),
        (("reference", "a"), "Reviewed.", ["pass", "pass"]),
        (("b",), None, ["pass", "inconclusive"]),
        (("reference",), None, ["inconclusive", "inconclusive"]),
        (("a", "again"), None, ["pass", "pass"]),
    ],
)
def test_a_suspected_swap_without_a_finding(scanners, finding, verdicts):
    three = replace(study(scanners=dict.fromkeys(("a", "b", "again"), Effect()), tasks={}), repeats={"again": "a"})
    flag = Flag(kind="swap", scanners=scanners, cases=("1", "2"), description="", finding=finding)
    found = judged(three, profile("embedding-only"), flags=(flag,))
    assert [found.scanners[name].verdict for name in "ab"] == verdicts
