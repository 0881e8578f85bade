from dataclasses import replace

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from scipy.special import expit, logit

from tests.acceptance.studies import PAIR, positive_scores, profile, study, with_scores, with_task, without
from validator import metrics
from validator.acceptance import judge
from validator.measurement import LEFT_OUT, UNLABELLED, figure_data, gather_evidence
from validator.measurement.copies import find_copies
from validator.planning import HEADS, Effect
from validator.profile import METRICS

GRADES = profile("breast-grade").tasks


def measured(observations):
    return gather_evidence(observations, "frozen", fail_level=0.99)


def by_key(measurements):
    return {(found.metric, found.scanners, found.task): found for found in measurements}


@pytest.fixture(scope="module")
def full():
    scanners = {"z": Effect(shift=0.5), "a": Effect(), "again": Effect()}
    observations = study(patients=45, scanners=scanners, tasks=GRADES, heads=2, max_slides=2, slides=True)
    observations = replace(without(observations, "z", [0, 1, 2]), repeats={"again": "reference"})
    return observations, measured(observations)


def test_every_metric_is_measured_for_every_pair_scanner_and_task(full):
    pairs = [("reference", "a"), ("reference", "again"), ("reference", "z"), ("a", "again"), ("a", "z"), ("again", "z")]
    scopes = {"pair": pairs, "scanner": [(name,) for name in full[0].present], "all": [("reference", "a", "z")]}
    expected = {
        (name, scanners, task)
        for name, metric in METRICS.items()
        for scanners in scopes[metric.scope]
        for task in (GRADES if metric.family == "prediction" else [None])
        if metric.family != "tiles" and metric.suits("classes") and (task == "grade" or not metric.of_grades)
    }
    assert set(by_key(full[1].measurements)) == expected
    assert len(full[1].measurements) == len(expected)
    for found in full[1].measurements:
        assert found.reason or found.lower <= found.estimate <= found.upper
        assert found.n <= 45


def test_a_missing_case_leaves_only_its_scanners_pairs(full):
    observations, found = full
    facts = {facts.scanners: facts for facts in found.pair_facts}
    cases = len(observations.cases)
    assert (facts["reference", "a"].paired, facts["reference", "z"].paired) == (cases, cases - 3)
    first, second = (observations.embeddings[name][3:] for name in ("reference", "z"))
    expected = metrics.mantel(first, second, observations.patients[3:]).value
    assert by_key(found.measurements)["mantel", ("reference", "z"), None].estimate == pytest.approx(expected)


def test_a_left_out_class_takes_no_part(full):
    observations, found = full
    left_out = observations.tasks["grade_1v3"].labels == LEFT_OUT
    assert by_key(found.measurements)["agreement", ("reference", "a"), "grade_1v3"].n == 30
    assert found.pair_facts[0].tasks["grade_1v3"].patients_per_class == {"1": 15, "3": 15}
    assert found.tasks["grade_1v3"].label_counts["left out"] == left_out.sum()
    assert ["grade_1v3" not in case.scores for case in figure_data(observations, 0).cases] == list(left_out)


def test_of_three_classes_the_worst_is_reported(full):
    observations, found = full
    first, second = (observations.tasks["grade"].probabilities[name][:, 3:, 2] for name in ("reference", "z"))
    bias = by_key(found.measurements)["score_bias", ("reference", "z"), "grade"]
    assert bias.detail == "class 3"
    assert bias.estimate == pytest.approx(metrics.score_bias(first, second, observations.patients[3:]).value)
    assert bias.lower < 0  # the other classes lose what it gains, and the bounds enclose them all


def test_figures(full):
    observations, found = full
    figures, measurements = figure_data(observations, 0), by_key(found.measurements)
    assert figures.iok.iok[9] == pytest.approx(measurements["iok", ("reference", "a", "z"), None].estimate, abs=1e-6)
    assert figures.iok.chance[9] == pytest.approx((10 / (len(observations.cases) - 4.5)) ** 2, rel=0.05)
    assert len(figures.curves) == 6 * (1 + 3)
    assert all(np.all(np.diff([curve.lower, curve.y, curve.upper], axis=0) >= 0) for curve in figures.curves)
    table = next(table for table in figures.call_tables if (table.task, table.scanners[1]) == ("grade", "a"))
    calls = [(case.scores["grade"]["reference"].call, case.scores["grade"]["a"].call) for case in figures.cases]
    assert table.counts == tuple(tuple(calls.count((row, column)) for column in "123") for row in "123")
    assert (set(figures.cases[0].distance), set(figures.cases[3].distance)) == ({"a", "again"}, {"a", "again", "z"})


def test_a_few_metrics_alone_give_the_same(full):
    observations, found = full
    alone = gather_evidence(observations, "frozen", fail_level=0.99, metrics={"mantel", "agreement"}).measurements
    assert len(alone) == 6 * 3
    assert all(measurement in found.measurements for measurement in alone)


def test_losses_count_as_discordant():
    good = study(width=0)
    scores = positive_scores(good)[0]
    lossy = without(without(with_scores(good, scores, scores), "candidate", range(10)), "reference", range(80, 100))
    assert measured(lossy).pair_facts[0].tasks["er"].agreement_with_losses == pytest.approx(70 / 80)


