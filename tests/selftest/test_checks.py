"""Each check passes on this installation, and fails on one that is broken in its own way."""

from functools import cache, partial
from types import SimpleNamespace

import h5py
import numpy as np
import openslide
import pytest
import torch
from PIL import Image

from tests.extraction.material import small_encoder, tissue
from tests.pipeline.sites import abridged
from validator import metrics
from validator.encoders.encoder import Encoder
from validator.errors import InputError
from validator.extraction.batches import Station
from validator.heads.abmil import Abmil
from validator.selftest import known_answers, networks
from validator.selftest.same_model import read_sample, same_model
from validator.slides import write_slide

CPU = torch.device("cpu")
OTHER = torch.device("cpu", 1)  # stands in for a GPU


@pytest.fixture(scope="module")
def choice(tmp_path_factory):
    return small_encoder(tmp_path_factory.mktemp("encoder"), "small", 0)


@pytest.mark.parametrize("fault", [lambda pixels: pixels[..., ::-1], lambda pixels: np.roll(pixels, 1, 0)])
def test_slides_with_other_pixels(tmp_path, monkeypatch, fault):
    monkeypatch.setattr(known_answers, "write_slide", lambda path, pixels, mpp: write_slide(path, fault(pixels), mpp))
    assert not known_answers.slides(tmp_path)[0]


def test_a_wrong_statistic(monkeypatch):
    monkeypatch.setattr(metrics, "auc", lambda *given: SimpleNamespace(value=np.nan))
    assert known_answers.statistics() == (False, "Wrong: AUC of 3 ordered pairs in 4.")


def test_rules_that_pass_anything_and_a_seal_that_verifies_anything(tmp_path, monkeypatch):
    lenient = tmp_path / "lenient.yaml"
    lenient.write_text("name: lenient\ncriteria: {agreement: {min: 0.1, origin: a, rationale: b}}")
    settings = known_answers.RunSettings
    monkeypatch.setattr(known_answers, "RunSettings", lambda **given: settings(**given | {"profile": lenient}))
    with abridged():
        assert known_answers.verdicts(tmp_path)[1].endswith("logits: pass.")
    monkeypatch.setattr(known_answers, "verify", lambda path: SimpleNamespace(ok=True))
    assert not known_answers.seal(tmp_path)[0]


def test_another_resize(tmp_path, monkeypatch, choice):
    assert networks.extraction(tmp_path, choice)[0]
    nearest = partial(torch.nn.functional.interpolate, mode="nearest")
    monkeypatch.setattr(networks, "resize", nearest)
    monkeypatch.setattr("validator.extraction.batches.resize", lambda tiles, side: nearest(tiles, side).flip(1))
    assert not networks.resizing(CPU)[0]
    assert not networks.extraction(tmp_path, choice)[0]


def test_a_device_that_embeds_wrongly_or_slowly(monkeypatch, choice):
    monkeypatch.setattr(networks, "SPEED_SECONDS", 0.05)
    station, embed = cache(partial(Station, CPU, [choice], networks.TILING)), Encoder.__call__
    assert networks.encoding(station, choice)[0]
    assert "tiles a second" in networks.speed(station, choice)[1]
    faulty = station().encoders[choice.slug]
    monkeypatch.setattr(Encoder, "__call__", lambda one, tiles: embed(one, tiles) * (1.2 if one is faulty else 1))
    assert not networks.encoding(station, choice)[0]
    for rates, fast in (((10, 6), True), ((10, 4), False), ((1000, 100), True)):
        monkeypatch.setattr(networks, "_batches_per_s", lambda work, rates=iter(rates): next(rates))  # noqa: B008
        assert networks.speed(station, choice)[0] == fast


def test_a_device_that_trains_or_scores_wrongly(tmp_path, monkeypatch):
    heads, score = networks.Heads(tmp_path), networks.score_bags
    assert heads.training_on(OTHER)[0]
    assert heads.scoring_on(OTHER)[0]
    monkeypatch.setattr(torch.optim.Adam, "step", lambda optimiser: None)
    assert not heads.training_on(torch.device("cpu", 2))[0]

    def moved(*given):
        return {"": {"": score(*given)[""][""] + 0.01 * (given[-1] != "cpu")}}

    monkeypatch.setattr(networks, "score_bags", moved)
    assert not heads.scoring_on(OTHER)[0]


def test_heads_that_learn_nothing(tmp_path, monkeypatch):
    classify = Abmil.classify
    monkeypatch.setattr(Abmil, "classify", lambda head, summaries: 0 * classify(head, summaries))
    assert not networks.Heads(tmp_path).learning()[0]


def site_files(folder, choice, tool, change=lambda tile: tile):
    """Return a slide, and its features as a plain pipeline makes them and `tool` stores them."""
    write_slide(folder / "slide.svs", tissue(0), 0.5)
    corners = np.array([(x, y) for x in range(40, 600, 128) for y in range(40, 600, 128)])
    with openslide.OpenSlide(folder / "slide.svs") as slide:
        tiles = [slide.read_region(corner, 0, (128, 128)).convert("RGB") for corner in corners.tolist()]
    pixels = np.stack([change(np.asarray(tile.resize((48, 48), Image.Resampling.BICUBIC))) for tile in tiles])
    with h5py.File(folder / "site.h5", "w") as file:
        file["feats" if tool == "STAMP" else "features"] = choice.load(CPU)(torch.tensor(pixels).permute(0, 3, 1, 2))
        file["coords"] = corners * (0.5 if tool == "STAMP" else 1)
        if tool == "STAMP":
            file.attrs.update(unit="um", tile_size_um=64, tile_size_px=48)
        if tool == "TRIDENT":
            file["coords"].attrs.update(patch_size_level0=128, patch_size=48, target_magnification=7.5)
    return folder / "slide.svs", folder / "site.h5"


@pytest.mark.parametrize("tool", ["TRIDENT", "CLAM", "STAMP"])
def test_a_laboratory_s_own_features_show_the_same_model(tmp_path, choice, tool):
    sample = read_sample(*site_files(tmp_path, choice, tool))
    assert same_model(sample, choice, "cpu")[0]
    assert not same_model(sample, small_encoder(tmp_path, "other", 1), "cpu")[0]


@pytest.mark.parametrize("change", [lambda tile: tile[..., ::-1], lambda tile: tile // 2])
def test_another_preprocessing_is_another_model(tmp_path, choice, change):
    assert not same_model(read_sample(*site_files(tmp_path, choice, "CLAM", change)), choice, "cpu")[0]


def test_features_of_another_slide_or_without_coordinates_are_refused(tmp_path, choice):
    slide, features = site_files(tmp_path, choice, "CLAM")
    with h5py.File(features, "a") as file:
        file["coords"][:] *= 10
    with pytest.raises(InputError, match="do not lie on this slide"):
        read_sample(slide, features)
    with h5py.File(features, "a") as file:
        del file["coords"]
    with pytest.raises(InputError, match="coordinates"):
        read_sample(slide, features)
