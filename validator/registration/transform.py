"""How one scan lies on another. Positions are (x, y) in µm from the corner of the scanned area."""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Image = NDArray[Any]  # uint8; OpenCV's type hints do not keep the dtype

_TURN = np.array([[0.0, -1.0], [1.0, 0.0]])  # clockwise on a screen, where y points down
_FLIP = np.diag([-1.0, 1.0])
_TURN_WORDS = ("", "turned 90° clockwise", "turned 180°", "turned 90° anticlockwise")


@dataclass(frozen=True)
class Orientation:
    """A left-to-right flip, or none, and then clockwise quarter turns: the moves that leave pixels as they are."""

    flipped: bool = False
    turns: int = 0

    @classmethod
    def nearest(cls, linear: Floats) -> "Orientation":
        every = (cls(flipped, turns) for flipped in (False, True) for turns in range(4))
        return max(every, key=lambda orientation: float(np.sum(orientation.matrix * linear)))

    @property
    def matrix(self) -> Floats:
        return np.linalg.matrix_power(_TURN, self.turns) @ (_FLIP if self.flipped else np.eye(2))

    @property
    def words(self) -> str:
        return (
            " and ".join(filter(None, ("flipped" if self.flipped else "", _TURN_WORDS[self.turns]))) or "the same way"
        )

    def apply(self, image: Image) -> Image:
        return np.ascontiguousarray(np.rot90(image[:, ::-1] if self.flipped else image, -self.turns))

    def undo(self, image: Image) -> Image:
        upright = np.rot90(image, self.turns)
        return np.ascontiguousarray(upright[:, ::-1] if self.flipped else upright)


@dataclass(frozen=True, eq=False)
class Transform:
    """An affine map, as a (2, 3) matrix."""

    matrix: Floats

    @classmethod
    def scaling(cls, factors: Floats | float, offset: Floats | float = 0.0) -> "Transform":
        return cls(np.column_stack([np.eye(2) * factors, np.ones(2) * offset]))

    def __call__(self, points: Floats) -> Floats:
        return points @ self.linear.T + self.matrix[:, 2]

    def __matmul__(self, first: "Transform") -> "Transform":
        return Transform(self.matrix @ np.vstack([first.matrix, (0, 0, 1)]))

    @property
    def inverse(self) -> "Transform":
        return Transform(np.linalg.inv(np.vstack([self.matrix, (0, 0, 1)]))[:2])

    @property
    def linear(self) -> Floats:
        return self.matrix[:, :2]

    @property
    def scale(self) -> float:
        return float(np.sqrt(abs(np.linalg.det(self.linear))))

    @property
    def stretch(self) -> Floats:
        """The scale along the second scan's x and y."""
        return np.linalg.norm(self.linear, axis=1)

    @property
    def orientation(self) -> Orientation:
        return Orientation.nearest(self.linear)

    @property
    def rotation_degrees(self) -> float:
        """What is left of the rotation once the orientation is undone."""
        rest = self.linear @ self.orientation.matrix.T
        return float(np.degrees(np.arctan2(rest[1, 0] - rest[0, 1], np.trace(rest))))


IDENTITY = Transform.scaling(1.0)


def fit_transform(start: Transform, points: Floats, targets: Floats) -> Transform:
    """Return the affine map that takes `points` closest to `targets`, keeping `start` where they do not decide.

    Points along one line, as on a needle biopsy, say nothing about the direction across it.
    """
    centre = points.mean(axis=0)
    spread, errors = points - centre, targets - start(points)
    scatter = spread.T @ spread
    change = np.linalg.solve(scatter + (0.002 * np.trace(scatter) + 1) * np.eye(2), spread.T @ errors).T
    return Transform(start.matrix + np.column_stack([change, errors.mean(axis=0) - change @ centre]))


def warp(image: NDArray, source: Transform, size: tuple[int, int], interpolation: int = cv2.INTER_LINEAR) -> NDArray:
    """Return an image of `size` whose pixel p is `image` at source(p)."""
    flags = interpolation | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(image, source.matrix, size, flags=flags, borderMode=cv2.BORDER_REFLECT)
