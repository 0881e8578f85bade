"""DICOM: the files of a series, what OpenSlide would pass over in them, and where their frames lie."""

import os
import struct
import warnings
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from validator.slides.faults import Fault
from validator.slides.stored import Codec, Space, Storage, StoredTiles, check_level

if TYPE_CHECKING:
    from pydicom import Dataset

SIGNATURE = b"DICM"
WHOLE_SLIDE = "1.2.840.10008.5.1.4.1.1.77.1.6"
COMPRESSIONS = {
    "1.2.840.10008.1.2.4.50": "JPEG",
    "1.2.840.10008.1.2.1": "none",
    "1.2.840.10008.1.2.4.90": "JPEG 2000",
    "1.2.840.10008.1.2.4.91": "JPEG 2000",
}
CODECS: dict[str | None, Codec] = {"JPEG": "jpeg", "JPEG 2000": "jpeg2000"}
PIXEL_DATA, ITEM, SEQUENCE_END = b"\xe0\x7f\x10\x00", b"\xfe\xff\x00\xe0", b"\xfe\xff\xdd\xe0"
ATTRIBUTES = (
    *("SOPClassUID", "SeriesInstanceUID", "ImageType", "DimensionOrganizationType", "NumberOfFrames"),
    *("TotalPixelMatrixColumns", "TotalPixelMatrixRows", "Columns", "Rows"),
    *("SamplesPerPixel", "BitsAllocated", "PhotometricInterpretation"),
)
UNDEFINED_LENGTH = 0xFFFFFFFF
SERIES_UID_TAG = 0x0020000E
# An objective's power times its pixel size is near 10 µm. Twice that is a level below the one that was scanned.
COARSEST_POWER_TIMES_MPP = 15
RESAMPLED = "The finest DICOM level is marked as resampled, so a finer one may be missing."


