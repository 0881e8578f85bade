"""Colour differences, and the transform that takes one scanner's colours to another's."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from validator.diagnosis.transform import Floats, Image

_RIDGE = 1e-5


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
        change = (_terms(image) @ (255 * self.coefficients).astype(np.float32)).reshape(image.shape)
        return np.clip(np.rint(image + change), 0, 255).astype(np.uint8)


def _terms(colours: NDArray) -> NDArray[np.float32]:
    r, g, b = colours.reshape(-1, 3).T.astype(np.float32) / 255 - 0.5
    return np.stack([np.ones_like(r), r, g, b, r * r, g * g, b * b, r * g, r * b, g * b]).T
