"""Generated pixels with a known truth, and short ways to read them back."""

import functools

import cv2
import numpy as np
import pytest

from validator.errors import ScanError
from validator.profile import Tiling
from validator.slides import open_slide, survey, tile_batches

TILING = Tiling()
MPP = 0.435
GLASS = 243
WIDTH, HEIGHT = 1536, 1280
TISSUE = np.s_[256:1024, 512:1280]
TRUE_TILES = {(x, y) for x in (512, 768, 1024) for y in (256, 512, 768)}


def noise(shape, sigma, seed):
    field = cv2.GaussianBlur(np.random.default_rng(seed).standard_normal(shape, np.float32), (0, 0), sigma)
    return field / field.std()


@functools.cache
def stained(height, width):
    nuclei = np.clip(3 * (noise((height, width), 5, 1) - 0.9), 0, 1.2)[..., None]
    stroma = np.clip(0.6 + 0.2 * noise((height, width), 4, 2) + 0.05 * noise((height, width), 1, 3), 0, 2)[..., None]
    return (GLASS * np.exp(-nuclei * (0.65, 0.85, 0.35) - stroma * (0.1, 0.75, 0.35))).astype(np.uint8)


def scene():
    """Three by three tiles of tissue on glass, with room on the left for a pen."""
    pixels = np.full((HEIGHT, WIDTH, 3), GLASS, np.uint8)
    pixels[TISSUE] = stained(768, 768)
    return pixels


def as_bytes(pixels):
    return np.clip(np.rint(pixels), 0, 255).astype(np.uint8)


def places(found):
    return set(map(tuple, found.positions().tolist()))


def tiles_of(path, *, fast=True, mpp=None, found=None, tiling=TILING):
    found = found or survey(path, tiling, mpp)
    with open_slide(path, mpp, fast=fast) as slide:
        return np.concatenate([batch.pixels for batch in tile_batches(slide, found, tiling)])


def true_tiles():
    return np.stack([scene()[y : y + 256, x : x + 256] for y in (256, 512, 768) for x in (512, 768, 1024)])


def refusal(path, **options):
    """Return the cause, having checked that it could go in a report."""
    with pytest.raises(ScanError) as caught:
        tiles_of(path, **options)
    assert path.name not in caught.value.cause
    assert caught.value.fix
    return caught.value.cause
