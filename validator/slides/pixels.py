"""The array types of this package, and the few operations on them that its modules share."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

Pixels = NDArray[Any]
"""uint8, (height, width) or (height, width, channels). OpenCV's type hints do not keep the dtype."""
Mask = NDArray[np.bool_]
Colour = tuple[int, int, int]

WHITE: Colour = (255, 255, 255)
SAMPLED_PX = 100_000


def sample(image: Pixels, where: Mask) -> Pixels:
    """Return a bounded number of the pixels in a mask, evenly spread."""
    step = int((where.size / SAMPLED_PX) ** 0.5) + 1
    return image[::step, ::step][where[::step, ::step]]


def shrunk(image: Pixels, width: int, height: int) -> Pixels:
    """Return the image at another size, each pixel the mean of the area it covers."""
    return cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA)


def grey(mask: Mask) -> Pixels:
    return mask.view(np.uint8) * np.uint8(255)


def grown(mask: Mask, radius: int) -> Mask:
    return cv2.dilate(mask.view(np.uint8), _disc(radius)).view(np.bool_)


def eroded(mask: Mask, radius: int) -> Mask:
    return cv2.erode(mask.view(np.uint8), _disc(radius)).view(np.bool_)


def within(mask: Mask, reach: int) -> Mask:
    """Return what lies in a square around each pixel of the mask, which is quicker than a wide disc."""
    return cv2.dilate(mask.view(np.uint8), np.ones((2 * reach + 1,) * 2, np.uint8)).view(np.bool_)


def closed(mask: Mask, radius: int) -> Mask:
    """Return the mask with its gaps filled, up to twice the radius wide. Nothing is joined to the image's edge."""
    padded = np.pad(mask, radius)
    return eroded(grown(padded, radius), radius)[radius:-radius, radius:-radius]


def pieces(mask: Mask) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    """Return each pixel's piece, 0 outside the mask, and each piece's x, y, width, height and area."""
    _, labels, stats, _ = cv2.connectedComponentsWithStats(np.ascontiguousarray(mask).view(np.uint8))
    return np.asarray(labels, np.int32), np.asarray(stats, np.int32)


def texture(image: Pixels) -> Pixels:
    """Return the local detail in eighths of a grey level: what a median filter removes, so not edges or slopes."""
    detail = cv2.convertScaleAbs(cv2.absdiff(image, cv2.medianBlur(image, 3)), alpha=8)
    return cv2.medianBlur(cv2.blur(detail, (3, 3)), 5)


def _disc(radius: int) -> Pixels:
    return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * radius + 1, 2 * radius + 1))


def to_png(image: Pixels) -> bytes:
    return cv2.imencode(".png", image, [cv2.IMWRITE_PNG_COMPRESSION, 6])[1].tobytes()


def from_png(data: bytes) -> Pixels:
    return np.asarray(cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_GRAYSCALE))
