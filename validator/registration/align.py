"""Aligning two scans: a proposal from low power counts only if the cells agree with it at full resolution."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from numpy.typing import NDArray

from validator.errors import ValidatorError
from validator.registration.spots import Surface, locate, working_mpp
from validator.registration.transform import Floats, Image, Transform, fit_transform

MAX_KEYPOINTS = 1200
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
class Keypoints:
    positions: Floats  # (n, 2) in µm
    angles: Floats  # degrees
    descriptors: NDArray[np.float32]


@dataclass(frozen=True)
class Proposal:
    transform: Transform
    support: Floats  # (n, 2): the places on the first scan whose keypoints agree with it


class Overview:
    """A low-power image of the part of a scan that starts at `corner_um`.

    Keypoints are taken only where `mask` is not 0: a printed logo is the same on unrelated slides.
    """

    def __init__(self, image: Image, mask: Image, mpp: Floats, corner_um: Floats) -> None:
        self.image = image
        self.mask = mask
        self.mpp = float(mpp.max())
        self.to_um = Transform.scaling(mpp, corner_um + mpp / 2)  # OpenCV puts whole numbers at pixel centres

    @cached_property
    def keypoints(self) -> Keypoints:
        return self._detect(self._grey, self.mask, self.to_um)

    @cached_property
    def flipped_keypoints(self) -> Keypoints:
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
    def _detect(grey: Image, mask: Image, to_um: Transform) -> Keypoints:
        sift = cv2.SIFT.create(MAX_KEYPOINTS, contrastThreshold=0.02, enable_precise_upscale=True)
        found, descriptors = sift.detectAndCompute(grey, mask)
        if not found:
            return Keypoints(np.empty((0, 2)), np.empty(0), np.empty((0, 128), np.float32))
        table = np.array([(*point.pt, point.angle, point.size) for point in found])
        order = np.lexsort(table.T)  # OpenCV's own order depends on its threads, and RANSAC's answer on the order
        return Keypoints(to_um(table[order, :2]), table[order, 2], np.asarray(descriptors, np.float32)[order])


def proposals(first: Overview, second: Overview) -> Iterator[Proposal]:
    """Yield the plausible transforms. Where tissue is symmetric and several fit, the plainest comes first."""
    tolerance = TOLERANCE_PX * max(first.mpp, second.mpp)
    yield from _by_quarter_turn(first.keypoints, second.keypoints, tolerance)
    for mirrored in _by_quarter_turn(first.keypoints, second.flipped_keypoints, tolerance):
        yield Proposal(_MIRROR @ mirrored.transform, mirrored.support)


def _by_quarter_turn(first: Keypoints, second: Keypoints, tolerance: float) -> list[Proposal]:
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


def _consensus(points: Floats, targets: Floats, tolerance: float) -> Proposal | None:
    if len(points) < MIN_INLIERS:
        return None
    matrix, inliers = cv2.estimateAffinePartial2D(points, targets, ransacReprojThreshold=tolerance, maxIters=3000)
    if matrix is None:
        return None
    transform = Transform(np.asarray(matrix, np.float64))
    support = np.unique(points[inliers.ravel() > 0], axis=0)
    return (
        Proposal(transform, support)
        if len(support) >= MIN_INLIERS and SCALES[0] < transform.scale < SCALES[1]
        else None
    )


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
            if (found := locate(self.first, self.second, self.transform, spot, reach)) is not None:
                return found
        return self.transform(spot)


def align(first: Surface, second: Surface, overviews: Iterable[tuple[Overview, Overview]]) -> Aligned:
    """Return the alignment from the first pair of overviews that gives one, or raise NotAligned."""
    least = MIN_REACH_PX * working_mpp(first, second)
    for ours, theirs in overviews:
        far = least + TOLERANCE_PX * max(ours.mpp, theirs.mpp)
        for proposal in proposals(ours, theirs):
            spots, targets = _anchors(first, second, proposal, far)
            if len(spots) >= MIN_ANCHORS:
                transform = fit_transform(proposal.transform, spots, targets)
                _check_rotation(transform)
                misfit = float(np.linalg.norm(targets - transform(spots), axis=1).max())
                return Aligned(first, second, transform, min(far, least + 2 * misfit), far)
    raise NotAligned(NOT_FOUND)


def _check_rotation(transform: Transform) -> None:
    if (degrees := abs(transform.rotation_degrees)) > MAX_ROTATION_DEGREES:
        raise NotAligned(
            f"The scans are rotated by {degrees:.0f}° beyond quarter turns, so matching tiles cannot be cut without "
            "interpolation."
        )


def _anchors(first: Surface, second: Surface, proposal: Proposal, reach_um: float) -> tuple[Floats, Floats]:
    """Look for well-separated spots until enough are found, or it is plain that they will not be."""
    spots, targets = [], []
    for tried, spot in enumerate(_spread_out(proposal.support, MAX_TRIES), start=1):
        if (found := locate(first, second, proposal.transform, spot, reach_um)) is not None:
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
