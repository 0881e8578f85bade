"""MIRAX: the data folder beside a .mrxs file, and where its full-resolution images lie."""

import configparser
import re
import struct
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from validator.errors import ScanError
from validator.slides.faults import Fault
from validator.slides.formats.base import Format, Properties, Size
from validator.slides.stored import Storage, StoredTiles

INDEX_VERSION_BYTES = 5
READ_FORMATS = {"JPEG", "PNG", "BMP24", ""}
OTHER_FORMATS = {"JPEGXR": "JPEG XR", "JPEG2000": "JPEG 2000"}
NO_DATA = (
    "The MRXS data folder, or a file in it, is missing; the .mrxs file alone is only a preview.",
    "Copy the whole folder of the same name, with Slidedat.ini, Index.dat and every Data file, beside the file.",
)
UPPER_CASE = "An MRXS slide opens only with its extension in lower case.", "Rename the extension to .mrxs."


class _Mirax(Format):
    def files(self, path: Path) -> list[Path]:
        folder = self.data_folder(path)
        if folder is None:
            return []
        files = (file for file in (folder.iterdir() if folder.is_dir() else ()) if not file.name.startswith("."))
        return [path, *sorted(file for file in files if file.suffix.lower() in {".dat", ".ini"})]

    def data_folder(self, path: Path) -> Path | None:
        return path.with_suffix("") if path.suffix.lower() in self.suffixes else None

    def lost_file(self, folder: Path, contents: Sequence[Path]) -> Path | None:
        is_data = any(file.name.lower() == "slidedat.ini" for file in contents)
        return folder.with_name(f"{folder.name}.mrxs") if is_data else None

    def recognises(self, path: Path, start: bytes, vendor: str | None) -> bool:
        return path.suffix.lower() in self.suffixes

    def explain(self, path: Path) -> None:
        raise _why_not(path)

    def inspect(self, path: Path, properties: Properties, size: Size) -> Storage:
        return _storage(path)


MIRAX = _Mirax(
    "MIRAX",
    "mirax",
    (".mrxs",),
    maker="3DHISTECH",
    device={
        "serial": ("mirax.NONHIERLAYER_0_SECTION.SCANNER_HARDWARE_ID",),
        "software": ("mirax.NONHIERLAYER_0_SECTION.SCANNER_SOFTWARE_VERSION",),
    },
    dates=(("mirax.GENERAL.SLIDE_CREATIONDATETIME", r"\d+/\d+/\d{4}", "%d/%m/%Y"),),
    least_power_times_mpp=3.5,  # 3DHISTECH names the objective and leaves out its camera's adapter.
)


def _settings(path: Path) -> configparser.ConfigParser:
    settings = configparser.ConfigParser(interpolation=None, strict=False, allow_no_value=True)
    settings.read_string((path.with_suffix("") / "Slidedat.ini").read_text("utf-8-sig", errors="replace"))
    return settings


def _named_files(path: Path, settings: configparser.ConfigParser) -> tuple[Path, list[Path]]:
    """Return the index and the data files, in the order in which the index numbers them."""
    folder, data = path.with_suffix(""), settings["DATAFILE"]
    files = [folder / data[f"FILE_{number}"] for number in range(int(data["FILE_COUNT"]))]
    return folder / settings["HIERARCHICAL"]["INDEXFILE"], files


def _why_not(path: Path) -> ScanError:
    """Return the reason why OpenSlide did not open the slide."""
    try:
        settings = _settings(path)
        index, files = _named_files(path, settings)
    except OSError:
        return ScanError(path, *NO_DATA)
    except (configparser.Error, KeyError, ValueError):
        return Fault.BROKEN.error(path)
    if not all(file.is_file() for file in (index, *files)):
        return ScanError(path, *NO_DATA)
    if path.suffix != ".mrxs":
        return ScanError(path, *UPPER_CASE)
    for section in settings.values():
        if (kind := section.get("IMAGE_FORMAT") or "") not in READ_FORMATS:
            return Fault.COMPRESSION.error(path, OTHER_FORMATS.get(re.sub(r"[\W_]", "", kind.upper()), "not JPEG"))
    _storage(path)
    return Fault.UNEXPLAINED.error(path, "MIRAX")


def _storage(path: Path) -> Storage:
    """Refuse a slide whose full-resolution images are not all there, and return where they lie."""
    try:
        settings = _settings(path)
        index, files = _named_files(path, settings)
        images = _finest_images(index.read_bytes(), len(settings["GENERAL"]["SLIDE_ID"]))
        used = [(files[number], images[images[:, 3] == number, 1:3]) for number in np.unique(images[:, 3])]
    except (configparser.Error, KeyError, IndexError, ValueError, struct.error):
        return Storage()  # OpenSlide is the judge of these two files; only the further checks are lost.
    for file, places in used:
        if not file.is_file():
            raise ScanError(path, *NO_DATA)
        if places.sum(axis=1).max() > file.stat().st_size:
            raise Fault.TRUNCATED.error(path)
    jpeg = settings.get("LAYER_0_LEVEL_0_SECTION", "IMAGE_FORMAT", fallback="") == "JPEG"
    return Storage(loose=[StoredTiles.unplaced(*part) for part in used], compression="JPEG") if jpeg else Storage()


def _finest_images(index: bytes, id_bytes: int) -> np.ndarray:
    """Return (image number, offset, length, file number) for each image of the first zoom level.

    The index points to a table of levels; each level is a linked list of pages, of which the first is empty.
    """
    (table,) = struct.unpack_from("<I", index, INDEX_VERSION_BYTES + id_bytes)
    (page,) = struct.unpack_from("<I", index, table)
    pages: dict[int, np.ndarray] = {}
    while page and page not in pages:
        count, following = struct.unpack_from("<II", index, page)
        pages[page] = np.frombuffer(index, "<u4", 4 * count, page + 8).reshape(-1, 4)
        page = following
    return np.concatenate(list(pages.values())).astype(np.int64)
