"""The whole slide at low power, put together piece by piece so that memory does not grow with the slide."""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

from validator.slides.faults import Fault
from validator.slides.pixels import Colour, Mask, Pixels, shrunk
from validator.slides.source import Source
from validator.slides.stored import DamagedTileError, StoredTiles

BLOCK_PX = 2048
# A level this much coarser than was asked for still serves, and has a quarter of the pixels of the next or fewer.
COARSER_ALLOWED = 1.15


@dataclass(frozen=True)
class Overview:
    pixels: Pixels
    scanned: Mask
    damaged: Mask
    """Where a full-resolution tile was needed and did not decode. Such places are not `scanned` either."""

    def filled(self, colour: Colour) -> Pixels:
        """Return the pixels, having painted what was not scanned."""
        np.copyto(self.pixels, np.array(colour, np.uint8), where=~self.scanned[..., None])
        return self.pixels


Reader = Callable[[int, int, int, int], Pixels]
"""Gives premultiplied RGBA for (x, y, width, height), in pixels of the image that it reads."""


def read_overview(source: Source, width: int, height: int) -> Overview:
    wanted = min(source.size[0] / width, source.size[1] / height) * COARSER_ALLOWED
    fine_enough = [i for i, downsample in enumerate(source.downsamples) if downsample <= wanted]
    level = next((i for i in reversed(fine_enough) if i and _shows_level_0(source, i)), 0)
    damage: list[tuple[int, int]] = []
    stored = _stored_level(source, level, wanted)
    if stored:
        tiles, downsample = stored
        shrink = max(factor for factor in (1, 2, 4, 8) if factor == 1 or _fits(tiles, factor, wanted / downsample))
        reader, scale = _stored_reader(source, tiles, shrink, damage), downsample * shrink
    else:
        reader, scale = _native_reader(source, level), source.downsamples[level]
    pixels, scanned = _assemble(reader, (source.size[0] / scale, source.size[1] / scale), width, height)
    damaged = np.zeros((height, width), np.bool_)
    if damage and source.finest:
        flags = np.zeros_like(source.finest.present)
        flags[tuple(np.transpose(damage))] = True
        damaged = spread(source.finest, flags, width, height)
    return Overview(pixels, scanned, damaged)


def _shows_level_0(source: Source, level: int) -> bool:
    """Say whether a lower level is whole and in its place. Otherwise tissue would be missed, or found on the glass."""
    if not source.format.sized_as_stored:
        return True
    sizes, factor = source.native.level_dimensions, round(source.downsamples[level])
    if any(abs(full / factor - own) >= 2 + own / 1000 for full, own in zip(sizes[0], sizes[level], strict=True)):
        return False
    stored = next((tiles for tiles in source.levels if (tiles.width, tiles.height) == sizes[level]), None)
    return stored is None or _is_whole(stored, source.levels[0])


def _is_whole(tiles: StoredTiles, finest: StoredTiles) -> bool:
    """Say whether a level lacks only tiles that the finest level lacks too."""
    if tiles.present.all():
        return True
    size = [2 * count for count in reversed(finest.present.shape)]
    lost = spread(finest, finest.present, *size) & spread(tiles, ~tiles.present, *size)
    return not lost.any()


def spread(level: StoredTiles, flags: Mask, width: int, height: int) -> Mask:
    """Return a flag per stored tile as a mask over an overview."""
    rows, columns = tile_under(level, width, height)
    return flags[rows][:, columns]


