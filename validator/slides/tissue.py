"""Telling tissue from glass, dirt and pen, in the same way on a pale scanner as on a dark one.

Everything is measured against the slide's own glass, so a tint cancels, and the threshold follows the slide's own
depth of stain. A split of the histogram, such as Otsu's, would cut pale tissue from dark on the same slide.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from validator.slides import pen
from validator.slides.glass import STANDARD_GLASS, find_glass
from validator.slides.pixels import (
    Colour,
    Mask,
    Pixels,
    closed,
    eroded,
    grey,
    grown,
    pieces,
    sample,
    shrunk,
    texture,
    within,
)

SEGMENTATION_MPP = 7.0
BAND_PX = 1_000_000
HALO_PX = 96
SPECK_PX = 16
RIM_PX = 8

# Depth is the light that the most absorbed channel has lost, in 255ths of the glass's.
FAINTEST, DEEPEST_THRESHOLD = 4, 18
THRESHOLD_SHARE = 0.2
FAINT_STAIN = 20
STAINED = 10
TEXTURED = 5

# The colour that tissue has for each unit of depth is 0.25 and more, and that of a coverslip's edge next to none.
GREY = 0.08
DEEP = 30

# The wall of a fat cell: how far it stands out from the cell, at least and as a share of the slide's deep stain.
FAINTEST_WALL, WALL_SHARE = 2, 0.025
FAT_CELL_RADIUS = 9
RINGING_PX = 8  # JPEG draws faint lines this far from a strong edge.


@dataclass(frozen=True)
class Segmentation:
    tissue: Mask
    solid: Mask
    """The tissue without the empty insides of its fat cells."""
    ink: Mask
    glass: Colour
    has_glass: bool
    faint: bool


def segment(pixels: Pixels, scanned: Mask) -> Segmentation:
    """Segment an overview of about `SEGMENTATION_MPP` µm per pixel."""
    found = find_glass(pixels, scanned)
    glass = found or STANDARD_GLASS
    # A greyscale image is refused for what it is, so its tissue must not be taken for dirt first.
    coloured = bool(np.ptp(sample(pixels, scanned), axis=1).max(initial=0) > 2)
    depth, lines, stain, detail = (np.empty(scanned.shape, np.uint8) for _ in range(4))
    ink, inklike, solid, tissue = (np.empty_like(scanned) for _ in range(4))
    for band, wide, inner in _bands(scanned.shape):
        images = _candidates(_light(pixels[wide], scanned[wide], glass), coloured)
        for whole, image in zip((depth, lines, stain, detail, ink, inklike), images, strict=True):
            whole[band] = image[inner]
    ink |= _dark_strokes(pixels, scanned, glass, detail)
    depth[ink] = 0
    depths = sample(depth, eroded(depth > 0, 1))
    typical, deep = np.quantile(depths, [0.5, 0.9]).tolist() if len(depths) else (0.0, 0.0)
    threshold = round(min(max(THRESHOLD_SHARE * typical, FAINTEST), DEEPEST_THRESHOLD))
    for band, wide, inner in _bands(scanned.shape):
        free = scanned[wide] & ~ink[wide]
        dense = _without_specks(eroded(grown(depth[wide] >= threshold, 1), 1) & free)
        if ink[wide].any():  # What lies along a mark, and goes no further, is its blurred rim.
            dense &= within(dense & ~within(ink[wide], RIM_PX), RIM_PX)
        fat = _fat(dense, ink[wide], lines[wide], stain[wide], max(WALL_SHARE * deep, FAINTEST_WALL))
        solid[band], tissue[band] = dense[inner], ((dense | fat) & free)[inner]
    if (strokes := pen.lone_strokes(solid, inklike, depth)) is not None:
        ink |= strokes
        solid &= ~strokes
        tissue &= ~strokes
    return Segmentation(tissue, solid, ink, glass, found is not None, typical < FAINT_STAIN)


def _bands(shape: tuple[int, ...]) -> Iterator[tuple[slice, slice, slice]]:
    """Yield bands of rows, each with a wider band for the filters to see and its own place in that one."""
    step = max(BAND_PX // shape[1], 4 * HALO_PX)
    for start in range(0, shape[0], step):
        end, top = min(start + step, shape[0]), max(start - HALO_PX, 0)
        yield slice(start, end), slice(top, end + HALO_PX), slice(start - top, end - top)


def _light(pixels: Pixels, scanned: Mask, glass: Colour) -> list[Pixels]:
    """Return red, green and blue in 255ths of the glass's."""
    unscanned = (~scanned).view(np.uint8) * np.uint8(255)
    return [
        cv2.max(cv2.convertScaleAbs(channel, alpha=255 / level), unscanned)
        for channel, level in zip(cv2.split(pixels), glass, strict=True)
    ]


