"""Recognising an earlier run's patients and data, without accusing new ones."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy.special import expit

from tests.correction.studies import observed, tissue
from tests.pipeline.sites import write_bag
from validator.correction.by_hand import FeatureSketch, rescored_by_hand
from validator.correction.overlap import repeated_rows
from validator.features import inspect_bag
from validator.results.figures import CaseRecord, CaseScore


def paired_scores(rng, spread, cases=150):
    logits = rng.normal(0, spread, cases)
    return expit(np.column_stack([logits, logits + 1 + rng.normal(0, 0.2, cases)]))


@pytest.mark.parametrize("decimals", [1, 2, 3, 4, 16])
def test_other_patients_scores_are_not_taken_for_the_same(decimals):
    rng = np.random.default_rng(decimals)
    for spread in (1, 3, 10) * 8:
        now, then = (paired_scores(rng, spread).round(decimals) for _ in range(2))
        for columns in ([0], [0, 1]):
            assert not repeated_rows(*(dict(enumerate(rows[:, columns].tolist())) for rows in (now, then)))


@pytest.mark.parametrize("decimals", [2, 4])
def test_the_same_scores_are_recognised_with_fewer_digits(decimals):
    then = paired_scores(np.random.default_rng(0), 1, 100)
    assert len(repeated_rows(dict(enumerate(then.round(decimals).tolist())), dict(enumerate(then.tolist())))) > 95


def by_hand(then, now):
    """Both are probabilities (cases, classes) by scanner."""
    before, after = (
        observed(logits={name: np.log(own + 1e-30)[None] for name, own in run.items()}) for run in (then, now)
    )
    cases = [
        CaseRecord(
            case=case, scores={"er": {name: CaseScore(probabilities=own[at], call="") for name, own in then.items()}}
        )
        for at, case in enumerate(before.cases)
    ]
    report = SimpleNamespace(
        report_id="first", applied_corrections=(), scanners=then, figures=SimpleNamespace(cases=cases)
    )
    return [one.scanner for one in rescored_by_hand(after, [report])]


def two(positive):
    return np.column_stack([1 - positive, positive])


def test_a_smooth_function_of_the_old_scores_is_found_and_a_rescan_is_not():
    for seed in range(20):
        rng = np.random.default_rng(seed)
        logits = rng.normal(0, 2, 60)
        own = logits + rng.normal(0, 0.3, 60)  # what this scanner always does to each slide
        then = {"ref": two(expit(logits)), "new": two(expit(own + 1))}
        for changed in (expit(own), expit(own).round(2), expit(own + 1) ** 1.8):
            assert by_hand(then, then | {"new": two(changed)}) == ["new"]
        assert by_hand(then, {"ref": then["ref"], "renamed": two(expit(own))}) == ["renamed"]
        assert by_hand(then, then | {"ref": two(expit(logits + 1))}) == ["ref"]
        for honest in (expit(own + 1), expit(own + 1).round(2), expit(own + rng.normal(0, 0.15, 60))):
            assert by_hand(then, then | {"new": two(honest)}) == []


def test_a_recalibration_of_three_classes_is_found():
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 2, (60, 3))
    own = logits + rng.normal(0, 0.2, logits.shape)
    reference, shifted, mended = (np.exp(x) / np.exp(x).sum(axis=1)[:, None] for x in (logits, own + np.arange(3), own))
    assert by_hand({"ref": reference, "new": shifted}, {"ref": reference, "new": mended}) == ["new"]


@pytest.mark.parametrize("tiles", [8, 1])
def test_a_map_of_the_old_features_is_found_and_a_rescan_is_not(tmp_path, tiles):
    rng = np.random.default_rng(0)
    reference = tissue(rng, 14 * tiles, 32).reshape(14, tiles, 32)
    new = reference + 1 + rng.normal(0, 0.1, reference.shape)

    def sketch(name, features, prefix="C"):
        bags = {}
        for scanner, own in {"ref": reference, "new": features}.items():
            for case, rows in enumerate(own):
                write_bag(path := tmp_path / name / scanner / f"{case}.h5", rows)
                bags[scanner, f"{prefix}-{case}"] = inspect_bag(path)
        return FeatureSketch(bags)

    def found(*changed):
        return [(one.scanner, one.report_id) for one in sketch("now", *changed).mapped_by_hand(tmp_path / "private")]

    sketch("then", new).save(tmp_path / "private" / "first")
    assert found((0.9 * new - 1).astype(np.float16), "renamed") == [("new", "first")]
    if tiles > 1:
        assert found(new + new @ rng.normal(0, 0.05, (32, 32))) == [("new", "first")]
    for honest in (new, new.astype(np.float16), reference + rng.normal(0, 0.1, reference.shape)):
        assert found(honest) == []
