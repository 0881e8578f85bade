"""DICOM: the files of a series, and what OpenSlide would pass over in them."""

import re
import warnings
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime, time
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from validator.errors import ScanError
from validator.slides import jpeg2000
from validator.slides.faults import Fault
from validator.slides.formats.base import Format, Properties, Size
from validator.slides.formats.dicom_frames import Places, find_frames, has_table
from validator.slides.formats.dicom_levels import (
    LEVEL_LOST,
    Instance,
    check_finest,
    check_one_image,
    check_parts,
    check_spacing,
)
from validator.slides.stored import Codec, Space, Storage, StoredTiles, check_level

if TYPE_CHECKING:
    from pydicom import Dataset

SUFFIXES = (".dcm", ".dicom")
SIGNATURE = b"DICM"
UID = re.compile(r"2\.25\.[0-9]{10,}(\.[0-9]+)*|[0-9]+(\.[0-9]+){3,}")
WHOLE_SLIDE = "1.2.840.10008.5.1.4.1.1.77.1.6"
COMPRESSIONS = {
    "1.2.840.10008.1.2.4.50": "JPEG",
    "1.2.840.10008.1.2.1": "none",
    "1.2.840.10008.1.2.4.90": "JPEG 2000",
    "1.2.840.10008.1.2.4.91": "JPEG 2000",
}
CODECS: dict[str | None, Codec] = {"JPEG": "jpeg", "JPEG 2000": "jpeg2000"}
OTHER_COMPRESSIONS = {
    **dict.fromkeys(("1.2.840.10008.1.2.4.80", "1.2.840.10008.1.2.4.81"), "JPEG-LS"),
    **{f"1.2.840.10008.1.2.4.{n}": "JPEG XL" for n in (110, 111, 112)},
    **{f"1.2.840.10008.1.2.4.{n}": "High-Throughput JPEG 2000" for n in (201, 202, 203)},
}
ATTRIBUTES = (
    *(
        "SOPClassUID",
        "SeriesInstanceUID",
        "ContainerIdentifier",
        "ImageType",
        "DimensionOrganizationType",
        "NumberOfFrames",
    ),
    *("TotalPixelMatrixColumns", "TotalPixelMatrixRows", "Columns", "Rows"),
    *("SamplesPerPixel", "BitsAllocated", "PhotometricInterpretation"),
    *("ConcatenationUID", "InConcatenationNumber", "InConcatenationTotalNumber"),
)
SERIES_UID_TAG, LAST_OF_THE_SPECIMEN, SHARED_GROUPS_TAG = 0x0020000E, 0x0040FFFF, 0x52009229
ASIDES = {"LABEL", "OVERVIEW", "THUMBNAIL"}
RESAMPLED = "The finest DICOM level is marked as resampled, so a finer one may be missing."
UNTRANSFORMED = (
    "The JPEG 2000 frames are stored as YCbCr with no colour transform, so the colours would be wrong.",
    "Use the scanner's original file, such as the .svs from which this one was converted.",
)


class _Dicom(Format):
    def files(self, path: Path) -> list[Path]:
        return _series(path)

    def recognises(self, path: Path, start: bytes, vendor: str | None) -> bool:
        return start.endswith(SIGNATURE)

    def explain(self, path: Path) -> None:
        _check_instance(path)

    def inspect(self, path: Path, properties: Properties, size: Size) -> Storage:
        return _storage(path, int(properties["openslide.level[0].width"]))

    def check_resolution(self, path: Path, properties: Properties, size: Size) -> None:
        check_spacing(path, properties)

    def check_level(self, path: Path, properties: Properties, stated: float | None) -> None:
        check_finest(path, properties, stated)

    def verify(self, path: Path) -> None:
        for file in _series(path):
            header, end = _header(file)
            if header and "VOLUME" in _kind(header):
                find_frames(file, end, walk=True)


DICOM = _Dicom(
    "DICOM",
    "dicom",
    (".dcm",),
    device={
        "make": ("dicom.Manufacturer",),
        "model": ("dicom.ManufacturerModelName",),
        "serial": ("dicom.DeviceSerialNumber",),
        "software": ("dicom.SoftwareVersions", "dicom.SoftwareVersions[0]"),
    },
    dates=(("dicom.AcquisitionDateTime", r"\d{8}", "%Y%m%d"),),
    sized_as_stored=True,
)


