"""Version 2 of the rules, tried as a laboratory that wants a pass would try them."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit, logit

from tests.acceptance.studies import (
    PAIR,
    evidence,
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
from validator.measurement import UNLABELLED, figure_data
from validator.planning import HEADS, Confidence, Effect
from validator.profile.model import Scores

SCORES = profile("scores-only")
HESITANT = {"head": HEADS["hesitant"], "width": 0}
SURE = {"head": Confidence(3, 0.7), "width": 0}


def verdict(observations, rule=SCORES, source="scores"):
    found = judged(observations, rule, source)
    return found.verdict, list(unmet(found))


def moved(observations, cases, by):
    first, second = positive_scores(observations)
    second[cases] = expit(logit(second[cases]) + by(logit(first[cases])))
    return with_scores(observations, first, second)


def test_easy_cases_cannot_pass_unless_they_are_declared_a_sample():
    easy = study(Effect(peak_shift=2), cases="easy", patients=60, **SURE)
    assert verdict(easy) == ("inconclusive", ["spectrum"])
    assert verdict(replace(easy, sampling="consecutive")) == ("pass", [])


@pytest.mark.parametrize(("noise", "expected"), [(0.2, []), (1.2, ["spectrum"])])
def test_ten_cases_near_the_threshold_must_themselves_hold_still(noise, expected):
    easy = study(cases="undeclared", head=Confidence(7, 1), width=0)
    first, second = positive_scores(easy)
    near = np.linspace(-1.2, 1.2, 10)
    first[:10], second[:10] = expit(near), expit(near + noise * np.sign(near) * np.linspace(0.6, 1, 10))
    assert verdict(with_scores(easy, first, second))[1] == expected


def test_excluding_the_near_cases_that_moved_does_not_meet_the_spectrum():
    easy = study(cases="undeclared", head=Confidence(7, 1), width=0)
    first, second = positive_scores(easy)
    near = np.append(np.linspace(-1.2, 1.2, 10), [1.4, -1.4, 1.3, -1.3])
    first[:14], second[:14] = expit(near), expit(near * np.where(np.arange(14) < 10, 1.05, 3))
    trimmed = with_scores(easy, first, second)
    for scanner in PAIR:
        trimmed = without(trimmed, scanner, range(10, 14))
    aside = dict.fromkeys(PAIR, np.isin(np.arange(100), range(10, 14)))
    assert (verdict(trimmed)[1], verdict(replace(trimmed, set_aside=aside))[1]) == ([], ["spectrum"])


def test_bare_calls_and_other_scales_say_nothing_of_the_spectrum():
    good = study(cases="undeclared", **HESITANT)
    calls = with_scores(good, *[positive_scores(good)[0].round()] * 2, calls_only=True)
    assert verdict(calls, profile("calls-only")) == ("inconclusive", ["spectrum"])
    wide = SCORES.model_copy(update={"scores": Scores(range=(-1, 2))})
    assert verdict(study(**SURE), wide) == ("inconclusive", ["scale"])


def test_drawn_cases_estimate_the_routine_patients():
    drawn = study(Effect(noise=0.6, shift=-0.3), cases="drawn", patients=400, prevalence=0.75, width=0)
    past = logit(drawn.tasks["er"].routine[:, 1])
    again = past - 0.3 + 0.6 * np.random.default_rng(0).standard_normal((300, len(past)))
    same = (past >= 0) == (again >= 0)
    truth = {
        "agreement": same.mean(),
        "positive_agreement": same[:, past >= 0].mean(),
        "negative_agreement": same[:, past < 0].mean(),
        "score_bias": (expit(again) - expit(past)).mean(),
        "large_change_rate": (np.abs(expit(again) - expit(past)) > 0.2).mean(),
    }
    weighted, plain = judged(drawn, SCORES), judged(with_task(drawn, routine=None), SCORES)
    for metric, value in truth.items():
        assert row(weighted, metric).estimate == pytest.approx(value, abs=0.012), metric
        assert row(weighted, metric).lower < value < row(weighted, metric).upper, metric
    assert row(plain, "agreement").estimate < truth["agreement"] - 0.012


def test_routine_scores_that_the_cases_do_not_cover_give_no_weights_and_no_pass():
    drawn = study(cases="drawn", patients=100, **HESITANT)
    assert verdict(drawn) == ("pass", [])
    past = drawn.tasks["er"].routine
    easy = replace(with_task(study(cases="easy", **HESITANT), routine=past), sampling="random")
    for spoiled in (easy, with_task(drawn, routine=past[:199]), with_task(drawn, routine=past[past[:, 1] > 0.5])):
        assert "spectrum" in verdict(spoiled)[1]
        assert not evidence(spoiled).pair_facts[0].tasks["er"].weighted


def test_a_routine_of_easy_patients_still_needs_cases_near_the_threshold():
    assert verdict(study(cases="drawn", head=Confidence(7, 1), width=0)) == ("inconclusive", ["spectrum"])


@pytest.mark.parametrize(
    ("patients", "reversals", "findings", "met"),
    [
        (100, 1, 0, False),
        (100, 1, 1, True),
        (99, 1, 1, False),
        (199, 2, 2, False),
        (200, 2, 1, False),
        (200, 2, 2, True),
    ],
)
def test_a_reversal_needs_a_finding_and_a_hundred_patients(patients, reversals, findings, met):
    reversed_ = moved(study(patients=patients, **SURE), slice(reversals), lambda logits: -2 * logits)
    found = verdict(replace(reversed_, with_finding=frozenset(reversed_.cases[:findings])))
    assert ("no_reversal" not in found[1]) == met


def test_moves_mean_the_same_at_any_threshold():
    plain = moved(study(Effect(noise=0.8), **HESITANT), slice(2), lambda logits: -6 * np.sign(logits))
    low = with_scores(plain, *(expit(logit(p) + logit(0.002)) for p in positive_scores(plain)), threshold=0.002)
    for metric in ("large_change_rate", "threshold_bias", "agreement"):
        assert row(judged(low), metric).estimate == pytest.approx(row(judged(plain), metric).estimate)
    one, other = (evidence(own).pair_facts[0].tasks["er"] for own in (plain, low))
    assert one.reversals == other.reversals != ()
    assert one.logit_sd == pytest.approx(other.logit_sd)


def test_a_harmless_gain_passes():
    assert verdict(study(Effect(noise=0.1, gain=1.15), head=HEADS["confident"], width=0)) == ("pass", [])


def test_excluding_the_worst_cases_buys_nothing():
    good = study(Effect(noise=0.2), **HESITANT)
    nearest = np.argsort(np.abs(positive_scores(good)[0] - 0.5))[:13]
    spoiled = with_scores(good, *[positive_scores(good)[0]] * 2)
    spoiled = moved(moved(spoiled, slice(None), lambda x: 0.01 * np.sin(99 * x)), nearest, lambda x: -2 * x)
    trimmed = without(without(spoiled, PAIR[0], nearest[:5]), PAIR[1], nearest[:5])
    assert verdict(trimmed) == ("pass", [])
    aside = dict.fromkeys(PAIR, np.isin(np.arange(100), nearest[:5]))
    assert verdict(replace(trimmed, set_aside=aside)) == ("inconclusive", ["every_case"])


def test_lost_cases_count_against_a_pass_and_never_toward_a_fail():
    good = study(patients=60, **SURE)
    lenient = SCORES.model_copy(
        update={"cohort": SCORES.cohort.model_copy(update={"max_excluded": 0.5, "min_cases": 2, "min_per_class": 0})}
    )
    assert verdict(without(good, "reference", range(6)), lenient) == ("pass", [])
    for lossy, lost in ((without(good, "candidate", range(20)), 20), (replace(good, gone=15), 15)):
        assert verdict(lossy, lenient) == ("inconclusive", ["every_case"])
        (agreement,) = (one for one in evidence(lossy).with_every_case if one.metric == "agreement")
        assert agreement.estimate == pytest.approx(1 - lost / agreement.n)


def test_one_broken_head_of_ten_fails_a_deployed_model_and_bars_a_trained_one():
    heads = study(Effect(noise=0.1, broken_head_shift=3), heads=10, head=Confidence(2.5, 0.8), width=0, patients=200)
    deployed = with_task(heads, surrogate=False)
    found = judged(deployed, SCORES, "frozen")
    assert (found.verdict, row(found, "agreement").detail) == ("fail", "head 10")
    (table,) = figure_data(deployed, 0).call_tables
    assert (table.head, np.trace(table.counts) / 200) == (10, pytest.approx(row(found, "agreement").estimate))
    assert verdict(heads, profile("calls-only"), "training_cohort") == ("inconclusive", ["single_heads"])


def test_trained_heads_are_judged_by_their_mean_so_that_the_counts_give_the_percentages():
    heads = study(Effect(noise=1), heads=10, **HESITANT)
    found, (table,) = judged(heads, SCORES), figure_data(heads, 0).call_tables
    assert row(found, "agreement").estimate == pytest.approx(np.trace(table.counts) / 100)
    assert row(found, "positive_agreement").estimate == pytest.approx(table.counts[1][1] / sum(table.counts[1]))


def test_only_trained_heads_must_show_that_they_carry_signal():
    unlabelled = with_task(study(**SURE), labels=np.full(100, UNLABELLED))
    assert verdict(with_task(unlabelled, surrogate=False), source="frozen") == ("pass", [])
    assert verdict(with_task(unlabelled, held_out_auc=0.9), source="training_cohort")[1] == ["labels"]
    unrelated = with_task(unlabelled, labels=np.random.default_rng(0).permutation(100) % 2)
    assert verdict(with_task(unrelated, held_out_auc=0.54), source="training_cohort")[1] == ["head_auc"]
    assert verdict(with_task(unrelated, held_out_auc=0.56), source="training_cohort") == ("pass", [])


def test_looks_divide_the_error_rate():
    twin = study(patients=60, **SURE)
    once, thrice = (row(judged(replace(twin, looks=looks), SCORES), "agreement") for looks in (1, 3))
    assert (once.lower, thrice.lower) == pytest.approx((0.05 ** (1 / 60), (0.05 / 3) ** (1 / 60)))
    assert 1 - thrice.fail_level == pytest.approx((1 - once.fail_level) / 3)


@pytest.mark.parametrize(("patients", "expected"), [(60, ["spectrum"]), (200, [])])
def test_a_small_draw_with_a_call_that_nearly_reversed_cannot_rule_reversals_out(patients, expected):
    drawn = study(Effect(noise=0.1), cases="drawn", patients=patients, **HESITANT)
    case = np.abs(positive_scores(drawn)[0] - 0.7).argmin()
    assert verdict(moved(drawn, case, lambda logits: -2 * logits))[1] == expected
