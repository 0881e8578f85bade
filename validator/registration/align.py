"""Aligning two scans: a proposal from low power counts only if the cells agree with it at full resolution."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import cv2
import numpy as np
from numpy.typing import NDArray

from validator.errors import ValidatorError
from validator.registration.transform import IDENTITY, Floats, Image, Transform, fit_transform, warp

Grey = NDArray[np.float32]

TEMPLATE_PX = 80
MIN_CORRELATION = 0.5
MAX_RIVAL = 0.75  # a second peak this high, against the first, means an edge or a pattern and not one place
_FLAT = 0.4  # grey levels of detail below which there is only glass and noise
_BORDER_PX = 6  # kept around a view, for the filters

MAX_KEYPOINTS = 1200
PIECE_PX, PIECE_RIM_PX = 768, 64
MIN_INLIERS = 5
TOLERANCE_PX = 3.0
SCALES = (0.4, 2.5)  # wide enough to expose a 20x scan that calls itself 40x
_MIRROR = Transform.scaling(np.array([-1.0, 1.0]))

ANCHORS = 4
MIN_ANCHORS = 3
MAX_TRIES = 12
MAX_ROTATION_DEGREES = 10.0
MIN_REACH_PX = 12
NOT_FOUND = "The same tissue was not found on both scans."


@dataclass(frozen=True)
class Surface:
    """A scan at full resolution."""

    read: Callable[[int, int, int, int], Image]  # x, y, width, height
    mpp: Floats

    def view(self, transform: Transform, centre: Floats, side_px: int, mpp: float) -> Grey:
        """Return the detail in a square around `centre`, in the frame of the scan that `transform` starts from."""
        side = side_px + 2 * _BORDER_PX
        to_px = Transform.scaling(1 / self.mpp) @ transform @ Transform.scaling(mpp, centre - (side - 1) * mpp / 2)
        corners = to_px(np.array([(-1, -1), (-1, side), (side, -1), (side, side)], np.float64))
        low = np.floor(corners.min(axis=0))
        size = np.ceil(corners.max(axis=0)) - low
        grey = cv2.cvtColor(self.read(*map(int, low), *map(int, size)), cv2.COLOR_RGB2GRAY)
        reduced = np.round(size / to_px.scale)
        small = cv2.resize(grey, (int(reduced[0]), int(reduced[1])), interpolation=cv2.INTER_AREA).astype(np.float32)
        to_small = Transform.scaling(reduced / size, -low * reduced / size - 0.5) @ to_px
        return detail(warp(small, to_small, (side, side)))[_BORDER_PX:-_BORDER_PX, _BORDER_PX:-_BORDER_PX]


@dataclass(frozen=True)
class _Keypoints:
    positions: Floats  # (n, 2) in µm
    angles: Floats  # degrees
    descriptors: NDArray[np.float32]


@dataclass(frozen=True)
class _Guess:
    transform: Transform
    support: Floats  # (n, 2): the places on the first scan whose keypoints agree with it


class Landmarks:
    """A low-power image of the part of a scan that starts at `corner_um`.

    Keypoints are taken only where `mask` is not 0: a printed logo is the same on unrelated slides.
    """

    def __init__(self, image: Image, mask: Image, mpp: Floats, corner_um: Floats) -> None:
        self.image = image
        self.mask = mask
        self.mpp = float(mpp.max())
        self.to_um = Transform.scaling(mpp, corner_um + mpp / 2)  # OpenCV puts whole numbers at pixel centres

    @cached_property
    def keypoints(self) -> _Keypoints:
        return self._detect(self._grey, self.mask, self.to_um)

    @cached_property
    def flipped_keypoints(self) -> _Keypoints:
        """SIFT is blind to rotation and not to mirroring, so these come from the mirror image, with x negated."""
        unflip = Transform.scaling(np.array([-1.0, 1.0]), np.array([self.image.shape[1] - 1.0, 0.0]))
        return self._detect(cv2.flip(self._grey, 1), cv2.flip(self.mask, 1), _MIRROR @ self.to_um @ unflip)

    @cached_property
    def _grey(self) -> Image:
        """Stretched, so that a pale scan gives the same keypoints as a dark one."""
        grey = cv2.cvtColor(self.image, cv2.COLOR_RGB2GRAY)
        dark, light = np.percentile(grey, (0.1, 99.9))
        return np.clip((grey - dark) * (255 / max(light - dark, 24)), 0, 255).astype(np.uint8)

    @staticmethod
    def _detect(grey: Image, mask: Image, to_um: Transform) -> _Keypoints:
        """SIFT takes 200 bytes a pixel, glass included, so it is given one piece at a time, and none without tissue."""
        sift = cv2.SIFT.create(MAX_KEYPOINTS, contrastThreshold=0.02, enable_precise_upscale=True)
        rows, descriptors = [], []
        for top, left in product(*(range(0, side, PIECE_PX) for side in grey.shape)):
            y, x = max(top - PIECE_RIM_PX, 0), max(left - PIECE_RIM_PX, 0)
            box = np.s_[y : top + PIECE_PX + PIECE_RIM_PX, x : left + PIECE_PX + PIECE_RIM_PX]
            own, inner = np.zeros_like(mask[box]), np.s_[top - y : top - y + PIECE_PX, left - x : left - x + PIECE_PX]
            own[inner] = mask[box][inner]
            found, described = sift.detectAndCompute(grey[box], own) if own.any() else ((), None)
            rows += [(x + one.pt[0], y + one.pt[1], one.angle, one.size, -one.response) for one in found]
            descriptors += [] if described is None else list(described)
        table = np.reshape(rows, (-1, 5))
        strongest = np.lexsort(table.T)[:MAX_KEYPOINTS]
        # OpenCV's own order depends on its threads, and RANSAC's answer on the order.
        order = strongest[np.lexsort(table[strongest, :4].T)]
        return _Keypoints(to_um(table[order, :2]), table[order, 2], np.array(descriptors, np.float32)[order])


class NotAligned(ValidatorError):
    """The message is a fixed sentence for the report."""


@dataclass(frozen=True)
class Aligned:
    first: Surface
    second: Surface
    transform: Transform
    near_um: float
    far_um: float

    def find(self, spot: Floats) -> Floats:
        """Return where a spot of the first scan is on the second.

        Stitching moves parts of a scan by a few µm, so each spot is looked for. One that is not found (out of focus,
        never scanned) stays where the whole slide's transform puts it: to drop it would flatter the scanner.
        """
        for reach in sorted({self.near_um, self.far_um}):
            if (found := _locate(self.first, self.second, self.transform, spot, reach)) is not None:
                return found
        return self.transform(spot)


def align(first: Surface, second: Surface, overviews: Iterable[tuple[Landmarks, Landmarks]]) -> Aligned:
    """Return the alignment from the first pair of overviews that gives one, or raise NotAligned."""
    least = MIN_REACH_PX * _working_mpp(first, second)
    for ours, theirs in overviews:
        far = least + TOLERANCE_PX * max(ours.mpp, theirs.mpp)
        for proposal in _proposals(ours, theirs):
            spots, targets = _anchors(first, second, proposal, far)
            if len(spots) >= MIN_ANCHORS:
                transform = fit_transform(proposal.transform, spots, targets)
                _check_rotation(transform)
                misfit = float(np.linalg.norm(targets - transform(spots), axis=1).max())
                return Aligned(first, second, transform, min(far, least + 2 * misfit), far)
    raise NotAligned(NOT_FOUND)


def _proposals(first: Landmarks, second: Landmarks) -> Iterator[_Guess]:
    """Yield the plausible transforms. Where tissue is symmetric and several fit, the plainest comes first."""
    tolerance = TOLERANCE_PX * max(first.mpp, second.mpp)
    yield from _by_quarter_turn(first.keypoints, second.keypoints, tolerance)
    for mirrored in _by_quarter_turn(first.keypoints, second.flipped_keypoints, tolerance):
        yield _Guess(_MIRROR @ mirrored.transform, mirrored.support)


def _by_quarter_turn(first: _Keypoints, second: _Keypoints, tolerance: float) -> list[_Guess]:
    if min(len(first.angles), len(second.angles)) < MIN_INLIERS:
        return []
    # Both nearest neighbours are kept, since repeated structure (glands, serial sections) defeats the ratio test.
    nearest = cv2.BFMatcher(cv2.NORM_L2).knnMatch(first.descriptors, second.descriptors, k=2)
    ours, theirs = np.array([(match.queryIdx, match.trainIdx) for pair in nearest for match in pair]).T
    turns = np.round((second.angles[theirs] - first.angles[ours]) / 90) % 4
    fits = [
        _consensus(first.positions[ours[turns == turn]], second.positions[theirs[turns == turn]], tolerance)
        for turn in range(4)
    ]
    found = [fit for fit in fits if fit is not None]
    return [fit for fit in found if 2 * len(fit.support) >= max(len(other.support) for other in found)]


def _consensus(points: Floats, targets: Floats, tolerance: float) -> _Guess | None:
    if len(points) < MIN_INLIERS:
        return None
    matrix, inliers = cv2.estimateAffinePartial2D(points, targets, ransacReprojThreshold=tolerance, maxIters=3000)
    if matrix is None:
        return None
    transform = Transform(np.asarray(matrix, np.float64))
    support = np.unique(points[inliers.ravel() > 0], axis=0)
    return (
        _Guess(transform, support) if len(support) >= MIN_INLIERS and SCALES[0] < transform.scale < SCALES[1] else None
    )


def _check_rotation(transform: Transform) -> None:
    if (degrees := abs(transform.rotation_degrees)) > MAX_ROTATION_DEGREES:
        raise NotAligned(
            f"The scans are rotated by {degrees:.0f}° beyond quarter turns, so matching tiles cannot be cut without "
            "interpolation."
        )


def _anchors(first: Surface, second: Surface, proposal: _Guess, reach_um: float) -> tuple[Floats, Floats]:
    """Look for well-separated spots until enough are found, or it is plain that they will not be."""
    spots, targets = [], []
    for tried, spot in enumerate(_spread_out(proposal.support, MAX_TRIES), start=1):
        if (found := _locate(first, second, proposal.transform, spot, reach_um)) is not None:
            spots.append(spot)
            targets.append(found)
        if len(spots) == ANCHORS or (2 * tried == MAX_TRIES and not spots):
            break
    return np.array(spots), np.array(targets)


def _spread_out(points: Floats, count: int) -> Floats:
    """Return up to `count` points, each as far as can be from those before it."""
    gaps = np.linalg.norm(points - points.mean(axis=0), axis=1)
    chosen: list[int] = []
    for _ in range(min(count, len(points))):
        chosen.append(int(gaps.argmax()))
        gaps = np.linalg.norm(points[:, None] - points[chosen], axis=2).min(axis=1)
    return points[chosen]


def detail(grey: Grey) -> Grey:
    """Keep the structure of about a nucleus's size, which depends little on colour, focus or compression."""
    return np.asarray(cv2.GaussianBlur(grey, (0, 0), 1.0) - cv2.GaussianBlur(grey, (0, 0), 4.0), np.float32)


