"""Checkpoints as training code saves them: wrapped, of a linear probe, or of a kind that is refused by name."""

import argparse
import lzma
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
import torch
from sklearn.linear_model import LogisticRegression

from tests.features.test_peer_files import peers  # noqa: F401
from tests.heads.networks import Dsmil, Mlp, Squared, Transformer
from tests.heads.reference import ReferenceHead, as_clam_sb
from validator.errors import InputError
from validator.heads.bags import LoadedBag
from validator.heads.score import Ensemble, load_head


def under(prefix, state):
    return {prefix + key: value for key, value in state.items()}


def lightning(state):
    return {
        "state_dict": under("model.", state) | {"criterion.weight": torch.ones(2), "class_weights": torch.ones(2)},
        "hyper_parameters": {"args": argparse.Namespace(lr=1e-4), "root": Path("runs"), "loss": torch.nn.NLLLoss()},
        "optimizer_states": [{"state": {0: {"step": torch.ones(1)}}}],
    }


def loaded(tmp_path, content):
    torch.save(content, tmp_path / "best.ckpt")
    return load_head(tmp_path / "best.ckpt")


@pytest.mark.parametrize(
    "wrap",
    [
        lightning,
        lambda state: {"epoch": 3, "model_state_dict": state, "best_auc": np.float64(0.9), "losses": np.ones(3)},
        lambda state: {"model": under("module.", state), "optimizer": {"state": {}, "param_groups": []}, "scaler": {}},
        lambda state: {"net": under("_orig_mod.head.", state), "criterion": {"weight": torch.ones(2)}},
    ],
)
def test_a_wrapped_checkpoint_scores_as_its_model_does(tmp_path, wrap):
    head, bag = ReferenceHead(12, 16, 8), torch.randn(9, 12)
    torch.testing.assert_close(loaded(tmp_path, wrap(as_clam_sb(head))).score(LoadedBag(Path(), bag)).values, head(bag))


@pytest.mark.parametrize(
    ("wrap", "message"),
    [
        (lambda state: {"model": state, "ema": state}, r"several networks \(model, ema\)"),
        (lambda state: under("model.", state) | {"temperature": torch.ones(1)}, "not a head that can be run"),
        (lambda state: ReferenceHead(2, 2, 2), "whole model"),
    ],
)
def test_a_wrapper_that_could_change_the_scores_is_refused(tmp_path, wrap, message):
    with pytest.raises(InputError, match=message):
        loaded(tmp_path, wrap(ReferenceHead(12, 16, 8).state_dict()))


def test_nothing_in_a_wrapper_is_run(tmp_path):
    class Touches:
        def __reduce__(self):
            return open, (str(tmp_path / "touched"), "w")

    assert loaded(tmp_path, {"state_dict": torch.nn.Linear(4, 2).state_dict(), "callback": Touches()}).width == 4
    assert not (tmp_path / "touched").exists()


@pytest.mark.parametrize(
    ("network", "name"),
    [(Transformer, "STAMP's transformer"), (Mlp, "STAMP's MLP"), (Dsmil, "DSMIL"), (Squared, "TransMIL")],
)
def test_another_kind_is_refused_by_its_name(tmp_path, network, name):
    with pytest.raises(InputError, match=name):
        loaded(tmp_path, lightning(network().state_dict()))


@pytest.mark.parametrize(("checkpoint", "name"), [("mb_small", "CLAM-MB"), ("sb_ungated", "ungated attention")])
def test_clams_other_checkpoints_are_refused_by_their_names(peers, tmp_path, checkpoint, name):  # noqa: F811
    (tmp_path / "s.pt").write_bytes(lzma.decompress((peers / f"checkpoints/{checkpoint}.pt.xz").read_bytes()))
    with pytest.raises(InputError, match=f"(?s){name}.*Export the head to ONNX"):
        load_head(tmp_path / "s.pt")


@pytest.mark.parametrize("classes", [2, 3])
def test_a_linear_probe_gives_scikit_learns_probabilities_on_the_mean_of_a_bag(tmp_path, classes):
    bags = np.random.default_rng(0).normal(size=(30, 5, 8)).astype(np.float32)
    fitted = LogisticRegression().fit(bags.mean(axis=1), np.arange(30) % classes)
    weights = {"weight": fitted.coef_.copy(order="C"), "bias": fitted.intercept_.copy()}
    safetensors.numpy.save_file(weights, tmp_path / "probe.safetensors")
    probe = load_head(tmp_path / "probe.safetensors")
    outputs = np.array([[probe.score(LoadedBag(Path(), torch.from_numpy(bag))).values.numpy() for bag in bags]])
    expected = fitted.predict_proba(bags.mean(axis=1))
    np.testing.assert_allclose(Ensemble([], range(classes)).probabilities(outputs)[0], expected, atol=1e-6)
