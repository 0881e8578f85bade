"""The size of a pixel in µm: measured, believable and not contradicted, or else stated by the laboratory."""

import html
import math
import re
from collections.abc import Mapping
from pathlib import Path

from validator.slides.faults import Fault

Mpp = tuple[float, float]
Properties = Mapping[str, str]

# A 100x objective gives about 0.1. The usual placeholders (72 to 1200 dpi, 1 px per mm) give 21 and more.
FINEST_MPP, COARSEST_MPP = 0.05, 10.0
AGREEMENT = 0.02
SQUARE = 0.002
MICRONS = {
    **dict.fromkeys(("inch", "in"), 25_400.0),
    **dict.fromkeys(("centimeter", "cm"), 10_000.0),
    **dict.fromkeys(("\N{MICRO SIGN}m", "\N{GREEK SMALL LETTER MU}m", "um"), 1.0),
    **{"m": 1e6, "mm": 1000.0, "nm": 0.001, "pm": 1e-6},
}
# A scanner's pixel is square to within a fraction, so a wider gap is an error in one of the two numbers.
MOST_UNEQUAL = 1.5

NOT_SQUARE = "The pixels are not square, so each axis was scaled by its own resolution."
OVERRULED = "The stated resolution differs from the file's by more than 2%."
UNUSUAL = "The resolution is unusual for the nominal magnification; the resolution was used."


def number(text: str | None) -> float | None:
    """Return a positive, finite number, or None."""
    try:
        value = float((text or "").replace(",", "."))
    except ValueError:
        return None
    return value if 0 < value < math.inf else None


def resolve(path: Path, properties: Properties, size: tuple[int, int], stated: float | None) -> tuple[Mpp, list[str]]:
    """Return µm per pixel in x and y, with notes for the report."""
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
    _check_described_size(path, properties, size)
    power = number(properties.get("openslide.objective-power"))
    # Power times pixel size is near 10 µm. 3DHISTECH names the objective and leaves out its camera's adapter.
    least = 3.5 if properties["openslide.vendor"] == "mirax" else 7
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
    vendor, description = properties["openslide.vendor"], properties.get("tiff.ImageDescription", "")
    if vendor == "aperio" and (unit := MICRONS.get(properties.get("tiff.ResolutionUnit", ""))):
        x, y = (number(properties.get(f"tiff.{axis}Resolution")) for axis in "XY")
        claims.append((x and unit / x, y and unit / y))
    if vendor == "generic-tiff" and "<OME" in description:
        claims.append((_ome_size(description, "X"), _ome_size(description, "Y")))
    # OpenSlide takes the last of several, and none from a converted file that kept Aperio's fields.
    claims += [(number(text), number(text)) for text in re.findall(r"\|\s*MPP\s*=\s*([\d.,]+)", description)]
    return [(x, y) for x, y in claims if x and y]


def _ome_size(description: str, axis: str) -> float | None:
    first_image = re.search(r"<(?:\w+:)?Pixels\s[^>]*", description)
    attributes = dict(re.findall(r'(\w+)="([^"]*)"', first_image[0])) if first_image else {}
    size = number(attributes.get(f"PhysicalSize{axis}"))
    unit = MICRONS.get(html.unescape(attributes.get(f"PhysicalSize{axis}Unit", "µm")))
    return size * unit if size and unit else None


def _check_described_size(path: Path, properties: Properties, size: tuple[int, int]) -> None:
    """Refuse an Aperio description that was written for an image of another size, as its MPP would be too."""
    description = properties.get("tiff.ImageDescription", "")
    if not description.startswith("Aperio"):
        return
    latest = re.split(r"[;|]", description)[0]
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
