"""One colour and one shape per scanner. The shape carries the identity in grey print and for colour-blind readers."""

from collections.abc import Iterable
from dataclasses import dataclass

INK = "#1c2430"
MUTED = "#66707e"
GRID = "#e4e7ec"
WITHIN = "#e1efe6"

# From the colour-blind-safe sets of Okabe and Ito and of Paul Tol, with light and dark ones alternating at the start.
_COLOURS = (
    "#39424e", "#1f83c4", "#e08a00", "#882255", "#44aa99", "#332288",
    "#cc6677", "#117733", "#56b4e9", "#999933", "#aa4499", "#8c5a2b",
)  # fmt: skip
_GLYPHS = "●■▲◆▼○□△◇▽+×"


@dataclass(frozen=True)
class Mark:
    colour: str
    glyph: str


def scanner_marks(scanners: Iterable[str]) -> dict[str, Mark]:
    """Past twelve scanners the shapes shift against the colours, so that no combination repeats."""
    return {
        name: Mark(_COLOURS[index % 12], _GLYPHS[(index + index // 12) % 12]) for index, name in enumerate(scanners)
    }


def heat_colours(share: float) -> tuple[str, str]:
    """Return a background, from pale at 0 to dark at 1, and a colour of text that can be read on it."""
    share = min(max(share, 0), 1)
    channels = (round(pale + share * (dark - pale)) for pale, dark in zip((240, 244, 249), (24, 52, 98), strict=True))
    return "#" + bytes(channels).hex(), "#fff" if share > 0.55 else INK
