"""Outputs that depend on each other, patients' results and subgroups, in generated studies."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from benchmarks.error_rates_products import CELLS, PAIR, PRODUCT, _judging, _of_product, _shifted, _subgroups
from validator.measurement.first_results import with_first_results
from validator.metrics.subgroups import at_zero, changed_calls_p, rank_sum_p, subgroup_bias
from validator.planning import Design, simulate, verdict_of
from validator.planning.simulation import evidence_of
from validator.profile import load_profile
from validator.results.conduct import LaterResult


def product(patients=120):
    return _of_product(PRODUCT, _shifted, 0, patients, np.random.default_rng(0))


def outputs(study, task):
    """Return each scanner's (slides, outputs), which a test may change."""
    return [study.tasks[task].probabilities[name][0] for name in PAIR]


def measured(study, *metrics):
    return evidence_of(study, PRODUCT, metrics or ["agreement"])


def patients_of(evidence, task):
    return next(one for one in evidence.groups if (one.name, one.task) == ("patients", task))


def subgroup_study(shift, declared=False):
    cell = _subgroups(200, shift, declared=declared)
    return cell.study(np.random.default_rng(0)), cell.profile


def test_the_tests_and_bounds_against_scipy():
    rng, members = np.random.default_rng(0), np.arange(60) < 12
    first, second, ids = rng.normal(size=60), rng.normal(size=60), np.arange(60)
    moved, middle = at_zero(first, second), (first + second) / 2
    assert moved == pytest.approx(second - first - stats.linregress(middle, second - first).slope * middle)
    assert rank_sum_p(moved, ids, members) == pytest.approx(stats.ranksums(moved[members], moved[~members]).pvalue)
    interval = stats.ttest_1samp(moved[members], 0).confidence_interval(0.94)
    assert subgroup_bias(moved, ids, members).bounds() == pytest.approx(tuple(interval))
    changed = np.isin(ids, [0, 1, 2, 3, 30, 31])
    exact = stats.fisher_exact([[4, 8], [2, 46]], alternative="greater").pvalue
    assert changed_calls_p(changed, ids, members) == pytest.approx(exact)


@pytest.mark.parametrize(("rule", "combine"), [("highest", np.max), ("mean", np.mean), ("sum", np.sum)])
def test_a_patient_s_result_is_of_the_slides_that_are_positive_on_both(rule, combine):
    study = product()
    length = study.tasks["length"]
    study.tasks["length"] = replace(length, settings=length.settings.model_copy(update={"per_patient": rule}))
    first, second = (own.reshape(-1, 12) for own in outputs(study, "length"))
    both = (first > 0) & (second > 0)
    moves = [combine(b[own]) - combine(a[own]) for a, b, own in zip(first, second, both, strict=True) if own.any()]
    (found,) = patients_of(measured(study, "mean_difference"), "length").measurements
    assert (found.estimate, found.n) == (pytest.approx(np.mean(moves)), len(moves))


def test_a_changed_cancer_call_counts_once_and_any_other_blank_is_a_loss():
    study = product()
    (_, cancer), (graded, grade) = outputs(study, "cancer"), outputs(study, "grade")
    slides = np.flatnonzero(np.isfinite(graded + grade).all(axis=1))[:30]
    grade[slides] = np.nan
    facts = measured(study).pair_facts[0]
    assert (facts.lost, facts.tasks["grade"].unscored) == (30, 30)
    unmet = {(one.name, one.task) for one in verdict_of(study, PRODUCT).preconditions if not one.met}
    assert ("max_excluded", "grade") in unmet

    cancer[slides] = [0.6, 0.4]
    facts = measured(study).pair_facts[0]
    assert (facts.lost, facts.tasks["grade"].unscored) == (0, 0)


def test_a_lost_core_changes_a_benign_patient_and_not_one_with_another_cancer():
    study = product()
    first, second = outputs(study, "cancer")
    positive = [own[:, 1].reshape(-1, 12) >= 0.5 for own in (first, second)]
    benign = np.flatnonzero(~positive[0].any(axis=1) & ~positive[1].any(axis=1))[:5]
    cancer = np.flatnonzero((positive[0] & positive[1])[:, 1:].any(axis=1))[:7]
    second[12 * np.append(benign, cancer)] = np.nan
    group = patients_of(measured(study), "cancer")
    assert group.measurements[0].estimate - group.with_every_case[0].estimate == pytest.approx(5 / 120)


def test_a_first_result_decides_whether_an_output_is_called_for():
    study = product()
    slide = int(np.argmax(outputs(study, "cancer")[1][:, 1]))
    firsts = {"cancer": (0.9, 0.1), "grade": None, "length": (0,)}
    later = [
        LaterResult(case=study.cases[slide], scanner="candidate", task=task, first=first, now=None, report_id="")
        for task, first in firsts.items()
    ]
    now, then = (measured(one).pair_facts[0] for one in (study, with_first_results(study, later)))
    assert (then.lost, then.tasks["length"].slides) == (0, now.tasks["length"].slides - 1)


