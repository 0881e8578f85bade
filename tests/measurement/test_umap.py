import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits
from sklearn.manifold import trustworthiness

from validator.measurement import umap_points


def test_scanners_that_differ_in_direction_lie_apart_and_the_seed_fixes_the_map(monkeypatch):
    monkeypatch.setattr("validator.measurement.umap.MOST_POINTS", 80)
    rng = np.random.default_rng(0)
    lengths = rng.lognormal(0, 2, (60, 1))  # which a cosine ignores
    vectors = {name: lengths * (5 * np.eye(8)[axis] + rng.normal(size=(60, 8))) for axis, name in enumerate("ab")}
    vectors["b"][30:] = np.nan
    points = umap_points(vectors, seed=1)
    assert (len(points["a"]), len(points["b"])) == (40, 30)
    assert cdist(points["a"], points["b"]).min() > cdist(points["a"], points["a"]).mean()
    assert umap_points(vectors, seed=1) == points


def test_handwritten_digits_keep_their_neighbours_as_well_as_umap_learn_keeps_them():
    digits = load_digits().data[:600]
    points = np.array(umap_points({"a": digits}, seed=0)["a"])
    assert trustworthiness(digits, points, n_neighbors=15, metric="cosine") > 0.98  # umap-learn reaches 0.981


def test_few_or_repeated_rows_are_laid_out():
    rows = np.eye(3)[[0, 0, 1]]
    points = umap_points({"a": rows, "b": rows, "c": rows[:0]}, seed=0)
    assert np.isfinite([points["a"], points["b"]]).all()
    assert points["c"] == ()


@pytest.mark.parametrize("rows", [np.ones((20, 4)), np.zeros((20, 4)), np.eye(2), np.empty((0, 4))])
def test_there_is_no_map_of_nothing(rows):
    assert umap_points({"a": rows, "b": rows}, seed=0) == {}
