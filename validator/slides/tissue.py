"""Telling tissue from glass and pen, in the same way on a pale scanner as on a dark one.

Everything is measured against the slide's own glass, so a tint cancels, and the threshold follows the slide's own
depth of stain. A split of the histogram, such as Otsu's, would cut pale tissue from dark on the same slide.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from validator.slides.glass import STANDARD_GLASS, find_glass
from validator.slides.ink import find_ink, lone_strokes
from validator.slides.pixels import Colour, Mask, Pixels, eroded, grown, sample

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
    if (strokes := lone_strokes(tissue, inklike, depth)) is not None:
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
    """Return the depth of what may be tissue, with 0 elsewhere, and the two masks of `find_ink`."""
    unscanned = (~scanned).view(np.uint8) * np.uint8(255)
    red, green, blue = (
        cv2.max(cv2.convertScaleAbs(channel, alpha=255 / level), unscanned)
        for channel, level in zip(cv2.split(pixels), glass, strict=True)
    )
    depth = 255 - cv2.min(cv2.min(red, green), blue)
    texture = _texture(depth)
    ink, inklike = find_ink(red, green, blue, texture)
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
