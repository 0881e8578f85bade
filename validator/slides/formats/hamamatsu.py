"""Hamamatsu NDPI, VMS and VMU. An NDPI level is one huge JPEG, cut by restart markers into strips that decode alone."""

import configparser
import os
import struct
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from tifffile import TiffPage

from validator.slides.faults import Fault
from validator.slides.formats.base import Size
from validator.slides.formats.tiff import Tiff
from validator.slides.stored import END, Storage, StoredTiles, check_level

FOCAL_PLANE_TAG = 65424
STRIPS_PER_TILE = 32
FRAME_HEADER = b"\xff\xc0\x00\x11\x08"  # Baseline, three components, 8 bits; the height and the width follow.


class _Hamamatsu(Tiff):
    def files(self, path: Path) -> list[Path]:
        return [path, *_named_files(path)] if path.suffix.lower() in {".vms", ".vmu"} else []

    def rank(self, page: TiffPage, size: Size | None) -> tuple[int, ...]:
        """OpenSlide reads one focal plane."""
        return (*super().rank(page, size), not page.tags.valueof(FOCAL_PLANE_TAG, 0))

    def storage(self, path: Path, main: TiffPage, tiled: list[TiffPage], compression: str) -> Storage:
        return _strips(path, main, compression) if main.is_ndpi else super().storage(path, main, tiled, compression)


HAMAMATSU = _Hamamatsu(
    "Hamamatsu",
    "hamamatsu",
    (".ndpi", ".vms", ".vmu"),
    maker="Hamamatsu",
    device={"model": ("hamamatsu.Product",), "serial": ("hamamatsu.NDP.S/N",)},
    bends_rules=True,
)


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


def _named_files(path: Path) -> list[Path]:
    index = configparser.ConfigParser(interpolation=None, strict=False)
    try:
        index.read(path, encoding="utf-8-sig")
    except (configparser.Error, UnicodeError):
        return []
    named = {value for section in index.values() for value in section.values()}
    return sorted(file for file in path.parent.iterdir() if file.name in named and file.is_file())


def _strips(path: Path, page: TiffPage, compression: str) -> Storage:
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
