"""What a TIFF's own tags say that OpenSlide does not: truncation, orientation, bit depth, colour space, tiles."""

import logging
import struct
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import tifffile
from tifffile import COMPRESSION, PHOTOMETRIC, TiffPage

from validator.errors import ScanError
from validator.slides.faults import Fault
from validator.slides.formats import ndpi
from validator.slides.stored import END, Codec, Storage, StoredTiles, check_level

SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
MAX_DIRECTORIES, MAX_TAGS = 1000, 4096
# Converters do not write these, and they bend the TIFF rules. If OpenSlide opens one that tifffile cannot, it is read.
SCANNERS_OWN = {"hamamatsu", "leica", "philips", "ventana"}
NDPI_FOCAL_PLANE = 65424
CODECS: dict[int, Codec] = {
    COMPRESSION.JPEG: "jpeg",
    COMPRESSION.ADOBE_DEFLATE: "deflate",
    COMPRESSION.DEFLATE: "deflate",
    COMPRESSION.APERIO_JP2000_YCBC: "jpeg2000",
    COMPRESSION.APERIO_JP2000_RGB: "jpeg2000",
}
COMPRESSIONS = {1: "none", 5: "LZW", 7: "JPEG", 8: "deflate", 32946: "deflate", 50000: "Zstandard"} | dict.fromkeys(
    (33003, 33005, 34712), "JPEG 2000"
)

# tifffile logs the faults that are turned into refusals here, and would print them amid the progress bars.
logging.getLogger("tifffile").addHandler(logging.NullHandler())


def inspect(path: Path, size: tuple[int, int] | None = None, vendor: str | None = None) -> Storage:
    """Refuse a TIFF that OpenSlide would misread or cannot open, and return how its tiles are stored.

    `size`, of the scanned area, and `vendor` are known if OpenSlide has opened the file.
    """
    if _is_cut_short(path):
        raise Fault.TRUNCATED.error(path)
    try:
        with tifffile.TiffFile(path) as file:
            return _inspect(path, file, size)
    except ScanError:
        raise
    except Exception:  # noqa: BLE001  A damaged directory can make the parser raise nearly anything.
        if vendor in SCANNERS_OWN:
            return Storage()
        raise Fault.BROKEN.error(path) from None


def _inspect(path: Path, file: tifffile.TiffFile, size: tuple[int, int] | None) -> Storage:
    pages = [page.aspage() for page in file.pages[:MAX_DIRECTORIES]]
    tiled = [page for page in pages if page.is_tiled or page.is_ndpi]
    if any(_ends_beyond(page, file.filehandle.size) for page in pages if page.is_tiled and not page.is_ndpi):
        raise Fault.TRUNCATED.error(path)
    main = max(tiled or pages, key=lambda page: _rank(page, size))
    if not main.imagewidth:  # A copy that broke off can leave zeros where the directory belongs.
        raise Fault.BROKEN.error(path)
    _check_samples(path, main)
    if not tiled:
        raise Fault.UNTILED.error(path)
    compression = COMPRESSIONS.get(main.compression, "other")
    if main.is_ndpi:
        return ndpi.storage(path, main, compression)
    if main.planarconfig != tifffile.PLANARCONFIG.CONTIG or main.imagedepth > 1:
        places = np.array([main.dataoffsets, main.databytecounts], np.int64).T
        planes = StoredTiles.unplaced(path, places, codec=_codec(main), tables=_tables(main))
        return Storage(loose=[planes], compression=compression)
    pyramid = [main, *_lower_levels(main, [*tiled, *(page.aspage() for page in main.pages or ())])]
    levels = [_level(path, page) for page in pyramid]
    qualities = [check_level(level) for level in levels]
    return Storage(levels, compression=compression, jpeg_quality=qualities[0])


def _rank(page: TiffPage, size: tuple[int, int] | None) -> tuple[bool, int, bool]:
    """The full-resolution image ranks highest: a macro image may be larger, and OpenSlide reads one focal plane."""
    in_focus = not page.tags.valueof(NDPI_FOCAL_PLANE, 0)
    return (page.imagewidth, page.imagelength) == size, page.imagewidth * page.imagelength, in_focus


def _is_cut_short(path: Path) -> bool:
    """Say whether a directory or a tag's value lies beyond the end of the file. tifffile passes over both."""
    size = path.stat().st_size
    with path.open("rb") as file:

        def read(layout: str) -> tuple[int, ...]:
            return struct.unpack(order + layout, file.read(struct.calcsize(order + layout)))

        order = "<" if file.read(2) == b"II" else ">"
        try:
            big, is_ndpi = read("H") == (43,), path.suffix.lower() == ".ndpi"
            file.seek(8 if big else 4)
            count, entry, link = ("Q", "HHQQ", "Q") if big else ("H", "HHII", "Q" if is_ndpi else "I")
            for _ in range(MAX_DIRECTORIES):
                (offset,) = read(link)
                if not 0 < offset < size:
                    return offset > 0
                file.seek(offset)
                tags = [read(entry) for _ in range(min(read(count)[0], MAX_TAGS))]
                if is_ndpi and file.tell() + 8 + 4 * len(tags) > size:  # The upper half of each value follows.
                    return True
                for _, kind, values, place in tags:
                    length = values * struct.calcsize("<" + tifffile.TIFF.DATA_FORMATS.get(kind, "0B"))
                    if length > (8 if big else 4) and place + length > size:
                        return True
        except struct.error:
            return True
    return False


def _ends_beyond(page: TiffPage, size: int) -> bool:
    ends = np.add(page.dataoffsets, page.databytecounts)
    return bool((ends[np.greater(page.databytecounts, 0)] > size).any())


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
        _codec(page),
        "RGB" if page.photometric == PHOTOMETRIC.RGB else "YCbCr",
        _tables(page),
    )


def _codec(page: TiffPage) -> Codec:
    codec = CODECS.get(page.compression, "other")
    return "other" if codec == "jpeg" and page.samplesperpixel != 3 else codec


def _tables(page: TiffPage) -> bytes:
    return (page.jpegtables or b"")[2:].rstrip(b"\0").removesuffix(END)
