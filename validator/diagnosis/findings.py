"""What the registered tiles show of a pair of scanners, in figures and in plain sentences."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from validator.diagnosis.differences import ciede2000, mean_displacement, to_lab
from validator.diagnosis.experiments import MIN_BLUR_UM
from validator.diagnosis.pairs import TilePairs
from validator.registration.register import Pair
from validator.registration.tiles import MIN_SCALE_ERROR
from validator.registration.transform import Floats, Transform
from validator.results.diagnosis import CAUSE_TITLES, Alignment, Appearance, Cause, CauseName, Unaligned, leading_causes
from validator.wording import counted

_BELOW_GLASS = 5  # L*

MAIN_SHARE = 0.2
_NO_DISTANCE = 0.002
_OUT_OF_FOCUS_UM = 0.6  # no tile of the seven PLISM scanners is this much softer than its partner
_NOTICEABLE = 1.0  # CIELAB units
_DIRECTIONS = (("darker", "lighter"), ("greener", "redder"), ("bluer", "yellower"))

REMEDIES: dict[CauseName, str] = {
    "colour": "Check the white balance, colour calibration and gamma, or try a colour correction (--corrections).",
    "sharpness": "Check the focus points, the objective and any sharpening filter.",
    "compression": "Set the same compression quality on both scanners.",
    "scale": "Measure a stage micrometer, and state the true resolution as mpp in study.yaml.",
    "missed_tissue": "Widen the scanned area, or make tissue detection more sensitive.",
}


def describe_alignment(tiles: TilePairs, names: tuple[str, ...]) -> Alignment:
    transforms = [tiles.transform(case) for case in tiles.cases]
    residuals = mean_displacement(tiles.compared.residual, tiles.tile_um) if tiles.cases else np.empty(0)
    known = residuals[np.isfinite(residuals)]
    return Alignment(
        cases=len(tiles.cases) + len(tiles.unaligned),
        aligned=len(tiles.cases),
        tiles=len(tiles.spots),
        unaligned=tuple(
            Unaligned(case=names[case.index], reason=case.failure(tiles.pair))
            for case in sorted(tiles.unaligned, key=lambda case: names[case.index])
        ),
        orientations=dict(Counter(transform.orientation.words for transform in transforms).most_common()),
        rotation_degrees=np.median([abs(each.rotation_degrees) for each in transforms]) if transforms else None,
        residual_um=np.median(known) if len(known) else None,
        residual_p95_um=np.percentile(known, 95) if len(known) else None,
        unconfirmed_tiles=len(residuals) - len(known),
    )


def describe_appearance(tiles: TilePairs) -> Appearance:
    compared = tiles.compared
    rows = ~compared.missed | compared.missed.all()
    rgb = np.moveaxis(compared.colours[rows], 1, 0).reshape(2, -1, 3)
    lab = to_lab(rgb)
    glass = to_lab(np.median([case.surveys[tiles.pair[0]].glass for case in tiles.cases], axis=0))
    tissue = lab[0, :, 0] <= max(glass[0] - _BELOW_GLASS, lab[0, :, 0].min())
    first, second = lab[:, tissue]
    shift = (second - first).mean(axis=0)
    return Appearance(
        delta_e=ciede2000(first, second).mean(),
        lab_shift=shift.tolist(),
        colour_direction=colour_direction(shift),
        mean_rgb=np.rint(rgb[:, tissue].mean(axis=1)).astype(int).tolist(),
        contrast_ratio=(lab[1, :, 0].std() + 1e-6) / (lab[0, :, 0].std() + 1e-6),
        blur_um=np.median(compared.blur_um[rows]),
        jpeg_quality=[round(np.median(known)) if known else None for known in map(tiles.qualities, tiles.pair)],
        scale=np.median([tiles.transform(case).scale for case in tiles.cases]),
        missed_tissue=_missed_tissue(tiles).tolist(),
    )


def _missed_tissue(tiles: TilePairs) -> Floats:
    """Outlines were compared with each case's first scan, so what both of the pair lack or add cancels."""
    shares = []
    for case in tiles.cases:
        first, second = (case.placement(scanner).missed for scanner in tiles.pair)
        more, less = np.subtract(second, first)
        shares.append((max(more, 0) + max(-less, 0), max(less, 0) + max(-more, 0)))
    return np.minimum(shares, 1).mean(axis=0)


def colour_direction(lab_shift: Floats) -> str:
    """Return the noticeable parts of a shift in L*, a* and b*, the largest first."""
    parts = sorted(zip(lab_shift.tolist(), _DIRECTIONS, strict=True), key=lambda part: -abs(part[0]))
    words = [pair[size > 0] for size, pair in parts if abs(size) >= _NOTICEABLE]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]])) or "the same on average"


