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
DECODED = {"jpeg", "jpeg2000"}
JFIF, IGNORED_MARKER = b"\xff\xe0\x00\x10JFIF", b"\xff\xe9\x00\x10JFIF"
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
    """What the decoder is expected to give, before any conversion by the reader."""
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

    def touched(self, x: int, y: int, width: int, height: int, *, present: bool = True) -> list[tuple[int, int]]:
        """Return the row and column of each tile in a region that is present, or else of each that is absent."""
        left, top, right, bottom = max(x, 0), max(y, 0), min(x + width, self.width), min(y + height, self.height)
        if left >= right or top >= bottom:
            return []
        rows = range(top // self.tile_height, -(-bottom // self.tile_height))
        columns = range(left // self.tile_width, -(-right // self.tile_width))
        return [(row, column) for row in rows for column in columns if bool(self.lengths[row, column]) == present]

    def stream(self, file: int, row: int, column: int) -> bytes:
        """Return the tile's bytes; for JPEG, a whole image with the tables that the file keeps once for all tiles."""
        return self.with_tables(os.pread(file, int(self.lengths[row, column]), int(self.offsets[row, column])))

    def with_tables(self, data: bytes) -> bytes:
        return data[:2] + self.tables + data[2:] if self.tables else data

    def richest(self) -> bytes:
        """Return the largest tile, which holds tissue. A filler for glass may have been written by another encoder."""
        with self.path.open("rb") as file:
            return self.stream(file.fileno(), *divmod(int(self.lengths.argmax()), self.lengths.shape[1]))

    def decode(self, file: int, row: int, column: int, shrink: int = 1) -> NDArray[np.uint8]:
        """Return the pixels of a tile whose codec is `DECODED`, `shrink` (1, 2, 4 or 8) times smaller."""
        size = -(-self.tile_height // shrink), -(-self.tile_width // shrink)
        data = self.stream(file, row, column)
        if self.codec == "jpeg":
            pixels = _decode_strictly(_marked(data, self.space), size)
        else:
            pixels = _decode_jpeg2000(data, shrink)
        if pixels.shape != (*size, 3):
            raise DamagedTileError
        return pixels

    def is_sound(self, file: int, row: int, column: int) -> bool:
        return self.passes(self.stream(file, row, column))

    def passes(self, stream: bytes) -> bool:
        """Say whether a tile passes the check that its compression allows, at the least cost."""
        try:
            if self.codec == "jpeg":
                _decode_strictly(stream, (1, 1))
            elif self.codec == "deflate":
                zlib.decompress(stream)
            elif self.codec == "jpeg2000":
                return jpeg2000.is_intact(stream)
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
    indexed: bool = True
    """False where OpenSlide would go through the whole file to find one tile."""
    icc_profile: bytes | None = None
    """For a slide that OpenSlide does not open."""


def _marked(data: bytes, space: Space) -> bytes:
    """Aperio's RGB tiles do not say that they are RGB, and a JFIF marker, which others add, would say YCbCr."""
    adobe = b"\xff\xee\x00\x0eAdobe\x00\x64\x00\x00\x00\x00"
    if space == "RGB":
        return data[:2] + adobe + b"\x00" + data[2:].replace(JFIF, IGNORED_MARKER)
    return data[:2] + adobe + b"\x01" + data[2:]


def _decode_jpeg2000(data: bytes, shrink: int) -> NDArray[np.uint8]:
    import imagecodecs

    if not jpeg2000.is_intact(data):
        raise DamagedTileError
    try:
        pixels = imagecodecs.jpeg2k_decode(data, numthreads=1)
    except (imagecodecs.Jpeg2kError, NotImplementedError):
        raise DamagedTileError from None
    if pixels.dtype != np.uint8:
        raise DamagedTileError
    return pixels if shrink == 1 else np.asarray(Image.fromarray(pixels).reduce(shrink))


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
    named_rgb = info.get("adobe_transform") == 0 or bytes(component[0] for component in components) == b"RGB"
    stored = labelled
    if subsampled or info.get("adobe_transform") == 1:
        stored = "YCbCr"
    elif "jfif" in info and (named_rgb or labelled == "RGB"):
        stored = _space_by_contrast(data) or labelled  # JFIF means YCbCr, but some writers put it on every image.
    elif named_rgb:
        stored = "RGB"
    if stored != labelled:
        raise Fault.MISLABELLED.error(path, labelled, stored)
    if not tables:
        return None
    percent = 100 * sum(tables[min(tables)]) / STANDARD_LUMINANCE_SUM
    return 100 if percent < 2 else round(100 - percent / 2 if percent <= 100 else 5000 / percent)


def _space_by_contrast(data: bytes) -> Space | None:
    """YCbCr has nearly all its contrast in the first channel, whereas the stains put most into green."""
    try:
        first, second, _ = _decode_strictly(_marked(data, "RGB"), (1, 1)).std(axis=(0, 1))
    except DamagedTileError:
        return None
    return None if first < 2 else "YCbCr" if first > 1.6 * second else "RGB"


def check_level(level: StoredTiles) -> int | None:
    """Refuse a level that is cut short or whose colours are mislabelled; return its JPEG quality."""
    if ((level.offsets + level.lengths)[level.present] > level.path.stat().st_size).any():
        raise Fault.TRUNCATED.error(level.path)
    if level.tile_width * level.tile_height > LARGEST_TILE_PX:
        raise Fault.UNTILED.error(level.path)
    if level.codec not in DECODED or not level.present.any():
        return None
    if level.codec == "jpeg":
        return _check_jpeg(level.path, level.richest(), level.space)
    if colours := jpeg2000.colours(level.richest()):
        stored = "RGB" if colours.transformed else "YCbCr" if colours.subsampled else level.space
        if stored != level.space:
            raise Fault.MISLABELLED.error(level.path, level.space, stored)
    return None
