"""Each metric against a plain loop, SciPy or a worked example."""

from itertools import combinations

import numpy as np
import pytest
from scipy import stats
from scipy.spatial.distance import cdist, cosine, pdist

from validator import metrics
from validator.metrics import distances
from validator.metrics.bounds import guarded


@pytest.fixture(scope="module")
def scans():
    rng = np.random.default_rng(0)
    first = 1 + rng.normal(size=(40, 6))
    return first, first + 0.6 * rng.normal(size=first.shape), first + 0.3 * rng.normal(size=first.shape)


def jackknife_bounds(statistic, *arrays):
    n = len(arrays[0])
    without = np.array([statistic(*(np.delete(array, i, axis=0) for array in arrays)) for i in range(n)])
    error = np.sqrt((n - 1) / n * np.sum((without - without.mean()) ** 2))
    return np.array(stats.t.interval(2 * guarded(0.95) - 1, n - 1, statistic(*arrays), error))


def test_cosine_distance_has_the_t_interval(scans):
    each = [cosine(*rows) for rows in zip(*scans[:2], strict=True)]
    found = metrics.cosine_distance(*scans[:2])
    assert found.value == pytest.approx(np.mean(each))
    assert found.bounds() == pytest.approx(stats.t.interval(0.9, 39, np.mean(each), stats.sem(each)))


def test_intra_scanner_distance(scans):
    found = metrics.intra_scanner_distance(scans[0])
    assert found.value == pytest.approx(pdist(scans[0], "cosine").mean())
    assert found.bounds() == pytest.approx(jackknife_bounds(lambda rows: pdist(rows, "cosine").mean(), scans[0]))
    assert metrics.distances_to_others(scans[0]) == pytest.approx(cdist(scans[0], scans[0], "cosine").sum(axis=1) / 39)


def test_mantel(scans):
    def z(one, other):
        return np.arctanh(stats.pearsonr(pdist(one, "cosine"), pdist(other, "cosine")).statistic)

    found = metrics.mantel(*scans[:2])
    assert found.value == pytest.approx(np.tanh(z(*scans[:2])))
    assert found.bounds() == pytest.approx(np.tanh(jackknife_bounds(z, *scans[:2])))


def test_distance_ratio(scans):
    def log_ratio(one, other):
        spread = (pdist(one, "cosine").mean() + pdist(other, "cosine").mean()) / 2
        return np.log(cdist(one, other, "cosine").diagonal().mean() / spread)

    found = metrics.distance_ratio(*scans[:2])
    assert found.value == pytest.approx(np.exp(log_ratio(*scans[:2])))
    assert found.bounds() == pytest.approx(np.exp(jackknife_bounds(log_ratio, *scans[:2])))


def test_match_rate_is_the_mean_of_both_directions(scans):
    across = cdist(*scans[:2], "cosine")
    expected = np.mean([across.argmin(axis=axis) == np.arange(40) for axis in (0, 1)])
    assert 0.3 < expected < 0.9
    assert metrics.match_rate(*scans[:2]).value == pytest.approx(expected)


def test_match_rate_in_a_gallery_is_the_mean_over_every_gallery(scans):
    first, second = (rows[:9, :2] for rows in scans[:2])
    across = cdist(first, second, "cosine")
    hits = [
        across[np.ix_(gallery, gallery)].argmin(axis=axis) == np.arange(4)
        for gallery in combinations(range(9), 4)
        for axis in (0, 1)
    ]
    assert metrics.match_rate(first, second, gallery=4).value == pytest.approx(np.mean(hits))


def test_match_rate_30_needs_30_patients(scans):
    first, second = (rows[:30] for rows in scans[:2])
    assert metrics.match_rate_30(first, second).value == pytest.approx(metrics.match_rate(first, second).value)
    with pytest.raises(metrics.UndefinedError, match="30 patients"):
        metrics.match_rate_30(*scans[:2], np.arange(40) % 29)