@dataclass(frozen=True)
class Series:
    files: tuple[Path, ...]
    container: str  # the slide's own identifier, usually its barcode
    is_scan: bool = True  # and not an annotation, a report or a label alone

    @property
    def path(self) -> Path:
        """The largest file. Any of them opens the whole slide."""
        return max(self.files, key=lambda file: file.stat().st_size if file.is_file() else -1)

    @property
    def name(self) -> str:
        """What the files' names have in common, or else the identifier inside them."""
        stems = [file.stem if file.suffix.lower() in SUFFIXES else file.name for file in self.files]
        shared = ""
        for words in zip(*(re.split(r"([-_. ]+)", stem) for stem in stems), strict=False):
            if len(set(words)) > 1:
                break
            shared += words[0]
        shared = re.sub(r"(?i)(^|[-_. ]+)(level|layer)?[-_. ]*$", "", shared)
        # Archives name a file by its UID, at most with a modality before it.
        by_uid = UID.fullmatch(re.sub(r"^[A-Za-z]{2,3}[-_.]?", "", stems[0])) or UID.match(shared)
        return shared if shared and not by_uid else self.container or stems[0]


def is_dicom(path: Path) -> bool:
    """Archives often store DICOM files with no extension, or with a UID for a name."""
    if path.suffix.lower() in SUFFIXES:
        return True
    return (not path.suffix or path.suffix[1:].isdigit()) and path.is_file() and _has_signature(path)


def instance_uid(path: Path) -> str | None:
    header, _ = _header(path, SERIES_UID_TAG)
    return str(header.get("SOPInstanceUID")) if header else None


def moment_of(value: str) -> tuple[date, time | None] | None:
    """Return the day of a DICOM date and time, and its time of day by the scanner's clock."""
    digits = re.split(r"\D", value)[0]
    try:
        moment = datetime.strptime(digits.ljust(14, "0"), "%Y%m%d%H%M%S")
    except ValueError:
        return None
    # Converters that know only the day write midnight.
    return moment.date(), moment.time() if moment.time() != time.min else None


def group_series(files: Sequence[Path]) -> tuple[list[Series], list[Path]]:
    """Return the series among one folder's files, and the files that do not say which is theirs."""
    members: dict[str, dict[Path, _Identity]] = defaultdict(dict)
    for file in files:
        identity = _identity(file)
        members[identity.series][file] = identity
    unreadable = list(members.pop("", {}))
    series = []
    for group in members.values():
        scans = [one for one in group.values() if one.is_scan]
        series.append(Series(tuple(group), (scans or list(group.values()))[0].container, bool(scans)))
    return series, unreadable


class _Identity(NamedTuple):
    series: str = ""
    container: str = ""
    is_scan: bool = True


def _identity(path: Path) -> _Identity:
    # What follows group 0040 includes the position of every frame, which is slow to read.
    header, _ = _header(path, LAST_OF_THE_SPECIMEN)
    if header is None:
        return _Identity()
    is_scan = _is_slide(header) and not _is_aside(header)
    return _Identity(str(header.get("SeriesInstanceUID") or ""), str(header.get("ContainerIdentifier") or ""), is_scan)