def _candidates(light: list[Pixels], coloured: bool) -> tuple[Pixels, Pixels, Pixels, Pixels, Mask, Mask]:
    """Return the depth of what may be tissue and of thin lines, the stains' colour, and what pen is found by."""
    red, green, blue = light
    less = cv2.subtract  # Stops at 0.
    brightest, darkest = cv2.max(cv2.max(red, green), blue), cv2.min(cv2.min(red, green), blue)
    depth = 255 - darkest
    detail = texture(depth)
    ink, inklike = pen.find_ink(red, green, blue, detail)
    # Shadows, streaks and uneven light are smooth and grey, and old mountant is yellow. Both stains absorb green most.
    stain = less(less(cv2.max(red, blue), green), less(green, blue))
    possible = (depth >= FAINTEST) & ((stain >= STAINED) | (detail >= TEXTURED))
    if coloured:
        # Near black, little light is left to carry a colour.
        colour, room = (cv2.blur(image, (5, 5)) for image in (less(brightest, darkest), cv2.min(depth, brightest)))
        possible &= ~grown((colour <= GREY * room.astype(np.float32)) & (room >= DEEP), 2)
    lines = cv2.morphologyEx(depth, cv2.MORPH_TOPHAT, np.ones((7, 7), np.uint8))
    return depth * possible, lines, stain * (stain >= depth // 6), texture(brightest), ink, inklike


def _dark_strokes(pixels: Pixels, scanned: Mask, glass: Colour, detail: Pixels) -> Mask:
    height, width = scanned.shape
    size = max(width // pen.COARSE, 1), max(height // pen.COARSE, 1)
    whole = shrunk(grey(scanned), *size) == 255
    light = cv2.merge(_light(shrunk(pixels, *size), whole, glass))
    strokes = pen.dark_strokes(light, shrunk(detail, *size))
    return cv2.resize(grey(strokes), (width, height), interpolation=cv2.INTER_LINEAR) > 127


def _fat(dense: Mask, ink: Mask, lines: Pixels, stain: Pixels, faintest: float) -> Mask:
    """Return the cells between thin walls. The walls alone are near a quarter of a tile, more or less by the stain."""
    possible = (stain >= faintest) & (lines > 0) & ~grown(eroded(dense, 2) | ink, RINGING_PX)
    walls = possible & (lines >= faintest)
    walls &= _without_specks(grown(walls, 2), 10 * SPECK_PX)
    if not walls.any():
        return walls
    walls = possible & within(walls, 2 * FAT_CELL_RADIUS)
    cells = grown(eroded(closed(walls | dense, FAT_CELL_RADIUS), FAT_CELL_RADIUS), FAT_CELL_RADIUS)
    return cells & grown(walls, FAT_CELL_RADIUS)


def _without_specks(mask: Mask, least: int = SPECK_PX) -> Mask:
    labels, stats = pieces(mask)
    return mask & (stats[:, cv2.CC_STAT_AREA] >= least)[labels]