def tile_under(level: StoredTiles, width: int, height: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the stored row under each row of an overview, and the stored column under each column."""
    rows = (np.arange(height) + 0.5) * level.height / height // level.tile_height
    columns = (np.arange(width) + 0.5) * level.width / width // level.tile_width
    return rows.astype(int), columns.astype(int)


def _fits(tiles: StoredTiles, shrink: int, wanted: float) -> bool:
    return shrink <= wanted and tiles.tile_width % shrink == tiles.tile_height % shrink == 0


def _stored_level(source: Source, level: int, wanted: float) -> tuple[StoredTiles, float] | None:
    """Return the stored form of OpenSlide's level, with its downsample, if the fast path can read it."""
    if not source.fast:
        return None
    finest = source.levels[0]
    if len(source.levels) == len(source.downsamples) and level:
        tiles, downsample = source.levels[level], source.downsamples[level]
        spare = tiles.width - finest.width / downsample, tiles.height - finest.height / downsample
        # Philips pads its levels. Where a lower tile is absent, Aperio's is redrawn, which is left to OpenSlide.
        same = all(-2 <= extra <= max(tiles.tile_width, tiles.tile_height) for extra in spare)
        return (tiles, downsample) if same and tiles.codec == "jpeg" and tiles.present.all() else None
    if level:
        return None
    # An OME-TIFF's pyramid is hidden from OpenSlide, and a padded one is misplaced by it.
    halvings = [
        (tiles, 2.0**power)
        for tiles in source.levels
        for power in range(int(np.log2(max(wanted, 1))) + 1)
        if tiles.codec == "jpeg" and _is_reduced(tiles, finest, 2**power) and _is_whole(tiles, finest)
    ]
    return max(halvings, key=lambda found: found[1])


def _is_reduced(tiles: StoredTiles, finest: StoredTiles, factor: int) -> bool:
    """A level may be padded to whole tiles. With few tiles, that could pass for another factor."""
    rows, columns = tiles.present.shape
    padded = max(rows, columns) >= 4 and (columns * tiles.tile_width, rows * tiles.tile_height) == (
        tiles.width,
        tiles.height,
    )
    spare = tiles.width - finest.width / factor, tiles.height - finest.height / factor
    return all(-1 < extra < (max(tiles.tile_width, tiles.tile_height) if padded else 1) for extra in spare)


def _stored_reader(source: Source, tiles: StoredTiles, shrink: int, damage: list[tuple[int, int]]) -> Reader:
    tile_width, tile_height = tiles.tile_width // shrink, tiles.tile_height // shrink

    def read(x: int, y: int, width: int, height: int) -> Pixels:
        rows = range(y // tile_height, -(-(y + height) // tile_height))
        columns = range(x // tile_width, -(-(x + width) // tile_width))
        block = np.zeros((len(rows), tile_height, len(columns), tile_width, 4), np.uint8)
        for i, j in np.argwhere(tiles.lengths[rows.start : rows.stop, columns.start : columns.stop]).tolist():
            try:
                pixels = tiles.decode(source.files[tiles.path], rows[i], columns[j], shrink)
                block[i, :, j] = cv2.cvtColor(pixels, cv2.COLOR_RGB2RGBA)
            except DamagedTileError:
                if tiles is not source.finest:
                    raise Fault.DAMAGED.error(source.path) from None
                damage.append((rows[i], columns[j]))
        top, left = y % tile_height, x % tile_width
        return block.reshape(len(rows) * tile_height, -1, 4)[top : top + height, left : left + width]

    return read


def _native_reader(source: Source, level: int) -> Reader:
    scale = source.downsamples[level]

    def read(x: int, y: int, width: int, height: int) -> Pixels:
        bgra = source.bgra(round(x * scale), round(y * scale), level, width, height, Fault.DAMAGED)
        return cv2.cvtColor(bgra, cv2.COLOR_BGRA2RGBA)

    return read


def _assemble(read: Reader, extent: tuple[float, float], width: int, height: int) -> tuple[Pixels, Mask]:
    """Shrink an image of size `extent` block by block. Each block's edges fall within half a pixel of their place."""
    pixels, scanned = np.empty((height, width, 3), np.uint8), np.empty((height, width), np.bool_)
    for top, bottom, y, y_end in _cuts(extent[1], height):
        for left, right, x, x_end in _cuts(extent[0], width):
            rgba = shrunk(read(x, y, x_end - x, y_end - y), right - left, bottom - top)
            alpha = cv2.extractChannel(rgba, 3)
            if alpha.min() < 255:
                rgba = cv2.cvtColor(rgba, cv2.COLOR_mRGBA2RGBA)
            pixels[top:bottom, left:right] = cv2.cvtColor(rgba, cv2.COLOR_RGBA2RGB)
            scanned[top:bottom, left:right] = alpha >= 128
    return pixels, scanned


def _cuts(extent: float, size: int) -> list[tuple[int, int, int, int]]:
    """Return each block's start and end in the overview, then in the image."""
    scale, last = extent / size, max(int(extent + 1e-6), 1)
    step = max(int(BLOCK_PX / scale), 1)
    spans = [(start, min(start + step, size)) for start in range(0, size, step)]
    starts = [min(round(start * scale), last - 1) for start, _ in spans]
    return [(a, b, x, max(min(round(b * scale), last), x + 1)) for (a, b), x in zip(spans, starts, strict=True)]
