"""The whole slide at low power, put together piece by piece so that memory does not grow with the slide."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from itertools import product

import cv2
import numpy as np

from validator.slides.faults import Fault
from validator.slides.pixels import Colour, Mask, Pixels, eroded, shrunk
from validator.slides.source import Source
from validator.slides.stored import DECODED, DamagedTileError, StoredTiles

BLOCK_PX = 2048
# A level this much coarser than was asked for still serves, and has a quarter of the pixels of the next or fewer.
COARSER_ALLOWED = 1.15
# Some Aperio scanners write a block that begins with this byte over the start of a level's corner tile.
OVERWRITTEN = 0x11
# In grey levels, and as a share of a tile. Compression alone leaves far less between two levels.
UNLIKE, SCRAMBLED = 40, 0.01


@dataclass(frozen=True)
class Overview:
    pixels: Pixels
    scanned: Mask
    damaged: Mask
    """Where a tile did not decode, or is absent and no level shows what it held. Tissue must not lie there."""

    def filled(self, colour: Colour) -> Pixels:
        """Return the pixels, having painted what was not scanned."""
        np.copyto(self.pixels, np.array(colour, np.uint8), where=~self.scanned[..., None])
        return self.pixels


Reader = Callable[[int, int, int, int], Pixels]
"""Gives premultiplied RGBA for (x, y, width, height), in pixels of the image that it reads."""


def read_overview(source: Source, width: int, height: int) -> Overview:
    wanted = min(source.size[0] / width, source.size[1] / height) * COARSER_ALLOWED
    fine_enough = [i for i, downsample in enumerate(source.downsamples) if downsample <= wanted]
    level = next((i for i in reversed(fine_enough) if i and _shows_level_0(source, i) and _is_readable(source, i)), 0)
    damage: list[tuple[int, int]] = []
    stored = _stored_level(source, level, wanted)
    if stored:
        tiles, downsample = stored
        shrink = max(factor for factor in (1, 2, 4, 8) if factor == 1 or _fits(tiles, factor, wanted / downsample))
        reader, scale = _stored_reader(source, tiles, downsample, shrink, damage), downsample * shrink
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
    sizes, factor = source.level_sizes, round(source.downsamples[level])
    if any(abs(full / factor - own) >= 2 + own / 1000 for full, own in zip(sizes[0], sizes[level], strict=True)):
        return False
    stored = next((tiles for tiles in source.levels if (tiles.width, tiles.height) == sizes[level]), None)
    return stored is None or _is_whole(stored, source.levels[0])


def _is_readable(source: Source, level: int) -> bool:
    """OpenSlide reads nothing more after one bad tile, so it must keep off a level whose corner is overwritten."""
    tiles = source.levels[level] if len(source.levels) == len(source.downsamples) else None
    if tiles is None or (source.fast and tiles.present.all()):
        return True
    corners = [corner for corner in product((0, -1), repeat=2) if tiles.lengths[corner]]
    return all(tiles.is_sound(source.files[tiles.path], *one) for one in corners)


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
        return (tiles, downsample) if same and tiles.codec == finest.codec and tiles.present.all() else None
    if level:
        return None
    # An OME-TIFF's pyramid is hidden from OpenSlide, and a padded one is misplaced by it.
    halvings = [
        (tiles, 2.0**power)
        for tiles in source.levels
        for power in range(int(np.log2(max(wanted, 1))) + 1)
        if tiles.codec in DECODED and _is_reduced(tiles, finest, 2**power) and _is_whole(tiles, finest)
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


def _stored_reader(
    source: Source, tiles: StoredTiles, downsample: float, shrink: int, damage: list[tuple[int, int]]
) -> Reader:
    """A lower level's tile that is damaged or scrambled is drawn anew from the full resolution."""
    tile_width, tile_height = tiles.tile_width // shrink, tiles.tile_height // shrink
    finest, file = source.levels[0], source.files[tiles.path]
    has_gaps = tiles is not finest and source.format.scrambles_above_gaps and not finest.present.all()

    def under(row: int, column: int) -> tuple[int, int, int, int]:
        width, height = tiles.tile_width * downsample, tiles.tile_height * downsample
        return round(column * width), round(row * height), round(width), round(height)

    def redrawn(row: int, column: int) -> Pixels:
        factor = max(one for one in (1, 2, 4, 8) if one == 1 or _fits(finest, one, downsample * shrink))
        read_finest = _stored_reader(source, finest, 1, factor, damage)
        return shrunk(read_finest(*(value // factor for value in under(row, column))), tile_width, tile_height)

    def tile(row: int, column: int) -> Pixels | int:
        try:
            stored = cv2.cvtColor(tiles.decode(file, row, column, shrink), cv2.COLOR_RGB2RGBA)
        except DamagedTileError:
            if tiles is finest:
                damage.append((row, column))
                return 0
            if OVERWRITTEN not in os.pread(file, 2, int(tiles.offsets[row, column])):
                damage.extend(finest.touched(*under(row, column)))
            return redrawn(row, column)
        if has_gaps and (gaps := finest.touched(*under(row, column), present=False)):
            true = redrawn(row, column)
            if _is_scrambled(stored, true):
                damage.extend(gaps)
                return true
        return stored

    def read(x: int, y: int, width: int, height: int) -> Pixels:
        rows = range(y // tile_height, -(-(y + height) // tile_height))
        columns = range(x // tile_width, -(-(x + width) // tile_width))
        block = np.zeros((len(rows), tile_height, len(columns), tile_width, 4), np.uint8)
        for i, j in np.argwhere(tiles.lengths[rows.start : rows.stop, columns.start : columns.stop]).tolist():
            block[i, :, j] = tile(rows[i], columns[j])
        top, left = y % tile_height, x % tile_width
        return block.reshape(len(rows) * tile_height, -1, 4)[top : top + height, left : left + width]

    return read


def _is_scrambled(stored: Pixels, true: Pixels) -> bool:
    """Say whether a tile differs from the full resolution where that was scanned, or is black where it was not."""
    scanned = eroded(true[..., 3] == 255, 2)
    unlike = cv2.absdiff(cv2.blur(stored, (3, 3)), cv2.blur(true, (3, 3)))[..., :3].max(axis=2) > UNLIKE
    return bool(np.mean(np.where(scanned, unlike, stored[..., :3].max(axis=2) < 8)) > SCRAMBLED)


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
