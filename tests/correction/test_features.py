import numpy as np
import pytest
from scipy.special import softmax

from tests.correction.studies import change, corrected, observed, outcomes, tissue
from validator import metrics
from validator.correction.fits import _leave_one_out_error
from validator.correction.gain import gain, held_out, unit


def noisy(rows, rng, size=0.1):
    return rows + size * rng.normal(size=rows.shape)


def both(reference, candidate, **options):
    return corrected(observed({"ref": reference, "new": candidate}, **options)).corrections


def test_a_planted_offset_is_removed_on_held_out_cases():
    rng = np.random.default_rng(0)
    cases = tissue(rng)
    found = both(noisy(cases, rng), noisy(cases, rng) + rng.normal(size=48))
    assert [correction.method for correction in found] == ["mean_shift", "linear_map"]
    for correction in found:
        before, after = change(correction)
        assert before > 0.25
        assert after < 0.2 * before
        assert correction.improved
        assert outcomes(correction)["distance_ratio"] == "pass"


def test_only_the_linear_map_removes_a_distortion():
    rng = np.random.default_rng(1)
    cases = tissue(rng)
    distorted = cases + (cases - 3) @ rng.normal(size=(48, 48)) / 10
    shift, linear = both(noisy(cases, rng), noisy(distorted, rng))
    assert (shift.improved, linear.improved) == (False, True)
    assert change(linear)[1] < 0.2 * change(linear)[0]


@pytest.mark.parametrize("reference_noise", [0, 0.5])
@pytest.mark.parametrize(("cases", "width", "rank"), [(100, 32, 4), (60, 32, 32), (40, 300, 8)])
def test_independent_noise_shows_no_gain(cases, width, rank, reference_noise):
    rng = np.random.default_rng(cases)
    rows = tissue(rng, cases, width, rank)
    for correction in both(noisy(rows, rng, reference_noise), noisy(rows, rng, 0.5)):
        before, after = change(correction)
        assert not correction.improved
        assert after > 0.95 * before


def test_a_map_that_shrinks_everything_together_is_no_improvement():
    rng = np.random.default_rng(2)
    reference = tissue(rng)
    candidate = noisy(reference, rng) + 3 * rng.normal(size=48)
    shrunk = reference.mean(axis=0) + 0.05 * (reference - reference.mean(axis=0))
    # Both the distance and the distance ratio fall, so neither alone would expose it.
    for metric in (metrics.cosine_distance, metrics.distance_ratio):
        assert metric(reference, shrunk).value < 0.5 * metric(reference, candidate).value
    found = gain((unit(reference), unit(candidate)), (unit(reference), unit(shrunk)), np.arange(60))
    assert not found.improved
    assert found.summary.startswith("Not an improvement")


def test_a_scanner_that_has_collapsed_is_not_mended_by_moving_it():
    rng = np.random.default_rng(3)
    collapsed = noisy(np.tile(rng.normal(size=48), (60, 1)), rng, 0.01)
    for correction in both(tissue(rng), collapsed):
        assert change(correction)[1] < change(correction)[0]
        assert not correction.improved
        assert "pass" not in outcomes(correction).values()


def test_the_gain_is_that_of_the_distance_ratio():
    rng = np.random.default_rng(4)
    reference = tissue(rng)
    before, after = noisy(reference, rng, 0.6), noisy(reference, rng, 0.3)
    found = gain((unit(reference), unit(before)), (unit(reference), unit(after)), np.arange(60))
    ratios = [metrics.distance_ratio(reference, rows).value for rows in (before, after)]
    assert found.removed == pytest.approx(1 - ratios[1] / ratios[0])
    assert 0.5 < found.lower < found.removed


def test_a_patients_other_slides_do_not_leak_into_the_fit():
    """Each patient has an offset of their own, which a fit that had seen one of their slides could learn."""
    rng = np.random.default_rng(5)
    patients = np.repeat(np.arange(12), 5)
    rows = noisy(tissue(rng, 12, 200, 12)[patients], rng, 0.01)
    candidate = rows + 0.5 * rng.normal(size=(12, 200))[patients]
    assert not both(rows, candidate, patients=patients)[1].improved
    assert both(rows, candidate)[1].improved


