"""Simulated scanners: each turns the same tissue into pixels with its own optics, colour and noise."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class SimulatedScanner:
    model: str
    glass: tuple[float, float, float] = (243, 243, 243)
    gamma: tuple[float, float, float] = (1, 1, 1)
    blur_px: float = 0.8
    noise: float = 2.0
    offset_px: tuple[int, int] = (0, 0)

    def scan(self, tissue: NDArray[np.float32], rng: np.random.Generator) -> NDArray[np.uint8]:
        light = cv2.GaussianBlur(np.roll(tissue, self.offset_px, axis=(0, 1)), (0, 0), self.blur_px)
        pixels = np.power(light, self.gamma, dtype=np.float32) * np.array(self.glass, np.float32)
        pixels += self.noise * rng.standard_normal((*tissue.shape[:2], 1), dtype=np.float32)
        return np.clip(pixels + 0.5, 0, 255).astype(np.uint8)


REFERENCE = "Reference"
SCANNERS = {
    REFERENCE: SimulatedScanner("Simulated reference"),
    "Twin": SimulatedScanner("Simulated twin of the reference", offset_px=(2, -3)),
    "Shifted": SimulatedScanner(
        "Simulated, with other colour and softer focus",
        glass=(238, 238, 245),
        gamma=(1.4, 1.15, 1.0),
        blur_px=1.2,
        offset_px=(-3, 2),
    ),
}
