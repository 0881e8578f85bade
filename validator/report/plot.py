"""Small SVG drawings, measured in points.

They draw no user's text: names stand beside them as HTML, where they wrap and any script is shaped properly.
"""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import ceil, floor, log10
from typing import Self

from markupsafe import Markup, escape

Told = tuple[float, float, str, Sequence[str]]  # a point's x and y, its case if it has one, and its values as shown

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

_FONT = "Noto Sans,Segoe UI,Helvetica Neue,Liberation Sans,DejaVu Sans,sans-serif"
_CORNERS = {
    "■□": ((-0.85, -0.85), (0.85, -0.85), (0.85, 0.85), (-0.85, 0.85)),
    "▲△": ((0, -1.25), (1.15, 0.8), (-1.15, 0.8)),
    "◆◇": ((0, -1.25), (1.25, 0), (0, 1.25), (-1.25, 0)),
    "▼▽": ((0, 1.25), (1.15, -0.8), (-1.15, -0.8)),
    "○": ((1, 0), (0.7, 0.7), (0, 1), (-0.7, 0.7), (-1, 0), (-0.7, -0.7), (0, -1), (0.7, -0.7)),
    "+": ((-1.2, 0), (1.2, 0), (0, 0), (0, -1.2), (0, 1.2), (0, 0)),
    "×": ((-1, -1), (1, 1), (0, 0), (1, -1), (-1, 1), (0, 0)),
}
_OUTLINES = {glyph: corners for glyphs, corners in _CORNERS.items() for glyph in glyphs}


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


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    ticks: tuple[tuple[float, str], ...] = ()

    @classmethod
    def covering(cls, values: Iterable[float | None], *, steps: int = 4, as_percent: bool = False) -> Self:
        """Return an axis that runs between round numbers and holds all the values."""
        known = [value for value in values if value is not None] or [0, 1]
        low, high = min(known), max(known)
        rough = max(high - low, abs(high) * 1e-3, 1e-12) / steps if high > low else (abs(high) or 1) / 10
        unit = 10 ** floor(log10(rough))
        step = next(unit * multiple for multiple in (1, 2, 5, 10) if unit * multiple >= rough * 0.999)
        last = ceil(high / step - 1e-9)
        marks = [index * step for index in range(min(floor(low / step + 1e-9), last - 1), last + 1)]
        labels = [(f"{100 * mark:g}%" if as_percent else f"{mark:g}").replace("-", "−") for mark in marks]
        return cls(marks[0], marks[-1], tuple(zip(marks, labels, strict=True)))

    def share(self, value: float) -> float:
        """Return where a value lies, from 0 to 1. What is beyond the axis is drawn at its end."""
        return min(max((value - self.low) / (self.high - self.low), 0), 1)


UNIT = Axis(0, 1, ((0, "0"), (0.25, ""), (0.5, "0.5"), (0.75, ""), (1, "1")))