def _working_mpp(first: Surface, second: Surface) -> float:
    return max(1.0, *first.mpp, *second.mpp)


def _locate(first: Surface, second: Surface, transform: Transform, spot: Floats, reach_um: float) -> Floats | None:
    """Return where `spot` is on the second scan, within `reach_um` of where `transform` puts it; None if unsure."""
    mpp = _working_mpp(first, second)
    reach = int(np.ceil(reach_um / mpp))
    template = first.view(IDENTITY, spot, TEMPLATE_PX, mpp)
    if template.std() < _FLAT:
        return None
    window = second.view(transform, spot, TEMPLATE_PX + 2 * reach, mpp)
    peak = _clear_peak(np.asarray(cv2.matchTemplate(window, template, cv2.TM_CCOEFF_NORMED), np.float32))
    return None if peak is None else transform(spot + (peak - reach) * mpp)


def _clear_peak(scores: Grey) -> Floats | None:
    row, column = np.unravel_index(scores.argmax(), scores.shape)
    best = scores[row, column]
    if best < MIN_CORRELATION or not (0 < row < scores.shape[0] - 1 and 0 < column < scores.shape[1] - 1):
        return None
    rows, columns = np.ogrid[: scores.shape[0], : scores.shape[1]]
    if scores[np.hypot(rows - row, columns - column) > 6].max(initial=-1) > MAX_RIVAL * best:
        return None
    across, down = scores[row, column - 1 : column + 2], scores[row - 1 : row + 2, column]
    return np.array([column + _vertex(across), row + _vertex(down)])


def _vertex(three: Grey) -> float:
    """Return the offset of the top of the parabola through three scores, of which the middle one is the highest."""
    before, at, after = map(float, three)
    return 0.5 * (before - after) / min(before - 2 * at + after, -1e-9)
