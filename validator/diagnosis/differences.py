"""What differs between two registered tiles, measured on their pixels."""

from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np
from numpy.typing import NDArray

from validator.registration.align import Grey, detail
from validator.registration.transform import IDENTITY, Floats, Image, Transform, warp

_RIDGE = 1e-5

SIDE_PX = 128
CELLS = 32
_PERIODS_UM = np.geomspace(16, 2, 10)  # finer than 2 µm, noise and JPEG's blocks outweigh the optics
_MIN_CORRELATION = 0.5
_MISSED_SHARE = 0.1


def to_lab(rgb: NDArray) -> Floats:
    """Convert (..., 3) sRGB values on 0 to 255 to CIELAB under D65."""
    scaled = np.asarray(rgb, np.float32).reshape(1, -1, 3) / 255
    return np.asarray(cv2.cvtColor(scaled, cv2.COLOR_RGB2Lab), np.float64).reshape(rgb.shape)


def ciede2000(first: Floats, second: Floats) -> Floats:
    """Return the CIEDE2000 difference of (..., 3) CIELAB colours, with all three parametric weights at 1."""
    light, a, b = np.moveaxis(np.stack([first, second]), -1, 0)
    a = a * (1.5 - _saturation(np.hypot(a, b).mean(axis=0)) / 2)
    chroma, hue = np.hypot(a, b), np.degrees(np.arctan2(b, a)) % 360
    turn = (hue[1] - hue[0] + 180) % 360 - 180
    mean_hue, mean_chroma, from_grey = (hue[0] + turn / 2) % 360, chroma.mean(axis=0), light.mean(axis=0) - 50
    harmonics = ((-0.17, 1, -30), (0.24, 2, 0), (0.32, 3, 6), (-0.20, 4, -63))
    hue_weight = 1 + sum(size * np.cos(np.radians(times * mean_hue + phase)) for size, times, phase in harmonics)
    d_light = (light[1] - light[0]) / (1 + 0.015 * from_grey**2 / np.sqrt(20 + from_grey**2))
    d_chroma = (chroma[1] - chroma[0]) / (1 + 0.045 * mean_chroma)
    d_hue = 2 * np.sqrt(chroma.prod(axis=0)) * np.sin(np.radians(turn / 2)) / (1 + 0.015 * mean_chroma * hue_weight)
    blue = -2 * _saturation(mean_chroma) * np.sin(np.radians(60 * np.exp(-(((mean_hue - 275) / 25) ** 2))))
    return np.sqrt(d_light**2 + d_chroma**2 + d_hue**2 + blue * d_chroma * d_hue)


def _saturation(chroma: Floats) -> Floats:
    return np.sqrt(chroma**7 / (chroma**7 + 25.0**7))


@dataclass(frozen=True)
class ColourTransform:
    """Adds to each pixel a quadratic in its R, G and B, which covers white balance, a colour matrix and gamma."""

    coefficients: Floats  # (10, 3)

    @classmethod
    def fit(cls, colours: NDArray, wanted: NDArray) -> "ColourTransform":
        """Fit to matching (..., 3) colours. Where they leave it open, it leaves pixels as they are."""
        terms = _terms(colours).astype(np.float64)
        change = (wanted.astype(np.float64) - colours).reshape(-1, 3) / 255
        penalty = _RIDGE * max(len(terms), 1) * np.eye(terms.shape[1])
        return cls(np.linalg.solve(terms.T @ terms + penalty, terms.T @ change))

    def __call__(self, image: Image) -> Image:
        return np.clip(np.rint(self.unrounded(image)), 0, 255).astype(np.uint8)

    def unrounded(self, colours: NDArray) -> NDArray:
        return colours + (_terms(colours) @ (255 * self.coefficients).astype(np.float32)).reshape(colours.shape)


def _terms(colours: NDArray) -> NDArray[np.float32]:
    r, g, b = colours.reshape(-1, 3).T.astype(np.float32) / 255 - 0.5
    return np.stack([np.ones_like(r), r, g, b, r * r, g * g, b * b, r * g, r * b, g * b]).T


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