def test_folds_hold_each_patient_whole_and_once():
    patients = np.random.default_rng(6).integers(100, 123, 80)
    folds = np.array(list(held_out(patients, seed=1)))
    assert (folds.sum(axis=0) == 1).all()
    assert all(not set(patients[fold]) & set(patients[~fold]) for fold in folds)
    assert np.ptp([len(set(patients[fold])) for fold in folds]) <= 1


def test_the_shortcut_for_leaving_one_out_equals_refitting():
    rng = np.random.default_rng(7)
    x, y = (rows - rows.mean(axis=0) for rows in (rng.normal(size=(15, 4)), rng.normal(size=(15, 3))))
    scores, sizes, _ = np.linalg.svd(x, full_matrices=False)
    total = 0
    for row in range(15):
        xs, ys = np.delete(x, row, axis=0), np.delete(y, row, axis=0)
        centred = xs - xs.mean(axis=0)
        weights = np.linalg.solve(centred.T @ centred + 2 * np.eye(4), centred.T @ ys)
        total += np.sum((y[row] - ys.mean(axis=0) - (x[row] - xs.mean(axis=0)) @ weights) ** 2)
    assert _leave_one_out_error(scores, sizes**2 / (sizes**2 + 2), y) == pytest.approx(total)


def test_missing_cases_copies_and_small_studies():
    rng = np.random.default_rng(8)
    rows = tissue(rng, 30)
    few, most = rows + 1, rows + rng.normal(size=48)
    few[9:], most[:3] = np.nan, np.nan
    found = corrected(observed({"ref": rows, "copy": rows, "few": few, "most": most})).corrections
    by_scanner = {correction.scanner: correction for correction in found}
    assert (by_scanner["copy"].tried, by_scanner["copy"].improved) == (True, False)
    assert (by_scanner["few"].tried, by_scanner["few"].file, change(by_scanner["few"])[1]) == (False, None, None)
    assert "there are 9" in by_scanner["few"].summary
    assert (by_scanner["most"].improved, by_scanner["most"].measurements[0].n) == (True, 27)


def test_with_no_reference_scanners_are_corrected_toward_the_first():
    rng = np.random.default_rng(9)
    rows = tissue(rng, 40)
    scanners = {"a": noisy(rows, rng), "b": noisy(rows, rng) + rng.normal(size=48), "c": noisy(rows, rng)}
    found = corrected(observed(scanners, reference=None)).corrections
    assert [(each.reference, each.scanner, each.improved) for each in found[::2]] == [
        ("a", "b", True),
        ("a", "c", False),
    ]
    assert {row.scanners for row in found[0].criteria} == {("a", "b")}


def test_one_that_brings_the_features_together_and_harms_the_calls_is_no_improvement():
    """The scanner's fault raises positive scores alone, so taking its mean away also lowers the rest."""
    rng = np.random.default_rng(10)
    reference = tissue(rng, 80)
    reference[:, 0] = rng.normal(0, 0.7, 80)
    candidate = noisy(reference, rng, 0.01) + np.append(0, rng.normal(size=47))
    candidate[:, 0] += np.where(reference[:, 0] > 0.5, 2, 0)

    def head(rows):
        return np.column_stack([np.zeros(80), 3 * rows[:, 0]])[None]

    def rescore(maps):
        rows = np.array([fit(row) for fit, row in zip(maps["new"], candidate, strict=True)])
        return {"er": {"new": softmax(head(rows), axis=2)}}

    study = observed({"ref": reference, "new": candidate}, {"ref": head(reference), "new": head(candidate)})
    shift = corrected(study, "frozen", rescore=rescore).corrections[0]
    assert change(shift)[1] < 0.2 * change(shift)[0]
    assert change(shift, "agreement")[0] > change(shift, "agreement")[1]
    assert (shift.improved, shift.meets_limits) == (False, False)
    assert shift.summary.startswith("It harms the calls.")
    assert "says nothing about the calls" in corrected(study).corrections[0].basis
