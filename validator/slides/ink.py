"""Pen marks. Ink lies on the coverslip, out of focus, so it is smooth where tissue of the same colour is not."""

import cv2
import numpy as np

from validator.slides.pixels import Mask, Pixels, eroded, grey, grown

PALEST = 35
SMOOTH = 4
# In pixels of the overview. Thinner lines, such as the ink on a surgical margin, are part of the specimen.
NARROWEST_RADIUS = 2
REACH, FRINGE, SURROUNDINGS = 6, 2, 8
MOST_TISSUE_AROUND = 0.15
# Purple or pink pen: the gap between the brightest and the darkest channel, and the spread of depth over its mean.
VIVID, EVEN = 80, 0.1


def find_ink(red: Pixels, green: Pixels, blue: Pixels, texture: Pixels) -> tuple[Mask, Mask]:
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


def lone_strokes(tissue: Mask, inklike: Mask, depth: Pixels) -> Mask | None:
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