class Plot:
    """A drawing with gridlines at its axes' ticks. With no `y` it is a strip, one table row high."""

    def __init__(self, x: Axis, y: Axis | None = None, width: float = 156, height: float = 140) -> None:
        self.x, self.y, self.width, self.height = x, y or Axis(-1, 1), width, height
        labelled = any(label for _, label in x.ticks)
        widest = max((len(label) for _, label in self.y.ticks), default=0)
        self._left, self._right = max(11, 6 + 4 * widest), width - 11
        self._top, self._bottom = (4 if y else 0), height - (12 if labelled else 4 if y else 0)
        self._parts: list[str] = []
        self._shades: list[str] = []
        self._told: list[object] = []

    def _at(self, x: float, y: float) -> tuple[float, float]:
        across = self._left + self.x.share(x) * (self._right - self._left)
        return across, self._bottom - self.y.share(y) * (self._bottom - self._top)

    def _through(self, xs: Iterable[float], ys: Iterable[float]) -> str:
        return "M" + "L".join("{:.1f} {:.1f}".format(*self._at(x, y)) for x, y in zip(xs, ys, strict=True))

    def line(
        self, xs: Sequence[float], ys: Sequence[float], colour: str = INK, width: float = 1.2, *, dashed: bool = False
    ) -> None:
        if len(xs) > 1:
            style = 'stroke-dasharray="2.5 2"' if dashed else 'stroke-linejoin="round"'
            path = self._through(xs, ys)
            self._parts.append(f'<path d="{path}" fill="none" stroke="{colour}" stroke-width="{width}" {style}/>')

    def band(self, xs: Sequence[float], lower: Sequence[float], upper: Sequence[float], colour: str) -> None:
        if len(xs) > 1:
            path = self._through([*xs, *reversed(xs)], [*lower, *reversed(upper)])
            self._parts.append(f'<path d="{path}z" fill="{colour}" fill-opacity=".24"/>')

    def shade(self, colour: str, x: tuple[float, float] | None = None, y: tuple[float, float] | None = None) -> None:
        """Fill a rectangle behind everything else; a range that is left out is the whole axis."""
        (x0, x1), (y0, y1) = x or (self.x.low, self.x.high), y or (self.y.low, self.y.high)
        self._shades.append(f'<path d="{self._through((x0, x1, x1, x0), (y0, y0, y1, y1))}z" fill="{colour}"/>')

    def points(
        self, xs: Sequence[float], ys: Sequence[float], mark: Mark, radius: float = 2, opacity: float = 1
    ) -> None:
        """All the points are one path, which keeps thousands of them small and quick to print."""
        places = [self._at(x, y) for x, y in zip(xs, ys, strict=True)]
        if not places:
            return
        stroke = f'fill="none" stroke="{mark.colour}" stroke-opacity="{opacity}"'
        if mark.glyph not in _OUTLINES:
            path = "".join(f"M{x:.1f} {y:.1f}h.01" for x, y in places)
            paint = f'{stroke} stroke-width="{2 * radius}" stroke-linecap="round"'
        else:
            corners = [(radius * dx, radius * dy) for dx, dy in _OUTLINES[mark.glyph]]
            path = "".join("M" + "L".join(f"{x + dx:.1f} {y + dy:.1f}" for dx, dy in corners) + "z" for x, y in places)
            filled = f'fill="{mark.colour}" fill-opacity="{opacity}"'
            paint = filled if mark.glyph in "■▲◆▼" else f'{stroke} stroke-width="{radius * 0.45:.2f}"'
        self._parts.append(f'<path d="{path}" {paint}/>')

    def tell(self, scanner: str, labels: Sequence[str], points: Iterable[Told], table: str | None = None) -> None:
        """Keep what a browser says of each point when a reader hovers over it, taps it or tabs to it.

        A point leads to its case's changed call in `table`, if it has one, and otherwise to all the case's values.
        """
        if rows := [[*(round(at, 1) for at in self._at(x, y)), case, *values] for x, y, case, values in points]:
            self._told.append([scanner, labels, rows, table])

    def svg(self, description: str) -> Markup:
        """`description` is what a screen reader says in the drawing's place."""
        x, y = self.x, self.y
        grid = [self._through((at, at), (y.low, y.high)) for at, _ in x.ticks]
        grid += [self._through((x.low, x.high), (at, at)) for at, _ in y.ticks]
        lines = f'<path d="{"".join(grid)}" fill="none" stroke="{GRID}" stroke-width=".5"/>' if grid else ""
        labels = [_label(self._at(at, 0)[0], self._bottom + 9.5, text, "middle") for at, text in x.ticks if text]
        labels += [_label(self._left - 4, self._at(0, at)[1] + 2.3, text, "end") for at, text in y.ticks if text]
        # In single quotes, the many double quotes of JSON need no entities.
        data = str(escape(json.dumps(self._told, separators=(",", ":")))).replace("&#34;", '"')
        told = f" data-points='{data}'" if self._told else ""
        return Markup(
            f'<svg class="plot" viewBox="0 0 {self.width} {self.height}" role="img" aria-label="{escape(description)}" '
            f'font-family="{_FONT}" font-size="6.8" fill="{MUTED}"{told}>'
            f"{''.join([*self._shades, lines, *self._parts, *labels])}</svg>"
        )


def _label(x: float, y: float, text: str, anchor: str) -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}">{escape(text)}</text>'