def is_dicom(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return file.read(132)[128:] == SIGNATURE
    except OSError:
        return False


def _header(path: Path, last_tag: int = 0x7FE0000F) -> tuple["Dataset | None", int]:
    """Return the attributes up to a tag (by default, all before the pixels) and the offset at which they end."""
    from pydicom.filereader import read_partial  # A fifth of a second, which other formats need not pay.

    try:
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
            header = read_partial(file, stop_when=lambda tag, *_: tag > last_tag)
            for name in ATTRIBUTES:
                header.get(name)  # A value is parsed on first use, which must be here.
            return header, file.tell()
    except Exception:  # noqa: BLE001  A damaged header can make the parser raise nearly anything.
        return None, 0


def _series_uid(path: Path) -> str | None:
    status = path.stat()
    return _remembered_uid(path, status.st_mtime_ns, status.st_size)


@lru_cache(maxsize=100_000)
def _remembered_uid(path: Path, modified_ns: int, size: int) -> str | None:
    """One folder may hold a whole study, and each of its slides asks about every file."""
    header, _ = _header(path, SERIES_UID_TAG)
    return str(header.SeriesInstanceUID) if header and header.get("SeriesInstanceUID") else None


def series(path: Path) -> list[Path]:
    """Return the files beside `path` that share its series, as OpenSlide finds them; none if it is not DICOM."""
    uid = _series_uid(path) if is_dicom(path) else None
    return [file for file in _neighbours(path) if _series_uid(file) == uid] if uid else []


def _neighbours(path: Path) -> list[Path]:
    return sorted(file for file in path.parent.iterdir() if file.is_file() and is_dicom(file))


def check_instance(path: Path) -> None:
    """Raise the reason why OpenSlide cannot open this file's series, if the headers show one."""
    for file in series(path) or [path]:
        header, end = _header(file)
        if header is None or end >= file.stat().st_size:
            raise Fault.TRUNCATED.error(path)
        if header.get("SOPClassUID") != WHOLE_SLIDE:
            raise Fault.UNSUPPORTED.error(path, "DICOM", "it is not a whole-slide microscopy image")
        if header.get("SamplesPerPixel") == 1:
            raise Fault.GREYSCALE.error(path)
        if isinstance(bits := header.get("BitsAllocated"), int) and bits != 8:
            raise Fault.BIT_DEPTH.error(path, bits)
        if header.file_meta.get("TransferSyntaxUID") not in COMPRESSIONS:
            reason = "its compression (transfer syntax) is not baseline JPEG or JPEG 2000, such as JPEG-LS"
            raise Fault.UNSUPPORTED.error(path, "DICOM", reason)
        _frames(file, end)


def inspect(path: Path, width: int, mpp: float | None, power: float | None) -> Storage:
    """Refuse a series that is cut short or has lost its finest level, and return how its frames are stored."""
    instances = [(file, *_header(file)) for file in series(path)]
    if any(header is None or end >= file.stat().st_size for file, header, end in instances):
        raise Fault.TRUNCATED.error(path)
    volumes = [(file, header, end) for file, header, end in instances if header and "VOLUME" in _kind(header)]
    finest = [volume for volume in volumes if volume[1].get("TotalPixelMatrixColumns") == width]
    if not finest:
        return Storage()
    resampled = "RESAMPLED" in _kind(finest[0][1])
    skipped = any((header.get("TotalPixelMatrixColumns") or 0) > width for _, header, _ in volumes)
    too_coarse = mpp and power and mpp * power > COARSEST_POWER_TIMES_MPP
    if skipped or (resampled and (too_coarse or _has_broken_neighbour(path))):
        raise Fault.LEVEL_LOST.error(path)
    notes = (RESAMPLED,) if resampled else ()
    frames = {file: _frames(file, end) for file, _, end in volumes}
    compression = _compression(finest[0][1])
    if compression not in CODECS:
        return Storage(compression=compression, notes=notes)
    found = {file: _level(file, header, frames[file]) for file, header, _ in volumes}
    levels, loose = sorted(filter(None, found.values()), key=lambda level: -level.width), []
    if len(finest) > 1 or not found[finest[0][0]]:
        whole = [(file, header) for file, header, _ in finest if len(frames[file]) == header.get("NumberOfFrames")]
        levels = []
        loose = [StoredTiles.unplaced(file, frames[file], _space(header), _codec(header)) for file, header in whole]
    qualities = [check_level(tiles) for tiles in levels + loose]
    return Storage(levels, loose, compression, qualities[0] if qualities else None, notes)


def _has_broken_neighbour(path: Path) -> bool:
    """Say whether a file in the folder was cut before its series is named; it may have been this one's."""
    files = (file for file in path.parent.glob("[!.]*") if file.suffix.lower() == ".dcm" and file.is_file())
    return any(_series_uid(file) is None for file in files)


def _kind(header: "Dataset") -> list[str]:
    return list(header.get("ImageType") or ())


def _compression(header: "Dataset") -> str | None:
    return COMPRESSIONS.get(header.file_meta.get("TransferSyntaxUID", ""))


def _codec(header: "Dataset") -> Codec:
    return CODECS.get(_compression(header), "other")


def _space(header: "Dataset") -> Space:
    return "RGB" if header.get("PhotometricInterpretation") == "RGB" else "YCbCr"


def _frames(path: Path, start: int) -> NDArray[np.int64]:
    """Return the offset and length of each compressed fragment, (n, 2), having checked that the file holds all."""
    size = path.stat().st_size
    fragments = []
    with path.open("rb") as file:
        element = os.pread(file.fileno(), 12, start)
        length = int.from_bytes(element[8:], "little")
        if len(element) < 12 or (length != UNDEFINED_LENGTH and start + 12 + length > size):
            raise Fault.TRUNCATED.error(path)
        position = start + 12
        while element.startswith(PIXEL_DATA) and length == UNDEFINED_LENGTH:
            item = os.pread(file.fileno(), 8, position)
            if len(item) < 8:
                raise Fault.TRUNCATED.error(path)
            tag, item_length = struct.unpack("<4sI", item)
            if tag == SEQUENCE_END:
                break
            if tag != ITEM:
                raise Fault.DAMAGED.error(path)
            fragments.append((position + 8, item_length))
            position += 8 + item_length
    return np.array(fragments[1:], np.int64).reshape(-1, 2)  # The first item is the table of offsets.


def _level(path: Path, header: "Dataset", frames: NDArray[np.int64]) -> StoredTiles | None:
    """Return the instance as a level if it is one compressed fragment for each place on a full grid."""
    sizes = [header.get(name) for name in ("TotalPixelMatrixColumns", "TotalPixelMatrixRows", "Columns", "Rows")]
    full = header.get("DimensionOrganizationType") == "TILED_FULL"
    if not (all(sizes) and full and _compression(header) in CODECS):
        return None
    width, height, tile_width, tile_height = sizes
    grid = -(-height // tile_height), -(-width // tile_width)
    if len(frames) != grid[0] * grid[1]:
        return None
    offsets, lengths = frames.T.reshape(2, *grid)
    return StoredTiles(path, width, height, tile_width, tile_height, offsets, lengths, _codec(header), _space(header))
