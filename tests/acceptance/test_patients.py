"""The rules, tried as a laboratory that wants a pass would try them."""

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
from validator.acceptance import judge
from validator.measurement import UNLABELLED, figure_data
from validator.measurement.observations import under_profile
from validator.planning import HEADS, Confidence, Effect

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


def test_bare_calls_say_nothing_of_the_spectrum():
    good = study(cases="undeclared", **HESITANT)
    calls = with_scores(good, *[positive_scores(good)[0].round()] * 2, calls_only=True)
    assert verdict(calls, profile("calls-only")) == ("inconclusive", ["spectrum"])


def test_drawn_cases_estimate_the_routine_patients():
    drawn = study(
        Effect(noise=0.6, shift=-0.3), cases="drawn", patients=400, routine_patients=1600, prevalence=0.75, width=0
    )
    past = logit(drawn.tasks["er"].routine[:, 1])
    again = past - 0.3 + 0.6 * np.random.default_rng(0).standard_normal((300, len(past)))
    same = (past >= 0) == (again >= 0)
    truth = {
        "agreement": same.mean(),
        "positive_agreement": same[:, past >= 0].mean(),
        "negative_agreement": same[:, past < 0].mean(),
        "score_bias": (expit(again) - expit(past)).mean(),
        "large_change_rate": (np.abs(expit(again) - expit(past)) > 0.2).mean(),
        "net_change": (again >= 0).mean() - (past >= 0).mean(),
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
    easy = replace(study(cases="easy", **HESITANT), sampling="random")
    for cases, routine in ((easy, past), (drawn, past[:199]), (drawn, past[past[:, 1] > 0.5])):
        spoiled = with_task(cases, routine=routine, routine_rows=None)
        assert "spectrum" in verdict(spoiled)[1]
        assert not evidence(spoiled).pair_facts[0].tasks["er"].weighted


def test_a_draw_with_too_few_confident_cases_is_told_how_many_it_lacks():
    drawn = study(cases="drawn", **HESITANT)
    task = drawn.tasks["er"]
    far_positives = np.flatnonzero(task.strata.members[task.routine_rows] == 5)
    thin = without(drawn, "reference", far_positives[12:])
    lacking = int(60 * task.strata.shares[5]) - 12
    assert f'{lacking} more cases: {lacking} "positive, far"' in unmet(judged(thin, SCORES))["spectrum"]


def rescaled(observations, factor):
    past = observations.tasks["er"].routine
    scores = (expit(factor * logit(p)) for p in positive_scores(observations))
    return with_scores(observations, *scores, routine=None if past is None else expit(factor * logit(past)))


@pytest.mark.parametrize("cases", ["drawn", "random"])
@pytest.mark.parametrize(("shift", "expected"), [(0, "pass"), (-0.8, "fail")])
def test_the_scale_of_the_logits_changes_the_raw_values_and_nothing_that_is_judged(cases, shift, expected):
    plain = study(Effect(noise=0.2, shift=shift), cases=cases, patients=150, **HESITANT)
    one, *others = (judged(rescaled(plain, factor), SCORES, "scores") for factor in (1, 3, 1 / 3))
    for other, factor in zip(others, (3, 1 / 3), strict=True):
        assert one.verdict == other.verdict == expected
        assert row(other, "threshold_bias").estimate == pytest.approx(factor * row(one, "threshold_bias").estimate)
        for metric in SCORES.required:
            assert row(other, metric).as_judged.upper == pytest.approx(row(one, metric).as_judged.upper, abs=1e-5)


def test_the_unit_is_a_low_median_of_the_margins_and_at_most_1_where_nothing_vouches_for_it():
    sure = study(**SURE)
    margins = np.sort(np.abs(logit(positive_scores(sure)[0])))
    assert evidence(sure).tasks["er"].scale_unit == pytest.approx(margins[44] / 1.25)
    assert evidence(replace(sure, sampling=None)).tasks["er"].scale_unit == 1
    assert evidence(under_profile(sure, profile("scores-only", net_change=None))).tasks["er"].scale_unit == 1


@pytest.mark.parametrize(
    ("original", "shift", "expected"),
    [
        ("candidate", 0, ("pass", [])),
        ("candidate", -2, ("inconclusive", ["repeat_agrees"])),
        ("reference", -2, ("pass", [])),
    ],
)
def test_a_candidate_s_repeat_can_bar_its_pass(original, shift, expected):
    scanners = {"candidate": Effect(noise=0.1), "again": Effect(noise=0.1, shift=shift)}
    assert verdict(replace(study(scanners=scanners, **HESITANT), repeats={"again": original})) == expected


def test_one_criterion_that_would_fail_settles_the_cases_needed():
    measured = evidence(study(Effect(noise=0.1), **HESITANT), SCORES)
    doubts = {"net_change": (0.055, 0.03), "net_loss": (0.25, 0.11)}

    def doubtful(one):
        value, margin = doubts[one.metric]
        bounds = (value - margin, value + margin)
        return one.model_copy(update={"estimate": value, "lower": bounds[0], "upper": bounds[1], "fail_bounds": bounds})

    changed = [doubtful(one) if one.metric in doubts else one for one in measured.measurements]
    found = judge(measured.model_copy(update={"measurements": tuple(changed)}), SCORES)
    assert row(found, "net_change").cases_needed > 5000
    assert (found.verdicts[0].cases_needed, found.verdicts[0].heading_for) == (280, "fail")  # 100 × (1.51 × 1.1)²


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
    good = replace(study(Effect(noise=0.2), **HESITANT), days={})
    rule = profile("scores-only", net_change=None, net_loss=None)  # so that agreement alone decides
    nearest = np.argsort(np.abs(positive_scores(good)[0] - 0.5))[:13]
    spoiled = with_scores(good, *[positive_scores(good)[0]] * 2)
    spoiled = moved(moved(spoiled, slice(None), lambda x: 0.01 * np.sin(99 * x)), nearest, lambda x: -2 * x)
    trimmed = without(without(spoiled, PAIR[0], nearest[:5]), PAIR[1], nearest[:5])
    assert verdict(trimmed, rule) == ("pass", [])
    aside = dict.fromkeys(PAIR, np.isin(np.arange(100), nearest[:5]))
    assert verdict(replace(trimmed, set_aside=aside), rule) == ("inconclusive", ["every_case"])


def test_taking_out_the_scores_that_reversed_does_no_better_than_keeping_them():
    good = study(Effect(noise=0.1), **SURE)
    surest = np.argsort(positive_scores(good)[0])[-4:]
    kept, taken_out = evidence(moved(good, surest, lambda x: -2 * x)), without(good, "candidate", surest)
    assert (verdict(good), verdict(taken_out)) == (("pass", []), ("inconclusive", ["every_case"]))
    with_them, as_lost = (
        next(one.estimate for one in rows if one.metric == "score_bias")
        for rows in (kept.measurements, evidence(taken_out).with_every_case)
    )
    assert as_lost == pytest.approx(with_them, abs=0.001)
    assert as_lost < -0.035


def test_a_lost_case_cannot_offset_an_excluded_one():
    good = study(Effect(noise=0.1), **SURE)
    order = np.argsort(positive_scores(good)[0])
    raised = without(moved(good, order[:2], lambda x: -2 * x), "candidate", order[-2:])
    trimmed = without(without(raised, PAIR[0], order[:2]), PAIR[1], order[:2])
    both = replace(trimmed, set_aside=dict.fromkeys(PAIR, np.isin(np.arange(100), order[:2])))
    biases = [one.estimate for one in evidence(both).with_every_case if one.metric == "score_bias"]
    assert biases == pytest.approx([2 / 98, 0], abs=0.003)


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


def test_rules_2_keep_their_own_guards():
    measured = evidence(study(cases="drawn", **HESITANT), SCORES, "scores")
    assert (unmet(judge(measured, SCORES)), list(unmet(judge(measured, SCORES, rules=2)))) == ({}, ["spectrum"])
