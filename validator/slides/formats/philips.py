"""Philips TIFF, whose XML states the size of a pixel once for the scan and once for each level."""

import math

from validator.slides.formats.base import Claim, Properties, number
from validator.slides.formats.tiff import Tiff

FINEST_LEVEL = "philips.PIIM_PIXEL_DATA_REPRESENTATION_SEQUENCE[0].DICOM_PIXEL_SPACING"
# A level's spacing is a round figure: a real file has 0.2273 µm for a measured 0.2263.
ROUNDING = 0.15


class _Philips(Tiff):
    def resolutions(self, properties: Properties) -> list[Claim]:
        """An export at a lower magnification can keep the scan's spacing, which is the one that OpenSlide reports."""
        spacings = [number(text.strip('"')) for text in properties.get(FINEST_LEVEL, "").split()]
        if len(spacings) != 2 or not spacings[0] or not spacings[1]:
            return []
        y, x = 1000 * spacings[0], 1000 * spacings[1]
        reported = number(properties.get("openslide.mpp-x"))
        return [(x, y)] if reported and not math.isclose(x, reported, rel_tol=ROUNDING) else []


PHILIPS = _Philips(
    "Philips TIFF",
    "philips",
    maker="Philips",
    device={
        "make": ("philips.DICOM_MANUFACTURER",),
        "model": ("philips.DICOM_MANUFACTURERS_MODEL_NAME",),
        "serial": ("philips.DICOM_DEVICE_SERIAL_NUMBER",),
        "software": ("philips.DICOM_SOFTWARE_VERSIONS",),
    },
    dates=(("philips.DICOM_ACQUISITION_DATETIME", r"\d{8}", "%Y%m%d"),),
    bends_rules=True,
)
