"""The properties that are measured on a pair of tiles, against planted ones and reference code."""

import cv2
import numpy as np
import pytest
import simplejpeg
from skimage.color import deltaE_ciede2000, rgb2lab

from validator.diagnosis.differences import ColourTransform, ciede2000, compare_tiles, mean_displacement, to_lab
from validator.diagnosis.experiments import compressed, displaced, softened
from validator.diagnosis.findings import colour_direction
from validator.registration.transform import Orientation

TILE_UM = 224 * 0.499


@pytest.fixture(scope="module")
def pixels(skin):
    return skin[1].pixels[200:500, 200:500].copy()


def tile(pixels, x=32, y=32):
    return np.ascontiguousarray(pixels[y : y + 224, x : x + 224])


def test_colour_differences_equal_scikit_images():
    first, second = np.random.default_rng(0).integers(256, size=(2, 2000, 3), dtype=np.uint8)
    assert to_lab(first) == pytest.approx(rgb2lab(first), abs=0.5)
    labs = rgb2lab(first), rgb2lab(second)
    assert ciede2000(*labs) == pytest.approx(deltaE_ciede2000(*labs), abs=1e-8)


def test_a_colour_transform_undoes_gamma_and_crosstalk(pixels):
    mixed = 255 * (pixels / 255) ** (0.8, 1.0, 1.2) @ np.array([[0.9, 0.05, 0], [0.1, 0.9, 0.05], [0, 0.05, 0.9]])
    other = np.rint(mixed).astype(np.uint8)
    colours = compare_tiles(tile(pixels), tile(other), TILE_UM).colours
    restored = ColourTransform.fit(colours[1], colours[0])(other)
    assert np.abs(other - pixels.astype(int)).mean() > 8
    assert np.abs(restored - pixels.astype(int)).mean() < 1.5


def test_the_direction_of_a_shift_in_words():
    assert colour_direction(np.array([2.0, 0.3, -5.0])) == "bluer and lighter"
    assert colour_direction(np.array([-3.0, 2.0, 1.5])) == "darker, redder and yellower"
    assert colour_direction(np.zeros(3)) == "the same on average"


@pytest.mark.parametrize("sigma_um", [0.4, 0.8, 2.0])
def test_blur_is_measured_in_microns_whatever_the_contrast(pixels, sigma_um):
    soft = (0.7 * cv2.GaussianBlur(pixels, (0, 0), sigma_um / 0.499) + 60).astype(np.uint8)
    assert compare_tiles(tile(pixels), tile(soft), TILE_UM).blur_um == pytest.approx(sigma_um, rel=0.1)
    found = compare_tiles(tile(soft), tile(pixels), TILE_UM)
    assert (found.blur_um, found.missed) == (pytest.approx(-sigma_um, rel=0.1), False)


def test_finer_pixels_are_not_taken_for_sharper_optics(pixels):
    finer = cv2.resize(tile(pixels), (445, 445), interpolation=cv2.INTER_LANCZOS4)
    assert abs(compare_tiles(tile(pixels), finer, TILE_UM).blur_um) < 0.12


@pytest.mark.parametrize("side_px", [224, 445])
def test_softening_gives_the_other_tiles_blur_and_not_its_contrast(pixels, side_px):
    soft = tile(cv2.GaussianBlur(pixels, (0, 0), 1.2))
    like = cv2.resize(soft // 2 + 100, (side_px, side_px), interpolation=cv2.INTER_LANCZOS4)
    before, after = (np.abs(image - soft.astype(int)).mean() for image in (tile(pixels), softened(tile(pixels), like)))
    assert after < 0.2 * before


def test_softening_keeps_the_noise_that_both_sensors_add(pixels):
    rng = np.random.default_rng(0)
    smooth = (tile(cv2.GaussianBlur(pixels, (0, 0), sigma)) for sigma in (1.5, 2.5))
    sharp, soft = (np.clip(image + rng.normal(0, 3, (224, 224, 1)), 0, 255).astype(np.uint8) for image in smooth)
    noise = [cv2.Laplacian(image, cv2.CV_64F).std() for image in (softened(sharp, soft), soft)]
    assert noise[0] == pytest.approx(noise[1], rel=0.1)


def test_the_residual_is_measured_and_can_be_given_to_the_first_tile(pixels):
    first, second = tile(pixels), tile(pixels, 35, 28)  # 5 px apart
    residual = compare_tiles(first, second, TILE_UM).residual
    assert mean_displacement(residual[None], TILE_UM) == pytest.approx([5 * 0.499], abs=0.1)
    assert np.abs(displaced(first, residual, TILE_UM).astype(int) - second)[8:-8, 8:-8].mean() < 2


def test_a_rotation_counts_in_the_residual(pixels):
    turned = cv2.warpAffine(pixels, cv2.getRotationMatrix2D((143.5, 143.5), 2, 1), (300, 300))
    residual = compare_tiles(tile(pixels), tile(turned), TILE_UM).residual
    mean_radius = 0.3826 * TILE_UM  # of a square
    assert mean_displacement(residual[None], TILE_UM) == pytest.approx([np.radians(2) * mean_radius], rel=0.05)


def test_blank_glass_is_missed_tissue_and_has_no_residual(pixels):
    found = compare_tiles(tile(pixels), np.full((224, 224, 3), 243, np.uint8), TILE_UM)
    assert (found.missed, np.isnan(found.residual).all(), np.isfinite(found.blur_um)) == (True, True, True)


def test_compression_is_repeated_on_the_other_files_block_grid(pixels):
    lie = Orientation(True, 1)
    stored = simplejpeg.decode_jpeg(simplejpeg.encode_jpeg(lie.apply(pixels), 20, colorsubsampling="420"))
    clean, theirs = (lie.undo(tile(image, 37, 21)) for image in (lie.apply(pixels), stored))
    assert np.array_equal(compressed(clean, theirs, 20, (37, 21), lie)[24:-24, 24:-24], theirs[24:-24, 24:-24])
