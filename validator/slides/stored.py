"""A level's tiles as the file stores them, read and decoded without OpenSlide."""

import io
import os
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import numpy as np
import simplejpeg
from numpy.typing import NDArray
from PIL import Image

from validator.slides import jpeg2000
from validator.slides.faults import Fault

END = b"\xff\xd9"
Space = Literal["RGB", "YCbCr"]
Codec = Literal["jpeg", "deflate", "jpeg2000", "other"]
STRICTLY_CHECKED = {"jpeg", "deflate"}
LARGEST_TILE_PX = 8192**2
STANDARD_LUMINANCE_SUM = 3688  # Of the quantisation table in annex K of the JPEG standard, which quality 50 uses.


class DamagedTileError(Exception):
    """The stored bytes do not decode cleanly. The caller knows whether the tile matters."""


@dataclass(frozen=True)
class StoredTiles:
    """One level. `offsets` and `lengths` are (rows, columns), and a length of 0 is a tile that was not stored."""

    path: Path
    width: int
    height: int
    tile_width: int
    tile_height: int
    offsets: NDArray[np.int64]
    lengths: NDArray[np.int64]
    codec: Codec
    space: Space
    tables: bytes = b""

    @classmethod
    def unplaced(
        cls, path: Path, places: NDArray[np.int64], space: Space = "YCbCr", codec: Codec = "jpeg", tables: bytes = b""
    ) -> "StoredTiles":
        """Return tiles at (n, 2) offsets and lengths as one row with no size, fit only to be checked."""
        return cls(path, 0, 0, 0, 0, places[None, :, 0], places[None, :, 1], codec, space, tables)

    @property
    def present(self) -> NDArray[np.bool_]:
        return self.lengths > 0

    def touched(self, x: int, y: int, width: int, height: int) -> list[tuple[int, int]]:
        """Return the row and column of each tile that is present and holds part of a region."""
        left, top, right, bottom = max(x, 0), max(y, 0), min(x + width, self.width), min(y + height, self.height)
        if left >= right or top >= bottom:
            return []
        rows = range(top // self.tile_height, -(-bottom // self.tile_height))
        columns = range(left // self.tile_width, -(-right // self.tile_width))
        return [(row, column) for row in rows for column in columns if self.lengths[row, column]]

    def stream(self, file: int, row: int, column: int) -> bytes:
        """Return the tile's bytes; for JPEG, a whole image with the tables that the file keeps once for all tiles."""
        data = os.pread(file, int(self.lengths[row, column]), int(self.offsets[row, column]))
        return data[:2] + self.tables + data[2:] if self.tables else data

    def decode(self, file: int, row: int, column: int, shrink: int = 1) -> NDArray[np.uint8]:
        """Return a JPEG tile's pixels, `shrink` (1, 2, 4 or 8) times smaller."""
        size = -(-self.tile_height // shrink), -(-self.tile_width // shrink)
        data = self.stream(file, row, column)
        # Aperio's RGB tiles do not say that they are RGB, and a decoder would take them for YCbCr.
        marker = b"\xff\xee\x00\x0eAdobe\x00\x64\x00\x00\x00\x00" + (b"\x00" if self.space == "RGB" else b"\x01")
        pixels = _decode_strictly(data[:2] + marker + data[2:], size)
        if pixels.shape[:2] != size:
            raise DamagedTileError
        return pixels

    def is_sound(self, file: int, row: int, column: int) -> bool:
        """Say whether the tile passes the check that its compression allows, at the least cost."""
        try:
            if self.codec == "jpeg":
                _decode_strictly(self.stream(file, row, column), (1, 1))
            elif self.codec == "deflate":
                zlib.decompress(self.stream(file, row, column))
            elif self.codec == "jpeg2000":
                return jpeg2000.is_intact(self.stream(file, row, column))
        except (DamagedTileError, zlib.error):
            return False
        return True

    def soundness(self, step: int = 1) -> Iterator[bool]:
        """Check every `step`-th tile that is present."""
        with self.path.open("rb") as file:
            for row, column in np.argwhere(self.present)[::step].tolist():
                yield self.is_sound(file.fileno(), row, column)


@dataclass(frozen=True)
class Storage:
    """What a format's own structure adds to OpenSlide's view of a slide."""

    levels: list[StoredTiles] = field(default_factory=list)
    """Finest first; empty where the tiles do not lie on a known grid."""
    loose: list[StoredTiles] = field(default_factory=list)
    """Full-resolution tiles whose places are not known, file by file."""
    compression: str | None = None
    jpeg_quality: int | None = None
    notes: tuple[str, ...] = ()


def _decode_strictly(data: bytes, at_least: tuple[int, int]) -> NDArray[np.uint8]:
    """Decode a JPEG image at the smallest scale of `at_least` (height, width), taking every warning for damage."""
    for stream in _as_stored_then_unpadded(data):
        with suppress(ValueError, KeyError):
            return simplejpeg.decode_jpeg(stream, min_height=at_least[0], min_width=at_least[1], strict=True)
    raise DamagedTileError


def _as_stored_then_unpadded(data: bytes) -> Iterator[bytes]:
    """Some encoders pad a tile with zeros. Data that were overwritten with zeros end too soon once those are cut."""
    yield data
    padded = data.rstrip(b"\0").removesuffix(END)
    bare = padded.rstrip(b"\0")
    for own_zeros in range(min(len(padded) - len(bare), 3)):
        yield bare + bytes(own_zeros) + END


def _check_jpeg(path: Path, data: bytes, labelled: Space) -> int | None:
    """Refuse a tile whose own markers contradict the file's colour tag; return its quality on libjpeg's scale."""
    try:
        with Image.open(io.BytesIO(data), formats=["JPEG"]) as image:
            info, components, tables = image.info, image.layer, image.quantization  # type: ignore[attr-defined]
    except (OSError, Image.DecompressionBombError):
        return None
    if len(components) == 1:
        raise Fault.GREYSCALE.error(path)
    subsampled = len({component[1:3] for component in components}) > 1
    stored = labelled
    if "jfif" in info or subsampled or info.get("adobe_transform") == 1:
        stored = "YCbCr"
    elif info.get("adobe_transform") == 0 or bytes(component[0] for component in components) == b"RGB":
        stored = "RGB"
    if stored != labelled:
        raise Fault.MISLABELLED.error(path, labelled, stored)
    if not tables:
        return None
    percent = 100 * sum(tables[min(tables)]) / STANDARD_LUMINANCE_SUM
    return 100 if percent < 2 else round(100 - percent / 2 if percent <= 100 else 5000 / percent)


def check_level(level: StoredTiles) -> int | None:
    """Refuse a level that is cut short or whose JPEG colours are mislabelled; return its JPEG quality."""
    if ((level.offsets + level.lengths)[level.present] > level.path.stat().st_size).any():
        raise Fault.TRUNCATED.error(level.path)
    if level.tile_width * level.tile_height > LARGEST_TILE_PX:
        raise Fault.UNTILED.error(level.path)
    if level.codec != "jpeg" or not level.present.any():
        return None
    # The largest tile holds tissue; a filler tile for glass may have been written by another encoder.
    row, column = divmod(int(level.lengths.argmax()), level.lengths.shape[1])
    with level.path.open("rb") as file:
        return _check_jpeg(level.path, level.stream(file.fileno(), row, column), level.space)
