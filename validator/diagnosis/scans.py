"""A slide file as registration sees it: its tissue, its low-power images and its tiles."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from validator.diagnosis.coarse import Overview
from validator.diagnosis.local import Surface
from validator.diagnosis.transform import Floats, Image, Transform
from validator.slides import Slide, Survey, open_slide
from validator.slides.pixels import from_png

MAX_OVERVIEW_PX = 8_000_000
MASK_SLACK_UM = 16  # two segmentations of the same tissue differ by about this much at its edge


@dataclass(frozen=True)
class ScanFile:
    """One analysed scan. `mpp` is the laboratory's override, and `sha256` the digest of the slide's content."""

    path: Path
    mpp: float | None
    survey: Survey
    sha256: str


class OpenScan:
    def __init__(self, slide: Slide, survey: Survey) -> None:
        self.slide = slide
        self.survey = survey
        self.mpp = np.array(survey.description.mpp)
        self.size_um = 1000 * np.array([survey.width_mm, survey.height_mm])
        self.tile_um = self.mpp * survey.tile_px
        self.centres = (survey.positions() + np.array(survey.tile_px) / 2) * self.mpp
        self.surface = Surface(partial(slide.read, fill=survey.glass), self.mpp)
        self._overviews: dict[float, Overview] = {}

    def overview(self, mpp: float) -> Overview:
        """Return the part that holds tissue, at `mpp` or as near to it as memory allows."""
        if mpp not in self._overviews:
            coarsest = max(mpp, float(np.sqrt(self.size_um.prod() / MAX_OVERVIEW_PX)))
            image = self.slide.overview(coarsest, self.survey.glass)
            pixel_um = self.size_um / image.shape[1::-1]
            mask = self._near_tiles(image, pixel_um)
            x, y, width, height = cv2.boundingRect(mask)
            box = np.s_[y : y + height, x : x + width]
            self._overviews[mpp] = Overview(image[box].copy(), mask[box].copy(), pixel_um, pixel_um * (x, y))
        return self._overviews[mpp]

    def _near_tiles(self, image: Image, pixel_um: Floats) -> Image:
        mask = np.zeros(image.shape[:2], np.uint8)
        columns, rows = np.minimum((self.centres / pixel_um).astype(int), np.array(mask.shape[::-1]) - 1).T
        mask[rows, columns] = 255
        return _grown(mask, self.tile_um / 2 / pixel_um + 16)

    def cut(self, centre: Floats, size_px: tuple[int, int]) -> tuple[Image, tuple[int, int]]:
        """Return the whole pixels nearest to `centre`, and their corner in the file's own level 0."""
        x, y = (round(value) for value in centre / self.mpp - np.array(size_px) / 2)
        return self.surface.read(x, y, *size_px), (x + self.slide.origin[0], y + self.slide.origin[1])

    def missed_share(self, other: "OpenScan", to_this: Transform) -> float:
        """Return the share of the other scan's tissue that is not tissue on this one."""
        (ours, our_um), (theirs, their_um) = self._mask(), other._mask()
        found = np.argwhere(theirs)[:, ::-1]
        if not (len(found) and ours.any()):  # a speck on a large slide does not show on the preview
            return 0.0
        places = np.floor(to_this((found + 0.5) * their_um) / our_um).astype(int)
        inside = places[np.all((places >= 0) & (places < ours.shape[::-1]), axis=1)]
        covered = _grown(ours, np.maximum(MASK_SLACK_UM, their_um.max() / 2) / our_um)[inside[:, 1], inside[:, 0]]
        return 1 - np.count_nonzero(covered) / len(found)

    def _mask(self) -> tuple[Image, Floats]:
        mask = from_png(self.survey.mask_png)
        return mask, self.size_um / mask.shape[1::-1]


def _grown(mask: Image, radius_px: Floats) -> Image:
    width, height = 2 * np.ceil(radius_px).astype(int) + 1
    return cv2.dilate(mask, np.ones((height, width), np.uint8))


@contextmanager
def open_scan(file: ScanFile) -> Iterator[OpenScan]:
    with open_slide(file.path, file.mpp) as slide:
        yield OpenScan(slide, file.survey)


def even_sample(points: NDArray, count: int, rng: np.random.Generator) -> NDArray:
    """Return one random point from each of `count` compact patches with equally many points in them."""
    if count >= len(points):
        return points
    if count == 1:
        return points[rng.integers(len(points), size=1)]
    ordered = points[np.argsort(points[:, np.ptp(points, axis=0).argmax()], kind="stable")]
    half = count // 2
    split = round(len(points) * half / count)
    return np.concatenate([even_sample(ordered[:split], half, rng), even_sample(ordered[split:], count - half, rng)])
