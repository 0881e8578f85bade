"""A tiled TIFF of no scanner's own format, such as an OME-TIFF. OpenSlide reads its first image and no other."""

import html
import math
import re
from dataclasses import dataclass, replace
from pathlib import Path

import tifffile
from tifffile import PHOTOMETRIC, TiffPage

from validator.slides import jpeg2000
from validator.slides.faults import Fault
from validator.slides.formats.base import Claim, Properties, number
from validator.slides.formats.tiff import DESCRIPTION, JPEG_2000, MICRONS, SIGNATURES, Tiff
from validator.slides.stored import Space, Storage

NOT_A_SCAN = re.compile(r"(?i)(?<![a-z])(label|macro|overview|thumbnail|preview)( image)?$")
COARSEST_SCAN_MPP = 1.5
TEXT_TAGS = ("ImageDescription", "Make", "Model", "Software", "DateTime")
FIRST_PLANE = "The file holds several focal planes, and the first was read."


class _Plain(Tiff):
    def recognises(self, path: Path, start: bytes, vendor: str | None) -> bool:
        return start.startswith(SIGNATURES)

    def resolutions(self, properties: Properties) -> list[Claim]:
        ome = [image.mpp for image in _ome_images(properties.get(DESCRIPTION, ""))[:1]]
        return [*ome, *super().resolutions(properties)]

    def own_properties(self, path: Path) -> Properties | None:
        """OpenSlide knows JPEG 2000 only in Aperio's files, but Bio-Formats and libvips write it too."""
        try:
            with tifffile.TiffFile(path) as file:
                page = file.pages.first
                return _properties(page) if page.compression in JPEG_2000 and _decodes_to_rgb(page) else None
        except Exception:  # noqa: BLE001  The parser can raise nearly anything, and `explain` names the cause.
            return None

    def space(self, page: TiffPage) -> Space:
        return "RGB" if page.compression in JPEG_2000 else super().space(page)

    def storage(self, path: Path, main: TiffPage, tiled: list[TiffPage], compression: str) -> Storage:
        ome = _ome_images(main.parent.pages.first.description)
        first, *others = ome or [_page_image(page) for page in tiled if page is tiled[0] or not page.is_reduced]
        if scans := sum(image.is_scan_beside(first) for image in others):
            raise Fault.SEVERAL_IMAGES.error(path, scans + 1)
        notes = (FIRST_PLANE,) if first.planes > 1 else ()
        return replace(super().storage(path, main, tiled, compression), notes=notes, icc_profile=main.iccprofile)


# Its bounds only say which tiles were left out, and the grid must not move with that.
TIFF = _Plain(
    "Tiled TIFF",
    "generic-tiff",
    (".ome.tiff", ".ome.tif", ".tif", ".tiff", ".btf"),
    has_bounds=False,
    sized_as_stored=True,
)


@dataclass(frozen=True)
class _Image:
    name: str
    width: float
    height: float
    mpp: Claim = (None, None)
    planes: float = 1
    padding: int = 2

    def is_scan_beside(self, first: "_Image") -> bool:
        """Say whether this is a scan in its own right, and not a label, an overview or a level of the first image."""
        factor, own, firsts = first.width / self.width, self.mpp[0], first.mpp[0]
        is_level = factor > 1.3 and abs(first.height / factor - self.height) <= self.padding
        if own and firsts:
            if own < 1.3 * firsts:
                return True
            return own <= COARSEST_SCAN_MPP and not (is_level and math.isclose(own, firsts * factor, rel_tol=0.05))
        # Bio-Formats gives a label or a macro image no size of pixel, and often no name.
        is_aside = bool(firsts) and self.width * self.height < first.width * first.height / 4
        return not (is_level or is_aside or NOT_A_SCAN.search(self.name))


def _page_image(page: TiffPage) -> _Image:
    return _Image(page.description.strip(), page.imagewidth, page.imagelength, padding=page.tilelength)


def _ome_images(description: str) -> list[_Image]:
    images, name = [], ""
    for element, text in re.findall(r"<(?:\w+:)?(Image|Pixels)\s([^>]*)", description if "OME" in description else ""):
        attributes = {key: html.unescape(value) for key, _, value in re.findall(r"""(\w+)=(["'])(.*?)\2""", text)}
        if element == "Image":
            name = attributes.get("Name", "")
            continue
        width, height, planes = (number(attributes.get(f"Size{axis}")) or 1 for axis in "XYZ")
        images.append(_Image(name, width, height, (_ome_size(attributes, "X"), _ome_size(attributes, "Y")), planes))
    return images


def _ome_size(attributes: dict[str, str], axis: str) -> float | None:
    size = number(attributes.get(f"PhysicalSize{axis}"))
    unit = MICRONS.get(attributes.get(f"PhysicalSize{axis}Unit", "µm"))
    return size * unit if size and unit else None


def _decodes_to_rgb(page: TiffPage) -> bool:
    """Without a colour transform in the stream, only the tag says what the components are."""
    length, offset = max(zip(page.databytecounts, page.dataoffsets, strict=True))
    page.parent.filehandle.seek(offset)
    colours = jpeg2000.colours(page.parent.filehandle.read(min(length, 65536)))
    return bool(colours and not colours.subsampled and (colours.transformed or page.photometric == PHOTOMETRIC.RGB))


def _properties(page: TiffPage) -> Properties:
    properties = {f"tiff.{name}": str(text) for name in TEXT_TAGS if (text := page.tags.valueof(name))}
    properties |= {
        "openslide.vendor": "generic-tiff",
        "openslide.level[0].width": str(page.imagewidth),
        "openslide.level[0].height": str(page.imagelength),
    }
    if page.iccprofile:
        properties["openslide.icc-size"] = str(len(page.iccprofile))
    if "XResolution" in page.tags and page.resolutionunit != tifffile.RESUNIT.NONE:
        per_micron = page.get_resolution(tifffile.RESUNIT.MICROMETER)
        properties |= {f"openslide.mpp-{axis}": str(1 / n) for axis, n in zip("xy", per_micron, strict=True) if n}
    return properties
