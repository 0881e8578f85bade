"""Full-resolution pixels by either path: stored tiles decoded directly, or OpenSlide."""

import ctypes
from pathlib import Path

import cv2
import numpy as np
import openslide
from openslide import lowlevel

from validator.runtime.watch import LostInputError
from validator.slides.faults import Fault
from validator.slides.formats import format_of, why_not_read
from validator.slides.formats.base import Properties
from validator.slides.pixels import Colour, Pixels
from validator.slides.stored import DECODED, STRICTLY_CHECKED, DamagedTileError, Storage, StoredTiles

OPAQUE = 0xFF000000
PROBES = 8
COMPARED_PROBES = 3
OPENSLIDE_CACHE_BYTES = 64 * 2**20

Held = dict[tuple[int, int], Pixels | None]
"""Stored tiles by (row, column) that one reading has dealt with: their pixels, or None if they were only checked."""


class Source:
    """The pixels of the scanned area. Both paths give the same pixels and raise the same errors."""

    def __init__(
        self,
        path: Path,
        native: openslide.OpenSlide | None,
        properties: Properties,
        origin: tuple[int, int],
        size: tuple[int, int],
        storage: Storage,
        files: dict[Path, int],
        *,
        fast: bool,
    ) -> None:
        self.path, self.native, self.origin, self.size, self.files = path, native, origin, size, files
        self.format = format_of(properties)
        self.downsamples = native.level_downsamples if native else (1.0,)
        self.level_sizes = native.level_dimensions if native else (size,)
        self.levels, self.loose = storage.levels, storage.loose
        self.fast = native is None
        if native is None:
            return
        native.set_cache(openslide.OpenSlideCache(OPENSLIDE_CACHE_BYTES))
        if self.levels and not self._lies_on_grid(self.levels[0], properties):
            self.levels, self.loose = [], self.levels[:1]
        if self.levels:
            self._self_check(fast, storage.indexed)
        elif self.loose and self._fails_all_over(self.loose[0]):
            self.loose = []

    @property
    def finest(self) -> StoredTiles | None:
        return self.levels[0] if self.levels else None

    @property
    def checks_damage(self) -> bool:
        return any(tiles.codec in STRICTLY_CHECKED for tiles in (*self.loose, *self.levels[:1]))

    def _lies_on_grid(self, level: StoredTiles, properties: Properties) -> bool:
        """Ventana's and Trestle's tiles overlap, and a Leica slide may have several regions."""
        return (level.width, level.height) == self.size and "openslide.region[1].x" not in properties

    def _self_check(self, fast: bool, indexed: bool) -> None:
        """Trust the fast path only if tiles from all over the tissue equal OpenSlide's, where those can be had."""
        level = self.levels[0]
        file = self.files[level.path]
        richest = np.argwhere(level.lengths >= max(np.quantile(level.lengths, 0.75), 1))
        probes = richest[np.unique(np.linspace(0, len(richest) - 1, PROBES).astype(int))] if len(richest) else richest
        verdicts = [level.is_sound(file, row, column) for row, column in probes]
        if not any(verdicts) and self._fails_all_over(level):
            self._through_openslide(level, *probes[0].tolist())
            self.levels = []
        elif fast and level.codec in DECODED and any(verdicts):
            sound = probes[np.array(verdicts)]
            chosen = sound[:: -(-len(sound) // COMPARED_PROBES)].tolist()
            self.fast = not indexed or all(self._agrees(level, row, column) for row, column in chosen)

    @staticmethod
    def _fails_all_over(tiles: StoredTiles) -> bool:
        """A fault in every tile is the encoder's habit and not damage. OpenSlide is then the only judge."""
        verdicts = [*tiles.soundness(tiles.present.sum() // (4 * PROBES) or 1)]
        return len(verdicts) >= PROBES and not any(verdicts)

    def _agrees(self, level: StoredTiles, row: int, column: int) -> bool:
        try:
            ours = level.decode(self.files[level.path], row, column)
        except DamagedTileError:
            return False
        theirs = self._through_openslide(level, row, column)
        return np.array_equal(ours[: theirs.shape[0], : theirs.shape[1]], theirs)

    def _through_openslide(self, level: StoredTiles, row: int, column: int) -> Pixels:
        x, y = column * level.tile_width, row * level.tile_height
        width, height = min(level.tile_width, level.width - x), min(level.tile_height, level.height - y)
        return self.bgra(x, y, 0, width, height, Fault.DAMAGED)[..., 2::-1]

    def check_loose(self, at_most: int | None = None) -> None:
        """Decode strictly the tiles whose places are not known. Any of them may lie under tissue."""
        step = sum(int(tiles.present.sum()) for tiles in self.loose) // at_most + 1 if at_most else 1
        if not all(all(tiles.soundness(step)) for tiles in self.loose):
            raise Fault.DAMAGED.error(self.path)

    def check_whole(self) -> None:
        """Look for the damage that reading the tissue's tiles would not show."""
        self.format.verify(self.path)
        self.check_loose()

    def bgra(self, x: int, y: int, level: int, width: int, height: int, fault: Fault) -> Pixels:
        """Return OpenSlide's own buffer: blue, green and red, each multiplied by the alpha that follows them."""
        assert self.native is not None
        pixels = np.empty((height, width, 4), np.uint8)
        buffer = pixels.ctypes.data_as(ctypes.POINTER(ctypes.c_uint32))
        try:
            # The public read_region makes three more passes over the pixels, two of them with the GIL held.
            lowlevel._read_region(
                self.native._osr, buffer, self.origin[0] + x, self.origin[1] + y, level, width, height
            )
        except openslide.OpenSlideError as error:
            raise why_not_read(self.path, str(error), fault) from None
        return pixels

    def read_run(self, out: Pixels, x: int, y: int, fill: Colour, held: Held) -> np.ndarray:
        """Fill `out`, (n, height, width, 3), with n tiles side by side; return the share of each that is unscanned."""
        try:
            if self.fast:
                width = out.shape[2]
                return np.array([self._paste(tile, x + i * width, y, fill, held) for i, tile in enumerate(out)])
            return self._read_block(out, x, y, fill, held)
        except DamagedTileError:
            raise Fault.DAMAGED_TILE.error(self.path) from None
        except OSError as error:
            raise LostInputError.of(self.path, error.strerror) from None

    def _paste(self, out: Pixels, x: int, y: int, fill: Colour, held: Held) -> float:
        level = self.levels[0]
        height, width, _ = out.shape
        pieces, covered = [], 0
        for row, column in level.touched(x, y, width, height):
            pixels = held.get((row, column))
            if pixels is None:
                pixels = held[row, column] = level.decode(self.files[level.path], row, column)
            tile_x, tile_y = column * level.tile_width, row * level.tile_height
            left, right = max(x, tile_x), min(x + width, tile_x + level.tile_width, level.width)
            top, bottom = max(y, tile_y), min(y + height, tile_y + level.tile_height, level.height)
            piece = pixels[top - tile_y : bottom - tile_y, left - tile_x : right - tile_x]
            pieces.append((out[top - y : bottom - y, left - x : right - x], piece))
            covered += (bottom - top) * (right - left)
        if covered < width * height:
            out[:] = fill
        for target, piece in pieces:
            target[:] = piece
        return 1 - covered / (width * height)

    def _read_block(self, out: Pixels, x: int, y: int, fill: Colour, held: Held) -> np.ndarray:
        count, height, width, _ = out.shape
        if level := self.finest:
            for place in level.touched(x, y, count * width, height):
                if place not in held and not level.is_sound(self.files[level.path], *place):
                    raise DamagedTileError
                held[place] = None
        block = self.bgra(x, y, 0, count * width, height, Fault.DAMAGED_TILE)
        unscanned = np.zeros(count)
        for index, tile in enumerate(out):
            bgra = block[:, index * width : (index + 1) * width]
            cv2.cvtColor(bgra, cv2.COLOR_BGRA2RGB, dst=tile)
            if bgra.view(np.uint32).min() < OPAQUE:
                bare = (255 - bgra[..., 3:]) / np.float32(255)
                if np.mean((bare > 0.02) & (bare < 1)) > 0.5:  # Not the hairline seams between a camera's fields.
                    raise Fault.TRANSPARENT.error(self.path)
                tile += (bare * np.array(fill, np.float32)).astype(np.uint8)
                unscanned[index] = bare.mean()
        return unscanned
