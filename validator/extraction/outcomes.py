"""What comes out of extraction."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from validator.errors import ScanError
    from validator.features import Bag
    from validator.results.site import EncoderRecord
    from validator.study import Scan


@dataclass(frozen=True)
class Extracted:
    """`bags` are by encoder slug; `sha256` is of the slide's content; `blurred_share` is of all its tissue tiles."""

    bags: dict[str, Bag]
    sha256: str
    blurred_share: float
    reused: bool


@dataclass(frozen=True)
class Extraction:
    """`encoders` and `floors` (cosine distances) are by slug."""

    outcomes: dict[Scan, Extracted | ScanError]
    encoders: dict[str, EncoderRecord]
    floors: dict[str, float]
    device: str
