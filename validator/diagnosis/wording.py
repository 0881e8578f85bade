"""The diagnosis in plain sentences."""

from collections.abc import Sequence

from validator.diagnosis.cutting import MIN_SCALE_ERROR
from validator.diagnosis.experiments import MIN_BLUR_UM
from validator.diagnosis.transform import Floats
from validator.results.diagnosis import CAUSE_TITLES, Alignment, Appearance, Cause, CauseName

MAIN_SHARE = 0.2
_NOTICEABLE = 1.0  # CIELAB units
_DIRECTIONS = (("darker", "lighter"), ("greener", "redder"), ("bluer", "yellower"))

REMEDIES: dict[CauseName, str] = {
    "colour": "Check the white balance, colour calibration and gamma, or try a colour correction (--corrections).",
    "sharpness": "Check the focus points, the objective and any sharpening filter.",
    "compression": "Set the same compression quality on both scanners.",
    "scale": "Measure a stage micrometer, and state the true resolution as mpp in study.yaml.",
    "missed_tissue": "Widen the scanned area, or make tissue detection more sensitive.",
}


def colour_direction(lab_shift: Floats) -> str:
    """Return the noticeable parts of a shift in L*, a* and b*, the largest first."""
    parts = sorted(zip(lab_shift.tolist(), _DIRECTIONS, strict=True), key=lambda part: -abs(part[0]))
    words = [pair[size > 0] for size, pair in parts if abs(size) >= _NOTICEABLE]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]])) or "the same on average"


def findings(seen: Appearance, pair: tuple[str, str]) -> dict[CauseName, str]:
    first, second = pair
    ours, theirs = (f"JPEG quality {quality}" if quality else "no known JPEG quality" for quality in seen.jpeg_quality)
    softer, larger = "softer" if seen.blur_um > 0 else "sharper", "larger" if seen.scale > 1 else "smaller"
    sentences: dict[CauseName, str] = {
        "colour": f"Tissue on {second} is {seen.colour_direction}: ΔE {seen.delta_e:.1f}, "
        f"with {seen.contrast_ratio:.0%} of the contrast.",
        "sharpness": f"{second} is {softer}, as by a blur of {abs(seen.blur_um):.2f} µm.",
        "compression": f"{second} has {theirs}, and {first} {ours}.",
        "scale": f"At the stated resolutions, tissue is {abs(seen.scale - 1):.1%} {larger} on {second}.",
        "missed_tissue": f"{second} lacks {seen.missed_tissue[1]:.1%} of the tissue found on {first}, "
        f"which lacks {seen.missed_tissue[0]:.1%} of that on {second}.",
    }
    if abs(seen.blur_um) < MIN_BLUR_UM:
        sentences["sharpness"] = "On most tiles the two are equally sharp."
    if ours == theirs:
        sentences["compression"] = f"Both have {ours}."
    if abs(seen.scale - 1) < MIN_SCALE_ERROR:
        sentences["scale"] = f"The stated resolutions agree to within {MIN_SCALE_ERROR:.1%}."
    return sentences


def summary(causes: Sequence[Cause], alignment: Alignment, distance: float) -> str:
    top = causes[0]
    if alignment.residual_distance is not None and distance <= 2 * alignment.residual_distance:
        text = "The tile distance is within twice what imperfect alignment alone would give."
    elif distance < 0.002:
        text = "The registered tiles are all but the same to the encoder."
    elif top.share >= MAIN_SHARE:
        text = f"Main cause: {CAUSE_TITLES[top.cause]}. Without it, {top.share:.0%} of the tile distance goes away."
        if causes[1].share >= MAIN_SHARE:
            text += f" Next: {CAUSE_TITLES[causes[1].cause]}, {causes[1].share:.0%}."
    else:
        text = f"No measured cause explains as much as {MAIN_SHARE:.0%} of the tile distance."
    if alignment.orientation_distance is not None:
        text += (
            " Scans also lie turned or flipped, which the tile measurements leave out: that alone gives a distance of "
            f"{alignment.orientation_distance:.3f}."
        )
    return text