def describe_causes(seen: Appearance, tiles: TilePairs) -> dict[CauseName, str]:
    """A fault in a few scans or tiles can be the main cause and leave the medians as they were, so it is told too."""
    first, second = tiles.pair
    return {
        "colour": f"Tissue on {second} is {seen.colour_direction}: ΔE {seen.delta_e:.1f}, "
        f"with {seen.contrast_ratio:.0%} of the contrast.",
        "sharpness": _sharpness(seen.blur_um, tiles.compared.blur_um[~tiles.compared.missed], tiles.pair),
        "compression": _compression(tiles.qualities(first), tiles.qualities(second), tiles.pair),
        "scale": _scale(seen.scale, [tiles.transform(case) for case in tiles.cases], second),
        "missed_tissue": f"{second} lacks {seen.missed_tissue[1]:.1%} of the tissue found on {first}, "
        f"which lacks {seen.missed_tissue[0]:.1%} of that on {second}.",
    }


def _sharpness(median_um: float, each_um: Floats, pair: Pair) -> str:
    text = f"{pair[1]} is {'softer' if median_um > 0 else 'sharper'}, as by a blur of {abs(median_um):.2f} µm."
    if abs(median_um) < MIN_BLUR_UM:
        text = "On most tiles the two are equally sharp."
    for scanner, sign in zip(pair, (-1, 1), strict=True):
        blurred = sign * each_um[sign * each_um > _OUT_OF_FOCUS_UM]
        if len(blurred) and sign * median_um <= _OUT_OF_FOCUS_UM:
            text += f" {scanner} is out of focus on {len(blurred)} of {len(each_um)} tiles"
            text += f", as by a blur of {np.median(blurred):.1f} µm."
    return text


def _compression(first: Sequence[int], second: Sequence[int], pair: Pair) -> str:
    ours, theirs = (
        "JPEG quality " + " to ".join(map(str, sorted({min(known), max(known)}))) if known else "no known JPEG quality"
        for known in (first, second)
    )
    return f"Both have {ours}." if ours == theirs else f"{pair[1]} has {theirs}, and {pair[0]} {ours}."


def _scale(median: float, transforms: Sequence[Transform], scanner: str) -> str:
    if abs(median - 1) >= MIN_SCALE_ERROR:
        size = "larger" if median > 1 else "smaller"
        return f"At the stated resolutions, tissue is {abs(median - 1):.1%} {size} on {scanner}."
    errors = np.array([np.abs(transform.stretch - 1).max() for transform in transforms])
    if wrong := np.count_nonzero(errors > MIN_SCALE_ERROR):
        return (
            f"On average the stated resolutions agree to within {MIN_SCALE_ERROR:.1%}. "
            f"Aligning {wrong} of {len(errors)} cases took a stretch of up to {errors.max():.1%}."
        )
    return f"The stated resolutions agree to within {MIN_SCALE_ERROR:.1%}."


def summary(causes: Sequence[Cause], alignment: Alignment, distance: float) -> str:
    top = causes[0]
    if distance < _NO_DISTANCE:
        text = "The registered tiles are all but the same to the encoder."
    elif top.share >= MAIN_SHARE and len(leading := leading_causes(causes)) > 1:
        shares = "; ".join(f"{CAUSE_TITLES[one.cause]}, {one.share:.0%}" for one in leading)
        tiles = counted(min(one.tiles for one in leading), "tile pair")
        text = f"Main causes, which {tiles} cannot tell apart, each with its share of the tile distance: {shares}."
    elif top.share >= MAIN_SHARE:
        text = f"Main cause: {CAUSE_TITLES[top.cause]}. Without it, {top.share:.0%} of the tile distance goes away."
        if causes[1].share >= MAIN_SHARE:
            text += f" Next: {CAUSE_TITLES[causes[1].cause]}, {causes[1].share:.0%}."
    else:
        text = f"No measured cause explains as much as {MAIN_SHARE:.0%} of the tile distance."
    if _NO_DISTANCE <= distance <= 2 * (alignment.residual_distance or 0):
        text += " Imperfect alignment alone would give half of that distance or more."
    if alignment.orientation_distance is not None:
        text += (
            " Scans also lie turned or flipped, which the tile measurements leave out: that alone gives a distance of "
            f"{alignment.orientation_distance:.3f}."
        )
    if alignment.unaligned:
        text += (
            f" {len(alignment.unaligned)} of {alignment.cases} cases could not be aligned: "
            "check that their two scans show the same slide."
        )
    return text