def test_a_tie_is_a_miss():
    rows = np.array([[1.0, 0], [3, 0], [0, 1], [-1, 1]])  # the first two point the same way
    assert metrics.match_rate(rows, rows).value == 0.5
    assert metrics.iok([np.ones((12, 3))] * 2).value == 0


def test_iok(scans):
    def by_sets(k):
        nearest = [cdist(rows, rows, "cosine").argsort(axis=1)[:, 1 : k + 1] for rows in scans]
        return np.mean([len(set.intersection(*(set(rows[i]) for rows in nearest))) / k for i in range(40)])

    assert metrics.iok(scans).value == pytest.approx(by_sets(10))
    assert metrics.iok_curve(scans, [1, 5, 39]) == pytest.approx([by_sets(1), by_sets(5), 1])


PAIRWISE = [metrics.cosine_distance, metrics.distance_ratio, metrics.mantel, metrics.match_rate]


@pytest.mark.parametrize("metric", PAIRWISE)
def test_a_patients_second_slide_changes_neither_the_value_nor_n(scans, metric):
    patients = np.r_[np.arange(40), 0, 0, 7]
    once, again = metric(*scans[:2]), metric(scans[0][patients], scans[1][patients], patients)
    assert (again.value, *again.bounds(), again.patients) == pytest.approx((once.value, *once.bounds(), 40))


@pytest.mark.parametrize("metric", [metrics.mantel, metrics.match_rate_30, lambda *rows: metrics.iok(rows)])
def test_a_matrix_in_blocks_gives_the_same(scans, metric, monkeypatch):
    whole = metric(*scans[:2])
    monkeypatch.setattr(distances, "_BLOCK_CELLS", 7 * 40)
    assert metric(*scans[:2]).bounds() == pytest.approx(whole.bounds())


def test_mantel_keeps_its_digits_when_the_embeddings_are_nearly_equal(scans):
    first, second = (1 + 1e-4 * rows for rows in scans[:2])
    expected = stats.pearsonr(pdist(first, "cosine"), pdist(second, "cosine")).statistic
    assert metrics.mantel(first, second).value == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("metric", PAIRWISE)
def test_a_zero_embedding_is_undefined_and_a_missing_one_is_refused(scans, metric):
    with pytest.raises(metrics.UndefinedError, match="all zero"):
        metric(scans[0], 0 * scans[1])
    with pytest.raises(ValueError, match="finite"):
        metric(scans[0], np.nan * scans[1])


def test_tissue_ratio_is_a_geometric_mean():
    assert metrics.tissue_ratio([10, 10, 10], [5, 20, 80]).value == pytest.approx(2)  # (0.5 × 2 × 8)^(1/3)


def test_the_pooled_match_rate_is_that_of_a_plain_search(scans, monkeypatch):
    monkeypatch.setattr(distances, "_BLOCK_CELLS", 500)
    apart = cdist(*[np.vstack(scans[:2])] * 2, "cosine") + 9 * np.eye(80)
    expected = np.mean(apart.argmin(axis=1) == (np.arange(80) + 40) % 80)
    assert 0.1 < expected < metrics.match_rate(*scans[:2]).value
    assert metrics.match_rate_pooled(*scans[:2]).value == pytest.approx(expected)


def test_the_pooled_match_rate_sees_slides_cluster_by_scanner_and_not_a_patient_s_other_slide():
    first, second = (np.hstack([np.eye(6), np.tile(mark, (6, 1))]) for mark in ([2, 0], [0, 2]))
    assert (metrics.match_rate(first, second).value, metrics.match_rate_pooled(first, second).value) == (1, 0)
    twins = np.repeat(np.eye(3), 2, axis=0)
    assert metrics.match_rate_pooled(twins, twins + 0.01).value == 0
    assert metrics.match_rate_pooled(twins, twins + 0.01, [0, 0, 1, 1, 2, 2]).value == 1
