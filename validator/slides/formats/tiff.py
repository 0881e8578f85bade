"""What the tags of any TIFF say that OpenSlide does not: truncation, orientation, colour, tiles."""

import logging
import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import tifffile
from tifffile import COMPRESSION, PHOTOMETRIC, TiffPage

from validator.errors import ScanError
from validator.slides.faults import VIPS_SAVE, Fault
from validator.slides.formats.base import Claim, Date, Format, Properties, Size, number
from validator.slides.stored import DECODED, END, Codec, Space, Storage, StoredTiles, check_level

SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
MAX_DIRECTORIES, MAX_TAGS = 1000, 4096
DESCRIPTION = "tiff.ImageDescription"
DEVICE = {"make": ("tiff.Make",), "model": ("tiff.Model",), "software": ("tiff.Software",)}
MICRONS = {
    **dict.fromkeys(("inch", "in"), 25_400.0),
    **dict.fromkeys(("centimeter", "cm"), 10_000.0),
    **dict.fromkeys(("\N{MICRO SIGN}m", "\N{GREEK SMALL LETTER MU}m", "um"), 1.0),
    **{"m": 1e6, "mm": 1000.0, "nm": 0.001, "pm": 1e-6},
}
JPEG_2000 = (33003, 33004, 33005, 34712)
CODECS: dict[int, Codec] = {
    COMPRESSION.JPEG: "jpeg",
    COMPRESSION.ADOBE_DEFLATE: "deflate",
    COMPRESSION.DEFLATE: "deflate",
    **dict.fromkeys(JPEG_2000, "jpeg2000"),
}
COMPRESSIONS = {1: "none", 5: "LZW", 7: "JPEG", 8: "deflate", 32946: "deflate", 50000: "Zstandard"} | dict.fromkeys(
    JPEG_2000, "JPEG 2000"
)
UNSUPPORTED_COMPRESSIONS = {
    **dict.fromkeys((22610, 34934), "JPEG XR"),
    **dict.fromkeys((50002, 52546), "JPEG XL"),
    **dict.fromkeys((34927, 50001), "WebP"),
    **dict.fromkeys(JPEG_2000, "this variant of JPEG 2000"),
}

# tifffile logs the faults that are turned into refusals here, and would print them amid the progress bars.
logging.getLogger("tifffile").addHandler(logging.NullHandler())


