import argparse
import hashlib

import pytest
import torch
from safetensors.torch import save_file

from tests.encoders.published import CPU, TINY, encoder_file, loaded, tiles, tiny_tensors
from validator.encoders import find_encoder, find_entry
from validator.errors import InputError, ScanError


@pytest.fixture
def weights(tmp_path):
    torch.save(tiny_tensors(), tmp_path / "weights.pt")
    return tmp_path / "weights.pt"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"norm.bias": None}, r"1 missing \(norm.bias\)"),
        ({"reg_token": torch.zeros(1, 4, 12)}, r"1 unexpected \(reg_token\)"),
        ({"pos_embed": torch.zeros(1, 17, 12)}, r"pos_embed is \(1, 17, 12\) and not \(1, 5, 12\)"),
        ({"norm.bias": torch.zeros(12, dtype=torch.int8)}, r"not floating point \(norm.bias\)"),
        ({"module.norm.bias": torch.zeros(12)}, 'both named "norm.bias"'),
        ({"epoch": 3}, '"epoch" is not a tensor'),
        ({"args": argparse.Namespace()}, r"Python object \(argparse.Namespace\)"),
    ],
)
def test_a_tensor_out_of_place_is_refused_by_name(tmp_path, weights, change, message):
    torch.save({name: value for name, value in (tiny_tensors() | change).items() if value is not None}, weights)
    with pytest.raises(InputError, match=message) as refusal:
        loaded(tmp_path, weights, **TINY)
    assert refusal.value.source == str(weights)


@pytest.mark.parametrize("layout", ["transformers", "dinov2", "ctranspath", "conch", "conch-v1.5"])
def test_no_layout_lets_an_unknown_tensor_through(tmp_path, weights, layout):
    torch.save(tiny_tensors() | {"adapter": torch.zeros(1)}, weights)
    with pytest.raises(InputError, match="unexpected"):
        loaded(tmp_path, weights, **TINY, keys={"layout": layout})


SAVERS = {
    "safetensors": save_file,
    "zip": torch.save,
    "first format": lambda tensors, path: torch.save(tensors, path, _use_new_zipfile_serialization=False),
}


@pytest.mark.parametrize("share", [0.001, 0.02, 0.5, 0.999])
@pytest.mark.parametrize("kind", SAVERS)
def test_a_truncated_file_is_refused(tmp_path, weights, kind, share):
    SAVERS[kind](tiny_tensors(), weights)
    weights.write_bytes(weights.read_bytes()[: int(share * weights.stat().st_size)])
    with pytest.raises(InputError, match="truncated"):
        loaded(tmp_path, weights, **TINY)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:56ef\nsize 1213527781\n", "Git LFS pointer"),
        (b"\n<!DOCTYPE html><title>Sign in</title>", "web page"),
        (b"Access to this model is restricted.", "neither"),
        (b"", "empty"),
    ],
)
def test_what_a_failed_download_leaves_is_refused_before_any_work(weights, content, message):
    weights.write_bytes(content)
    with pytest.raises(InputError, match=message):
        find_encoder("uni", weights)


@pytest.mark.parametrize("name", ["model.safetensors", "pytorch_model.bin"])
@pytest.mark.parametrize("kind", SAVERS)
def test_the_format_goes_by_content_and_not_by_name(tmp_path, weights, kind, name):
    SAVERS[kind](tiny_tensors(), tmp_path / name)
    assert loaded(tmp_path, tmp_path / name, **TINY)(tiles()).equal(loaded(tmp_path, weights, **TINY)(tiles()))


def test_half_precision_weights_compute_in_fp32_on_a_cpu(tmp_path, weights):
    expected = loaded(tmp_path, weights, **TINY)(tiles())
    torch.save({name: tensor.half() for name, tensor in tiny_tensors().items()}, weights)
    encoder = loaded(tmp_path, weights, **TINY, precision="fp16")
    assert encoder.record().precision == "fp32"
    torch.testing.assert_close(encoder(tiles()), expected, atol=0.01, rtol=0)


