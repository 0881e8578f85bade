"""What differs between two registered tiles, measured on their pixels."""

from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np
from numpy.typing import NDArray

from validator.diagnosis.local import Grey, detail, warp
from validator.diagnosis.transform import IDENTITY, Floats, Image, Transform

SIDE_PX = 128
CELLS = 32
_PERIODS_UM = np.geomspace(16, 2, 10)  # finer than 2 µm, noise and JPEG's blocks outweigh the optics
_MIN_CORRELATION = 0.5
_MISSED_SHARE = 0.1


@dataclass(frozen=True)
class TileComparison:
    """Of one tile pair; or of many, with one more axis in front."""

    residual: Floats  # (2, 3): takes the first tile onto the second, in µm from the centre; NaN where unknown
    colours: NDArray[np.uint8]  # (2, CELLS, CELLS, 3): the mean colours of matching cells
    blur_um: Floats  # positive where the second tile is the softer
    missed: NDArray[np.bool_]  # one scanner shows blank glass where the other shows tissue


def compare_tiles(first: Image, second: Image, tile_um: float) -> TileComparison:
    """The tiles cover the same tissue, each at its own number of pixels."""
    small = [cv2.resize(tile, (SIDE_PX, SIDE_PX), interpolation=cv2.INTER_AREA) for tile in (first, second)]
    greys = [cv2.cvtColor(tile, cv2.COLOR_RGB2GRAY).astype(np.float32) for tile in small]
    found = _residual(*greys)
    small[1] = warp(small[1], found or IDENTITY, (SIDE_PX, SIDE_PX))
    to_um = pixels_to_um(small[0], tile_um)
    return TileComparison(
        residual=(to_um @ found @ to_um.inverse).matrix if found else np.full((2, 3), np.nan),
        colours=np.stack([cv2.resize(tile, (CELLS, CELLS), interpolation=cv2.INTER_AREA) for tile in small]),
        blur_um=np.array(_blur_um(first, second, tile_um)),
        missed=np.array(_lacks(*greys) != _lacks(*greys[::-1])),  # where each lacks some, they are out of place
    )


def pixels_to_um(tile: Image, tile_um: float) -> Transform:
    mpp = tile_um / np.array(tile.shape[1::-1], np.float64)
    return Transform.scaling(mpp, (mpp - tile_um) / 2)


def mean_displacement(residuals: Floats, tile_um: float) -> Floats:
    """Return how far (n, 2, 3) residuals move a tile's points, on average."""
    steps = (np.arange(8) - 3.5) * tile_um / 8
    points = np.stack([*np.meshgrid(steps, steps), np.ones((8, 8))]).reshape(3, -1)
    return np.linalg.norm(residuals @ points - points[:2], axis=1).mean(axis=1)


def _residual(first: Grey, second: Grey) -> Transform | None:
    criteria = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 40, 1e-4)
    start = IDENTITY.matrix.astype(np.float32)
    try:
        correlation, matrix = cv2.findTransformECC(detail(first), detail(second), start, cv2.MOTION_AFFINE, criteria)
    except cv2.error:  # how OpenCV says that the images have nothing in common
        return None
    return Transform(np.asarray(matrix, np.float64)) if correlation >= _MIN_CORRELATION else None


def _blur_um(first: Image, second: Image, tile_um: float) -> float:
    """A Gaussian of width s multiplies the power at frequency f by exp(-4 pi^2 s^2 f^2); contrast, by a constant."""
    coarsest = tile_um / min(*first.shape[:2], *second.shape[:2])
    edges = tuple(1 / (_PERIODS_UM * max(1.0, 1.5 * coarsest)))
    ratio = np.log(_power(second, tile_um, edges) / _power(first, tile_um, edges))
    # Once most of the power is gone, what is left is noise, which would hide a heavy blur.
    usable = np.maximum.accumulate(np.abs(ratio - ratio[0])) < 3
    usable[:3] = True
    squared = np.multiply(edges[1:], edges[:-1])
    variance = -np.polyfit(squared[usable], ratio[usable], 1)[0] / (4 * np.pi**2)
    return float(np.sign(variance) * np.sqrt(abs(variance)))


def _power(tile: Image, tile_um: float, edges: tuple[float, ...]) -> Floats:
    """Return the mean power in rings of frequency (per µm). Nothing is resampled, which would blur."""
    grey = cv2.cvtColor(tile, cv2.COLOR_RGB2GRAY).astype(np.float32)
    window, used, rings = _rings(grey.shape, tile_um, edges)
    padded = np.zeros(used.shape, np.float32)
    padded[: len(grey), : grey.shape[1]] = (grey - grey.mean()) * window
    power = np.square(cv2.dft(padded, flags=cv2.DFT_COMPLEX_OUTPUT)[used] / grey.size).sum(axis=1)
    return np.bincount(rings, power, len(edges) - 1) / np.maximum(np.bincount(rings, None, len(edges) - 1), 1) + 1e-9


@lru_cache(maxsize=16)
def _rings(shape: tuple[int, int], tile_um: float, edges: tuple[float, ...]) -> tuple[NDArray, NDArray, NDArray]:
    """Return the window, which frequencies of the padded transform are used, and the ring of each."""
    down, across = (np.fft.fftfreq(cv2.getOptimalDFTSize(side), tile_um / side) for side in shape)
    rings = np.digitize(np.hypot(down[:, None], across), edges) - 1
    used = (rings >= 0) & (rings < len(edges) - 1) & (across >= 0)
    return cv2.createHanningWindow(shape[::-1], cv2.CV_32F), used, rings[used]


def _lacks(ours: Grey, theirs: Grey) -> bool:
    """Whether `theirs` is flat and light over a good part of what is structured in `ours`. Blur keeps tissue dark."""
    cells = [grey.reshape(8, SIDE_PX // 8, 8, SIDE_PX // 8) for grey in (ours, theirs)]
    tissue = cells[0].std(axis=(1, 3)) > 8
    blank = (cells[1].std(axis=(1, 3)) < 1.5) & (cells[1].mean(axis=(1, 3)) > cells[0].mean(axis=(1, 3)) + 10)
    return bool(np.sum(tissue & blank) > max(2, _MISSED_SHARE * tissue.sum()))
