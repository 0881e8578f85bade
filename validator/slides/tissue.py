"""Telling tissue from glass and pen, in the same way on a pale scanner as on a dark one.

Everything is measured against the slide's own glass, so a tint cancels, and the threshold follows the slide's own
depth of stain. A split of the histogram, such as Otsu's, would cut pale tissue from dark on the same slide.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from validator.slides.ink import find_ink
from validator.slides.pixels import Colour, Mask, Pixels, eroded, grown

SEGMENTATION_MPP = 7.0
STANDARD_GLASS: Colour = (240, 240, 240)
SAMPLED_PX = 250_000

# Grey levels, out of 255.
FLAT = 4
DIMMEST_GLASS = 130
FAINTEST, DEEPEST_THRESHOLD = 4, 18
FAINT_STAIN = 25
THRESHOLD_SHARE = 0.2


@dataclass(frozen=True)
class Segmentation:
    tissue: Mask
    ink: Mask
    glass: Colour
    has_glass: bool
    has_detail: bool
    faint: bool


def sample(image: Pixels, where: Mask) -> Pixels:
    """Return a bounded number of the pixels in a mask, evenly spread."""
    step = int((where.size / SAMPLED_PX) ** 0.5) + 1
    return image[::step, ::step][where[::step, ::step]]


def segment(pixels: Pixels, scanned: Mask) -> Segmentation:
    """Segment an overview of about `SEGMENTATION_MPP` µm per pixel."""
    glass = _find_glass(pixels, scanned)
    red, green, blue = (
        _against(channel, level, scanned)
        for channel, level in zip(cv2.split(pixels), glass or STANDARD_GLASS, strict=True)
    )
    depth = 255 - cv2.min(cv2.min(red, green), blue)
    texture = _texture(depth)
    ink = find_ink(red, green, blue, texture)
    # Shadows, streaks and uneven light are smooth and grey. Both stains absorb green most.
    stained = cv2.subtract(cv2.max(red, blue), green) >= 10
    candidate = (depth >= FAINTEST) & (stained | (texture >= 8)) & ~ink
    depths = sample(depth, eroded(candidate, 1))
    typical = float(np.median(depths)) if len(depths) else 0.0
    tissue = candidate & (depth >= np.clip(THRESHOLD_SHARE * typical, FAINTEST, DEEPEST_THRESHOLD))
    tissue = eroded(grown(tissue, 1), 1)
    tissue = _without_specks(tissue) & scanned & ~ink
    return Segmentation(
        tissue, ink, glass or STANDARD_GLASS, glass is not None, bool(tissue.any()), typical < FAINT_STAIN
    )


def _against(channel: Pixels, glass: int, scanned: Mask) -> Pixels:
    """Return the light that passes, with 255 for bare glass and for what was not scanned."""
    passed = cv2.convertScaleAbs(channel, alpha=255 / glass)
    passed[~scanned] = 255
    return passed


def _texture(depth: Pixels) -> Pixels:
    """Return the local detail in eighths of a grey level: what a median filter removes, so not edges or slopes."""
    detail = cv2.convertScaleAbs(cv2.absdiff(depth, cv2.medianBlur(depth, 3)), alpha=8)
    return cv2.blur(detail, (5, 5))


def _find_glass(pixels: Pixels, scanned: Mask) -> Colour | None:
    """Return the colour of the flat, bright and nearly neutral part of the image, if there is one."""
    green = cv2.extractChannel(pixels, 1)
    flat = cv2.morphologyEx(green, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) <= FLAT
    everything, colours = sample(green, scanned), sample(pixels, scanned & flat).astype(int)
    low, high = colours.min(axis=1), colours.max(axis=1)
    colours = colours[(low >= DIMMEST_GLASS) & (low >= 0.8 * high)]
    # Pure white is more often a scanner's filling for areas that it skipped.
    tinted = colours[colours.min(axis=1) < 254]
    detailed = len(everything) - np.count_nonzero(sample(flat, scanned))
    if len(tinted) > max(0.1 * detailed, 0.002 * len(everything)):
        colours = tinted
    if len(colours) <= 0.005 * len(everything):
        return None
    # Flat and pale tissue, such as colloid, may cover more than the glass does; the glass is brighter.
    bright = colours[colours[:, 1] >= np.quantile(colours[:, 1], 0.9) - 12]
    red, level, blue = (round(value) for value in np.median(bright, axis=0))
    others = sample(green, scanned & ~flat & ~grown(green >= 254, 1))
    if len(others) > len(colours) and np.quantile(others, 0.9) > level + FLAT:
        return None
    return red, level, blue


def _without_specks(mask: Mask) -> Mask:
    _, labels, stats, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8))
    keep = stats[:, cv2.CC_STAT_AREA] >= 16
    keep[0] = False
    return keep[labels]
