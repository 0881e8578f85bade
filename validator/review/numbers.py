"""Where each tile's number stands on the map of a scan, so that it cannot be taken for another tile's."""

from collections.abc import Sequence
from itertools import product
from math import hypot

from validator.review.views import Box

SIDE_PX = 34  # of a box that holds a legible number, in the map's pixels
_LEAST_PX = 26
_STEPS = range(-3, 4)


def number_boxes(tiles: Sequence[Box], size_px: tuple[int, int]) -> list[Box]:
    """Return a box for each number: the tile itself or, where that is too small, the nearest free one."""
    boxes: list[Box] = []
    for tile in tiles:
        roomy = min(tile[2:]) >= _LEAST_PX
        boxes.append(tile if roomy else _beside(tile, [*tiles, *boxes], size_px))
    return boxes


def _beside(tile: Box, taken: Sequence[Box], size_px: tuple[int, int]) -> Box:
    left, top = tile[0] + (tile[2] - SIDE_PX) // 2, tile[1] + (tile[3] - SIDE_PX) // 2
    stride = SIDE_PX + 12
    boxes = [(left + stride * right, top + stride * down, SIDE_PX, SIDE_PX) for right, down in product(_STEPS, _STEPS)]

    def drawbacks(box: Box) -> tuple[bool, bool, float]:
        on_the_map = 0 <= box[0] <= size_px[0] - SIDE_PX and 0 <= box[1] <= size_px[1] - SIDE_PX
        return any(_overlap(box, other) for other in taken), not on_the_map, hypot(box[0] - left, box[1] - top)

    return min(boxes, key=drawbacks)


def _overlap(one: Box, other: Box) -> bool:
    return all(one[at] < other[at] + other[at + 2] and other[at] < one[at] + one[at + 2] for at in (0, 1))
