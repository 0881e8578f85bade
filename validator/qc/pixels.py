"""The likely causes of an alarm: a control scan's colour and tissue area, and its sharpness against the first scan."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import simplejpeg

from validator.diagnosis.differences import compare_tiles, to_lab
from validator.extraction import Features
from validator.profile import Tiling
from validator.registration.register import Cutter, RegisteredCase, Store
from validator.runtime.machine import Machine
from validator.runtime.progress import Progress
from validator.slides import Survey
from validator.slides.pixels import from_png
from validator.study import Scan


class PixelMeasure(NamedTuple):
    title: str
    unit: str
    allowance: float


PIXELS = {
    "lightness": PixelMeasure("Colour: lightness", "CIELAB L*", 3),
    "red": PixelMeasure("Colour: green to red", "CIELAB a*", 3),
    "yellow": PixelMeasure("Colour: blue to yellow", "CIELAB b*", 3),
    "sharpness": PixelMeasure("Sharpness", "µm² of blur, negative if softer", 0.05),
    "tissue": PixelMeasure("Tissue area", "% against the first scan", 10),
}
TILES = 8


def pixel_values(
    firsts: Mapping[Scan, Scan], features: Features, tiling: Tiling, machine: Machine, progress: Progress
) -> dict[Scan, dict[str, float]]:
    """`firsts` gives each scan's first in its series. Sharpness is NaN where the two cannot be laid over each other."""
    surveys = features.surveys
    cutter = Cutter(surveys, features.digests, tiling, machine, seed=0)
    later = [scan for scan, first in firsts.items() if scan != first]
    pairs = {at: {"first": firsts[scan], "now": scan} for at, scan in enumerate(later)}
    cases = dict(zip(later, cutter.cut(pairs, TILES, progress), strict=True))
    found = {}
    for scan, first in firsts.items():
        sharpness = _sharpness(cases[scan], tiling.size_px * tiling.mpp, cutter.store) if scan in cases else 0.0
        tissue = 100 * float(np.log(surveys[scan].tissue_mm2 / surveys[first].tissue_mm2))
        found[scan] = dict(zip(PIXELS, (*_colour(surveys[scan]), sharpness, tissue), strict=True))
    return found


def _colour(survey: Survey) -> list[float]:
    """Return the mean colour of all the tissue, from the survey's preview."""
    preview, tissue = simplejpeg.decode_jpeg(survey.preview_jpeg), from_png(survey.mask_png) > 0
    return list(to_lab(preview[tissue] if tissue.any() else preview.reshape(-1, 3)).mean(axis=0))


def _sharpness(case: RegisteredCase, tile_um: float, store: Store) -> float:
    """Blurs add up as variances, so that is the scale on which a steady scanner's noise is even."""
    if not case.aligned(("first", "now")):
        return np.nan

    def compared() -> dict[str, np.ndarray]:
        pairs = zip(*(case.pixels(side, "true_scale") for side in ("first", "now")), strict=True)
        return {"blur_um": np.array([compare_tiles(first, now, tile_um).blur_um for first, now in pairs])}

    blur_um = store.arrays(compared, case.key, "blur")["blur_um"]
    return -float(np.mean(blur_um * np.abs(blur_um)))
