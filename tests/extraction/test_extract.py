import hashlib
import shutil
import struct
import threading

import h5py
import numpy as np
import openslide
import pytest
import torch
from PIL import Image, ImageCms

from tests.extraction.material import TILING, Watcher, digests, read_or_crash, scan_of, slide
from validator.encoders import Encoder
from validator.errors import InputError, ScanError
from validator.extraction import extract, reader, tile_embedder
from validator.extraction.export import export_features
from validator.features import inspect_bag, read_features
from validator.runtime.machine import Machine


def tiles_of(scan, bag, size=111):
    with h5py.File(bag.path) as file, openslide.OpenSlide(scan.path) as handle:
        return [handle.read_region(corner, 0, (size, size)).convert("RGB") for corner in file["coords"][()].tolist()]


def embedded_plainly(choice, images):
    batch = torch.from_numpy(np.stack(images)).permute(0, 3, 1, 2)
    return choice.load(torch.device("cpu"))(batch).numpy()


def lanczos(images):
    return [image.resize((64, 64), Image.Resampling.LANCZOS) for image in images]


def test_features_are_those_of_openslide_and_pillow_at_the_stored_corners(study):
    outcome = study.result.outcomes[study.scans[1]]
    bag = outcome.bags["small"]
    expected = embedded_plainly(study.encoder, lanczos(tiles_of(study.scans[1], bag)))
    assert bag.n_tiles == 16
    np.testing.assert_allclose(read_features(bag.path), expected, atol=3e-3)
    assert np.abs(expected - np.roll(expected, 1, axis=0)).max(axis=1).min() > 3e-2  # so a wrong order would show
    assert outcome.sha256 == hashlib.sha256(study.scans[1].path.read_bytes()).hexdigest()
    assert (study.result.device, study.result.encoders["small"].precision) == ("CPU", "fp32")
    assert study.result.floors["small"] < 1e-10


def test_the_tile_embedder_takes_the_same_path(study):
    bag = study.result.outcomes[study.scans[0]].bags["small"]
    tiles = [np.asarray(tile) for tile in tiles_of(study.scans[0], bag)]
    embed = tile_embedder(study.encoder, TILING, "cpu")
    features = embed([*tiles[:5], tiles[0][:90, :100], *tiles[5:]])
    np.testing.assert_allclose(np.delete(features, 5, axis=0), read_features(bag.path), atol=1e-5)
    assert embed([]).shape == (0, 24)


def test_more_workers_and_encoders_change_nothing_and_read_each_slide_once(study, tmp_path):
    watcher, cores, threads = Watcher(), torch.get_num_threads(), set(threading.enumerate())
    encoders = [study.other, study.encoder]
    both = extract(study.surveys, encoders, TILING, Machine(tmp_path, device="cpu", workers=2), progress=watcher)
    assert [{"small": slide["small"]} for slide in digests(both)] == digests(study.result)
    assert all(slide["other"] != slide["small"] for slide in digests(both))
    assert both.floors["small"] == study.result.floors["small"]
    assert watcher.stages == {"Extracting": [96, 96]}
    assert (torch.get_num_threads(), set(threading.enumerate()) - threads) == (cores, set())


def test_threads_that_share_a_slide_give_its_tiles_in_the_same_order(study, monkeypatch):
    monkeypatch.setattr(reader, "PART_BYTES", 100_000)
    scan = study.scans[0]
    alone, shared = (list(reader.read_tiles(scan.path, None, study.surveys[scan], TILING, n)) for n in (1, 3))
    assert (len(alone), len(shared)) == (1, 6)
    for expected, parts in zip(alone[0], zip(*shared, strict=True), strict=True):
        np.testing.assert_array_equal(np.concatenate(parts), expected)


@pytest.mark.parametrize(("threads", "sizes"), [(1, [16]), (3, [5, 5, 5, 1])])
def test_tiles_come_in_whole_batches_however_many_threads_read_them(study, monkeypatch, threads, sizes):
    monkeypatch.setattr(reader, "PART_BYTES", 100_000)
    scan = study.scans[0]
    read = reader.read_tiles(scan.path, None, study.surveys[scan], TILING, threads, multiple=5)
    assert [len(pixels) for pixels, _ in read] == sizes


def test_blur_is_measured_everywhere_and_filtered_in_training_alone(study, tmp_path):
    scan, survey = slide(tmp_path / "half.svs", 0, blur_from=444)
    training = scan_of(scan.path, None)
    hazy, hazy_survey = slide(tmp_path / "hazy.svs", 0, None, blur_from=0)
    surveys = {scan: survey, training: survey, hazy: hazy_survey}
    site, trained, refused = extract(surveys, [study.encoder], TILING, Machine(tmp_path, workers=1)).outcomes.values()
    assert site.blurred_share == trained.blurred_share == 0.25
    assert (site.bags["small"].n_tiles, trained.bags["small"].n_tiles) == (16, 12)
    with h5py.File(site.bags["small"].path) as everything, h5py.File(trained.bags["small"].path) as kept:
        sharp = everything["coords"][:, 1] < 444
        np.testing.assert_array_equal(kept["coords"], everything["coords"][()][sharp])
        np.testing.assert_allclose(kept["features"], everything["features"][()][sharp], atol=1e-5)
    assert refused.cause == "Every tile of this training slide is blurred."


