"""The tiles that a feature file says it was made from, whichever tool wrote it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from validator.profile import Tiling

MPP_AT_1X = 10.0
# TRIDENT calls anything from 0.2 to 0.3 µm/px 40x, so its widths are known to a fifth. Others' are rounded at most.
_NOMINAL_SLACK, _MEASURED_SLACK = 0.2, 0.02
_TRIDENT_FOLDER = re.compile(r"(\d+(?:\.\d+)?)x_(\d+)px_(\d+)px_overlap")


@dataclass(frozen=True)
class TileSize:
    width_um: float
    size_px: int | None = None
    magnification: float | None = None  # where the width follows from this, and not from a measured resolution
    overlap_px: int = 0

    @classmethod
    def of(cls, size_px: int, mpp: float) -> "TileSize":
        return cls(size_px * mpp, size_px)

    def fits(self, other: "TileSize") -> bool:
        """Tell whether both can be the same tiles. How far they overlap does not change a tile."""
        if self.size_px and other.size_px and self.size_px != other.size_px:
            return False
        nominal, measured = (self, other) if self.magnification else (other, self)
        slack = _NOMINAL_SLACK if nominal.magnification and not measured.magnification else _MEASURED_SLACK
        return abs(measured.width_um / nominal.width_um - 1) <= slack + 1e-9

    @property
    def tiling(self) -> Tiling | None:
        """What a head that learns from these tiles is made for, if a profile could state it."""
        try:
            return Tiling(size_px=self.size_px, mpp=self.width_um / self.size_px) if self.size_px else None
        except ValidationError:
            return None

    def __str__(self) -> str:
        if not self.size_px:
            return f"{self.width_um:.0f} µm wide"
        scale = f"{self.magnification:g}x" if self.magnification else f"{self.width_um / self.size_px:.3g} µm/px"
        overlap = f", overlapping by {self.overlap_px} px" if self.overlap_px else ""
        return f"{self.width_um:.0f} µm wide ({self.size_px} px at {scale}{overlap})"


def of_trident(attributes: Mapping[str, Any], path: Path) -> TileSize | None:
    """Its .pt files hold no attributes, but the folder that it writes them into is named for the same three."""
    stated = [attributes.get(key) for key in ("target_magnification", "patch_size", "overlap")]
    if not all(map(_positive, stated[:2])) and (folder := _TRIDENT_FOLDER.fullmatch(path.parent.parent.name)):
        stated = list(folder.groups())
    magnification, size_px, overlap = map(_positive, stated)
    if not magnification or not size_px:
        return None
    return TileSize(size_px * MPP_AT_1X / magnification, int(size_px), magnification, int(overlap))


def of_stamp(attributes: Mapping[str, Any]) -> TileSize | None:
    """Its older files call the width `tile_size`."""
    older = attributes.get("tile_size") if attributes.get("unit") in ("um", b"um") else None
    width = _positive(attributes.get("tile_size_um", older))
    return TileSize(width, int(_positive(attributes.get("tile_size_px"))) or None) if width else None


def _positive(value: Any) -> float:
    """Return an attribute's number, or 0 where it holds none."""
    try:
        return float(value) if 0 < float(value) < 1e6 else 0
    except (TypeError, ValueError):
        return 0
