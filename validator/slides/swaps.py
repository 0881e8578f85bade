"""Slides that were mixed up on one scanner, found from the shape of their tissue and never from the encoder."""

from collections.abc import Mapping
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from validator.slides.pixels import Pixels, from_png
from validator.slides.surveys import Survey

CANVAS_PX = 96
TISSUE_PX = 48
LEAST_SHARED = 0.5

Canvas = NDArray[np.float32]

# On the scale of `mismatch`: 0 for the same shape, 1 for no overlap. Two real scans of sparse tissue can reach 0.1.
SAME = 0.03
CLEARLY_BETTER = 3.0
UNRELATED = 0.15
SHORTLIST = 6
SCALE_SAMPLE = 15


@dataclass(frozen=True)
class Shape:
    """A survey's masks with their size on the glass. They stay compressed, as a study may hold thousands."""

    survey: Survey
    mm_per_px: float
    centre_px: tuple[float, float]
    span_mm: float

    @classmethod
    def of(cls, survey: Survey, scale: float = 1.0) -> "Shape":
        mask = from_png(survey.mask_png)
        x, y, width, height = cv2.boundingRect(mask)
        mm_per_px = scale * max(survey.width_mm, survey.height_mm) / max(mask.shape)
        return cls(survey, mm_per_px, (x + width / 2, y + height / 2), max(width, height, 1) * mm_per_px)

    def drawn(self, mm_per_px: float) -> Canvas:
        """Return (2, CANVAS_PX, CANVAS_PX): the tissue, centred, and the area that was scanned around it."""
        zoom = self.mm_per_px / mm_per_px
        return np.stack([self._placed(from_png(png), zoom) for png in (self.survey.mask_png, self.survey.scanned_png)])

    def _placed(self, mask: Pixels, zoom: float) -> Canvas:
        fine = 4  # Drawn larger and then averaged, so that thin tissue is not lost between samples.
        shift = [fine * (CANVAS_PX / 2 - zoom * centre) for centre in self.centre_px]
        matrix = np.array([[fine * zoom, 0, shift[0]], [0, fine * zoom, shift[1]]])
        large = cv2.warpAffine(mask, matrix, (fine * CANVAS_PX, fine * CANVAS_PX))
        small = cv2.resize(large, (CANVAS_PX, CANVAS_PX), interpolation=cv2.INTER_AREA)
        return cv2.GaussianBlur(small.astype(np.float32) / 255, (5, 5), 0.9).astype(np.float32)

    def profile(self) -> NDArray[np.float64]:
        """Return a few numbers that no turn or flip changes: log area, spread, and quantiles of the radius."""
        points = np.argwhere(from_png(self.survey.mask_png)) * self.mm_per_px
        if len(points) < 2:
            return np.zeros(3 + 9)
        area = len(points) * self.mm_per_px**2
        points -= points.mean(axis=0)
        spread = np.linalg.eigvalsh(np.cov(points.T)) + self.mm_per_px**2
        radii = np.quantile(np.hypot(*points.T), np.linspace(0.1, 0.98, 9)) + self.mm_per_px
        return np.log([area, *spread, *radii])


def mismatch(first: Shape, second: Shape, good_enough: float = 0.0) -> float:
    """Return Σ(a − b)² / Σ(a² + b²) at the best placing, over the area that both scans cover.

    It is 0 for equal shapes and 1 for shapes that do not meet. The search stops at a placing that is `good_enough`.
    """
    mm_per_px = max(first.span_mm, second.span_mm) / TISSUE_PX
    one, other = first.drawn(mm_per_px), second.drawn(mm_per_px)
    fixed = _spectra(one)
    # A placing must keep much of the smaller tissue in view, or two slivers would match perfectly.
    least = 2 * LEAST_SHARED * min(np.square(one[0]).sum(), np.square(other[0]).sum()) + 1e-3
    best = 1.0
    for image in (other, other[..., ::-1]):
        for turns in (0, 2, 1, 3):
            tissue, squared, scanned = _spectra(np.rot90(image, turns, axes=(1, 2))).conj()
            shared, total = np.fft.irfft2(np.stack([fixed[0] * tissue, fixed[1] * scanned + fixed[2] * squared]))
            best = min(best, 1 - float(np.max(2 * shared / np.maximum(total, least))))
            if best <= good_enough:
                return max(best, 0.0)
    return best