def red_and_blue_swapped():
    profile = bytearray(ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes())
    red, blue = profile.index(b"rXYZ"), profile.index(b"bXYZ")
    struct.pack_into("4s", profile, red, b"bXYZ")
    struct.pack_into("4s", profile, blue, b"rXYZ")
    return bytes(profile)


def test_the_icc_policy_works_both_ways(study, tmp_path):
    tagged, survey = slide(tmp_path / "tagged.svs", 0, icc_profile=red_and_blue_swapped())
    surveys = {tagged: survey, study.scans[0]: study.surveys[study.scans[0]]}
    raw = extract(surveys, [study.encoder], TILING, Machine(tmp_path, device="cpu", workers=1))
    assert digests(raw) == [digests(study.result)[0]] * 2
    tiling = TILING.model_copy(update={"colour": "icc"})
    converted, untagged = extract(
        surveys, [study.encoder], tiling, Machine(tmp_path, "cpu", workers=1)
    ).outcomes.values()
    images = np.stack(lanczos(tiles_of(tagged, converted.bags["small"])))
    for outcome, pixels in ((converted, images[..., ::-1]), (untagged, images)):
        expected = embedded_plainly(study.encoder, list(pixels))
        np.testing.assert_allclose(read_features(outcome.bags["small"].path), expected, atol=1e-2)
    assert np.abs(converted.bags["small"].mean - untagged.bags["small"].mean).max() > 0.1


def test_a_slide_that_has_vanished_stops_the_run(study, tmp_path):
    surveys = {scan_of(tmp_path / "gone.svs", "A"): study.surveys[study.scans[0]]}
    with pytest.raises(InputError, match="It is gone") as caught:
        extract(surveys, [study.encoder], TILING, Machine(tmp_path / "cache", device="cpu", workers=1))
    assert not isinstance(caught.value, ScanError)


def test_a_crashing_slide_costs_only_itself(study, tmp_path, monkeypatch):
    monkeypatch.setattr(reader, "read_tiles", read_or_crash)
    crash, survey = slide(tmp_path / "crash.svs", 9)
    watcher = Watcher()
    surveys = {crash: survey, study.scans[0]: study.surveys[study.scans[0]]}
    crashed, fine = extract(
        surveys, [study.encoder], TILING, Machine(tmp_path / "cache", device="cpu", workers=1), progress=watcher
    ).outcomes.values()
    assert isinstance(crashed, ScanError)
    assert "crashed" in crashed.cause
    assert fine.bags["small"].sha256 == digests(study.result)[0]["small"]
    assert list((tmp_path / "cache/features/small").iterdir()) == [fine.bags["small"].path]
    assert watcher.stages["Extracting"] == [32, 32]


def test_features_that_are_not_finite_stop_the_run(study, tmp_path, monkeypatch):
    loaded = []
    load = type(study.encoder).load
    monkeypatch.setattr(type(study.encoder), "load", lambda *arguments: loaded.append(load(*arguments)) or loaded[0])

    def overflow(done):
        next(loaded[0]._network.parameters()).data.fill_(float("inf"))

    with pytest.raises(InputError, match="not finite") as caught:
        extract(study.surveys, [study.encoder], TILING, Machine(tmp_path, workers=1), progress=Watcher(overflow))
    assert not isinstance(caught.value, ScanError)
    assert not list(tmp_path.rglob("*.partial"))


def test_the_floor_shows_a_drift_since_the_cached_features_were_made(study, tmp_path, monkeypatch):
    cache = shutil.copytree(study.cache, tmp_path / "cache")
    embed = Encoder.__call__
    nudge = 0.01 * torch.eye(24)[0]
    monkeypatch.setattr(Encoder, "__call__", lambda self, tiles: embed(self, tiles) + nudge)
    result = extract(
        {scan: study.surveys[scan] for scan in study.scans[:1]},
        [study.encoder],
        TILING,
        Machine(cache, device="cpu", workers=1),
    )
    before = result.outcomes[study.scans[0]].bags["small"].probes[0].astype(float)
    after = before + nudge.numpy()
    assert result.outcomes[study.scans[0]].reused
    expected = 1 - before @ after / np.linalg.norm(before) / np.linalg.norm(after)
    assert result.floors["small"] == pytest.approx(expected, rel=0.01)

    nudge *= 100  # another computation altogether
    result = extract(
        {scan: study.surveys[scan] for scan in study.scans[:1]},
        [study.encoder],
        TILING,
        Machine(cache, device="cpu", workers=1),
    )
    assert not result.outcomes[study.scans[0]].reused
    assert result.floors["small"] < 1e-10


def test_an_exported_file_is_a_copy_that_names_no_slide(study, tmp_path):
    bag = study.result.outcomes[study.scans[0]].bags["small"]
    export_features(bag, tmp_path / "features/A/1.h5")
    assert inspect_bag(tmp_path / "features/A/1.h5").sha256 == bag.sha256
    assert not (tmp_path / "features/A/1.h5").samefile(bag.path)
    assert b"case-0" not in bag.path.read_bytes()
    assert study.scans[0].path.parent.name.encode() not in bag.path.read_bytes()
