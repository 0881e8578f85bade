"""What a slide says of its scanner. Only named properties are read, and only values that look like device names."""

import re
from datetime import datetime
from pathlib import Path

from validator.slides.formats import format_of
from validator.slides.formats.base import Properties
from validator.slides.resolution import Mpp
from validator.yamlfile import Strict

DEVICE_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9 .,;_()+-]{0,47}")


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
    kind = format_of(properties)
    found = {
        name: _first_vetted(path, [properties.get(key) for key in kind.device_properties(name)])
        for name in ("make", "model", "serial", "software")
    }
    return Metadata.model_validate(
        {
            **kind.completed(found, properties),
            "format": kind.name,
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
    for key, pattern, layout in format_of(properties).date_properties():
        if found := re.match(pattern, properties.get(key, "")):
            try:
                return datetime.strptime(found[0], layout).date().isoformat()
            except ValueError:
                continue
    return None
