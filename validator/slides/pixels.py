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


def _disc(radius: int) -> Pixels:
    return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * radius + 1, 2 * radius + 1))


def to_png(image: Pixels) -> bytes:
    return cv2.imencode(".png", image, [cv2.IMWRITE_PNG_COMPRESSION, 6])[1].tobytes()


def from_png(data: bytes) -> Pixels:
    return np.asarray(cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_GRAYSCALE))
