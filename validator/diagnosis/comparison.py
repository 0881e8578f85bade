"""What differs between two registered tiles, measured on their pixels."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from validator.diagnosis.local import Grey, detail, warp
from validator.diagnosis.transform import IDENTITY, Floats, Image, Transform

SIDE_PX = 128
CELLS = 32
_SPECTRUM_PX = 256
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
        missed=np.array(_lacks(*greys) or _lacks(*greys[::-1])),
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
    periods = _PERIODS_UM * max(1.0, 1.5 * tile_um / min(*first.shape[:2], *second.shape[:2], _SPECTRUM_PX))
    (ours, frequencies), (theirs, _) = (_power(tile, tile_um, 1 / periods) for tile in (first, second))
    ratio = np.log(theirs / ours)
    # Once most of the power is gone, what is left is noise, which would hide a heavy blur.
    usable = np.maximum.accumulate(np.abs(ratio - ratio[0])) < 3
    usable[:3] = True
    variance = -np.polyfit(frequencies[usable] ** 2, ratio[usable], 1)[0] / (4 * np.pi**2)
    return float(np.sign(variance) * np.sqrt(abs(variance)))


def _power(tile: Image, tile_um: float, edges: Floats) -> tuple[Floats, Floats]:
    """Return the mean power in rings of frequency (per µm), and the rings' middles. Nothing is resampled."""
    grey = cv2.cvtColor(tile, cv2.COLOR_RGB2GRAY).astype(np.float32)
    height, width = grey.shape
    spectrum = np.fft.rfft2((grey - grey.mean()) * cv2.createHanningWindow((width, height), cv2.CV_32F))
    down, across = np.fft.fftfreq(height) * height, np.arange(spectrum.shape[1])
    rings = np.digitize(np.hypot(down[:, None], across) / tile_um, edges).ravel()
    power = np.bincount(rings, np.abs(spectrum).ravel() ** 2, len(edges) + 1)[1:-1] / grey.size**2
    return power + 1e-6, np.sqrt(edges[1:] * edges[:-1])


def _lacks(ours: Grey, theirs: Grey) -> bool:
    """Whether `theirs` is flat and light over a good part of what is structured in `ours`. Blur keeps tissue dark."""
    cells = [grey.reshape(8, SIDE_PX // 8, 8, SIDE_PX // 8) for grey in (ours, theirs)]
    tissue = cells[0].std(axis=(1, 3)) > 8
    blank = (cells[1].std(axis=(1, 3)) < 1.5) & (cells[1].mean(axis=(1, 3)) > cells[0].mean(axis=(1, 3)) + 10)
    return bool(np.sum(tissue & blank) > max(2, _MISSED_SHARE * tissue.sum()))