def _has_signature(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return file.read(132)[128:] == SIGNATURE
    except OSError:
        return False


def _header(path: Path, last_tag: int = SHARED_GROUPS_TAG) -> tuple["Dataset | None", int]:
    """Return the attributes up to a tag (by default, all before those of each frame) and where they end."""
    from pydicom.filereader import read_partial  # A fifth of a second, which other formats need not pay.

    try:
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
            header = read_partial(file, stop_when=lambda tag, *_: tag > last_tag, defer_size=1024)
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


def _series(path: Path) -> list[Path]:
    """Return the files beside `path` that share its series, as OpenSlide finds them; none if it is not DICOM."""
    uid = _series_uid(path) if _has_signature(path) else None
    return [file for file in _neighbours(path) if _series_uid(file) == uid] if uid else []


def _neighbours(path: Path) -> list[Path]:
    return sorted(file for file in path.parent.iterdir() if file.is_file() and _has_signature(file))


def _check_instance(path: Path) -> None:
    """Raise the reason why OpenSlide cannot open this file's series, if the headers show one."""
    instances = _instances(path)
    volumes = [one for one in instances if not _is_aside(one[1])]
    for file, header, end in volumes:
        if reason := _unsupported(path, header):
            raise reason
        find_frames(file, end, walk=True)
    check_parts(path, volumes)
    for file, header, _ in instances:
        if _unsupported(path, header):
            cause = "A label or overview image of the DICOM series is of a kind that stops the reader."
            raise ScanError(path, cause, f"Move {file.name} out of the folder. The scan does not need it.")


def _instances(path: Path) -> list[Instance]:
    """Return the series' images. An annotation or a report may share the series."""
    found = []
    for file in _series(path) or [path]:
        header, end = _header(file)
        if header is not None and not _is_slide(header):
            if file != path:
                continue
            raise Fault.UNSUPPORTED.error(path, "DICOM", "it is not a whole-slide microscopy image")
        if header is None or end >= file.stat().st_size:
            raise Fault.TRUNCATED.error(path)
        found.append((file, header, end))
    return found


def _unsupported(path: Path, header: "Dataset") -> ScanError | None:
    if header.get("SamplesPerPixel") == 1:
        return Fault.GREYSCALE.error(path)
    if isinstance(bits := header.get("BitsAllocated"), int) and bits != 8:
        return Fault.BIT_DEPTH.error(path, bits)
    if (syntax := header.file_meta.get("TransferSyntaxUID", "")) not in COMPRESSIONS:
        return Fault.COMPRESSION.error(path, OTHER_COMPRESSIONS.get(syntax, "not baseline JPEG or JPEG 2000"))
    return None


def _storage(path: Path, width: int) -> Storage:
    """Refuse a series that is cut short or has lost its finest level, and return how its frames are stored."""
    volumes = [one for one in _instances(path) if "VOLUME" in _kind(one[1])]
    check_parts(path, volumes)
    finest = [volume for volume in volumes if volume[1].get("TotalPixelMatrixColumns") == width]
    if not finest:
        return Storage()
    resampled = "RESAMPLED" in _kind(finest[0][1])
    skipped = any((header.get("TotalPixelMatrixColumns") or 0) > width for _, header, _ in volumes)
    # A whole export at a lower magnification is marked as resampled too, so that alone only earns a note.
    if skipped or (resampled and _has_broken_neighbour(path)):
        raise ScanError(path, *LEVEL_LOST)
    frames = {file: find_frames(file, end) for file, _, end in volumes}
    notes = (*([RESAMPLED] if resampled else []), *check_one_image(path, finest))
    compression = _compression(finest[0][1])
    if compression not in CODECS:
        return Storage(compression=compression, notes=notes)
    for file, header, _ in volumes:
        _check_transform(file, header, frames[file])
    found = {file: _level(file, header, frames[file]) for file, header, _ in volumes}
    levels, loose = sorted(filter(None, found.values()), key=lambda level: -level.width), []
    if len(finest) > 1 or not found[finest[0][0]]:
        whole = [(file, header) for file, header, _ in finest if len(frames[file]) == header.get("NumberOfFrames")]
        levels = []
        loose = [StoredTiles.unplaced(file, frames[file], _space(header), _codec(header)) for file, header in whole]
    qualities = [check_level(tiles) for tiles in levels + loose]
    indexed = not levels or has_table(finest[0][0], finest[0][2])
    return Storage(levels, loose, compression, qualities[0] if qualities else None, notes, indexed)


def _check_transform(path: Path, header: "Dataset", frames: Places) -> None:
    """Aperio's JPEG 2000 holds YCbCr with no transform in the stream, and OpenSlide shows its DICOM form as RGB."""
    if _codec(header) != "jpeg2000" or header.get("PhotometricInterpretation") == "RGB" or not len(frames):
        return
    # Only a frame's first fragment has the header.
    for places in (frames[:1], frames):
        colours = jpeg2000.colours(StoredTiles.unplaced(path, places).richest())
        if colours and not colours.transformed:
            raise ScanError(path, *UNTRANSFORMED)


def _has_broken_neighbour(path: Path) -> bool:
    """Say whether a file in the folder was cut before its series is named; it may have been this one's."""
    files = (file for file in path.parent.glob("[!.]*") if file.suffix.lower() == ".dcm" and file.is_file())
    return any(_series_uid(file) is None for file in files)


def _kind(header: "Dataset") -> list[str]:
    return list(header.get("ImageType") or ())


def _is_slide(header: "Dataset") -> bool:
    """A header that is cut short may not say."""
    return bool(header.get("SOPClassUID", WHOLE_SLIDE) == WHOLE_SLIDE)


def _is_aside(header: "Dataset") -> bool:
    return not ASIDES.isdisjoint(_kind(header))


def _compression(header: "Dataset") -> str | None:
    return COMPRESSIONS.get(header.file_meta.get("TransferSyntaxUID", ""))


def _codec(header: "Dataset") -> Codec:
    return CODECS.get(_compression(header), "other")


def _space(header: "Dataset") -> Space:
    return "RGB" if header.get("PhotometricInterpretation") == "RGB" or _codec(header) == "jpeg2000" else "YCbCr"


def _level(path: Path, header: "Dataset", frames: Places) -> StoredTiles | None:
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
