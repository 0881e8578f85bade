"""Proposals for how two scans lie on each other, from keypoints of their low-power images."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from numpy.typing import NDArray

from validator.diagnosis.transform import Floats, Image, Transform

MAX_KEYPOINTS = 1200
MIN_INLIERS = 5
TOLERANCE_PX = 3.0
SCALES = (0.4, 2.5)  # wide enough to expose a 20x scan that calls itself 40x
_MIRROR = Transform.scaling(np.array([-1.0, 1.0]))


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
