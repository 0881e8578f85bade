"""What a slide says of its scanner and of the size of a pixel.

Only named properties are read, and only values that look like device names. A resolution must be measured, believable
and not contradicted, or else stated by the laboratory.
"""

import math
import re
from collections.abc import Iterable
from datetime import datetime, time
from pathlib import Path

from validator.slides.faults import Fault
from validator.slides.formats import format_of
from validator.slides.formats.base import AGREEMENT, Properties, number
from validator.slides.formats.dicom import moment_of
from validator.yamlfile import Strict

DEVICE_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9 .,;_()+-]{0,47}")

# OpenSlide decodes most vendors' barcodes into one property. A DICOM slide is known by its container.
BARCODES = (
    "dicom.ContainerIdentifier",
    "openslide.barcode",
    "aperio.Barcode",
    "ventana.Barcode2D",
    "ventana.Barcode1D",
)
# What scanners and converters write when they have read none. The last is OrthancWSIDicomizer's sample.
NO_BARCODE = re.compile(r"(?i)[\W0]*|unknown|none|null|n/?a|no[ _-]?(barcode|read)|anonym\w*|CI_12345")

Mpp = tuple[float, float]

# A 100x objective gives about 0.1. The usual placeholders (72 to 1200 dpi, 1 px per mm) give 21 and more.
FINEST_MPP, COARSEST_MPP = 0.05, 10.0
SQUARE = 0.002
# A scanner's pixel is square to within a fraction, so a wider gap is an error in one of the two numbers.
MOST_UNEQUAL = 1.5

NOT_SQUARE = "The pixels are not square, so each axis was scaled by its own resolution."
OVERRULED = "The stated resolution differs from the file's by more than 2%."
UNUSUAL = "The resolution is unusual for the nominal magnification; the resolution was used."


class Metadata(Strict):
    format: str
    make: str | None = None
    model: str | None = None
    serial: str | None = None
    software: str | None = None
    scanned: str | None = None
    """The day, as YYYY-MM-DD."""
    scanned_at: time | None = None
    mpp: Mpp | None = None
    width_px: int
    height_px: int
    has_icc: bool = False
    barcode: str | None = None
    """The barcode or container identifier. It can identify a patient, so no shared record may hold it."""


class Description(Metadata):
    """A slide that can be read. All of it but the barcode may go in a report."""

    mpp: Mpp
    mpp_overridden: bool = False
    compression: str | None = None
    jpeg_quality: int | None = None
    notes: tuple[str, ...] = ()


def read_metadata(path: Path, properties: Properties, size: tuple[int, int]) -> Metadata:
    kind = format_of(properties)
    barcode = barcode_among(properties.get(key) for key in BARCODES)
    moment = moment_of(properties.get("dicom.AcquisitionDateTime", ""))
    found = {
        name: _first_vetted((path.stem, barcode or ""), [properties.get(key) for key in kind.device_properties(name)])
        for name in ("make", "model", "serial", "software")
    }
    return Metadata.model_validate(
        {
            **kind.completed(found, properties),
            "format": kind.name,
            "scanned": _scan_date(properties),
            "scanned_at": moment[1] if moment else None,
            "width_px": size[0],
            "height_px": size[1],
            "has_icc": "openslide.icc-size" in properties,
            "barcode": barcode,
        }
    )


def barcode_among(values: Iterable[str | None]) -> str | None:
    """Return the first value that is no placeholder."""
    texts = ((value or "").strip().strip('"') for value in values)
    return next((text for text in texts if not NO_BARCODE.fullmatch(text)), None)


def _first_vetted(ids: tuple[str, ...], values: list[str | None]) -> str | None:
    """Return the first value that is short, plain and repeats none of the slide's ids."""
    # An id of a few characters, such as 12, turns up in version numbers by chance.
    patterns = [rf"(?i)(?<![A-Za-z0-9.]){re.escape(one)}(?![A-Za-z0-9.])" for one in ids if len(one) > 3]
    for value in values:
        text = (value or "").replace('"', "").strip()
        if DEVICE_NAME.fullmatch(text) and not any(re.search(pattern, text) for pattern in patterns):
            return text
    return None


def _scan_date(properties: Properties) -> str | None:
    for key, pattern, layout in format_of(properties).date_properties():
        if found := re.match(pattern, properties.get(key, "")):
            try:
                return datetime.strptime(found[0], layout).date().isoformat()
            except ValueError:
                continue
    return None


def resolve(path: Path, properties: Properties, size: tuple[int, int], stated: float | None) -> tuple[Mpp, list[str]]:
    """Return µm per pixel in x and y, with notes for the report."""
    format_of(properties).check_level(path, properties, stated)
    claims = _claims(properties)
    believable = [claim for claim in claims if all(FINEST_MPP <= axis <= COARSEST_MPP for axis in claim)]
    if stated is not None:
        if not FINEST_MPP <= stated <= COARSEST_MPP:
            raise Fault.IMPOSSIBLE_OVERRIDE.error(path, stated)
        return (stated, stated), [OVERRULED] if believable and _conflict(believable[0], (stated, stated)) else []
    if not claims:
        raise Fault.NO_RESOLUTION.error(path)
    if not believable:
        raise Fault.PLACEHOLDER.error(path, max(claims[0], key=lambda axis: abs(math.log(axis))))
    x, y = believable[0]
    for other in believable[1:]:
        if conflict := _conflict((x, y), other):
            raise Fault.CONTRADICTION.error(path, *conflict)
    if max(x, y) > MOST_UNEQUAL * min(x, y):
        raise Fault.CONTRADICTION.error(path, x, y)
    format_of(properties).check_resolution(path, properties, size)
    power = number(properties.get("openslide.objective-power"))
    least = format_of(properties).least_power_times_mpp
    notes = [UNUSUAL] if power and not least <= power * x <= 15 else []
    if math.isclose(x, y, rel_tol=SQUARE):
        return ((x + y) / 2, (x + y) / 2), notes
    return (x, y), [*notes, NOT_SQUARE]


def _conflict(first: Mpp, second: Mpp) -> Mpp | None:
    pairs = zip(first, second, strict=True)
    return next((pair for pair in pairs if not math.isclose(*pair, rel_tol=AGREEMENT)), None)


def _claims(properties: Properties) -> list[Mpp]:
    """Return each resolution that the file states, OpenSlide's first."""
    claims = [(number(properties.get("openslide.mpp-x")), number(properties.get("openslide.mpp-y")))]
    claims += format_of(properties).resolutions(properties)
    return [(x, y) for x, y in claims if x and y]
