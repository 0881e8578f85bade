import h5py
import numpy as np
import pytest
import safetensors.torch
import torch
from scipy.special import expit

from validator.features import inspect_bag, read_coords
from validator.heads import score
from validator.heads.model import HeadOutput
from validator.heads.score import Ensemble, Member, score_bags


class Rightmost:
    """Another kind of head: its second logit is the feature of the rightmost tile, times a gain."""

    width, outputs = 1, 2

    def __init__(self, gain):
        self.gain = gain

    def score(self, bag):
        return HeadOutput(torch.cat([torch.zeros(1), self.gain * bag.features[bag.coords[:, 0].argmax()]]))


def load_rightmost(file, device):
    return Rightmost(file.tensors["gain"]) if "gain" in file.tensors else None


@pytest.fixture
def scored(tmp_path, monkeypatch):
    """Scores with gains of 1 and 3. The rightmost tiles hold 1 and 2 on scanner a, and -1 on b, which lost a case."""
    monkeypatch.setattr(score, "LOADERS", (load_rightmost, *score.LOADERS))
    for gain in (1, 3):
        safetensors.torch.save_file({"gain": torch.tensor(float(gain))}, tmp_path / f"{gain}.safetensors")

    def bag(value):
        with h5py.File(tmp_path / f"{value}.h5", "w") as file:
            file["features"], file["coords"] = np.float32([[9], [value], [9]]), [[0, 512], [512, 0], [256, 0]]
        return inspect_bag(tmp_path / f"{value}.h5")

    def run(first=(0,), second=(1,), order=(0, 1), combine="separate"):
        members = [Member(tmp_path / "1.safetensors", *first), Member(tmp_path / "3.safetensors", *second)]
        bags = {"a": [bag(1), bag(2)], "b": [None, bag(-1)]}
        return score_bags({"er": Ensemble(members, order, combine)}, bags, ["p", "q"])["er"]

    return run


def test_another_kind_of_head_takes_one_loader_and_gives_heads_by_cases_by_classes(scored):
    found = scored()
    np.testing.assert_allclose(found["a"][..., 1], expit([[1, 2], [3, 6]]))
    np.testing.assert_allclose(found["b"][..., 1], expit([[np.nan, -1], [np.nan, -3]]))


def test_an_ensemble_is_combined_and_its_classes_ordered_as_described(scored):
    np.testing.assert_allclose(scored(combine="mean_logit")["a"][..., 1], expit([[2, 4]]))
    np.testing.assert_allclose(scored(combine="mean_probability")["a"][..., 1], (expit([[1, 2]]) + expit([[3, 6]])) / 2)
    np.testing.assert_allclose(scored(order=(1, 0))["a"][..., 0], expit([[1, 2], [3, 6]]))


def test_the_folds_of_a_repeat_fill_one_row_each_with_its_own_patients(scored):
    found = scored((0, frozenset("q")), (0, frozenset("p")))
    np.testing.assert_allclose(found["a"][..., 1], expit([[3, 2]]))
    np.testing.assert_allclose(found["b"][..., 1], expit([[np.nan, -1]]))


def test_a_file_without_coordinates_gives_none(tmp_path):
    torch.save(torch.ones(3, 2), tmp_path / "bag.pt")
    assert read_coords(tmp_path / "bag.pt") is None