def _spectra(canvas: Canvas) -> NDArray[np.complexfloating]:
    tissue, scanned = canvas
    in_view = (scanned > 0.5).astype(np.float32)
    return np.fft.rfft2(np.stack([tissue * in_view, np.square(tissue) * in_view, in_view]))


@dataclass(frozen=True)
class _Suspect:
    """A case whose two scans do not match well."""

    first: Shape
    second: Shape
    own: float


def suspected_swaps(first: Mapping[str, Survey], second: Mapping[str, Survey]) -> list[tuple[str, ...]]:
    """Return the groups of ids whose scans on the two scanners seem to show other tissue than they should.

    Two or more ids hold one another's tissue. A single id has two unrelated shapes and no counterpart. Shapes that
    are all alike give nothing, since no scan then matches another case clearly better than its own.
    """
    ids = sorted(first.keys() & second.keys())
    scale = _scale([(first[id_], second[id_]) for id_ in ids[:: len(ids) // SCALE_SAMPLE + 1]])
    own, suspects = [], {}
    for id_ in ids:
        shapes = Shape.of(first[id_]), Shape.of(second[id_], scale)
        own.append(mismatch(*shapes, good_enough=SAME))
        if own[-1] > SAME:
            suspects[id_] = _Suspect(*shapes, own[-1])
    links = _links(suspects)
    groups = _groups(links)
    # Where the scanners disagree on most cases, one more poor match says nothing about that case.
    usual = float(np.quantile(own, 0.4)) if len(own) > 2 else 0.0
    grouped = {id_ for group in groups for id_ in group}
    strangers = [(id_,) for id_, case in suspects.items() if id_ not in grouped and case.own > UNRELATED + 3 * usual]
    return sorted(groups + strangers)


def _scale(pairs: list[tuple[Survey, Survey]]) -> float:
    """Return the factor on the second scanner's lengths: 1, unless its stated resolution is off for every slide."""
    if len(pairs) < 3:
        return 1.0
    ratio = float(np.median([(one.tissue_mm2 / other.tissue_mm2) ** 0.5 for one, other in pairs]))
    if abs(ratio - 1) < 0.03:
        return 1.0

    def usual_mismatch(scale: float) -> float:
        return float(np.median([mismatch(Shape.of(one), Shape.of(other, scale), SAME) for one, other in pairs]))

    return min((1.0, ratio), key=usual_mismatch)


def _links(suspects: dict[str, _Suspect]) -> dict[str, str]:
    """Map an id to the other id under which the second scanner holds its tissue."""
    ids = list(suspects)
    profiles = np.array([case.second.profile() for case in suspects.values()])
    links = {}
    for id_, case in suspects.items():
        # Comparing every pair would be quadratic in shapes; their profiles are cheap and pick out the few likely ones.
        nearest = np.argsort(np.abs(profiles - case.first.profile()).sum(axis=1), kind="stable")
        best, holder = UNRELATED, None
        for other in [ids[index] for index in nearest[: SHORTLIST + 1] if ids[index] != id_]:
            found = mismatch(case.first, suspects[other].second, SAME / CLEARLY_BETTER)
            if found < best and CLEARLY_BETTER * found < min(case.own, suspects[other].own):
                best, holder = found, other
                if best < SAME / CLEARLY_BETTER:
                    break
        if holder is not None:
            links[id_] = holder
    return _without_chance(links, suspects)


def _without_chance(links: dict[str, str], suspects: dict[str, _Suspect]) -> dict[str, str]:
    """Keep a link that closes a cycle, or whose case plainly has the wrong tissue. Others are chance likenesses."""

    def returns(start: str) -> bool:
        seen, id_ = set(), links.get(start)
        while id_ is not None and id_ != start and id_ not in seen:
            seen.add(id_)
            id_ = links.get(id_)
        return id_ == start

    return {id_: holder for id_, holder in links.items() if suspects[id_].own > UNRELATED or returns(id_)}


def _groups(links: Mapping[str, str]) -> list[tuple[str, ...]]:
    group_of: dict[str, set[str]] = {}
    for pair in links.items():
        merged = {member for id_ in pair for member in group_of.get(id_, {id_})}
        group_of.update(dict.fromkeys(merged, merged))
    return [tuple(sorted(group)) for group in {id(group): group for group in group_of.values()}.values()]
