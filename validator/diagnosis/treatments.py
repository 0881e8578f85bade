"""Taking one difference away from a pair of tiles.

Blur and compression cannot be undone, so the better tile is given them too.
"""

import cv2
import numpy as np
import simplejpeg
from scipy.special import ive

from validator.diagnosis.comparison import pixels_to_um
from validator.diagnosis.local import warp
from validator.diagnosis.transform import Floats, Image, Orientation, Transform

_JPEG_BLOCK_PX = 16


def blurred(tile: Image, sigma_um: float, tile_um: float) -> Image:
    """The kernel is the discrete Gaussian, whose variance is right even where sigma is less than a pixel."""
    sigmas = sigma_um * np.array(tile.shape[1::-1]) / tile_um
    across, down = (ive(np.arange(-(reach := int(4 * sigma) + 2), reach + 1), sigma**2) for sigma in sigmas)
    return cv2.sepFilter2D(tile, -1, across / across.sum(), down / down.sum())


def compressed(tile: Image, like: Image, quality: int, corner: tuple[int, int], orientation: Orientation) -> Image:
    """Compress `tile` as `like` was: at its pixel size, and with JPEG's blocks on the same tissue.

    `like` was cut at `corner` of a file in which the tissue lies in `orientation`.
    """
    if tile.shape != like.shape:
        shrinks = tile.shape[0] > like.shape[0]
        tile = cv2.resize(tile, like.shape[1::-1], interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_LANCZOS4)
    left, top = (value % _JPEG_BLOCK_PX for value in corner)
    padded = np.pad(orientation.apply(tile), ((top, 0), (left, 0), (0, 0)), mode="reflect")
    stored = simplejpeg.encode_jpeg(np.ascontiguousarray(padded), quality, colorsubsampling="420")
    return orientation.undo(simplejpeg.decode_jpeg(stored)[top:, left:])


def displaced(tile: Image, residual: Floats, tile_um: float) -> Image:
    """Return the tile as far out of place as its partner on the other scanner is."""
    to_um = pixels_to_um(tile, tile_um)
    source = to_um.inverse @ Transform(residual).inverse @ to_um
    return warp(tile, source, (tile.shape[1], tile.shape[0]), cv2.INTER_LANCZOS4)
