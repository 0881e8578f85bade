"""How unlike two scans' tissue outlines are, whatever the offset, quarter turn, flip or area that was scanned."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from validator.slides.pixels import Pixels, from_png
from validator.slides.surveying import Survey

CANVAS_PX = 96
TISSUE_PX = 48
LEAST_SHARED = 0.5

Canvas = NDArray[np.float32]


@dataclass(frozen=True)
class Shape:
    """A survey's masks with their size on the glass. They stay compressed, as a study may hold thousands."""

    survey: Survey
    mm_per_px: float
    centre_px: tuple[float, float]
    span_mm: float

    @classmethod
    def of(cls, survey: Survey, scale: float = 1.0) -> "Shape":
        mask = from_png(survey.mask_png)
        x, y, width, height = cv2.boundingRect(mask)
        mm_per_px = scale * max(survey.width_mm, survey.height_mm) / max(mask.shape)
        return cls(survey, mm_per_px, (x + width / 2, y + height / 2), max(width, height, 1) * mm_per_px)

    def drawn(self, mm_per_px: float) -> Canvas:
        """Return (2, CANVAS_PX, CANVAS_PX): the tissue, centred, and the area that was scanned around it."""
        zoom = self.mm_per_px / mm_per_px
        return np.stack([self._placed(from_png(png), zoom) for png in (self.survey.mask_png, self.survey.scanned_png)])

    def _placed(self, mask: Pixels, zoom: float) -> Canvas:
        fine = 4  # Drawn larger and then averaged, so that thin tissue is not lost between samples.
        shift = [fine * (CANVAS_PX / 2 - zoom * centre) for centre in self.centre_px]
        matrix = np.array([[fine * zoom, 0, shift[0]], [0, fine * zoom, shift[1]]])
        large = cv2.warpAffine(mask, matrix, (fine * CANVAS_PX, fine * CANVAS_PX))
        small = cv2.resize(large, (CANVAS_PX, CANVAS_PX), interpolation=cv2.INTER_AREA)
        return cv2.GaussianBlur(small.astype(np.float32) / 255, (5, 5), 0.9).astype(np.float32)

    def profile(self) -> NDArray[np.float64]:
        """Return a few numbers that no turn or flip changes: log area, spread, and quantiles of the radius."""
        points = np.argwhere(from_png(self.survey.mask_png)) * self.mm_per_px
        if len(points) < 2:
            return np.zeros(3 + 9)
        area = len(points) * self.mm_per_px**2
        points -= points.mean(axis=0)
        spread = np.linalg.eigvalsh(np.cov(points.T)) + self.mm_per_px**2
        radii = np.quantile(np.hypot(*points.T), np.linspace(0.1, 0.98, 9)) + self.mm_per_px
        return np.log([area, *spread, *radii])


def mismatch(first: Shape, second: Shape, good_enough: float = 0.0) -> float:
    """Return Σ(a − b)² / Σ(a² + b²) at the best placing, over the area that both scans cover.

    It is 0 for equal shapes and 1 for shapes that do not meet. The search stops at a placing that is `good_enough`.
    """
    mm_per_px = max(first.span_mm, second.span_mm) / TISSUE_PX
    one, other = first.drawn(mm_per_px), second.drawn(mm_per_px)
    fixed = _spectra(one)
    # A placing must keep much of the smaller tissue in view, or two slivers would match perfectly.
    least = 2 * LEAST_SHARED * min(np.square(one[0]).sum(), np.square(other[0]).sum()) + 1e-3
    best = 1.0
    for image in (other, other[..., ::-1]):
        for turns in (0, 2, 1, 3):
            tissue, squared, scanned = _spectra(np.rot90(image, turns, axes=(1, 2))).conj()
            shared, total = np.fft.irfft2(np.stack([fixed[0] * tissue, fixed[1] * scanned + fixed[2] * squared]))
            best = min(best, 1 - float(np.max(2 * shared / np.maximum(total, least))))
            if best <= good_enough:
                return max(best, 0.0)
    return best


def _spectra(canvas: Canvas) -> NDArray[np.complexfloating]:
    tissue, scanned = canvas
    in_view = (scanned > 0.5).astype(np.float32)
    return np.fft.rfft2(np.stack([tissue * in_view, np.square(tissue) * in_view, in_view]))
