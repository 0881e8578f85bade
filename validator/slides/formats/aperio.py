"""Aperio SVS: a TIFF whose description states the resolution, the image's size and the scanner."""

import math
import re
from pathlib import Path

from tifffile import COMPRESSION, TiffPage

from validator.slides.faults import Fault
from validator.slides.formats.base import AGREEMENT, Claim, Device, Properties, Size, number
from validator.slides.formats.tiff import DESCRIPTION, MICRONS, Tiff
from validator.slides.stored import Space

SOFTWARE = re.compile(r"Aperio (?:Image Library|Leica Biosystems (GT ?\d+(?: DX)?)) v[A-Z]{0,2}[\d.]{1,16}")
GRUNDIUM = re.compile(r"Aperio Image, Grundium (Ocus ?\w{0,8})\s*(?:[\r\n|]|$)")
# The compression's code says what a JPEG 2000 tile holds, whatever the colour tag does.
JPEG_2000_SPACES: dict[int, Space] = {COMPRESSION.APERIO_JP2000_YCBC: "YCbCr", COMPRESSION.APERIO_JP2000_RGB: "RGB"}


class _Aperio(Tiff):
    def space(self, page: TiffPage) -> Space:
        return JPEG_2000_SPACES.get(page.compression) or super().space(page)

    def check_compression(self, path: Path, page: TiffPage) -> None:
        if page.compression not in JPEG_2000_SPACES:
            super().check_compression(path, page)

    def resolutions(self, properties: Properties) -> list[Claim]:
        claims = super().resolutions(properties)
        if unit := MICRONS.get(properties.get("tiff.ResolutionUnit", "")):
            x, y = (number(properties.get(f"tiff.{axis}Resolution")) for axis in "XY")
            claims.insert(0, (x and unit / x, y and unit / y))
        return claims

    def check_resolution(self, path: Path, properties: Properties, size: Size) -> None:
        """Refuse a description that was written for an image of another size, as its MPP would be too."""
        latest = re.split(r"[;|]", properties.get(DESCRIPTION, ""))[0]
        exact = re.search(r"->\s*(\d+)x(\d+)", latest) or re.search(r"\[\d+,\s*\d+[ ,]+(\d+)x(\d+)\]", latest)
        found = exact or re.search(r"\n(\d+)x(\d+)", latest)
        if not found:
            return
        described = int(found[1]), int(found[2])
        ratios = [told / held for told, held in zip(sorted(described), sorted(size), strict=True)]
        differs = any(abs(ratio - 1) > AGREEMENT for ratio in ratios)
        # A size outside the bracket may be the parent scan's, so there only an even scaling of both axes tells.
        if differs and (exact or math.isclose(*ratios, rel_tol=0.01)):
            raise Fault.STALE.error(path, *described, *size)

    def completed(self, device: Device, properties: Properties) -> Device:
        """Other makers' scanners and many converters write this format too, so it does not tell the make alone."""
        if grundium := GRUNDIUM.match(properties.get(DESCRIPTION, "")):
            model = grundium[1].strip()
            serial = None if device["serial"] == f"Grundium {model}" else device["serial"]
            return device | {"make": "Grundium", "model": model, "serial": serial}
        software = SOFTWARE.match(properties.get(DESCRIPTION, ""))
        if not software:
            return device
        make = "Leica (Aperio)" if software[1] or "aperio.StripeWidth" in properties else None
        return device | {
            "make": device["make"] or make,
            "model": device["model"] or software[1],
            "software": software[0],
        }


APERIO = _Aperio(
    "Aperio SVS",
    "aperio",
    (".svs",),
    device={"model": ("aperio.ScannerType",), "serial": ("aperio.ScanScope ID",)},
    dates=(("aperio.Date", r"\d+/\d+/\d{4}", "%m/%d/%Y"), ("aperio.Date", r"\d+/\d+/\d\d", "%m/%d/%y")),
    scrambles_above_gaps=True,
)
