"""The measured properties of a pair of scanners, and how well their scans were aligned."""

from collections import Counter

import numpy as np

from validator.diagnosis.differences import ciede2000, mean_displacement, to_lab
from validator.diagnosis.pairs import TilePairs
from validator.diagnosis.wording import colour_direction
from validator.registration.transform import Floats
from validator.results.diagnosis import Alignment, Appearance, Unaligned

_BELOW_GLASS = 5  # L*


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
    glass = to_lab(np.median([case.scans[tiles.pair[0]].survey.glass for case in tiles.cases], axis=0))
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
