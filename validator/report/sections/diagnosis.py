"""The figures of where and why a scanner differs, and of what a correction would do."""

import base64
import io
from dataclasses import dataclass

import numpy as np
from markupsafe import Markup
from PIL import Image, ImageDraw, ImageFilter

from validator.report.format import percent
from validator.report.index import Reading
from validator.report.plot import INK, MUTED, Axis, Mark, Plot, heat_colours
from validator.report.strips import scale_for
from validator.results.diagnosis import Cause, Correction, Diagnosis, DistanceMap
from validator.results.site import TissueView
from validator.results.verdict import SEVERITY, CriterionResult, Measurement

_LONGEST_SIDE_PX = 420
_OUTLINE = (0, 110, 80)

_MOST_PICTURED = 12
_SHARE = Axis(0, 1, ((0, ""), (0.25, ""), (0.5, ""), (0.75, ""), (1, "")))
_BEFORE = Mark(MUTED, "○")


def enlarged(picture: Image.Image) -> Image.Image:
    """Return the picture at the one size that the report prints, whether that is larger or smaller."""
    scale = _LONGEST_SIDE_PX / max(picture.size)
    size = (max(1, round(picture.width * scale)), max(1, round(picture.height * scale)))
    return picture.resize(size, Image.Resampling.LANCZOS)


def as_jpeg(picture: Image.Image) -> str:
    file = io.BytesIO()
    picture.save(file, "JPEG", quality=80)
    return base64.b64encode(file.getvalue()).decode()


def with_mask(view: TissueView) -> str:
    """Return a JPEG in base64. What was not taken for tissue is hatched, so that missed tissue stands out."""
    picture = enlarged(Image.open(io.BytesIO(base64.b64decode(view.jpeg))).convert("RGB"))
    mask = Image.open(io.BytesIO(base64.b64decode(view.mask_png))).convert("L").point(lambda level: 255 * (level > 0))
    mask = mask.resize(picture.size, Image.Resampling.BILINEAR)
    inside = np.asarray(mask) > 127
    grown = np.asarray(mask.filter(ImageFilter.MaxFilter(5))) > 127

    pixels = np.array(picture)
    rows, columns = np.indices(inside.shape)
    hatched = ~inside & ((rows + columns) % 10 == 0)
    pixels[hatched] = pixels[hatched] * 0.82
    pixels[grown & ~inside] = _OUTLINE
    return as_jpeg(Image.fromarray(pixels))


@dataclass(frozen=True)
class Explained:
    diagnosis: Diagnosis
    causes: list[tuple[Cause, Markup]]
    maps: list[tuple[DistanceMap, str]]
    darkest: float
    pictured: bool
    needs_remedy: bool


@dataclass(frozen=True)
class Change:
    before: Measurement | None
    after: Measurement
    judged: CriterionResult | None
    strip: Markup | None


def explanations(reading: Reading) -> list[Explained]:
    """Return the diagnoses, the worst verdict first."""
    diagnoses = sorted(reading.results.diagnoses, key=lambda one: _urgency(reading, *one.scanners))
    scales = [_darkest(one, diagnoses) for one in diagnoses]
    return [
        Explained(
            diagnosis=one,
            causes=[(cause, _share_bar(cause, reading.marks[one.scanners[1]])) for cause in one.causes],
            maps=[(drawn, _distance_map(drawn, darkest)) for drawn in one.maps if index < _MOST_PICTURED],
            darkest=darkest,
            pictured=index < _MOST_PICTURED,
            needs_remedy=reading.verdict_of(*one.scanners) in ("fail", "inconclusive"),
        )
        for index, (one, darkest) in enumerate(zip(diagnoses, scales, strict=True))
    ]


def _darkest(diagnosis: Diagnosis, every: list[Diagnosis]) -> float:
    """The scale reaches the worst scanner's mean, so a twin's maps look pale, but not another scanner's worst tile."""
    own = [point.distance for drawn in diagnosis.maps for point in drawn.points]
    return max(*own, *(one.tile_distance or 0 for one in every), 0) or 1


def _share_bar(cause: Cause, mark: Mark) -> Markup:
    plot = Plot(_SHARE, None, 105, 14)
    plot.line((0, cause.share), (0, 0), mark.colour, 7)
    if cause.lower is not None and cause.upper is not None:
        plot.line((cause.lower, cause.upper), (0, 0), INK, 0.8)
    if cause.tiles:
        plot.points((cause.share,), (0,), Mark(INK, "●"), 1.6)
    return plot.svg(f"{percent(cause.share, 0)} of the distance")


def _distance_map(drawn: DistanceMap, darkest: float) -> str:
    picture = enlarged(Image.open(io.BytesIO(base64.b64decode(drawn.jpeg))).convert("L").convert("RGB"))
    picture = Image.blend(picture, Image.new("RGB", picture.size, "white"), 0.35)
    canvas = ImageDraw.Draw(picture)
    # On a whole slide a tile is smaller than a pixel here, and on a small field it would hide the tissue.
    half = min(max(drawn.tile_width * picture.width * 0.46, 7), 22)
    for point in sorted(drawn.points, key=lambda point: point.distance):
        x, y = point.x * picture.width, point.y * picture.height
        canvas.rectangle((x - half, y - half, x + half, y + half), heat_colours(point.distance / darkest)[0], MUTED)
    return as_jpeg(picture)


def corrections(reading: Reading) -> dict[str, list[tuple[Correction, list[Change]]]]:
    """Return the corrections by scanner, the worst verdict first. A scanner that passed needs none, and gets less."""
    by_scanner: dict[str, list[tuple[Correction, list[Change]]]] = {}
    for one in sorted(reading.results.corrections, key=lambda one: _urgency(reading, one.reference, one.scanner)):
        tried = by_scanner.setdefault(one.scanner, [])
        in_full = reading.verdict_of(one.reference, one.scanner) != "pass" and len(by_scanner) <= _MOST_PICTURED
        tried.append((one, _changes(reading, one, in_full)))
    return by_scanner


def _urgency(reading: Reading, *pair: str) -> int:
    return SEVERITY.get(reading.verdict_of(*pair) or "", len(SEVERITY))


def _changes(reading: Reading, correction: Correction, in_full: bool) -> list[Change]:
    """Return the metric that the correction is judged on, then those that the profile sets a limit for."""
    before = {(one.metric, one.task): one.as_judged for one in correction.before}
    judged = {(one.metric, one.task): one.as_judged for one in correction.criteria}
    shown = [
        one.as_judged
        for one in correction.measurements
        if one.estimate is not None
        and (one.metric == correction.judged_on or (in_full and (one.metric, one.task) in judged))
    ]
    found = []
    for after in sorted(shown, key=lambda one: one.metric != correction.judged_on):
        key = (after.metric, after.task)
        found.append(Change(before.get(key), after, judged.get(key), _change_strip(reading, before.get(key), after)))
    return found


def _change_strip(reading: Reading, before: Measurement | None, after: Measurement) -> Markup:
    criterion = reading.results.profile.criteria_of(after.task).get(after.metric)
    scale = scale_for(after.metric, [after, before or after], criterion, width=130)
    plot = scale.blank()
    if before and before.estimate is not None:
        plot.line((before.estimate, after.estimate or 0), (0, 0), MUTED, 0.5, dashed=True)
        plot.points((before.estimate,), (0,), _BEFORE, 2.4)
    scale.draw(plot, after, reading.marks[after.scanners[-1]])
    return plot.svg("Before and after the correction")