@dataclass(frozen=True)
class Tiff(Format):
    """A format that is kept in a TIFF file."""

    bends_rules: bool = False
    """No converter writes it, so a file that OpenSlide opens and tifffile cannot is read all the same."""

    def device_properties(self, name: str) -> tuple[str, ...]:
        return (*super().device_properties(name), *DEVICE.get(name, ()))

    def date_properties(self) -> tuple[Date, ...]:
        return (*self.dates, ("tiff.DateTime", r"\d{4}:\d\d:\d\d", "%Y:%m:%d"))

    def recognises(self, path: Path, start: bytes, vendor: str | None) -> bool:
        return start.startswith(SIGNATURES) and vendor == self.vendor

    def explain(self, path: Path) -> None:
        self._read(path, None)

    def inspect(self, path: Path, properties: Properties, size: Size) -> Storage:
        with path.open("rb") as file:
            return self._read(path, size) if file.read(4) in SIGNATURES else Storage()

    def resolutions(self, properties: Properties) -> list[Claim]:
        # OpenSlide takes the last of several, and none from a converted file that kept Aperio's fields.
        stated = re.findall(r"\|\s*MPP\s*=\s*([\d.,]+)", properties.get(DESCRIPTION, ""))
        return [(number(text), number(text)) for text in stated]

    def rank(self, page: TiffPage, size: Size | None) -> tuple[int, ...]:
        """The full-resolution image ranks highest, though a macro image may be larger."""
        return (page.imagewidth, page.imagelength) == size, page.imagewidth * page.imagelength

    def space(self, page: TiffPage) -> Space:
        return "RGB" if page.photometric == PHOTOMETRIC.RGB else "YCbCr"

    def check_compression(self, path: Path, page: TiffPage) -> None:
        """Refuse a compression that keeps OpenSlide from opening the file."""
        if name := UNSUPPORTED_COMPRESSIONS.get(page.compression):
            raise Fault.COMPRESSION.error(path, name)

    def storage(self, path: Path, main: TiffPage, tiled: list[TiffPage], compression: str) -> Storage:
        """Return the pyramid under the full-resolution image."""
        if main.planarconfig != tifffile.PLANARCONFIG.CONTIG:
            places = np.array([main.dataoffsets, main.databytecounts], np.int64).T
            planes = StoredTiles.unplaced(path, places, codec=_codec(main), tables=_tables(main))
            return Storage(loose=[planes], compression=compression)
        pyramid = [main, *_lower_levels(main, [*tiled, *(page.aspage() for page in main.pages or ())])]
        levels = [_level(path, page, self.space(page)) for page in pyramid]
        qualities = [check_level(level) for level in levels]
        return Storage(levels, compression=compression, jpeg_quality=qualities[0])

    def _read(self, path: Path, size: Size | None) -> Storage:
        """`size`, of the scanned area, is known if OpenSlide has opened the file."""
        if _is_cut_short(path):
            raise Fault.TRUNCATED.error(path)
        try:
            with tifffile.TiffFile(path) as file:
                return self._read_pages(path, file, size)
        except ScanError:
            raise
        except Exception:  # noqa: BLE001  A damaged directory can make the parser raise nearly anything.
            if size and self.bends_rules:
                return Storage()
            raise Fault.BROKEN.error(path) from None

    def _read_pages(self, path: Path, file: tifffile.TiffFile, size: Size | None) -> Storage:
        pages = [page.aspage() for page in file.pages[:MAX_DIRECTORIES]]
        tiled = [page for page in pages if page.is_tiled or page.is_ndpi]
        if any(_ends_beyond(page, file.filehandle.size) for page in pages if page.is_tiled and not page.is_ndpi):
            raise Fault.TRUNCATED.error(path)
        main = max(tiled or pages, key=lambda page: self.rank(page, size))
        if not main.imagewidth:  # A copy that broke off can leave zeros where the directory belongs.
            raise Fault.BROKEN.error(path)
        _check_samples(path, main)
        if main.imagedepth > 1:
            raise Fault.FOCAL_PLANES.error(path)
        if not size:
            self.check_compression(path, main)
        if not tiled:
            raise Fault.UNTILED.error(path)
        return self.storage(path, main, tiled, COMPRESSIONS.get(main.compression, "other"))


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
        cause = (
            f"The TIFF orientation is {orientation}, so the image is stored turned or mirrored and would be misread."
        )
        raise ScanError(path, cause, f"Write it upright: vips autorot IN '{VIPS_SAVE}', and state its resolution.")


def _lower_levels(main: TiffPage, pages: list[TiffPage]) -> Iterator[TiffPage]:
    """Yield the smaller tiled images. The reader decides which of them belong to the pyramid."""
    for page in sorted(pages, key=lambda page: -page.imagewidth):
        alike = (page.samplesperpixel, page.planarconfig) == (main.samplesperpixel, main.planarconfig)
        if page.is_tiled and alike and page.offset != main.offset and page.imagewidth <= main.imagewidth:
            yield page


def _level(path: Path, page: TiffPage, space: Space) -> StoredTiles:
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
        space,
        _tables(page),
    )


def _codec(page: TiffPage) -> Codec:
    codec = CODECS.get(page.compression, "other")
    return "other" if codec in DECODED and page.samplesperpixel != 3 else codec


def _tables(page: TiffPage) -> bytes:
    return (page.jpegtables or b"")[2:].rstrip(b"\0").removesuffix(END)
