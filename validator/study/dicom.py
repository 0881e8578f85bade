"""DICOM whole-slide images, where one slide is a series of files."""

import re
import warnings
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

_SUFFIXES = (".dcm", ".dicom")
_UID = re.compile(r"[0-9]+(\.[0-9]+){3,}")


@dataclass(frozen=True)
class Series:
    files: tuple[Path, ...]
    container: str  # the slide's own identifier, usually its barcode

    @property
    def path(self) -> Path:
        """The largest file. Any of them opens the whole slide."""
        return max(self.files, key=lambda file: file.stat().st_size if file.is_file() else -1)

    @property
    def name(self) -> str:
        """What the files' names have in common, or else the identifier inside them."""
        stems = [file.stem if file.suffix.lower() in _SUFFIXES else file.name for file in self.files]
        shared = ""
        for words in zip(*(re.split(r"([-_. ]+)", stem) for stem in stems), strict=False):
            if len(set(words)) > 1:
                break
            shared += words[0]
        shared = re.sub(r"(?i)(^|[-_. ]+)(level|layer)?[-_. ]*$", "", shared)
        return shared if shared and not _UID.match(shared) else self.container or stems[0]


def is_dicom(path: Path) -> bool:
    """Archives often store DICOM files with no extension, or with a UID for a name."""
    if path.suffix.lower() in _SUFFIXES:
        return True
    if (path.suffix and not path.suffix[1:].isdigit()) or not path.is_file():
        return False
    try:
        with path.open("rb") as file:
            return file.read(132)[128:] == b"DICM"
    except OSError:
        return False


def group_series(files: Sequence[Path]) -> tuple[list[Series], list[Path]]:
    """Return the series among one folder's files, and the files that do not say which is theirs."""
    members: dict[str, list[Path]] = defaultdict(list)
    containers = {}
    for file in files:
        uid, containers[uid] = _identity(file)
        members[uid].append(file)
    unreadable = members.pop("", [])
    return [Series(tuple(group), containers[uid]) for uid, group in members.items()], unreadable


def _identity(path: Path) -> tuple[str, str]:
    from pydicom.filereader import read_partial

    try:
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
            # What follows group 0040 includes the position of every frame, which is slow to read.
            header = read_partial(file, stop_when=lambda tag, vr, length: tag.group > 0x0040, defer_size=1024)
            return str(header.get("SeriesInstanceUID") or ""), str(header.get("ContainerIdentifier") or "")
    except Exception:  # noqa: BLE001 - pydicom fails in many ways on a damaged header, and the slide reader names the cause.
        return "", ""
