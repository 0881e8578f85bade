"""Real pen marks and real fat, from thumbnails of whole slides, and real dark tissue, from PLISM."""

import cv2
import numpy as np
import pytest
from PIL import Image

from tests.slides.scenes import GLASS, as_bytes
from validator.slides.surveys import MOST_INK
from validator.slides.tissue import segment

TILE = 16  # In pixels of the overview.
SCANNERS = ("AT2", "GT450", "P", "S210", "S360", "S60", "SQ")


def shares(mask):
    rows, columns = mask.shape[0] // TILE, mask.shape[1] // TILE
    return mask[: rows * TILE, : columns * TILE].reshape(rows, TILE, columns, TILE).mean(axis=(1, 3))


def taken(pixels):
    found = segment(as_bytes(pixels), np.ones(pixels.shape[:2], bool))
    return (shares(found.tissue) >= 0.25) & (shares(found.ink) <= MOST_INK)


def density(pixels):
    return -np.log(np.maximum(pixels, 1) / np.float32(GLASS))


def thumbnail(shared, number, part):
    pixels = np.asarray(Image.open(shared / f"data/pen-thumbnails/thumbnail_{number:05}.jpg"))[part]
    return cv2.resize(pixels, None, fx=3, fy=3, interpolation=cv2.INTER_CUBIC)


@pytest.fixture(scope="module")
def fields(shared):
    """Each scanner's 32 fields at 7 µm per pixel."""
    files = {name: sorted((shared / "data/plism" / name).glob("*.webp")) for name in SCANNERS}
    return {name: np.stack([Image.open(file).convert("RGB").reduce(32) for file in files[name]]) for name in files}


def mosaic(pieces, height, width):
    rng = np.random.default_rng(0)
    rows = [[np.rot90(rng.choice(pieces)[:14, :14], rng.integers(4)) for _ in range(0, width, 14)] for _ in range(8)]
    return np.tile(np.vstack([np.hstack(row) for row in rows]), (height // 112 + 1, 1, 1))[:height, :width]


@pytest.mark.parametrize(
    ("number", "part"), [(78, np.s_[20:280, 250:600]), (188, np.s_[100:360, 670:1020]), (221, np.s_[250:510, 50:400])]
)
def test_black_pen_is_left_out_alike_on_each_scanner(shared, fields, number, part):
    """A scanner's colours are the linear map of densities that fits PLISM. Ink is what is dark on the original."""
    pixels = thumbnail(shared, number, part)
    ink, counts = shares(pixels.max(axis=2) < 115) > 0.5, []
    for name in ("AT2", "GT450", "P", "S360"):
        colours = np.linalg.lstsq(*(density(fields[one]).reshape(-1, 3) for one in ("AT2", name)))[0]
        tiles = taken(GLASS * np.exp(-density(pixels) @ colours))
        assert tiles[ink].mean() < 0.1, name
        counts.append(tiles.sum())
    assert max(counts) < 1.1 * min(counts)  # in the colours of P, two dots of the second are taken for tissue


def test_real_handwriting_laid_over_real_tissue_costs_only_the_tiles_under_it(shared, fields):
    ink = density(thumbnail(shared, 188, np.s_[150:350, 840:1010])).clip(0)
    tiles = taken(mosaic(fields["AT2"][[0, 15, 19]], *ink.shape[:2]) * np.exp(-ink))
    near = cv2.dilate((ink.min(axis=2) > 0.1).view(np.uint8), np.ones((17, 17)))
    assert tiles[shares(ink.min(axis=2) > 0.6) > 0.5].mean() < 0.1
    assert tiles[shares(near) == 0].all()


@pytest.mark.parametrize("field", [0, 29, 31])
def test_dark_tissue_in_the_shape_of_a_stroke_is_kept(fields, field):
    for name in SCANNERS:
        pixels = np.full((192, 512, 3), np.quantile(fields[name][13], 0.6, axis=(0, 1)))
        pixels[112:] = mosaic(fields[name][[3, 6]], 80, 512)
        pixels[32:80, 32:480] = mosaic(fields[name][[field]], 48, 448)
        assert taken(pixels)[2:5, 2:30].all(), name


@pytest.mark.parametrize(("number", "part"), [(144, np.s_[220:530, 580:930]), (199, np.s_[380:531, 300:760])])
def test_real_fat_gives_as_many_tiles_at_any_depth_of_stain(shared, number, part):
    fat = density(thumbnail(shared, number, part))
    counts = [taken(GLASS * np.exp(-depth * fat)).sum() for depth in (0.7, 1, 1.3)]
    assert min(counts) > 1000
    assert max(counts) < 1.1 * min(counts)
