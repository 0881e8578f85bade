"""Hamamatsu NDPI. A level is one huge JPEG, cut by restart markers into strips that decode on their own."""

import os
import struct
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from tifffile import TiffPage

from validator.slides.faults import Fault
from validator.slides.stored import END, Storage, StoredTiles, check_level

STRIPS_PER_TILE = 32
FRAME_HEADER = b"\xff\xc0\x00\x11\x08"  # Baseline, three components, 8 bits; the height and the width follow.


@dataclass(frozen=True)
class StripTiles(StoredTiles):
    """A tile is a stack of strips, joined into one image under the header in `tables`."""

    strips: NDArray[np.int64] = field(kw_only=True)
    """(strip rows, columns, 2): offset and length, with the marker that ends the strip."""

    def stream(self, file: int, row: int, column: int) -> bytes:
        strips = self.strips[row * STRIPS_PER_TILE : (row + 1) * STRIPS_PER_TILE, column].tolist()
        strips += strips[-1:] * (STRIPS_PER_TILE - len(strips))
        parts = [self.tables]
        for index, (offset, length) in enumerate(strips):
            parts += [os.pread(file, length - 2, offset), bytes((0xFF, 0xD0 + index % 8))]
        return b"".join([*parts[:-1], END])


def storage(path: Path, page: TiffPage, compression: str) -> Storage:
    """Return the full-resolution level. Without a usable table of restart markers, it is left to OpenSlide."""
    strips = np.array([page.dataoffsets, page.databytecounts], np.int64).T
    if not page.jpegheader or not _ends_at_markers(path, page, strips):
        return Storage(compression=compression)
    strips = strips.reshape(-1, page.imagewidth // page.tilewidth, 2)
    height = page.tilelength * STRIPS_PER_TILE
    header = page.jpegheader.replace(
        FRAME_HEADER + struct.pack(">H", page.tilelength), FRAME_HEADER + struct.pack(">H", height)
    )
    offsets, lengths = strips[::STRIPS_PER_TILE].transpose(2, 0, 1)
    sizes = page.imagewidth, page.imagelength, page.tilewidth, height
    level = StripTiles(path, *sizes, offsets, lengths, "jpeg", "YCbCr", header, strips=strips)
    return Storage([level], compression=compression, jpeg_quality=check_level(level))


def _ends_at_markers(path: Path, page: TiffPage, strips: NDArray[np.int64]) -> bool:
    """The table is only a hint, and in files over 4 GB its offsets can wrap around."""
    expected = page.imagewidth / page.tilewidth * -(-page.imagelength // page.tilelength)
    if page.imagewidth % page.tilewidth or len(strips) != expected or strips[:, 1].min() <= 2:
        return False
    ends = strips.sum(axis=1)
    if ends.max() > path.stat().st_size:
        raise Fault.TRUNCATED.error(path)
    with path.open("rb") as file:
        return os.pread(file.fileno(), 2, ends[-1] - 2) == END
