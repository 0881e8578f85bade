"""What a slide format can tell the reader. Each default suits a format that is left wholly to OpenSlide."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from validator.slides.stored import Storage

Properties = Mapping[str, str]
"""OpenSlide's, by name."""
Size = tuple[int, int]
Claim = tuple[float | None, float | None]
"""A stated size of a pixel in µm, in x and y."""
Device = dict[str, str | None]
"""A scanner's make, model, serial and software."""
Date = tuple[str, str, str]
"""A property that may give the day of the scan, the pattern of its start, and its layout for `strptime`."""

AGREEMENT = 0.02
"""How far two statements of a size may differ, as a share."""


@dataclass(frozen=True)
class Format:
    name: str
    """As reports give it."""
    vendor: str | None = None
    """OpenSlide's name for it."""
    suffixes: tuple[str, ...] = ()
    """In lower case. In a study's folder, a file with one of them is a scan."""
    maker: str | None = None
    device: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """The properties that may give the scanner's make, model, serial and software, the best first."""
    dates: tuple[Date, ...] = ()
    least_power_times_mpp: float = 7
    """An objective's power times its pixel size is near 10 µm. Less than this earns a note."""
    has_bounds: bool = True
    """Whether OpenSlide's bounds are the scanned area."""
    sized_as_stored: bool = False
    """Whether OpenSlide places a level by its stored size, padding and all, and leaves its missing tiles empty."""
    scrambles_above_gaps: bool = False
    """Whether a lower level's tile may be wrong where the full resolution leaves a tile out."""

    def device_properties(self, name: str) -> tuple[str, ...]:
        return self.device.get(name, ())

    def date_properties(self) -> tuple[Date, ...]:
        return self.dates

    def files(self, path: Path) -> list[Path]:
        """Return the files of a slide of this format that has several, in a fixed order; none for any other."""
        return []

    def data_folder(self, path: Path) -> Path | None:
        """Return the folder that is part of this file's slide, and is not searched for others."""
        return None

    def lost_file(self, folder: Path, contents: Sequence[Path]) -> Path | None:
        """Return the file that should lie beside a folder, if this is a slide's data folder."""
        return None

    def recognises(self, path: Path, start: bytes, vendor: str | None) -> bool:
        """Say whether a file that did not open is of this format, by its first bytes or what OpenSlide took it for."""
        return False

    def explain(self, path: Path) -> None:
        """Raise the reason why a recognised file did not open, if the file shows one."""

    def own_properties(self, path: Path) -> Properties | None:
        """Return what OpenSlide would, for a file that it does not open but whose stored tiles can be decoded."""
        return None

    def verify(self, path: Path) -> None:
        """Refuse damage to the file's structure that would take too long to look for at every opening."""

    def inspect(self, path: Path, properties: Properties, size: Size) -> Storage:
        """Refuse an open slide that OpenSlide would misread, and return its stored tiles, for the fast path."""
        return Storage()

    def resolutions(self, properties: Properties) -> list[Claim]:
        """Return what the file says of its resolution, beside the one that OpenSlide reports."""
        return []

    def check_resolution(self, path: Path, properties: Properties, size: Size) -> None:
        """Refuse a file whose own resolution looks believable, but cannot be trusted."""

    def check_level(self, path: Path, properties: Properties, stated: float | None) -> None:
        """Refuse a file that is a reduced copy of the scan, whatever resolution the laboratory has `stated`."""

    def completed(self, device: Device, properties: Properties) -> Device:
        """Return what the properties gave of the scanner, with what the format itself implies."""
        return device | {"make": device["make"] or self.maker}


def number(text: str | None) -> float | None:
    """Return a positive, finite number, or None."""
    try:
        value = float((text or "").replace(",", "."))
    except ValueError:
        return None
    return value if 0 < value < math.inf else None
