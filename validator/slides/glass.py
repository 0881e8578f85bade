"""What lies around the tissue: bare glass, whose colour all light is measured against, and a converter's filling."""

import cv2
import numpy as np

from validator.slides.pixels import Colour, Mask, Pixels, eroded, grown, pieces, sample

STANDARD_GLASS: Colour = (240, 240, 240)
# In grey levels.
FLAT = 5
DIMMEST = 110
SPREAD = 12
PURE_WHITE, PURE_BLACK = 254, 4
# Each channel over the strongest. Eosin at any useful depth lies below in green; old mountant is yellow.
MOST_TINTED = (0.78, 0.78, 0.55)


def find_glass(pixels: Pixels, scanned: Mask) -> Colour | None:
    """Return None for a scan that is tissue from edge to edge."""
    green, square = cv2.extractChannel(pixels, 1), np.ones((3, 3), np.uint8)
    colours = sample(pixels, scanned).astype(int)
    highest, lowest = sample(cv2.dilate(green, square), scanned), sample(cv2.erode(green, square), scanned)
    flat = highest - lowest <= FLAT
    weakest = colours.min(axis=1)
    untinted = (colours >= colours.max(axis=1, keepdims=True) * MOST_TINTED).all(axis=1)
    like_glass = flat & (weakest >= DIMMEST) & untinted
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


def find_filling(pixels: Pixels, scanned: Mask) -> Mask | None:
    """Return the pure black that stands for what was not scanned. Unlike ink, it reaches the edge or is a rectangle."""
    black = _black(pixels) & scanned
    if not (core := eroded(black, 2)).any():
        return None
    labels, stats = pieces(grown(core, 2))
    x, y, width, height, area = stats.T
    at_edge = (x == 0) | (y == 0) | (x + width == black.shape[1]) | (y + height == black.shape[0])
    filling = at_edge | (area > 0.9 * width * height)
    filling[0] = False
    # The pixels on its rim are part black.
    return grown(filling[labels], 1) if filling.any() else None


def paint_filling(tile: Pixels, glass: Colour) -> None:
    """Give a tile's black filling the glass's colour, as any other unscanned part has."""
    if (core := eroded(_black(tile), 4)).any():
        tile[grown(core, 8)] = glass


def _black(pixels: Pixels) -> Mask:
    return cv2.inRange(pixels, np.zeros(3, np.uint8), np.full(3, PURE_BLACK, np.uint8)) > 0
