"""What a slide says of its scanner. Only named properties are read, and only values that look like device names."""

import re
from datetime import datetime
from pathlib import Path

from validator.slides.formats import FORMATS
from validator.slides.resolution import Mpp, Properties
from validator.yamlfile import Strict

NAMED = {
    "make": ("dicom.Manufacturer", "philips.DICOM_MANUFACTURER", "tiff.Make"),
    "model": (
        "dicom.ManufacturerModelName",
        "philips.DICOM_MANUFACTURERS_MODEL_NAME",
        "aperio.ScannerType",
        "hamamatsu.Product",
        "leica.device-model",
        "ventana.ScannerModel",
        "tiff.Model",
    ),
    "serial": (
        "dicom.DeviceSerialNumber",
        "philips.DICOM_DEVICE_SERIAL_NUMBER",
        "aperio.ScanScope ID",
        "hamamatsu.NDP.S/N",
        "ventana.UnitNumber",
        "mirax.NONHIERLAYER_0_SECTION.SCANNER_HARDWARE_ID",
    ),
    "software": (
        "dicom.SoftwareVersions",
        "dicom.SoftwareVersions[0]",
        "philips.DICOM_SOFTWARE_VERSIONS",
        "leica.device-version",
        "ventana.BuildVersion",
        "mirax.NONHIERLAYER_0_SECTION.SCANNER_SOFTWARE_VERSION",
        "tiff.Software",
    ),
}
# Aperio's format is left out: other makers' scanners and many converters write it too.
MAKERS = {
    "hamamatsu": "Hamamatsu",
    "leica": "Leica",
    "mirax": "3DHISTECH",
    "philips": "Philips",
    "ventana": "Ventana",
    "zeiss": "Zeiss",
}
DATES = (
    ("aperio.Date", r"\d+/\d+/\d{4}", "%m/%d/%Y"),
    ("aperio.Date", r"\d+/\d+/\d\d", "%m/%d/%y"),
    ("dicom.AcquisitionDateTime", r"\d{8}", "%Y%m%d"),
    ("philips.DICOM_ACQUISITION_DATETIME", r"\d{8}", "%Y%m%d"),
    ("leica.creation-date", r"\d{4}-\d\d-\d\d", "%Y-%m-%d"),
    ("mirax.GENERAL.SLIDE_CREATIONDATETIME", r"\d+/\d+/\d{4}", "%d/%m/%Y"),
    ("tiff.DateTime", r"\d{4}:\d\d:\d\d", "%Y:%m:%d"),
)
DEVICE_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9 .,;_()+-]{0,47}")
APERIO_SOFTWARE = re.compile(r"Aperio (?:Image Library|Leica Biosystems (GT ?\d+(?: DX)?)) v[A-Z]{0,2}[\d.]{1,16}")


class Metadata(Strict):
    format: str
    make: str | None = None
    model: str | None = None
    serial: str | None = None
    software: str | None = None
    scanned: str | None = None
    """The day, as YYYY-MM-DD."""
    mpp: Mpp | None = None
    width_px: int
    height_px: int
    has_icc: bool = False


class Description(Metadata):
    """A slide that can be read. Nothing in it identifies a patient, so all of it may go in a report."""

    mpp: Mpp
    mpp_overridden: bool = False
    compression: str | None = None
    jpeg_quality: int | None = None
    notes: tuple[str, ...] = ()


def read_metadata(path: Path, properties: Properties, size: tuple[int, int]) -> Metadata:
    vendor = properties["openslide.vendor"]
    found = {field: _first_vetted(path, [properties.get(key) for key in keys]) for field, keys in NAMED.items()}
    found["make"] = found["make"] or MAKERS.get(vendor)
    if software := APERIO_SOFTWARE.match(properties.get("tiff.ImageDescription", "")):
        found["software"] = software[0]
        found["model"] = found["model"] or software[1]
        if software[1] or "aperio.StripeWidth" in properties:
            found["make"] = found["make"] or "Leica (Aperio)"
    return Metadata.model_validate(
        {
            **found,
            "format": FORMATS.get(vendor, "Other"),
            "scanned": _scan_date(properties),
            "width_px": size[0],
            "height_px": size[1],
            "has_icc": "openslide.icc-size" in properties,
        }
    )


def _first_vetted(path: Path, values: list[str | None]) -> str | None:
    """Return the first value that is short, plain and does not repeat the file's name."""
    names_file = re.compile(rf"(?<![A-Za-z0-9.]){re.escape(path.stem)}(?![A-Za-z0-9.])", re.IGNORECASE)
    for value in values:
        text = (value or "").replace('"', "").strip()
        # A name of a few characters, such as 12, turns up in version numbers by chance.
        if DEVICE_NAME.fullmatch(text) and not (len(path.stem) > 3 and names_file.search(text)):
            return text
    return None


def _scan_date(properties: Properties) -> str | None:
    for key, pattern, layout in DATES:
        if found := re.match(pattern, properties.get(key, "")):
            try:
                return datetime.strptime(found[0], layout).date().isoformat()
            except ValueError:
                continue
    return None