@pytest.mark.parametrize(("chosen", "other"), [("teacher", "student"), ("state_dict_ema", "state_dict")])
def test_a_checkpoint_with_two_models_needs_a_choice(tmp_path, weights, chosen, other):
    expected = loaded(tmp_path, weights, **TINY)(tiles())
    tensors = {f"backbone.{name}": tensor for name, tensor in tiny_tensors().items()} | {
        "dino_head.bias": torch.zeros(1)
    }
    torch.save({other: {name: -tensor for name, tensor in tensors.items()}, chosen: tensors, "epoch": 9}, weights)
    keys = {"strip_prefix": "backbone.", "drop": ["dino_head."]}
    with pytest.raises(InputError, match=f"parts {other}, {chosen}"):
        loaded(tmp_path, weights, **TINY, keys=keys)
    assert loaded(tmp_path, weights, **TINY, keys=keys | {"unwrap": chosen})(tiles()).equal(expected)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"width": 24}, r"says 24.*\(12,\)"),
        ({"pooling": "spatial-mean"}, "does not apply"),
        ({"input": TINY["input"] | {"resize": 48}}, "cannot embed a tile of 48 px"),
        ({"architecture": {"timm": "vit_tiny_patch16_22"}}, 'Did you mean "vit_tiny_patch16_224"'),
        ({"architecture": {"timm": "vit_tiny_patch16_224.no_such_tag"}}, "cannot build"),
        ({"architecture": {"timm": "resnet10t", "swiglu": True}}, "cannot build"),
        ({"architecture": TINY["architecture"] | {"num_heads": 5}}, "cannot build"),
    ],
)
def test_an_entry_that_contradicts_itself_is_refused_on_loading(tmp_path, weights, change, message):
    with pytest.raises(InputError, match=message):
        loaded(tmp_path, weights, **TINY | change)


def test_features_that_are_not_finite_stop_the_run(tmp_path, weights):
    """The weights are finite, and overflow on bright tiles alone."""
    torch.save(tiny_tensors() | {"patch_embed.proj.weight": torch.full((12, 3, 16, 16), 1e36)}, weights)
    recipe = TINY["input"] | {"mean": [128 / 255] * 3}
    encoder = loaded(tmp_path, weights, **TINY | {"input": recipe})
    with pytest.raises(InputError, match="not finite") as refusal:
        encoder(torch.full((1, 3, 32, 32), 255, dtype=torch.uint8))
    assert not isinstance(refusal.value, ScanError)


def test_weights_that_change_after_they_were_hashed_are_refused(tmp_path, weights):
    choice = find_encoder(encoder_file(tmp_path, **TINY), weights)
    torch.save(tiny_tensors() | {"norm.bias": torch.ones(12)}, weights)
    with pytest.raises(InputError, match="not the one that was there"):
        choice.load(CPU)


def test_loading_leaves_the_random_generator_alone(tmp_path, weights):
    before = torch.get_rng_state()
    find_entry("timm:resnet10t")
    loaded(tmp_path, weights, **TINY)
    assert torch.get_rng_state().equal(before)


@pytest.mark.parametrize(
    ("name", "file", "published"),
    [("uni", "pytorch_model.bin", False), ("virchow", "renamed.pt", False), ("virchow", "pytorch_model.bin", None)],
)
def test_the_record_says_whether_the_hash_is_the_published_one(weights, name, file, published):
    path = weights.rename(weights.with_name(file))
    record = find_encoder(name, path).record("fp16")
    assert record.weights_sha256 == hashlib.sha256(path.read_bytes()).hexdigest()
    assert record.published_weights is published
    assert (record.restriction is not None) == (name == "uni")


def test_the_published_file_of_a_model_with_the_same_shapes_is_refused(weights, monkeypatch):
    monkeypatch.setattr(
        "validator.encoders.encoder.sha256_file", lambda path: find_entry("h-optimus-0").weights[0].sha256
    )
    assert find_encoder("h-optimus-0", weights).published is True
    with pytest.raises(InputError, match="published weights of h-optimus-0, not of h-optimus-1"):
        find_encoder("h-optimus-1", weights)
