"""A slide's tissue tiles at native resolution, in a fixed order and bounded memory."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from validator.profile import Tiling
from validator.slides.faults import Fault
from validator.slides.glass import paint_filling
from validator.slides.pixels import Pixels
from validator.slides.reader import Slide
from validator.slides.source import Held
from validator.slides.surveys import Survey, native_size

BATCH_BYTES = 16 * 2**20
LONGEST_RUN_PX = 2048
# Lower levels and the full resolution never line up exactly, so this much of a tile may be both tissue and unscanned.
UNSCANNED_TISSUE = 0.25


@dataclass(frozen=True)
class TileBatch:
    pixels: Pixels
    """(n, height, width, 3), the caller's to keep."""
    coords: NDArray[np.int64]
    """(n, 2): x and y of each top left corner in OpenSlide's level 0. `Slide.read` takes these less `Slide.origin`."""


def tile_batches(
    slide: Slide,
    survey: Survey,
    tiling: Tiling,
    *,
    part: tuple[int, int] = (0, 1),
    checked: bool = False,
    multiple: int = 1,
) -> Iterator[TileBatch]:
    """Yield the surveyed tiles, or raise ScanError at damage under them.

    `part=(i, n)` yields the i-th of n consecutive shares of the tiles, so that threads can divide one slide.
    `checked` says that `checked_digests` has passed the slide, which spares a reading of the whole file.
    Every batch but the slide's last holds a whole `multiple` of tiles, however the slide is divided.
    """
    width, height = survey.tile_px
    if (width, height) != native_size(slide.description.mpp, tiling):
        raise ValueError("the survey was made with another tiling or resolution")
    if part[0] == 0 and not checked:
        slide.source.check_whole()
    groups = -(-survey.n_tiles // multiple)
    begin, end = (groups * share // part[1] * multiple for share in (part[0], part[0] + 1))
    positions = survey.positions()[begin:end]
    tissue = survey.tissue_shares()
    batch_size = max(BATCH_BYTES // (width * height * 3 * multiple), 1) * multiple
    held: Held = {}
    for start in range(0, len(positions), batch_size):
        batch = positions[start : start + batch_size]
        pixels = np.empty((len(batch), height, width, 3), np.uint8)
        for first, last in _runs(batch, width):
            x, y = batch[first].tolist()
            _release(slide, held, y, height)
            unscanned = slide.source.read_run(pixels[first:last], x, y, survey.glass, held)
            expected = tissue[y // height, x // width : x // width + last - first]
            if (unscanned + expected > 1 + UNSCANNED_TISSUE).any():
                raise Fault.MISSING_TILE.error(slide.path)
            if not slide.source.checks_damage and (_black(pixels[first:last]) + expected > 1 + UNSCANNED_TISSUE).any():
                raise Fault.DAMAGED_TILE.error(slide.path)
        if survey.black_filling:
            for tile in pixels:
                paint_filling(tile, survey.glass)
        yield TileBatch(pixels, batch + np.array(slide.origin))


def _black(tiles: Pixels) -> NDArray[np.float64]:
    """Return the share of each tile that is pure black, as zeroed bytes are without compression, and no tissue is."""
    return np.asarray((tiles[:, ::8, ::8] == 0).all(axis=3).mean(axis=(1, 2)))


def _runs(positions: NDArray[np.int64], width: int) -> Iterator[tuple[int, int]]:
    """Yield the first and the last plus one of each stretch of tiles side by side. The glass between is not read."""
    breaks = np.flatnonzero((np.diff(positions, axis=0) != (width, 0)).any(axis=1)) + 1
    longest = max(LONGEST_RUN_PX // width, 1)
    for start, end in zip([0, *breaks.tolist()], [*breaks.tolist(), len(positions)], strict=True):
        for first in range(start, end, longest):
            yield first, min(first + longest, end)


def _release(slide: Slide, held: Held, y: int, height: int) -> None:
    """Forget the stored tiles that lie outside the row of tiles at `y`."""
    if level := slide.source.finest:
        rows = range(y // level.tile_height, -(-(y + height) // level.tile_height))
        for place in [place for place in held if place[0] not in rows]:
            del held[place]
