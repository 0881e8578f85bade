import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.acceptance.studies import PAIR, evidence, judged, positive_scores, profile, row, study, unmet, with_scores
from validator.acceptance import concerns, fail_level, judge
from validator.acceptance.criteria import judge_criterion
from validator.errors import InputError
from validator.measurement import UNLABELLED
from validator.planning import HEADS, Effect
from validator.profile import Cohort, Criterion
from validator.results.verdict import Evidence, Measurement

BAD = Effect(shift=1.5)
RANK = {"fail": 0, "inconclusive": 1, "pass": 2}


def one(estimate, margin, **limits):
    measurement = Measurement(
        metric="agreement",
        scanners=PAIR,
        estimate=estimate,
        lower=estimate - margin,
        upper=estimate + margin,
        n=60,
        fail_bounds=(estimate - 1.5 * margin, estimate + 1.5 * margin),
    )
    return judge_criterion(measurement, Criterion(**limits, origin="laboratory", rationale="A test."))


@pytest.mark.parametrize(
    ("estimate", "limits", "outcome"),
    [
        (0.75, {"min": 0.625}, "pass"),
        (0.75, {"min": 0.63}, "inconclusive"),
        (0.75, {"min": 0.9}, "inconclusive"),  # outside the plain bound, within the one that shares the error rate
        (0.75, {"min": 0.94}, "fail"),
        (0.75, {"max": 0.875}, "pass"),
        (0.75, {"max": 0.56}, "fail"),
        (0.75, {"min": 0.5, "max": 0.8}, "inconclusive"),
        (0.75, {"min": 0.5, "observed_min": 0.76}, "inconclusive"),
        (0.7 + 0.1, {"min": 0.5, "observed_min": 0.8}, "pass"),
    ],
)
def test_a_criterion_is_decided_on_its_bounds(estimate, limits, outcome):
    found = one(estimate, 0.125, **limits)
    assert found.outcome == outcome
    assert (found.reason is not None) == (outcome == "inconclusive")


def test_cases_needed():
    assert one(0.9, 0.1, min=0.85).cases_needed == 550  # 60 × (1.51 × 0.1 / 0.05)²
    assert one(0.8, 0.1, min=0.9).cases_needed == 310  # to show the failure: 60 × (1.51 × 0.15 / 0.1)²
    assert one(0.85, 0.1, min=0.85).cases_needed is None
    assert one(0.88, 0.01, min=0.85, observed_min=0.9).cases_needed is None


def test_the_fail_level_is_divided_among_required_criteria_over_all_tasks():
    assert fail_level(profile(), 1) == pytest.approx(1 - 0.05 / 11)
    assert fail_level(profile("breast-panel"), 5) == pytest.approx(1 - 0.05 / (9 * 5 + 2))
    assert fail_level(profile("embedding-only"), 0) == pytest.approx(1 - 0.05 / 3)


def test_each_candidate_has_its_verdict_and_a_rescan_has_none():
    observations = study(scanners={"good": Effect(), "bad": BAD, "again": BAD})
    found = judged(replace(observations, repeats={"again": "reference"}))
    verdicts = {name: result.verdict for name, result in found.scanners.items()}
    assert verdicts == {"reference": "reference", "again": "repeat", "bad": "fail", "good": "pass"}
    assert found.verdict == "fail"
    assert not any("again" in result.scanners for result in found.criteria)


def test_a_study_of_a_scanner_and_its_rescan_judges_nothing():
    assert judged(replace(study(), repeats={"candidate": "reference"})).verdict == "inconclusive"


def test_with_no_reference_every_pair_is_judged_in_both_directions():
    found = judged(replace(study(scanners={"a": Effect(), "b": BAD}), reference=None))
    assert {v.scanners: v.verdict for v in found.verdicts if v.task is None} == {
        ("a", "b"): "fail",
        ("a", "reference"): "pass",
        ("b", "reference"): "fail",
    }
    assert {result.verdict for result in found.scanners.values()} == {None}
    rows = [result for result in found.criteria if concerns(result.scanners, ("a", "b"))]
    assert [r.scanners for r in rows if r.metric == "positive_agreement"] == [("a", "b"), ("b", "a")]
    assert [r.scanners for r in rows if r.metric in {"mantel", "agreement"}] == [("a", "b")] * 2
    assert row(found, "mantel").fail_level == pytest.approx(1 - 0.05 / 22)


@pytest.mark.parametrize("constant", [0, 1])
def test_with_no_reference_a_scanner_that_gives_one_score_fails_whatever_its_name(constant):
    scores = positive_scores(study())
    scores[constant][:] = 0.7
    found = judged(replace(with_scores(study(), *scores), reference=None))
    assert found.verdict == row(found, "agreement").outcome == "fail"


