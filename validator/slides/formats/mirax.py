"""MIRAX: the data folder beside a .mrxs file, and where its full-resolution images lie."""

import configparser
import struct
from pathlib import Path

import numpy as np

from validator.errors import ScanError
from validator.slides.faults import Fault
from validator.slides.stored import Storage, StoredTiles

INDEX_VERSION_BYTES = 5


def data_files(path: Path) -> list[Path]:
    folder = path.with_suffix("")
    files = folder.iterdir() if folder.is_dir() else ()
    return sorted(file for file in files if file.suffix.lower() in {".dat", ".ini"} and not file.name.startswith("."))


def _settings(path: Path) -> configparser.ConfigParser:
    settings = configparser.ConfigParser(interpolation=None, strict=False, allow_no_value=True)
    settings.read_string((path.with_suffix("") / "Slidedat.ini").read_text("utf-8-sig", errors="replace"))
    return settings


def _named_files(path: Path, settings: configparser.ConfigParser) -> tuple[Path, list[Path]]:
    """Return the index and the data files, in the order in which the index numbers them."""
    folder, data = path.with_suffix(""), settings["DATAFILE"]
    files = [folder / data[f"FILE_{number}"] for number in range(int(data["FILE_COUNT"]))]
    return folder / settings["HIERARCHICAL"]["INDEXFILE"], files


def why_not(path: Path) -> ScanError:
    """Return the reason why OpenSlide did not open the slide."""
    try:
        index, files = _named_files(path, _settings(path))
    except OSError:
        return Fault.MIRAX_NO_DATA.error(path)
    except (configparser.Error, KeyError, ValueError):
        return Fault.BROKEN.error(path)
    if not all(file.is_file() for file in (index, *files)):
        return Fault.MIRAX_NO_DATA.error(path)
    if path.suffix != ".mrxs":
        return Fault.MIRAX_CASE.error(path)
    inspect(path)
    return Fault.BROKEN.error(path)


def inspect(path: Path) -> Storage:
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
            raise Fault.MIRAX_NO_DATA.error(path)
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
