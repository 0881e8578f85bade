"""One case: align its scans to the first, and cut the same spots from each. This runs in a reader process."""

import base64
import contextlib
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import simplejpeg

from validator.diagnosis.alignment import NOT_FOUND, NotAligned, align
from validator.diagnosis.scans import OpenScan, ScanFile, even_sample, open_scan
from validator.diagnosis.transform import IDENTITY, Floats, Image, Orientation, Transform
from validator.errors import ScanError
from validator.files import written_whole
from validator.yamlfile import Strict

TISSUE_PX = 150_000  # on the overview that keypoints are taken from
FINEST_OVERVIEW_MPP = 3.0
MIN_SCALE_ERROR = 0.005
MIN_OVERLAP = 0.25
PICTURE_PX = 448


@dataclass(frozen=True)
class CutJob:
    scans: tuple[ScanFile, ...]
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


def cut_case(job: CutJob) -> Cut:
    arrays: dict[str, Image] = {}
    placements = []
    with open_scan(job.scans[0]) as first:
        # Seeded by the slide's content, so that neither its name nor its place in the study matters.
        rng = np.random.default_rng([job.seed % 2**64, *job.scans[0].sha256.encode()])
        spots = even_sample(first.centres, job.tiles, rng)
        for index, file in enumerate(job.scans):
            placement, tiles = _register(first, file, spots, job) if index else _cut(first, IDENTITY, spots, job)
            placements.append(placement)
            arrays |= {f"{variant}-{index}": pixels for variant, pixels in tiles.items()}
        picture = _picture(first, spots) if job.picture else None
    with written_whole(job.archive) as scratch, scratch.open("wb") as archive:
        np.savez(archive, allow_pickle=False, **arrays)
    return Cut(tiles=len(spots), placements=tuple(placements), picture=picture)


def locate_spots(first: OpenScan, second: OpenScan, spots: Floats) -> tuple[Transform, Floats]:
    """Return the transform between two scans and where `spots` are on the second, or raise NotAligned."""
    mpp = max(FINEST_OVERVIEW_MPP, float(np.sqrt(first.survey.tissue_mm2 * 1e6 / TISSUE_PX)))
    overviews = ((first.overview(each), second.overview(each)) for each in (mpp, mpp / 2))
    aligned = align(first.surface, second.surface, overviews)
    # A control section that two slides share matches cell for cell, while the rest of their tissue does not.
    if min(_missed(first, second, aligned.transform)) > 1 - MIN_OVERLAP:
        raise NotAligned(NOT_FOUND)
    return aligned.transform, np.array([aligned.find(spot) for spot in spots])


def _missed(first: OpenScan, second: OpenScan, transform: Transform) -> tuple[float, float]:
    return first.missed_share(second, transform.inverse), second.missed_share(first, transform)


def _register(first: OpenScan, file: ScanFile, spots: Floats, job: CutJob) -> tuple[Placement, dict[str, Image]]:
    try:
        with open_scan(file) as scan:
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
