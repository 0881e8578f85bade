"""Which files make up a slide, opening it, and the true cause when OpenSlide will not."""

import configparser
from pathlib import Path

import openslide

from validator.errors import ScanError
from validator.slides.faults import VIPS_SAVE, Fault
from validator.slides.formats import dicom, mirax, tiff

FORMATS = {
    "aperio": "Aperio SVS",
    "argos": "ARGOS",
    "dicom": "DICOM",
    "generic-tiff": "Tiled TIFF",
    "hamamatsu": "Hamamatsu",
    "huron": "Huron TIFF",
    "leica": "Leica SCN",
    "mirax": "MIRAX",
    "philips": "Philips TIFF",
    "sakura": "Sakura",
    "trestle": "Trestle",
    "ventana": "Ventana",
    "zeiss": "Zeiss CZI",
}

_EXPORT = "Export it as DICOM, SVS or tiled TIFF with {}."
_BIO_FORMATS = "Convert it with Bio-Formats: bioformats2raw IN raw, then raw2ometiff --rgb raw OUT.ome.tiff."
_PLAIN = f"Convert it: vips copy IN '{VIPS_SAVE}', and state its resolution."
_PHILIPS = "Export it as TIFF or DICOM from the Philips software, or convert it with isyntax2raw and raw2ometiff."
FOREIGN_FORMATS = {
    ".isyntax": ("Philips iSyntax", _PHILIPS),
    ".i2syntax": ("Philips iSyntax", _PHILIPS),
    ".vsi": ("Olympus VSI", _BIO_FORMATS),
    ".nd2": ("Nikon ND2", _BIO_FORMATS),
    ".lif": ("Leica LIF", _BIO_FORMATS),
    ".kfb": ("KFBIO", _EXPORT.format("KFBIO's converter")),
    ".sdpc": ("Sqray SDPC", _EXPORT.format("the scanner's software")),
    ".mds": ("Motic", _EXPORT.format("the scanner's software")),
    ".mdsx": ("Motic", _EXPORT.format("the scanner's software")),
    ".jp2": ("plain JPEG 2000", _PLAIN),
    ".jpg": ("plain JPEG", _PLAIN),
    ".jpeg": ("plain JPEG", _PLAIN),
    ".png": ("plain PNG", _PLAIN),
}

# OpenSlide's messages can quote the file, so only the fixed sentence that one points to is passed on.
_UNSUPPORTED = {
    "jpeg xr": "its tiles are compressed with JPEG XR",
    "compression": "its compression is not supported",
    "transfer syntax": "its compression (transfer syntax) is not supported",
    "direction": "its tiles are joined in a direction that is not supported",
    "dissimilar": "its regions differ in resolution",
    "z layers": "it has several focal planes",
    "photometric": "its colour space is not supported",
    "main image": "it has no brightfield image",
}


def open_native(path: Path) -> openslide.OpenSlide:
    """Return OpenSlide's handle. `openslide.open_slide` is avoided, as it would open a preview as a plain image."""
    try:
        return openslide.OpenSlide(path)
    except openslide.OpenSlideError as error:
        raise _why_not(path, str(error).lower()) from None


def _why_not(path: Path, message: str) -> ScanError:
    try:
        with path.open("rb") as file:
            start = file.read(132)
    except OSError as error:
        return Fault.UNREADABLE.error(path, error.strerror)
    suffix = path.suffix.lower()
    if suffix == ".mrxs":
        return mirax.why_not(path)
    if not start:
        return Fault.EMPTY.error(path)
    if suffix in FOREIGN_FORMATS:
        return Fault.FOREIGN_FORMAT.error(path, *FOREIGN_FORMATS[suffix])
    if start.startswith(tiff.SIGNATURES):
        tiff.inspect(path)
    elif start.endswith(dicom.SIGNATURE):
        dicom.check_instance(path)
    vendor = openslide.OpenSlide.detect_format(path)
    for sign, reason in _UNSUPPORTED.items():
        if vendor in FORMATS and sign in message:
            return Fault.UNSUPPORTED.error(path, FORMATS[vendor], reason)
    if "jpeg" in message:
        return Fault.DAMAGED.error(path)
    known = vendor or start.startswith(tiff.SIGNATURES) or start.endswith(dicom.SIGNATURE)
    return (Fault.BROKEN if known else Fault.UNKNOWN_FORMAT).error(path)


def slide_files(path: Path) -> list[Path]:
    """Return every file that makes up the slide, in an order that does not depend on the file system."""
    suffix = path.suffix.lower()
    if suffix == ".mrxs":
        return [path, *mirax.data_files(path)]
    if suffix in {".vms", ".vmu"}:
        return [path, *_hamamatsu_parts(path)]
    return sorted(dicom.series(path)) or [path]


def _hamamatsu_parts(path: Path) -> list[Path]:
    index = configparser.ConfigParser(interpolation=None, strict=False)
    try:
        index.read(path, encoding="utf-8-sig")
    except (configparser.Error, UnicodeError):
        return []
    named = {value for section in index.values() for value in section.values()}
    return sorted(file for file in path.parent.iterdir() if file.name in named and file.is_file())
