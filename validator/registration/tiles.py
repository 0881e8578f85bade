"""One case: align its scans to the first, and cut the same spots from each. This runs in a reader process."""

import base64
import contextlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import simplejpeg
from numpy.typing import NDArray

from validator.errors import ScanError
from validator.registration.align import NOT_FOUND, Aligned, Landmarks, NotAligned, Surface, align
from validator.registration.transform import IDENTITY, Floats, Image, Orientation, Transform
from validator.runtime.files import written_whole
from validator.slides import Slide, Survey, open_slide
from validator.slides.colour_table import ColourTable
from validator.slides.pixels import from_png
from validator.study import Scan
from validator.yamlfile import Strict

MAX_OVERVIEW_PX = 8_000_000
MASK_SLACK_UM = 16  # two segmentations of the same tissue differ by about this much at its edge

TISSUE_PX = 150_000  # on the overview that keypoints are taken from
FINEST_OVERVIEW_MPP = 3.0
MIN_SCALE_ERROR = 0.005
MIN_OVERLAP = 0.25
PICTURE_PX = 448


@dataclass(frozen=True)
class CutJob:
    surveys: dict[Scan, Survey]
    sha256: str  # of the first scan's content
    tiles: int
    seed: int
    to_srgb: bool  # the run's colour policy
    picture: bool
    archive: Path  # where the pixels go


class Placement(Strict):
    """How one scan lies on the case's first scan; or the reason why that is not known."""

    reason: str | None = None
    unread: bool = False  # the file could not be read this time, which is not worth remembering
    linear: tuple[float, float, float, float] = (1, 0, 0, 1)
    missed: tuple[float, float] = (0, 0)  # what the first scan lacks of this one's tissue, and this one of the first's
    corners: tuple[tuple[int, int], ...] = ()
    variants: tuple[str, ...] = ()

    @property
    def transform(self) -> Transform:
        """Without its offset."""
        return Transform(np.column_stack([np.reshape(self.linear, (2, 2)), (0, 0)]))


class Picture(Strict):
    jpeg: str
    width_um: float
    spots: tuple[tuple[float, float], ...]  # as shares of the width and the height


class Cut(Strict):
    """The archive holds "<variant>-<scan>": (tiles, height, width, 3), turned to lie as on the first scan.

    The variants are "tile", as the encoder is given it; "true_scale", which covers what the first scan's tile does;
    and "srgb", through the ICC profile.
    """

    tiles: int
    placements: tuple[Placement, ...]
    picture: Picture | None = None


class OpenScan:
    def __init__(self, slide: Slide, survey: Survey, colour: ColourTable | None = None) -> None:
        self.slide = slide
        self.colour = colour
        self.survey = survey
        self.mpp = np.array(survey.description.mpp)
        self.size_um = 1000 * np.array([survey.width_mm, survey.height_mm])
        self.tile_um = self.mpp * survey.tile_px
        self.centres = (survey.positions() + np.array(survey.tile_px) / 2) * self.mpp
        self.surface = Surface(partial(slide.read, fill=survey.glass), self.mpp)
        self._overviews: dict[float, Landmarks] = {}

    def overview(self, mpp: float) -> Landmarks:
        """Return the part that holds tissue, at `mpp` or as near to it as memory allows."""
        if mpp not in self._overviews:
            coarsest = max(mpp, float(np.sqrt(self.size_um.prod() / MAX_OVERVIEW_PX)))
            image = self.slide.overview(coarsest, self.survey.glass)
            pixel_um = self.size_um / image.shape[1::-1]
            mask = self._near_tiles(image, pixel_um)
            x, y, width, height = cv2.boundingRect(mask)
            box = np.s_[y : y + height, x : x + width]
            self._overviews[mpp] = Landmarks(image[box].copy(), mask[box].copy(), pixel_um, pixel_um * (x, y))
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
def open_scan(scan: Scan, survey: Survey) -> Iterator[OpenScan]:
    with open_slide(scan.path, scan.mpp) as slide:
        yield OpenScan(slide, survey, scan.colour)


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


def cut_case(job: CutJob) -> Cut:
    arrays: dict[str, Image] = {}
    placements = []
    with open_scan(*next(iter(job.surveys.items()))) as first:
        # Seeded by the slide's content, so that neither its name nor its place in the study matters.
        rng = np.random.default_rng([job.seed % 2**64, *job.sha256.encode()])
        spots = even_sample(first.centres, job.tiles, rng)
        for index, scan in enumerate(job.surveys):
            placement, tiles = _register(first, scan, spots, job) if index else _cut(first, IDENTITY, spots, job)
            placements.append(placement)
            arrays |= {f"{variant}-{index}": pixels for variant, pixels in tiles.items()}
        picture = _picture(first, spots) if job.picture else None
    with written_whole(job.archive) as scratch, scratch.open("wb") as archive:
        np.savez(archive, allow_pickle=False, **arrays)
    return Cut(tiles=len(spots), placements=tuple(placements), picture=picture)