def test_a_score_on_the_threshold_is_positive():
    observations = with_scores(study(patients=2), np.array([0.3, 0.29]), np.array([0.7 - 0.4, 0.29]), threshold=0.3)
    assert figure_data(observations, 0).call_tables[0].counts == ((1, 0), (0, 1))


SMALL = study(patients=32, scanners={"a": Effect(), "b": Effect(shift=0.4)}, max_slides=2, heads=2, slides=True)
BEFORE = by_key(gather_evidence(SMALL, "frozen", fail_level=0.99).measurements)


@settings(max_examples=8, phases=[Phase.generate])
@given(st.permutations(range(len(SMALL.cases))), st.permutations(range(32)), st.floats(1e-6, 1e6), st.booleans())
def test_order_names_and_scale_change_nothing(order, patient_names, scale, swap):
    names = {"reference": "m", "a": "z" if swap else "c", "b": "d"}

    def moved(arrays, axis=0, factor=1):
        return {names[name]: np.take(arrays[name], order, axis) * factor for name in reversed(arrays)}

    task = SMALL.tasks["er"]
    shuffled = replace(
        with_task(SMALL, probabilities=moved(task.probabilities, 1), labels=task.labels[order]),
        cases=tuple(f"other-{case}" for case in order),
        patients=np.array(patient_names)[SMALL.patients[order]],
        present=moved(SMALL.present, factor=True),
        reference="m",
        days={names[name]: own[order] for name, own in SMALL.days.items()},
        embeddings=moved(SMALL.embeddings, factor=scale),
        tissue_mm2=moved(SMALL.tissue_mm2),
    )
    after = gather_evidence(shuffled, "frozen", fail_level=0.99).measurements
    after = {(found.metric, frozenset(found.scanners), found.task): found for found in after}
    for (metric, scanners, name), before in BEFORE.items():
        if not (swap and scanners == ("a", "b") and METRICS[metric].family != "geometry"):  # its direction turned
            found = after[metric, frozenset(map(names.get, scanners)), name]
            expected = (before.estimate, before.lower, before.upper, before.n)
            assert (found.estimate, found.lower, found.upper, found.n) == pytest.approx(expected, abs=1e-6), metric


@pytest.mark.filterwarnings("error")
@settings(max_examples=40, phases=[Phase.generate])
@given(
    patients=st.sampled_from([1, 2, 3, 4, 11, 14]),
    slides=st.sampled_from([1, 3]),
    lost=st.sampled_from([0, 1, 99]),
    spoil=st.sampled_from(
        [lambda v: v, np.round, np.zeros_like, np.ones_like, lambda v: v.round(1), lambda v: v * np.nan]
    ),
    labelled=st.booleans(),
    reference=st.sampled_from(["reference", None]),
)
def test_what_is_undefined_is_null_with_a_reason(patients, slides, lost, spoil, labelled, reference):
    observations = study(patients=patients, max_slides=slides, tasks=GRADES, heads=2, slides=True)
    observations = without(observations, "candidate", slice(lost))
    for name, task in observations.tasks.items():
        spoiled = {scanner: spoil(scores) for scanner, scores in task.probabilities.items()}
        labels = task.labels if labelled else np.full_like(task.labels, UNLABELLED)
        observations = with_task(observations, name, probabilities=spoiled, labels=labels)
    embeddings = {scanner: spoil(rows) for scanner, rows in observations.embeddings.items()}
    observations = replace(observations, embeddings=embeddings, reference=reference)
    assert len(figure_data(observations, 0).cases) == len(observations.cases)
    for found in measured(observations).measurements:
        assert found.reason or None not in (found.estimate, found.lower, found.upper)
    evidence = gather_evidence(observations, "frozen", fail_level=0.99, metrics={"auc", "agreement", "mantel"})
    judgement = judge(evidence, profile("breast-grade"))
    assert judgement.verdict != "pass"
    assert all(result.reason for result in judgement.criteria if result.outcome == "inconclusive")


@pytest.mark.parametrize(
    "written",
    [
        lambda p: p,
        lambda p: p.astype(np.float32).astype(float),
        lambda p: p.round(1),
        lambda p: p.round(2),
        lambda p: p.round(3),
        lambda p: p.round(4),
        lambda p: p.round(6),
        lambda p: p.astype(np.float16).astype(float),
        lambda p: expit((64 * logit(p)).round() / 64),
        lambda p: np.clip(p, 0.001, 0.999),
        lambda p: (p * 300).round() / 300,
        lambda p: np.array([float(f"{value:.3g}") for value in p]),
    ],
)
def test_rounded_or_saturated_scores_that_agree_are_not_copies(written):
    for seed, (noise, head) in enumerate((noise, head) for noise in (0.03, 0.3) for head in HEADS.values()):
        for gain in (1, 3):
            exact = study(Effect(noise=noise), seed, width=0, patients=300, head=head)
            scores = (written(p**gain / (p**gain + (1 - p) ** gain)) for p in positive_scores(exact))
            assert not find_copies(with_scores(exact, *scores), PAIR)["scores"].any()
