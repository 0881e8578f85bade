"""Where and why a scanner differs, what would correct it, and the corrections that a run applied."""

from collections.abc import Sequence
from typing import Literal

from pydantic import Field

from validator.results.verdict import CriterionResult, Measurement
from validator.yamlfile import Strict

CauseName = Literal["colour", "sharpness", "compression", "scale", "missed_tissue"]
Method = Literal["mean_shift", "linear_map", "logistic_recalibration", "icc_profile", "colour_transform"]

CAUSE_TITLES: dict[CauseName, str] = {
    "colour": "Colour, brightness and contrast",
    "sharpness": "Sharpness",
    "compression": "JPEG compression",
    "scale": "Scale against the stated resolution",
    "missed_tissue": "Tissue that was not scanned",
}
METHOD_TITLES: dict[Method, str] = {
    "mean_shift": "Mean shift of the features",
    "linear_map": "Linear map of the features",
    "logistic_recalibration": "Logistic recalibration of the scores",
    "icc_profile": "Embedded ICC profiles",
    "colour_transform": "Fitted colour transform",
}
METHOD_NAMES: dict[Method, str] = {
    "mean_shift": "shift of the features",
    "linear_map": "linear map of the features",
    "logistic_recalibration": "recalibration",
    "icc_profile": "colour profile",
    "colour_transform": "colour table",
}


class Unaligned(Strict):
    case: str
    reason: str


class Alignment(Strict):
    """How well the second scanner's scans were laid over the first's."""

    cases: int = Field(description="Pairs of scans that were tried.")
    aligned: int
    tiles: int = Field(description="Tile pairs in the sample, which is also the gallery of `tile_match_rate`.")
    unaligned: tuple[Unaligned, ...] = ()
    orientations: dict[str, int] = Field({}, description="Aligned cases by how the second scan lies, in words.")
    rotation_degrees: float | None = Field(None, description="Median size of the rotation left after quarter turns.")
    residual_um: float | None = Field(None, description="Median over tiles of the mean displacement left in a tile.")
    residual_p95_um: float | None = None
    unconfirmed_tiles: int = Field(0, description="Tile pairs too unlike to give a residual; still in the sample.")
    residual_distance: float | None = Field(None, description="Tile distance that the residual alone would give.")
    orientation_distance: float | None = Field(
        None, description="Tile distance that the turns and flips alone give. The tile measurements leave it out."
    )


class Appearance(Strict):
    """The second scanner against the first, on registered tissue. Pixels are read as sRGB."""

    delta_e: float = Field(description="Mean CIEDE2000 difference.")
    lab_shift: tuple[float, float, float] = Field(description="Mean change of L* (brightness), a* and b*.")
    colour_direction: str = Field(description='The shift in words, such as "lighter and bluer".')
    mean_rgb: tuple[tuple[int, int, int], tuple[int, int, int]] = Field(description="Of the tissue on each scanner.")
    contrast_ratio: float = Field(description="Of the standard deviations of L*.")
    blur_um: float = Field(description="Sigma of the Gaussian blur between them; negative if the second is sharper.")
    jpeg_quality: tuple[int | None, int | None] = Field(description="Median; null where the files are not JPEG.")
    scale: float = Field(description="Median size of the tissue on the second over the first, at stated resolutions.")
    missed_tissue: tuple[float, float] = Field(description="Share of the other's tissue that each scanner lacks.")


class Cause(Strict):
    """One experiment: this difference alone was taken away, and the tiles were embedded again."""

    cause: CauseName
    share: float = Field(description="Of the tile distance that went away. Shares overlap, and can be negative.")
    lower: float | None = Field(None, description="One-sided 95% bound, by patient.")
    upper: float | None = None
    tiles: int = Field(description="Tile pairs in the experiment; 0 where there was no difference to take away.")
    finding: str = Field(description="What was measured, in a sentence.")
    remedy: str = Field(description="What the laboratory can try, in a sentence.")


def leading_causes(causes: Sequence[Cause]) -> list[Cause]:
    """Return the cause with the largest share, and every other whose bounds cannot tell it from that one."""
    tried = sorted((one for one in causes if one.tiles and one.share > 0), key=lambda one: -one.share)
    return [one for one in tried if one.upper is None or one.upper >= (tried[0].lower or 0)]


class MapPoint(Strict):
    x: float = Field(description="The tile's centre, as a share of the image's width from the left.")
    y: float = Field(description="As a share of its height from the top.")
    distance: float


class DistanceMap(Strict):
    """Tile distances over one of the cases whose slide embeddings lie furthest apart."""

    case: str
    jpeg: str = Field(description="Base64: the tissue on the first scanner.")
    width_mm: float
    tile_width: float = Field(description="A tile's side as a share of the image's width.")
    points: tuple[MapPoint, ...] = Field(description="An even sample of the tiles.")


class TilePair(Strict):
    case: str
    distance: float
    jpegs: tuple[str, str] = Field(description="Base64: the tile on each scanner.")


class Diagnosis(Strict):
    scanners: tuple[str, str]
    summary: str = Field(description="The finding in a sentence or two, or why there is none.")
    alignment: Alignment
    tile_distance: float | None = Field(None, description="The estimate of `tile_cosine_distance`.")
    appearance: Appearance | None = None
    causes: tuple[Cause, ...] = Field((), description="The largest share first.")
    maps: tuple[DistanceMap, ...] = Field((), description="At most 3, the worst first.")
    discordant_tiles: tuple[TilePair, ...] = Field((), description="At most 4, the worst first.")


class Correction(Strict):
    """A remedy for one scanner, judged on patients that it was not fitted on. It needs a study of its own."""

    method: Method
    scanner: str
    measurements: tuple[Measurement, ...] = Field(description="After the correction.")
    before: tuple[Measurement, ...] = Field((), description="The same measurements without it, in the same order.")
    reference: str = Field(description="The scanner that it is corrected toward.")
    task: str | None = Field(None, description="For a correction of scores.")
    judged_on: str = Field(description="The metric to show first; it is among `measurements`.")
    tried: bool = Field(True, description="If not, `summary` says why, and the measurements are null.")
    improved: bool = Field(description="A gain beyond sampling error, with no shrinking together and no harm to calls.")
    meets_limits: bool = Field(False, description="Every required criterion, of `task` if it has one, would be met.")
    basis: str | None = Field(None, description="What its figures for scores and calls rest on, or why it has none.")
    summary: str = Field(description="The outcome in a sentence.")
    criteria: tuple[CriterionResult, ...] = Field((), description="The criteria on `measurements`, as they would be.")
    folds: int = 0
    file: str | None = Field(None, description="In the report folder: the correction fitted on all patients.")


class FittedCohort(Strict):
    """Whom a report's corrections were fitted on, by digests that are keyed with the site's secret."""

    site: str = Field(description="Tells whether a later run has the same secret.")
    patients: dict[str, str] = Field(description="By case.")
    stated: bool = Field(description="The study gave patient ids. Otherwise each slide stood for a patient.")


class AppliedCorrection(Strict):
    """A saved correction that study.yaml applies. The scanner's verdict is on the two together."""

    scanner: str
    method: Method
    task: str | None = None
    sha256: str = Field(description="Of its file.")
    report_id: str = Field(description="The report that made it.")
    fitted_on: int = Field(description="Patients.")
    overlap: tuple[str, ...] = Field((), description="The cases of this study whose patients are among those.")
    by_patient: bool = Field(description="Both studies gave patient ids. If not, slides and files were compared.")
