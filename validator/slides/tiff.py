"""What a TIFF's own tags say that OpenSlide does not: truncation, orientation, bit depth, colour space, tiles."""

import logging
import struct
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import tifffile
from tifffile import COMPRESSION, PHOTOMETRIC, TiffPage

from validator.errors import ScanError
from validator.slides import ndpi
from validator.slides.faults import Fault
from validator.slides.stored import END, Codec, Storage, StoredTiles, check_level

SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
MAX_DIRECTORIES = 1000
NDPI_FOCAL_PLANE = 65424
CODECS: dict[int, Codec] = {
    COMPRESSION.JPEG: "jpeg",
    COMPRESSION.ADOBE_DEFLATE: "deflate",
    COMPRESSION.DEFLATE: "deflate",
}
COMPRESSIONS = {1: "none", 5: "LZW", 7: "JPEG", 8: "deflate", 32946: "deflate", 50000: "Zstandard"} | dict.fromkeys(
    (33003, 33005, 34712), "JPEG 2000"
)

# tifffile logs the faults that are turned into refusals here, and would print them amid the progress bars.
logging.getLogger("tifffile").addHandler(logging.NullHandler())


def inspect(path: Path, size: tuple[int, int] | None = None) -> Storage:
    """Refuse a TIFF that OpenSlide would misread or cannot open, and return how its tiles are stored.

    `size` is that of the scanned area, if OpenSlide has opened the file.
    """
    try:
        with tifffile.TiffFile(path) as file:
            return _inspect(path, file, size)
    except ScanError:
        raise
    except Exception:  # noqa: BLE001  A damaged directory can make the parser raise nearly anything.
        raise (Fault.TRUNCATED if _first_directory_is_cut(path) else Fault.BROKEN).error(path) from None


def _inspect(path: Path, file: tifffile.TiffFile, size: tuple[int, int] | None) -> Storage:
    pages = [page.aspage() for page in file.pages[:MAX_DIRECTORIES]]
    if not pages or _is_cut_short(file, pages):
        raise Fault.TRUNCATED.error(path)
    tiled = [page for page in pages if page.is_tiled or page.is_ndpi]
    main = max(tiled or pages, key=lambda page: _rank(page, size))
    _check_samples(path, main)
    if not tiled:
        raise Fault.UNTILED.error(path)
    compression = COMPRESSIONS.get(main.compression, "other")
    if main.is_ndpi:
        return ndpi.storage(path, main, compression)
    if main.planarconfig != tifffile.PLANARCONFIG.CONTIG or main.imagedepth > 1:
        return Storage(compression=compression)
    pyramid = [main, *_lower_levels(main, [*tiled, *(page.aspage() for page in main.pages or ())])]
    levels = [_level(path, page) for page in pyramid]
    qualities = [check_level(level) for level in levels]
    return Storage(levels, compression=compression, jpeg_quality=qualities[0])


def _rank(page: TiffPage, size: tuple[int, int] | None) -> tuple[bool, int, bool]:
    """The full-resolution image ranks highest: a macro image may be larger, and OpenSlide reads one focal plane."""
    in_focus = not page.tags.valueof(NDPI_FOCAL_PLANE, 0)
    return (page.imagewidth, page.imagelength) == size, page.imagewidth * page.imagelength, in_focus


def _first_directory_is_cut(path: Path) -> bool:
    with path.open("rb") as file:
        header = file.read(16)
        order = "<" if header.startswith(b"II") else ">"
        offset, count, entry_bytes = ("8xQ", "Q", 20) if b"+" in header[2:4] else ("4xI", "H", 12)
        try:
            file.seek(struct.unpack_from(order + offset, header)[0])
            (entries,) = struct.unpack_from(order + count, file.read(8))
        except (struct.error, OSError, ValueError):
            return True
        return entries < 4096 and file.tell() + entries * entry_bytes > path.stat().st_size


def _is_cut_short(file: tifffile.TiffFile, pages: list[TiffPage]) -> bool:
    """Say whether the next directory, a tag's value or a tile lies beyond the end of the file."""
    handle, layout = file.filehandle, file.tiff
    entry = layout.byteorder + ("HHQQ" if layout.is_bigtiff else "HHII")
    for page in pages:
        handle.seek(page.offset)
        (count,) = struct.unpack(layout.tagnoformat, handle.read(layout.tagnosize))
        entries, link = handle.read(count * layout.tagsize), handle.read(layout.offsetsize)
        if len(link) < layout.offsetsize or struct.unpack(layout.offsetformat, link)[0] >= handle.size:
            return True
        if page.is_ndpi:
            continue  # Its offsets are wider than their fields.
        for _, kind, values, value in struct.iter_unpack(entry, entries):
            size = values * struct.calcsize("<" + tifffile.TIFF.DATA_FORMATS.get(kind, "0B"))
            if size > layout.offsetsize and value + size > handle.size:
                return True
        if page.is_tiled and len(page.dataoffsets) == len(page.databytecounts):
            ends = np.add(page.dataoffsets, page.databytecounts)
            if (ends[np.greater(page.databytecounts, 0)] > handle.size).any():
                return True
    return False


def _check_samples(path: Path, page: TiffPage) -> None:
    bits = int(np.max(page.bitspersample))
    if page.photometric in {PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE}:
        raise Fault.GREYSCALE.error(path)
    if page.photometric not in {PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR}:
        raise Fault.COLOUR_SPACE.error(path)
    if page.samplesperpixel < 3:
        raise Fault.GREYSCALE.error(path)
    if bits != 8:
        raise Fault.BIT_DEPTH.error(path, bits)
    orientation = int(page.tags.valueof("Orientation", 1))
    if 2 <= orientation <= 8:
        raise Fault.ORIENTATION.error(path, orientation)


def _lower_levels(main: TiffPage, pages: list[TiffPage]) -> Iterator[TiffPage]:
    """Yield the smaller tiled images. The reader decides which of them belong to the pyramid."""
    for page in sorted(pages, key=lambda page: -page.imagewidth):
        alike = (page.samplesperpixel, page.planarconfig) == (main.samplesperpixel, main.planarconfig)
        if page.is_tiled and alike and page.offset != main.offset and page.imagewidth <= main.imagewidth:
            yield page


def _level(path: Path, page: TiffPage) -> StoredTiles:
    grid = -(-page.imagelength // page.tilelength), -(-page.imagewidth // page.tilewidth)
    return StoredTiles(
        path,
        page.imagewidth,
        page.imagelength,
        page.tilewidth,
        page.tilelength,
        np.array(page.dataoffsets, np.int64).reshape(grid),
        np.array(page.databytecounts, np.int64).reshape(grid),
        CODECS.get(page.compression, "other") if page.samplesperpixel == 3 else "other",
        "RGB" if page.photometric == PHOTOMETRIC.RGB else "YCbCr",
        (page.jpegtables or b"")[2:].rstrip(b"\0").removesuffix(END),
    )
