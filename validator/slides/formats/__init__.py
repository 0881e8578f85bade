"""The slide formats. Each owns its suffixes, its files, its checks and its fast path; none imports OpenSlide."""

import re
from collections.abc import Sequence
from pathlib import Path

from validator.errors import ScanError
from validator.slides.faults import Fault
from validator.slides.formats.aperio import APERIO
from validator.slides.formats.base import Format, Properties
from validator.slides.formats.dicom import DICOM
from validator.slides.formats.hamamatsu import HAMAMATSU
from validator.slides.formats.mirax import MIRAX
from validator.slides.formats.others import FOREIGN, LEFT_TO_OPENSLIDE, UNKNOWN
from validator.slides.formats.philips import PHILIPS
from validator.slides.formats.plain import TIFF

# The first to claim a file has it, so those that go by the suffix or the vendor precede those that go by content.
FORMATS: tuple[Format, ...] = (MIRAX, *FOREIGN, APERIO, HAMAMATSU, PHILIPS, *LEFT_TO_OPENSLIDE, TIFF, DICOM, UNKNOWN)
SLIDE_SUFFIXES = tuple(sorted((suffix for one in FORMATS for suffix in one.suffixes), key=len, reverse=True))
_BY_VENDOR = {one.vendor: one for one in FORMATS if one.vendor}

# OpenSlide's messages can quote the file, so only the fixed sentence that one points to is passed on.
_UNSUPPORTED = {
    "direction": "its tiles are joined in a direction that is not supported",
    "dissimilar": "its regions differ in resolution",
    "photometric": "its colour space is not supported",
    "pixel type": "its pixels are not 8-bit colour",
    "main image": "it has no brightfield image",
    'dimension "': "it names a dimension that is not supported, such as the focal plane or the time",
    "image flavor": "it does not state its Image Type",
    "contains unexpected": "its series has two images of one size, such as focal planes or two scans",
    **dict.fromkeys(("unsupported", "not supported", "cannot handle", "attribute "), "its layout is not supported"),
}
_FOCAL_PLANES = re.compile(r"imagedepth|focal ?plane|z[ -]layers")
_COMPRESSION = re.compile(r"compression|transfer syntax|image format")
_DAMAGE = re.compile(r"short read|couldn't (read|seek)|cannot (read|seek)|end of file|magic|corrupt|premature")


def format_of(properties: Properties) -> Format:
    """Return the format of an open slide."""
    return _BY_VENDOR.get(properties["openslide.vendor"], UNKNOWN)


def slide_files(path: Path) -> list[Path]:
    """Return every file that makes up the slide, in an order that does not depend on the file system."""
    return next((files for one in FORMATS if (files := one.files(path))), [path])


def data_folders(paths: Sequence[Path]) -> set[Path]:
    """Return the folders that are parts of these files' slides."""
    return {folder for path in paths for one in FORMATS if (folder := one.data_folder(path))}


def lost_file(folder: Path, contents: Sequence[Path]) -> Path | None:
    """Return the file that should lie beside a folder, if this is a slide's data folder."""
    return next((file for one in FORMATS if (file := one.lost_file(folder, contents))), None)


def why_not_opened(path: Path, vendor: str | None, message: str) -> ScanError:
    """Return or raise the true cause, given what OpenSlide took the file for and what it said."""
    try:
        with path.open("rb") as file:
            start = file.read(132)
    except OSError as error:
        return Fault.UNREADABLE.error(path, error.strerror)
    if recognised := next((one for one in FORMATS if one.recognises(path, start, vendor)), None):
        recognised.explain(path)
    if not start:
        return Fault.EMPTY.error(path)
    if vendor in _BY_VENDOR:
        said = message.replace(str(path.parent), "").replace(path.name, "").lower()
        found = _by_message(path, _BY_VENDOR[vendor], said)
    elif vendor:
        found = Fault.UNEXPLAINED.error(path, "slide")
    else:
        found = (Fault.BROKEN if recognised else Fault.UNKNOWN_FORMAT).error(path)
    return _with_words(found, message)


def _with_words(error: ScanError, message: str) -> ScanError:
    """The library's words go with the fix, which only the operator sees."""
    return ScanError(error.source, error.cause, f"{error.fix} OpenSlide said: {message}")


def _by_message(path: Path, kind: Format, message: str) -> ScanError:
    """A file is called damaged only on evidence, as that advice costs a laboratory a rescan of every slide."""
    if _FOCAL_PLANES.search(message):
        return Fault.FOCAL_PLANES.error(path)
    if _COMPRESSION.search(message):
        return Fault.COMPRESSION.error(path, "JPEG XR" if re.search("jpeg ?xr", message) else "not JPEG")
    if reason := next((reason for sign, reason in _UNSUPPORTED.items() if sign in message), None):
        return Fault.UNSUPPORTED.error(path, kind.name, reason)
    if "jpeg" in message:
        return Fault.DAMAGED.error(path)
    return Fault.BROKEN.error(path) if _DAMAGE.search(message) else Fault.UNEXPLAINED.error(path, kind.name)


def own_properties(path: Path, vendor: str | None) -> Properties | None:
    """Return the properties of a file that OpenSlide did not open, if it can be read without."""
    return _BY_VENDOR.get(vendor or "", UNKNOWN).own_properties(path)


def why_not_read(path: Path, message: str, otherwise: Fault) -> ScanError:
    """Return the cause of OpenSlide's failure to read pixels from an open slide."""
    if "Invalid tile byte count" in message:  # libtiff fails on sound uncompressed tiles of some sizes.
        return Fault.UNSUPPORTED.error(path, "TIFF", "its uncompressed tiles have a size that the reader does not take")
    return _with_words(otherwise.error(path), message)
