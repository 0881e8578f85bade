import io
import pickle
import tracemalloc
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import openslide
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from benchmarks.generated_slides import generate_slide
from tests.slides import writers
from tests.slides.scenes import GLASS, HEIGHT, MPP, TILING, WIDTH, refusal, scene, tiles_of
from validator.profile import Tiling
from validator.slides import Slide, Survey, open_slide, survey, surveys, tile_batches, tiles
from validator.slides.stored import StoredTiles


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = writers.aperio(tmp_path_factory.mktemp("slides") / "a.svs", scene()[:-5, :-7])
    writers.drop_tile(path, 0, 0)
    return path


@given(x=st.integers(-300, WIDTH), y=st.integers(-300, HEIGHT), width=st.integers(1, 400), height=st.integers(1, 400))
def test_both_paths_give_openslides_pixels_anywhere(path, x, y, width, height):
    with openslide.OpenSlide(path) as native:
        rgba = np.asarray(native.read_region((x, y), 0, (width, height)))
    expected = np.where(rgba[..., 3:], rgba[..., :3], (1, 2, 3))
    for fast in (True, False):
        with open_slide(path, fast=fast) as slide:
            assert np.array_equal(slide.read(x, y, width, height, fill=(1, 2, 3)), expected)


def test_the_fast_path_yields_to_openslide_where_they_differ(path, monkeypatch):
    expected = tiles_of(path)
    decode = StoredTiles.decode
    monkeypatch.setattr(StoredTiles, "decode", lambda *arguments: decode(*arguments) ^ 1)
    with open_slide(path) as slide:
        assert not slide.source.fast
    assert np.array_equal(tiles_of(path), expected)


def test_each_stored_tile_is_decoded_once(path, monkeypatch):
    found, decoded, decode = survey(path, TILING), Counter(), StoredTiles.decode
    monkeypatch.setattr(tiles, "BATCH_BYTES", 2 * 256 * 256 * 3)
    with open_slide(path) as slide:
        monkeypatch.setattr(StoredTiles, "decode", lambda *given: decoded.update([given[2:]]) or decode(*given))
        assert [len(batch.coords) for batch in tile_batches(slide, found, TILING)] == [2, 2, 2, 2, 1]
    assert decoded == dict.fromkeys([(row, column) for row in range(1, 5) for column in range(2, 6)], 1)


@pytest.mark.parametrize("fast", [True, False])
def test_threads_may_divide_one_slide(path, fast, monkeypatch):
    monkeypatch.setattr(surveys, "BAND_PX", 1024)
    found = survey(path, TILING)
    with open_slide(path, fast=fast) as slide, ThreadPoolExecutor(4) as pool:
        parts = pool.map(lambda i: list(tile_batches(slide, found, TILING, part=(i, 4))), range(4))
        batches = [batch for part in parts for batch in part]
        expected = [slide.read(x, y, 256, 256) for x, y in found.positions()]
    assert np.concatenate([batch.coords for batch in batches])[:, 0].tolist() == [512, 768] * 3 + [1024] * 3
    assert np.array_equal(np.concatenate([batch.pixels for batch in batches]), expected)


def test_coordinates_are_openslides_and_the_grid_starts_at_the_scanned_area(tmp_path):
    path = writers.mirax(tmp_path / "a.mrxs", scene())
    found = survey(path, TILING)
    with open_slide(path) as slide, openslide.OpenSlide(path) as native:
        (batch,) = tile_batches(slide, found, TILING)
        assert np.array_equal(batch.coords, found.positions() + 512)
        assert np.array_equal(
            batch.pixels[0], native.read_region(batch.coords[0].tolist(), 0, (256, 256)).convert("RGB")
        )


@pytest.mark.parametrize("fast", [True, False])
def test_an_unscanned_part_of_a_tile_has_the_colour_of_the_glass(tmp_path, fast):
    pixels = scene()
    pixels[:, 1150:] = GLASS
    path = writers.aperio(tmp_path / "a.svs", pixels)
    writers.drop_tile(path, 1250, 300)
    assert (tiles_of(path, fast=fast)[2, :200, 1200 - 1024 :] == GLASS).all()


@pytest.mark.parametrize("fast", [True, False])
@pytest.mark.parametrize("factor", [2, 4, 16])
def test_an_overview_is_the_slide_made_smaller(tmp_path, factor, fast):
    with open_slide(writers.aperio(tmp_path / "a.svs", scene()), fast=fast) as slide:
        assert np.abs(slide.overview(MPP * factor).astype(int) - writers.reduced(scene(), factor)).mean() < 2


def test_a_survey_survives_json_and_pickle_and_does_not_depend_on_the_path(path, tmp_path):
    found = survey(path, TILING)
    assert Survey.model_validate_json(found.model_dump_json()) == pickle.loads(pickle.dumps(found)) == found
    (tmp_path / "other.svs").write_bytes(path.read_bytes())
    assert survey(tmp_path / "other.svs", TILING) == found


def test_the_preview_and_its_mask_have_one_size_and_show_the_tissue(path):
    found = survey(path, TILING)
    preview, mask = (Image.open(io.BytesIO(data)) for data in (found.preview_jpeg, found.mask_png))
    assert preview.size == mask.size == (384, 320)
    assert mask.getbbox() == pytest.approx((128, 64, 321, 257), abs=4)
    assert np.mean((np.asarray(preview)[..., 1] < 220) == (np.asarray(mask) > 0)) > 0.98


def test_a_survey_serves_only_its_own_tiling(path):
    with pytest.raises(ValueError, match="another tiling"):
        tiles_of(path, found=survey(path, TILING), tiling=Tiling(size_px=224))


def test_too_few_and_too_many_tiles_are_refused(path, monkeypatch):
    assert "smaller than one tile" in refusal(path, tiling=Tiling(size_px=2048))
    monkeypatch.setattr(surveys, "MAX_TILES", 8)
    assert "limit of 8 tiles" in refusal(path)


def test_a_slide_far_past_the_limits_is_refused_before_its_pixels_are_read(tmp_path, monkeypatch):
    monkeypatch.setattr(Slide, "overview_with_gaps", None)
    path = writers.plain(tmp_path / "a.tiff", scene()[:64, :64], pyramid=False, tile=(64, 64))
    with tifffile.TiffFile(path) as file:
        offsets, lengths = file.pages[0].dataoffsets, file.pages[0].databytecounts
    tags = {"ImageWidth": 65 * 4096, "ImageLength": 65 * 4096, "TileWidth": 4096, "TileLength": 4096}
    for name, value in (
        tags | {"TileOffsets": offsets * 65**2, "TileByteCounts": (0,) * (65**2 - 1) + lengths}
    ).items():
        writers.set_tag(path, name, value)
    assert "limit of 1,000,000 tiles" in refusal(path)


def test_a_slide_with_no_pyramid_is_never_held_whole(tmp_path):
    path = generate_slide(tmp_path / "a.svs", 10_000, tissue_share=0.1, pyramid=False)
    tracemalloc.start()
    try:
        found = survey(path, TILING)
        with open_slide(path) as slide:
            count = sum(len(batch.coords) for batch in tile_batches(slide, found, TILING))
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert found.tissue_mm2 == pytest.approx(0.1 * 2.5**2, rel=0.15)
    assert count == found.n_tiles
    assert peak < 0.2 * 3 * 10_000**2
