"""Finding one spot of a scan on another scan, by its cells. Pixels are interpolated here only to measure."""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from validator.registration.transform import IDENTITY, Floats, Image, Transform

Grey = NDArray[np.float32]

TEMPLATE_PX = 80
MIN_CORRELATION = 0.5
MAX_RIVAL = 0.75  # a second peak this high, against the first, means an edge or a pattern and not one place
_FLAT = 0.4  # grey levels of detail below which there is only glass and noise
_BORDER_PX = 6  # kept around a view, for the filters


@dataclass(frozen=True)
class Surface:
    """A scan at full resolution."""

    read: Callable[[int, int, int, int], Image]  # x, y, width, height
    mpp: Floats

    def view(self, transform: Transform, centre: Floats, side_px: int, mpp: float) -> Grey:
        """Return the detail in a square around `centre`, in the frame of the scan that `transform` starts from."""
        side = side_px + 2 * _BORDER_PX
        to_px = Transform.scaling(1 / self.mpp) @ transform @ Transform.scaling(mpp, centre - (side - 1) * mpp / 2)
        corners = to_px(np.array([(-1, -1), (-1, side), (side, -1), (side, side)], np.float64))
        low = np.floor(corners.min(axis=0))
        size = np.ceil(corners.max(axis=0)) - low
        grey = cv2.cvtColor(self.read(*map(int, low), *map(int, size)), cv2.COLOR_RGB2GRAY)
        reduced = np.round(size / to_px.scale)
        small = cv2.resize(grey, (int(reduced[0]), int(reduced[1])), interpolation=cv2.INTER_AREA).astype(np.float32)
        to_small = Transform.scaling(reduced / size, -low * reduced / size - 0.5) @ to_px
        return detail(warp(small, to_small, (side, side)))[_BORDER_PX:-_BORDER_PX, _BORDER_PX:-_BORDER_PX]


def warp(image: NDArray, source: Transform, size: tuple[int, int], interpolation: int = cv2.INTER_LINEAR) -> NDArray:
    """Return an image of `size` whose pixel p is `image` at source(p)."""
    flags = interpolation | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(image, source.matrix, size, flags=flags, borderMode=cv2.BORDER_REFLECT)


def detail(grey: Grey) -> Grey:
    """Keep the structure of about a nucleus's size, which depends little on colour, focus or compression."""
    return np.asarray(cv2.GaussianBlur(grey, (0, 0), 1.0) - cv2.GaussianBlur(grey, (0, 0), 4.0), np.float32)


def working_mpp(first: Surface, second: Surface) -> float:
    return max(1.0, *first.mpp, *second.mpp)


def locate(first: Surface, second: Surface, transform: Transform, spot: Floats, reach_um: float) -> Floats | None:
    """Return where `spot` is on the second scan, within `reach_um` of where `transform` puts it; None if unsure."""
    mpp = working_mpp(first, second)
    reach = int(np.ceil(reach_um / mpp))
    template = first.view(IDENTITY, spot, TEMPLATE_PX, mpp)
    if template.std() < _FLAT:
        return None
    window = second.view(transform, spot, TEMPLATE_PX + 2 * reach, mpp)
    peak = _clear_peak(np.asarray(cv2.matchTemplate(window, template, cv2.TM_CCOEFF_NORMED), np.float32))
    return None if peak is None else transform(spot + (peak - reach) * mpp)


def _clear_peak(scores: Grey) -> Floats | None:
    row, column = np.unravel_index(scores.argmax(), scores.shape)
    best = scores[row, column]
    if best < MIN_CORRELATION or not (0 < row < scores.shape[0] - 1 and 0 < column < scores.shape[1] - 1):
        return None
    rows, columns = np.ogrid[: scores.shape[0], : scores.shape[1]]
    if scores[np.hypot(rows - row, columns - column) > 6].max(initial=-1) > MAX_RIVAL * best:
        return None
    across, down = scores[row, column - 1 : column + 2], scores[row - 1 : row + 2, column]
    return np.array([column + _vertex(across), row + _vertex(down)])


def _vertex(three: Grey) -> float:
    """Return the offset of the top of the parabola through three scores, of which the middle one is the highest."""
    before, at, after = map(float, three)
    return 0.5 * (before - after) / min(before - 2 * at + after, -1e-9)
