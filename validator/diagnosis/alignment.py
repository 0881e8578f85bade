"""Aligning two scans: a proposal from low power counts only if the cells agree with it at full resolution."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from validator.diagnosis.coarse import TOLERANCE_PX, Overview, Proposal, proposals
from validator.diagnosis.local import Surface, locate, working_mpp
from validator.diagnosis.transform import Floats, Transform, fit_transform
from validator.errors import ValidatorError

ANCHORS = 4
MIN_ANCHORS = 3
MAX_TRIES = 12
MAX_ROTATION_DEGREES = 10.0
MIN_REACH_PX = 12
NOT_FOUND = "The same tissue was not found on both scans."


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
