"""Telling tissue from glass and pen, in the same way on a pale scanner as on a dark one.

Everything is measured against the slide's own glass, so a tint cancels, and the threshold follows the slide's own
depth of stain. A split of the histogram, such as Otsu's, would cut pale tissue from dark on the same slide.
Ink lies on the coverslip, out of focus, so it is smooth where tissue of the same colour is not.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from validator.slides.pixels import Colour, Mask, Pixels, eroded, grey, grown, sample

STANDARD_GLASS: Colour = (240, 240, 240)
# In grey levels.
FLAT = 5
DIMMEST = 110
SPREAD = 12
PURE_WHITE = 254
# The weakest channel over the strongest. Eosin at any useful depth lies below.
MOST_TINTED = 0.78

SEGMENTATION_MPP = 7.0
BAND_PX = 1_000_000
HALO_PX = 24
SPECK_PX = 16

# Depth is the light that the most absorbed channel has lost, in 255ths of the glass's.
FAINTEST, DEEPEST_THRESHOLD = 4, 18
THRESHOLD_SHARE = 0.2
FAINT_STAIN = 20
STAINED = 10
TEXTURED = 5

PALEST = 35
SMOOTH = 4
# In pixels of the overview. Thinner lines, such as the ink on a surgical margin, are part of the specimen.
NARROWEST_RADIUS = 2
REACH, FRINGE, SURROUNDINGS = 6, 2, 8
MOST_TISSUE_AROUND = 0.15
# Purple or pink pen: the gap between the brightest and the darkest channel, and the spread of depth over its mean.
VIVID, EVEN = 80, 0.1


def find_glass(pixels: Pixels, scanned: Mask) -> Colour | None:
    """Return None for a scan that is tissue from edge to edge."""
    green, square = cv2.extractChannel(pixels, 1), np.ones((3, 3), np.uint8)
    colours = sample(pixels, scanned).astype(int)
    highest, lowest = sample(cv2.dilate(green, square), scanned), sample(cv2.erode(green, square), scanned)
    flat = highest - lowest <= FLAT
    weakest = colours.min(axis=1)
    like_glass = flat & (weakest >= DIMMEST) & (weakest >= MOST_TINTED * colours.max(axis=1))
    # Pure white is more often a scanner's filling for the areas that it skipped, so other glass is preferred.
    white = like_glass & (weakest >= PURE_WHITE)
    detail = colours[~flat & (highest < PURE_WHITE), 1]
    if white.any() and np.count_nonzero(like_glass & ~white) > max(0.1 * len(detail), 0.002 * len(colours)):
        glass = _brightest(colours[like_glass & ~white], detail)
        if glass and not _is_pink(glass):
            return glass
    glass = _brightest(colours[like_glass], detail) if like_glass.sum() > 0.005 * len(colours) else None
    if glass and _is_pink(glass):
        # Glass may be pink, and is then flat nearly wherever it is found. Pale eosin is flat only here and there.
        alike = (np.abs(colours - glass).max(axis=1) <= FLAT) & (highest - lowest <= 4 * FLAT)
        return glass if np.count_nonzero(highest[alike] - lowest[alike] <= 2) > 0.4 * alike.sum() else None
    return glass


def _brightest(colours: np.ndarray, detail: np.ndarray) -> Colour | None:
    """Return the brightest of the flat colours, as pale tissue such as colloid may be flat too and cover more."""
    bright = colours[colours[:, 1] >= np.quantile(colours[:, 1], 0.95) - SPREAD]
    red, green, blue = (round(value) for value in np.median(bright, axis=0))
    # Nothing lets more light through than bare glass does.
    if len(detail) > len(colours) and np.quantile(detail, 0.9) > green + FLAT:
        return None
    return red, green, blue


def _is_pink(colour: Colour) -> bool:
    return min(colour[0], colour[2]) - colour[1] > SPREAD


@dataclass(frozen=True)
class Segmentation:
    tissue: Mask
    ink: Mask
    glass: Colour
    has_glass: bool
    faint: bool


def segment(pixels: Pixels, scanned: Mask) -> Segmentation:
    """Segment an overview of about `SEGMENTATION_MPP` µm per pixel."""
    glass = find_glass(pixels, scanned)
    depth = np.empty(scanned.shape, np.uint8)
    ink, inklike, tissue = (np.empty_like(scanned) for _ in range(3))
    for band, wide, inner in _bands(scanned.shape):
        found = _candidates(pixels[wide], scanned[wide], glass or STANDARD_GLASS)
        depth[band], ink[band], inklike[band] = (image[inner] for image in found)
    depths = sample(depth, eroded(depth > 0, 1))
    typical = float(np.median(depths)) if len(depths) else 0.0
    threshold = round(min(max(THRESHOLD_SHARE * typical, FAINTEST), DEEPEST_THRESHOLD))
    for band, wide, inner in _bands(scanned.shape):
        closed = eroded(grown(depth[wide] >= threshold, 1), 1)
        tissue[band] = _without_specks(closed & scanned[wide] & ~ink[wide])[inner]
    if (strokes := _lone_strokes(tissue, inklike, depth)) is not None:
        ink |= strokes
        tissue &= ~strokes
    return Segmentation(tissue, ink, glass or STANDARD_GLASS, glass is not None, typical < FAINT_STAIN)


def _bands(shape: tuple[int, ...]) -> Iterator[tuple[slice, slice, slice]]:
    """Yield bands of rows, each with a wider band for the filters to see and its own place in that one."""
    step = max(BAND_PX // shape[1], 4 * HALO_PX)
    for start in range(0, shape[0], step):
        end, top = min(start + step, shape[0]), max(start - HALO_PX, 0)
        yield slice(start, end), slice(top, end + HALO_PX), slice(start - top, end - top)


def _candidates(pixels: Pixels, scanned: Mask, glass: Colour) -> tuple[Pixels, Mask, Mask]:
    """Return the depth of what may be tissue, with 0 elsewhere, and the two masks of `_find_ink`."""
    unscanned = (~scanned).view(np.uint8) * np.uint8(255)
    red, green, blue = (
        cv2.max(cv2.convertScaleAbs(channel, alpha=255 / level), unscanned)
        for channel, level in zip(cv2.split(pixels), glass, strict=True)
    )
    depth = 255 - cv2.min(cv2.min(red, green), blue)
    texture = _texture(depth)
    ink, inklike = _find_ink(red, green, blue, texture)
    # Shadows, streaks and uneven light are smooth and grey. Both stains absorb green most.
    stained = cv2.subtract(cv2.max(red, blue), green) >= STAINED
    return depth * ((depth >= FAINTEST) & (stained | (texture >= TEXTURED)) & ~ink), ink, inklike


def _texture(depth: Pixels) -> Pixels:
    """Return the local detail in eighths of a grey level: what a median filter removes, so not edges or slopes."""
    detail = cv2.convertScaleAbs(cv2.absdiff(depth, cv2.medianBlur(depth, 3)), alpha=8)
    return cv2.medianBlur(cv2.blur(detail, (3, 3)), 5)


def _without_specks(mask: Mask) -> Mask:
    _, labels, stats, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8))
    return mask & (stats[:, cv2.CC_STAT_AREA] >= SPECK_PX)[np.asarray(labels, np.int32)]


def _find_ink(red: Pixels, green: Pixels, blue: Pixels, texture: Pixels) -> tuple[Mask, Mask]:
    """Return the pen marks and what else is vivid and smooth, given each channel's light (255 is glass) and detail."""
    less = cv2.subtract  # Stops at 0.
    brightest, darkest = cv2.max(cv2.max(red, green), blue), cv2.min(cv2.min(red, green), blue)
    # No stained tissue has these colours.
    green_pen = less(green, red) >= 25
    blue_pen = (less(blue, red) >= 100) & (less(red, green) <= 20)
    red_pen = (less(red, cv2.max(green, blue)) >= 130) & (less(blue, green) <= 20)
    black_pen = (brightest < 100) & (less(brightest, darkest) <= 8)
    certain = green_pen | blue_pen | red_pen | black_pen
    # Together the two stains absorb green more than red or blue, even where they are nearly black. What does not
    # may be ink, or else haematoxylin alone, blood or pigment, and only its smoothness tells.
    depth = 255 - darkest
    magenta = less(cv2.min(red, blue), green)
    unlike_stains = magenta <= cv2.min(depth, brightest) // 5
    possible = certain | (unlike_stains & (depth >= PALEST))
    smooth = SMOOTH + np.minimum(depth, 160) // 8  # Deeper ink is more mottled.
    core = eroded(possible & (texture <= smooth), NARROWEST_RADIUS)
    if core.any():
        # A smooth patch amid tissue is tissue: a pool of blood, or a place where the scanner lost its focus.
        tissue = (~unlike_stains & (magenta >= 4)) | (texture > 2 * smooth)
        core &= cv2.blur(grey(tissue), (2 * SURROUNDINGS + 1,) * 2) < 255 * MOST_TISSUE_AROUND
    core |= eroded(certain, NARROWEST_RADIUS)
    ink = grown(grown(core, REACH) & possible, FRINGE) if core.any() else core
    return ink, (less(brightest, darkest) >= VIVID) & (texture <= smooth)


def _lone_strokes(tissue: Mask, inklike: Mask, depth: Pixels) -> Mask | None:
    """Return the marks of a pen in the stains' own colours: pieces that are vivid, smooth and even all through.

    Tissue that is far out of focus can be all that, so some other piece must show that the scan is sharp.
    """
    if not inklike.any():
        return None
    half = np.s_[::2, ::2]
    count, labels = cv2.connectedComponents(np.ascontiguousarray(tissue[half]).view(np.uint8))
    inside = eroded(tissue, NARROWEST_RADIUS)[half]
    pieces, depths = labels[inside], depth[half][inside].astype(np.float32)
    area = np.bincount(pieces, minlength=count)
    share, mean, square = (
        np.bincount(pieces, values, count) / np.maximum(area, 1)
        for values in (inklike[half][inside], depths, depths**2)
    )
    strokes = (share > 0.8) & (square - mean**2 <= (EVEN * mean) ** 2)
    if not strokes.any() or area[share < 0.2].sum() < area[strokes].sum() / 10:
        return None
    found = np.zeros_like(tissue)
    found[half] = strokes[np.asarray(labels, np.int32)]
    return grown(found, FRINGE)