def test_a_task_has_its_own_verdict_which_includes_the_geometry():
    panel = profile("breast-panel")
    good = study(patients=200, tasks=panel.tasks)
    shifted = study(BAD, patients=200, tasks=panel.tasks).tasks["grade"]
    found = judged(replace(good, tasks=good.tasks | {"grade": shifted}), panel)
    assert {v.task for v in found.verdicts if v.verdict != "pass"} == {None, "grade"}
    found = judged(study(Effect(embedding_noise=1), patients=200, tasks=panel.tasks), panel)
    assert {v.verdict for v in found.verdicts} == {"fail"}


def test_advisory_criteria_decide_nothing():
    found = judged(study(Effect(tissue_ratio=0.5), slides=True))
    assert (found.verdict, row(found, "tissue_ratio").outcome) == ("pass", "fail")
    geometry = profile("embedding-only", agreement={"min": 0.9, "level": "advisory"})
    assert judged(study(tasks={}), geometry).verdict == "pass"


def test_without_slides_tissue_is_left_out_unless_it_is_required():
    assert "tissue_ratio" not in {result.metric for result in judged(study()).criteria}
    assert judged(study(), profile(tissue_ratio={"min": 0.9})).verdict == "inconclusive"


def test_criteria_on_one_scanner_and_on_all():
    observations = study(scanners={"good": Effect(), "noisy": Effect(noise=8)})
    found = judged(observations, profile("embedding-only", auc={"min": 0.9}))
    assert [(r.scanners, r.outcome) for r in found.criteria if r.metric == "auc"] == [
        (("good",), "pass"),
        (("noisy",), "fail"),
    ]
    assert found.scanners["good"].verdict == "pass"
    found = judged(observations, profile("embedding-only", fleiss_kappa={"min": 0.8}))
    assert [r.scanners for r in found.criteria if r.metric == "fleiss_kappa"] == [("reference", "good", "noisy")]
    assert {found.scanners[name].verdict for name in ("good", "noisy")} == {"fail"}


def test_a_closed_product_needs_no_labels_and_its_calls_are_the_classes():
    good = study(width=0)
    first, second = positive_scores(good)
    unlabelled = {"labels": np.full(100, UNLABELLED)}
    assert judged(with_scores(good, first, second, **unlabelled), profile("scores-only"), "scores").verdict == "pass"
    found = judged(with_scores(good, first, second, threshold=0.99), profile("scores-only"), "scores")
    assert 'called "positive" on reference' in unmet(found)["min_per_class"]


def test_calls_alone_are_judged_on_agreement():
    good = study(width=0, head=HEADS["confident"])
    calls = with_scores(good, *[positive_scores(good)[0].round()] * 2, calls_only=True)
    assert judged(calls, profile("calls-only"), "scores").verdict == "pass"
    found = judged(calls, profile("scores-only"), "scores")
    assert (found.verdict, row(found, "agreement").outcome) == ("inconclusive", "pass")
    assert "calls-only" in row(found, "score_bias").reason


@pytest.mark.parametrize("digits", [1, 2, 3])
@pytest.mark.parametrize("head", ["typical", "confident"])
@pytest.mark.parametrize("shift", [0, 1])
def test_rounded_scores_are_judged_like_exact_ones(digits, head, shift):
    exact = study(Effect(noise=0.2, shift=shift * HEADS[head].separation), width=0, patients=200, head=HEADS[head])
    rounded = with_scores(exact, *(p.round(digits) for p in positive_scores(exact)))
    assert judged(rounded, profile("scores-only"), "scores").verdict == ("fail" if shift else "pass")


EVIDENCE = [evidence(study(Effect(shift=shift, noise=0.5), patients=70)) for shift in (0, 0.3, 0.7)]


@given(st.sampled_from(EVIDENCE), st.sampled_from(list(profile().criteria)), st.floats(0, 0.04), st.integers(0, 20))
def test_a_stricter_limit_never_improves_a_verdict(measured, metric, step, more_cases):
    loose = profile()
    moved = {"min": step, "observed_min": step, "max": -step, "observed_max": -step}
    limits = {key: limit + moved[key] for key in moved if (limit := getattr(loose.criteria[metric], key)) is not None}
    strict = profile(**{metric: limits}).model_copy(update={"cohort": Cohort(min_cases=60 + more_cases)})
    before, after = judge(measured, loose), judge(measured, strict)
    assert RANK[after.verdict] <= RANK[before.verdict]
    outcomes = {result.metric: RANK[result.outcome] for result in after.criteria}
    assert all(outcomes[result.metric] <= RANK[result.outcome] for result in before.criteria)


def test_the_verdict_follows_from_the_stored_evidence_alone():
    stored = Evidence.model_validate_json(EVIDENCE[1].model_dump_json())
    assert judge(stored, profile()) == judge(EVIDENCE[1], profile())
    with pytest.raises(InputError, match="version 4 of the rules"):
        judge(stored, profile(), rules=4)


def test_the_rules_import_no_numerical_library():
    code = "import sys, validator.acceptance; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
