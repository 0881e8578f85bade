import json
from dataclasses import replace

import numpy as np
import pytest

from tests.acceptance.studies import positive_scores, profile, study, with_scores
from validator.acceptance import obstacles
from validator.cli import invoke
from validator.planning import HEADS, Design, Effect, class_counts, plan_study, simulate, verdict_of
from validator.profile import Cohort

LIFTED = profile("calls-only").model_copy(update={"cohort": Cohort(min_cases=2, min_per_class=0)})


def plan(capsys, *arguments):
    assert invoke(["plan", "--studies", "20", "--json", "--profile", *arguments]) == 0
    return json.loads(capsys.readouterr().out)


@pytest.mark.parametrize(("negative", "positive"), [(10, 30), (11, 30), (30, 10), (11, 11)])
def test_an_obstacle_is_found_just_when_perfect_agreement_cannot_pass(negative, positive):
    total = negative + positive
    good = study(patients=total, prevalence=positive / total, width=0)
    calls = good.tasks["er"].labels.astype(float)
    passed = verdict_of(with_scores(good, calls, calls, calls_only=True), LIFTED).verdict == "pass"
    assert passed == (min(negative, positive) > 10)  # 0.75¹¹ is the first power below 5%
    assert passed == (not obstacles(LIFTED, total, {"er": {"negative": negative, "positive": positive}}))


def test_obstacles_name_the_counts():
    assert obstacles(profile(), 60, {"er": {"negative": 9, "positive": 51}}) == [
        'er: Too few of one class: 9 patients are labelled "negative", and the profile asks for 20.'
    ]
    assert "needs 30" in obstacles(profile("embedding-only"), 29, {})[1]
    assert obstacles(profile("embedding-only"), 30, {"er": {"negative": 0, "positive": 30}}) == []


def test_the_simulator_gives_the_stated_classes_and_effects():
    assert class_counts(profile("breast-grade").tasks["grade_1v3"], 90, 0.75) == {"1": 15, "3": 45, "2": 30}
    first, second = positive_scores(study(Effect(noise=0.4, shift=0.7), patients=20_000, width=0))
    moved = np.log(second / (1 - second)) - np.log(first / (1 - first))
    assert (moved.mean(), moved.std()) == pytest.approx((0.7, 0.4), abs=0.01)


def test_the_chance_is_that_of_whole_studies():
    design = Design(scanners={"candidate": Effect(noise=0.4, embedding_noise=0.3)}, head=HEADS["hesitant"])
    (size,) = plan_study(profile(), design, chance=0.01, studies=60).sizes
    whole = [verdict_of(simulate(replace(design, patients=60), seed), profile()).verdict for seed in range(60)]
    assert size.patients == 60
    assert 0.15 < size.chance < 0.85
    assert size.chance == pytest.approx(whole.count("pass") / 60, abs=0.2)


def test_a_rare_class_needs_a_larger_cohort(capsys):
    found = plan(capsys, "breast-er", "--prevalence", "0.85", "--noise", "0.1", "--head", "confident")["recommended"]
    assert found["per_class"]["er"]["negative"] == 20
    assert 130 <= found["patients"] <= 134


def test_no_size_saves_a_shifted_scanner(capsys):
    found = plan(capsys, "scores-only", "--shift", "1", "--head", "hesitant")
    assert found["recommended"] is None
    assert {size["chance"] for size in found["sizes"]} == {0}


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["embedding-only"], "Pull 30 cases"),
        (["breast-grade", "--noise", "0.05"], 'grade: 20 "1", 20 "2", 20 "3"'),
        (["breast-er", "--prevalence", "0.999"], "No cohort of up to 2,000 cases"),
    ],
)
def test_the_answer_in_words(capsys, arguments, said):
    assert invoke(["plan", "--studies", "10", "--profile", *arguments]) == 0
    assert said in capsys.readouterr().out


@pytest.mark.parametrize("arguments", [["--prevalence", "85"], ["--noise", "nan"], ["--noise", "-1"]])
def test_an_impossible_assumption_is_refused(capsys, arguments):
    assert invoke(["plan", "--profile", "breast-er", *arguments]) == 2
    assert arguments[0] in capsys.readouterr().err