def test_zeros_do_not_dilute_a_quantity():
    cell = CELLS["prostate, length with its zeros", "even noise"]()
    rows = verdict_of(cell.study(np.random.default_rng(0)), cell.profile).criteria
    assert [abs(one.estimate) for one in rows] == [pytest.approx(1, abs=0.15)]


def test_a_screened_column_is_named_only_for_its_effect_even_on_excluded_cases():
    harmless, rule = subgroup_study(0)
    assert "specimen" not in evidence_of(harmless, rule, rule.required).model_dump_json()
    study, _ = subgroup_study(-1.3)
    assert {one.name for one in evidence_of(study, rule, ()).groups} == {"specimen=biopsy", "specimen=resection"}
    aside = np.arange(200) < 18
    study = replace(study, present=dict.fromkeys(PAIR, ~aside), set_aside=dict.fromkeys(PAIR, aside))
    assert "specimen=biopsy" in {one.name for one in evidence_of(study, rule, ()).groups}


def test_a_value_that_few_patients_have_is_not_named():
    study, rule = subgroup_study(-3)
    study = replace(study, columns={"note": np.where(np.arange(200) < 4, "transplant", "none")})
    names = {one.name for one in evidence_of(study, rule, ()).groups}
    assert names == {"note=none", "note=rare value 2"}


def test_a_declared_value_needs_ten_patients_even_if_only_routine_patients_have_it():
    study, rule = subgroup_study(0, declared=True)
    assert verdict_of(study, rule).verdict == "pass"
    judged = verdict_of(replace(study, subgroups={"specimen": ("biopsy", "cytology", "resection")}), rule)
    unmet = [(one.name, one.group) for one in judged.preconditions if not one.met]
    assert (judged.verdict, unmet) == ("inconclusive", [("subgroup_size", "specimen=cytology")])


def test_a_subgroup_cannot_pass_on_the_cases_that_the_candidate_did_not_refuse():
    study, rule = subgroup_study(0, declared=True)
    outputs(study, "er")[1][:5] = np.nan
    unmet = {(one.name, one.group) for one in verdict_of(study, rule).preconditions if not one.met}
    assert {group for name, group in unmet if name == "max_excluded"} == {"specimen=biopsy"}


def test_drawn_cases_count_in_the_class_by_which_they_were_drawn():
    study = simulate(Design(cases="drawn", width=0))
    rule = load_profile("scores-only").profile
    (drawn,) = evidence_of(study, rule, ()).pair_facts
    first, _ = outputs(study, "er")
    first[np.argsort(np.abs(first[:, 1] - 0.5))[:15]] = [0.49, 0.51]
    (rescanned,) = evidence_of(study, rule, ()).pair_facts
    assert rescanned.tasks["er"].patients_per_call == drawn.tasks["er"].patients_per_call


def with_a_rescan(study, **tasks):
    """The rescan is the candidate's own scan, but for the tasks that are given."""
    rescanned = {
        name: replace(
            task, probabilities=task.probabilities | {"again": tasks.get(name, task.probabilities["candidate"])}
        )
        for name, task in study.tasks.items()
    }
    present = study.present | {"again": study.present["candidate"]}
    return replace(study, tasks=rescanned, present=present, repeats={"again": "candidate"})


def test_a_rescan_is_held_to_the_patients_results_too():
    study, rule = product(300), _judging("cancer")
    study = replace(study, tasks={"cancer": study.tasks["cancer"]})
    again = study.tasks["cancer"].probabilities["candidate"].copy()
    by_patient = again[0].reshape(300, 12, 2)
    benign = np.flatnonzero(by_patient[..., 1].max(axis=1) < 0.5)[:45]
    by_patient[benign, by_patient[benign, :, 1].argmax(axis=1)] = [0.45, 0.55]  # 45 of 3,600 cores

    def unmet(study):
        return [one.name for one in verdict_of(study, rule).preconditions if not one.met]

    assert unmet(with_a_rescan(study)) == []
    assert unmet(with_a_rescan(study, cancer=again)) == ["repeat_agrees"]


def test_a_false_core_counts_as_a_whole_changed_patient():
    study = product(300)
    first, second = (own.reshape(300, 12, 2) for own in outputs(study, "cancer"))
    second[np.flatnonzero(first[..., 1].max(axis=1) < 0.15)[:21], 0] = [0.45, 0.55]
    counted = np.mean(second[..., 1].max(axis=1) >= 0.5) - np.mean(first[..., 1].max(axis=1) >= 0.5)
    (net,) = patients_of(measured(study, "net_change"), "cancer").measurements
    assert net.estimate == pytest.approx(counted, abs=0.01)
    assert net.estimate > 0.06
