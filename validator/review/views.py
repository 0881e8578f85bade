"""Two scans of one case, drawn in the first one's frame, and the tiles worth trying. This runs in a reader process."""

import base64
from dataclasses import dataclass, field
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from validator.features import read_coords, read_features
from validator.registration.align import Aligned, NotAligned
from validator.registration.tiles import MAX_OVERVIEW_PX, OpenScan, align_scans, open_scan, small_jpeg
from validator.registration.transform import Floats, Image, Orientation, Transform
from validator.slides import Survey
from validator.slides.pixels import to_png
from validator.study import Scan
from validator.yamlfile import Strict

SIDE_PX = 640
NOT_SCANNED = (205, 208, 213)
ATTENTION_BGR = (110, 200, 0)  # green, which no H&E section is

Box = tuple[int, int, int, int]  # x, y, width, height
Attention = tuple[Floats, Floats]  # of each scan's tiles


class ScanView(Strict):
    jpeg: str
    size_px: tuple[int, int]
    width_mm: float


@dataclass(frozen=True)
class ViewJob:
    surveys: dict[Scan, Survey]
    bags: tuple[Path, ...]
    attention: dict[str, Attention | None]  # by task
    trials: int
    to_srgb: bool


@dataclass(frozen=True)
class MatchedTile:
    """A tile of the first scan's bag and the same spot on the second, both as the encoder would be given them."""

    pixels: tuple[Image, Image]
    boxes: tuple[Box, Box]  # in each slide's own pixels, from the corner of its scanned area
    place: Box  # on the pictures


@dataclass(frozen=True)
class Views:
    scans: tuple[ScanView, ScanView]
    unaligned: str | None = None
    orientation: Orientation = field(default_factory=Orientation)
    attention: dict[str, tuple[str, str]] = field(default_factory=dict)  # by task: transparent PNGs in base64
    shortlists: dict[str, list[int]] = field(default_factory=dict)  # by task: rows of the first bag
    tiles: dict[int, MatchedTile] = field(default_factory=dict)  # by row


@dataclass(frozen=True)
class _Frame:
    """A picture's pixels, and where each lies on one scan."""

    to_um: Transform
    size_px: tuple[int, int]

    @classmethod
    def around(cls, centres: Floats, scan: OpenScan) -> "_Frame":
        low, extent = centres.min(axis=0) - 0.75 * scan.tile_um, np.ptp(centres, axis=0) + 1.5 * scan.tile_um
        mpp = max(extent.max() / SIDE_PX, scan.mpp.max())
        width, height = np.ceil(extent / mpp - 1e-6).astype(int).tolist()
        return cls(Transform.scaling(mpp, low + mpp / 2), (width, height))

    def through(self, transform: Transform) -> "_Frame":
        return _Frame(transform @ self.to_um, self.size_px)

    def sampled(self, image: NDArray, pixel_um: Floats, interpolation: int, outside: tuple[int, ...]) -> NDArray:
        source = Transform.scaling(1 / pixel_um, -0.5) @ self.to_um
        flags = interpolation | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(image, source.matrix, self.size_px, flags=flags, borderValue=outside)


def view_pair(job: ViewJob) -> Views:
    ours, theirs = job.surveys.items()
    with open_scan(*ours) as first, open_scan(*theirs) as second:
        try:
            aligned = align_scans(first, second)
        except NotAligned as error:
            one, other = (_view(scan, _Frame.around(scan.centres, scan), job) for scan in (first, second))
            return Views((one, other), unaligned=str(error))
        frame = _Frame.around(np.concatenate([first.centres, aligned.transform.inverse(second.centres)]), first)
        frames = (frame, frame.through(aligned.transform))
        views = Views(
            (_view(first, frames[0], job), _view(second, frames[1], job)), orientation=aligned.transform.orientation
        )
        if job.attention:
            _add_tiles(views, job, (first, second), frames, aligned)
        return views


def _view(scan: OpenScan, frame: _Frame, job: ViewJob) -> ScanView:
    mpp = max(frame.to_um.scale, float(np.sqrt(scan.size_um.prod() / MAX_OVERVIEW_PX)))
    overview = _as_encoded(scan, scan.slide.overview(mpp, scan.survey.glass), job)
    image = frame.sampled(overview, scan.size_um / overview.shape[1::-1], cv2.INTER_CUBIC, NOT_SCANNED)
    width_mm = frame.size_px[0] * frame.to_um.scale / 1000
    return ScanView(jpeg=small_jpeg(image, SIDE_PX), size_px=frame.size_px, width_mm=width_mm)


def _as_encoded(scan: OpenScan, image: Image, job: ViewJob) -> Image:
    image = scan.slide.to_srgb(image) if job.to_srgb else image
    return scan.colour(image[None])[0] if scan.colour else image


def _add_tiles(
    views: Views, job: ViewJob, scans: tuple[OpenScan, OpenScan], frames: tuple[_Frame, _Frame], aligned: Aligned
) -> None:
    """Shortlist the tiles that differ most from the nearest on the second scan, weighted by any attention."""
    centres = [
        (np.asarray(read_coords(bag)) - scan.slide.origin) * scan.mpp + scan.tile_um / 2
        for scan, bag in zip(scans, job.bags, strict=True)
    ]
    _, nearest = KDTree(centres[1]).query(aligned.transform(centres[0]))
    change = np.linalg.norm(read_features(job.bags[0]) - read_features(job.bags[1])[nearest], axis=1)
    for task, attention in job.attention.items():
        weight = 1.0
        if attention:
            weight = np.maximum(attention[0], attention[1][nearest])
            full = float(np.percentile(np.concatenate(attention), 99)) or max(own.max() for own in attention)
            one, other = map(_heat, scans, frames, centres, (own / full for own in attention))
            views.attention[task] = (one, other)
        views.shortlists[task] = np.argsort(-weight * change, kind="stable")[: job.trials].tolist()
    for row in sorted({row for rows in views.shortlists.values() for row in rows}):
        spot = centres[0][row]
        (ours, our_box), (theirs, their_box) = _cut(scans[0], spot, job), _cut(scans[1], aligned.find(spot), job)
        corner = frames[0].to_um.inverse(spot - scans[0].tile_um / 2) + 0.5
        place = np.round([*corner, *scans[0].tile_um / frames[0].to_um.scale]).astype(int).tolist()
        views.tiles[row] = MatchedTile((ours, theirs), (our_box, their_box), tuple(place))


def _cut(scan: OpenScan, centre: Floats, job: ViewJob) -> tuple[Image, Box]:
    pixels, (x, y) = scan.cut(centre, scan.survey.tile_px)
    return _as_encoded(scan, pixels, job), (x - scan.slide.origin[0], y - scan.slide.origin[1], *scan.survey.tile_px)


def _heat(scan: OpenScan, frame: _Frame, centres: Floats, strength: Floats) -> str:
    columns, rows = (centres // scan.tile_um).astype(int).T
    grid = np.zeros((rows.max() + 1, columns.max() + 1), np.uint8)
    grid[rows, columns] = 12 * np.round(15 * strength.clip(0, 1))
    alpha = frame.sampled(grid, scan.tile_um, cv2.INTER_NEAREST, (0,))
    colour = np.full((*alpha.shape, 3), ATTENTION_BGR, np.uint8)
    return base64.b64encode(to_png(np.dstack([colour, alpha]))).decode()
