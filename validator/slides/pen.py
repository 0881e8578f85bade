"""Pen marks: by a colour that no stain has, or else by their shape and by being smooth where tissue is not."""

import cv2
import numpy as np

from validator.slides.pixels import Mask, Pixels, eroded, grey, grown, pieces

PALEST = 35
SMOOTH = 4
# In pixels of the overview. Thinner lines, such as the ink on a surgical margin, are part of the specimen.
NARROWEST_RADIUS = 2
REACH, FRINGE, SURROUNDINGS = 6, 2, 8
MOST_TISSUE_AROUND = 0.15
# Purple or pink pen: the gap between the brightest and the darkest channel, and the spread of depth over its mean.
VIVID, EVEN = 80, 0.1

# Dark strokes are sought on an image this many times smaller than the overview, so in pixels of 28 µm.
COARSE = 4
WIDEST_STROKE = 61
# Density is optical density in the least absorbed channel. Most tissue has up to 0.5, and black pen 0.7 to 3.
PALEST_STAIN, DENSEST_STAIN = 0.15, 0.7
THINNEST_INK, DENSER = 0.3, 1.8
# Greyness is that density over the most absorbed channel's. H&E has 0.3 to 0.7, and black pen, which is slightly purple
# and lets the stains show through, 0.65 to 0.9. A scanner with vivid colours takes 0.15 off both.
GREYER, STROKE_GREYNESSES = 0.06, (0.45, 0.6)
LIKELY_INK, GREYER_THAN_STAINS = 0.65, 0.75
# Grain is the detail in density over the density. Ink adds density and no detail. The darkest tissue has 0.05 to 0.07.
NO_GRAIN, INK_GRAIN, TISSUE_GRAIN = 0.01, 0.045, 0.075
SMOOTHER = 0.45
STROKE = 4  # A piece's length over its width.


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
    vivid = less(brightest, darkest) >= depth // 2
    unlike_stains = magenta <= cv2.min(depth, brightest) // np.where(vivid, np.uint8(5), np.uint8(12))
    yellowed = (red >= 200) & (less(green, blue) > less(red, green))
    possible = certain | (unlike_stains & (depth >= PALEST) & ~yellowed)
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


def dark_strokes(light: Pixels, detail: Pixels) -> Mask:
    """Return black pen, given the light (255 is glass) and the brightest channel's texture, both `COARSE`.

    Its colour can be that of the darkest tissue, and differs between scanners, so colour alone decides little. A mark
    is narrow, denser and greyer than the slide's own tissue, and has less grain than tissue of its density.
    """
    red, green, blue = cv2.split(np.maximum(light, 1).astype(np.float32) / 255)
    brightest = cv2.max(cv2.max(red, green), blue)
    density = -np.log(brightest)
    deepest = -np.log(cv2.min(cv2.min(red, green), blue))
    greyness = density / np.maximum(deepest, 0.01)
    grain = detail / (8 * 255 * brightest * np.maximum(density, 0.01))
    stained = (deepest > PALEST_STAIN) & (density < DENSEST_STAIN) & (greyness < GREYER_THAN_STAINS)
    # A slide may have more ink than tissue, so what is likely to be ink must not set the standard.
    stained &= (density < THINNEST_INK) | (grain >= np.where(greyness < LIKELY_INK, NO_GRAIN / 2, INK_GRAIN))
    thinnest, least_grey, most_grain = THINNEST_INK, STROKE_GREYNESSES[1], INK_GRAIN
    if stained.any():
        dense = float(np.quantile(density[stained], 0.7))
        thinnest = max(thinnest, DENSER * dense)
        # On a scan that is out of focus, dark tissue is smooth too.
        most_grain = np.clip(SMOOTHER * grain[stained & (density >= dense)].mean(), NO_GRAIN, INK_GRAIN)
        least_grey = np.clip(np.median(greyness[stained]) + GREYER, *STROKE_GREYNESSES)
    square = np.ones((WIDEST_STROKE,) * 2, np.uint8)
    # Grown by more than it was eroded, so that the ragged rim of a wide, dark piece is not taken for a stroke.
    around = cv2.dilate(cv2.erode(cv2.blur(density, (5, 5)), square), square, iterations=2)
    possible = density >= np.maximum(thinnest, np.minimum(DENSER * around, around + 1))
    possible &= (greyness >= least_grey - 0.1) & (cv2.blur(grain, (3, 3)) < 2 * TISSUE_GRAIN)
    inner = eroded(possible, 1)
    labels, stats = pieces(grown(inner, 1))
    area = stats[:, cv2.CC_STAT_AREA]
    densities, greynesses, grains = (_means(one, labels, inner) for one in (density, greyness, grain))
    to_edge = cv2.distanceTransform(np.pad(labels > 0, 1).view(np.uint8), cv2.DIST_L2, 3)[1:-1, 1:-1]
    width = 4 * _means(to_edge, labels, labels > 0)  # Across a stroke, the mean distance is a quarter of the width.
    smooth = (grains < most_grain) & (densities >= 1.25 * thinnest)
    strokes = smooth & (area >= STROKE * width**2) & (greynesses >= least_grey)
    # Dots and letters have no length to go by, but the colour of a stroke on the same slide.
    of_pen = np.average(greynesses[strokes], weights=area[strokes]) - 0.04 if strokes.any() else 1
    marks = strokes | (smooth & (greynesses >= of_pen)) | ((greynesses >= GREYER_THAN_STAINS) & (grains < TISSUE_GRAIN))
    return grown(marks[labels], 2) & grown(possible, 1)


def _means(values: np.ndarray, labels: np.ndarray, where: Mask) -> np.ndarray:
    """Return each piece's mean over its pixels in a mask; 0 for what is no piece."""
    count = labels.max() + 1
    return np.bincount(labels[where], values[where], count) / np.maximum(np.bincount(labels[where], minlength=count), 1)
