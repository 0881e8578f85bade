"""Taking one difference away from a pair of tiles.

Blur and compression cannot be undone, so the better tile is given them too.
"""

import cv2
import numpy as np
import simplejpeg
from numpy.typing import NDArray
from scipy.fft import dctn, idctn

from validator.diagnosis.comparison import pixels_to_um
from validator.diagnosis.local import warp
from validator.diagnosis.transform import Floats, Image, Orientation, Transform

_JPEG_BLOCK_PX = 16
_LOWEST_INDEX = 6
_RINGS = 14
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)


def softened(tile: Image, like: Image) -> Image:
    """Take from `tile` as much detail at each spatial frequency as `like`, of the same tissue, lacks.

    A plain blur would also wipe out the sensor's noise, which a softer scanner still has, and encoders notice that.
    """
    ours, theirs = (dctn(image.astype(np.float32), axes=(0, 1), norm="forward") for image in (tile, like))
    edges = np.unique(np.geomspace(_LOWEST_INDEX, min(*tile.shape[:2], *like.shape[:2]), _RINGS).round())
    gains = np.sqrt(_ring_power(theirs, edges) / _ring_power(ours, edges))
    gains = np.minimum(gains / gains[0], 1)  # the coarsest ring tells contrast, which is another cause
    weights = np.interp(_radii(ours), np.sqrt(edges[1:] * edges[:-1]), gains).astype(np.float32)
    return np.clip(np.rint(idctn(ours * weights[..., None], axes=(0, 1), norm="forward")), 0, 255).astype(np.uint8)


def _radii(spectrum: NDArray) -> Floats:
    """An index counts half-waves across the tile, so it means the same at any pixel size."""
    return np.hypot(*np.ogrid[: spectrum.shape[0], : spectrum.shape[1]])


def _ring_power(spectrum: NDArray, edges: Floats) -> Floats:
    return np.histogram(_radii(spectrum), edges, weights=np.square(spectrum @ _LUMA, dtype=np.float64))[0] + 1e-9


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