def align_scans(first: OpenScan, second: OpenScan) -> Aligned:
    """Return how the second scan lies on the first, or raise NotAligned."""
    mpp = max(FINEST_OVERVIEW_MPP, float(np.sqrt(first.survey.tissue_mm2 * 1e6 / TISSUE_PX)))
    overviews = ((first.overview(each), second.overview(each)) for each in (mpp, mpp / 2))
    aligned = align(first.surface, second.surface, overviews)
    # A control section that two slides share matches cell for cell, while the rest of their tissue does not.
    if min(_missed(first, second, aligned.transform)) > 1 - MIN_OVERLAP:
        raise NotAligned(NOT_FOUND)
    return aligned


def locate_spots(first: OpenScan, second: OpenScan, spots: Floats) -> tuple[Transform, Floats]:
    """Return the transform between two scans and where `spots` are on the second, or raise NotAligned."""
    aligned = align_scans(first, second)
    return aligned.transform, np.array([aligned.find(spot) for spot in spots])


def _missed(first: OpenScan, second: OpenScan, transform: Transform) -> tuple[float, float]:
    return first.missed_share(second, transform.inverse), second.missed_share(first, transform)


def _register(first: OpenScan, other: Scan, spots: Floats, job: CutJob) -> tuple[Placement, dict[str, Image]]:
    try:
        with open_scan(other, job.surveys[other]) as scan:
            transform, centres = locate_spots(first, scan, spots)
            placement, tiles = _cut(scan, transform, centres, job)
            return placement.model_copy(update={"missed": _missed(first, scan, transform)}), tiles
    except NotAligned as error:
        return Placement(reason=str(error)), {}
    except ScanError as error:
        return Placement(reason=error.cause, unread=True), {}


def _cut(scan: OpenScan, transform: Transform, centres: Floats, job: CutJob) -> tuple[Placement, dict[str, Image]]:
    tile_px, orientation = scan.survey.tile_px, transform.orientation
    tiles, corners = _tiles(scan, centres, tile_px, orientation)
    variants = {"tile": tiles}
    if np.abs(transform.stretch - 1).max() > MIN_SCALE_ERROR:
        width, height = np.round(transform.stretch * tile_px).astype(int).tolist()
        variants["true_scale"] = _tiles(scan, centres, (width, height), orientation)[0]
    if job.to_srgb:
        variants = {name: _converted(scan, pixels) for name, pixels in variants.items()}
    elif scan.survey.description.has_icc:
        with contextlib.suppress(ScanError):  # a broken profile is no obstacle to a run on raw pixels
            variants["srgb"] = _converted(scan, tiles)
    if scan.colour:
        variants = {name: scan.colour(pixels) for name, pixels in variants.items()}
    return Placement(linear=transform.linear.ravel().tolist(), corners=corners, variants=tuple(variants)), variants


def _tiles(
    scan: OpenScan, centres: Floats, size_px: tuple[int, int], orientation: Orientation
) -> tuple[Image, tuple[tuple[int, int], ...]]:
    tiles, corners = zip(*(scan.cut(centre, size_px) for centre in centres), strict=True)
    return np.stack([orientation.undo(tile) for tile in tiles]), corners


def _converted(scan: OpenScan, tiles: Image) -> Image:
    return np.stack([scan.slide.to_srgb(tile) for tile in tiles])


def _picture(scan: OpenScan, spots: Floats) -> Picture:
    overview = scan.overview(float(np.max(np.ptp(scan.centres, axis=0) + scan.tile_um)) / PICTURE_PX)
    size = np.array(overview.image.shape[1::-1])
    return Picture(
        jpeg=small_jpeg(overview.image, PICTURE_PX),
        width_um=size[0] * overview.to_um.linear[0, 0],
        spots=((overview.to_um.inverse(spots) + 0.5) / size).round(4).tolist(),
    )


def small_jpeg(image: Image, side_px: int) -> str:
    """Return the image in base64, with no side longer than `side_px`."""
    size = np.array(image.shape[1::-1])
    width, height = np.maximum(np.round(size * min(1, side_px / size.max())), 1).astype(int).tolist()
    small = cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA)
    return base64.b64encode(simplejpeg.encode_jpeg(small, 80, colorsubsampling="420")).decode()
