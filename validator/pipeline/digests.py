"""A digest for each of the site's scans. Copies share one, also features that were saved again in half precision."""

from pathlib import Path

import numpy as np

from validator.features import sample_features
from validator.pipeline.embedding import Features
from validator.study import Study

_NEAR = 1e-4  # a cosine distance well above what half precision does to a mean
_TILES = 32
_HALF_DIGITS = (11, 8)  # the binary digits of float16 and bfloat16, of float32's 24


def scan_digests(study: Study, features: Features) -> dict[tuple[str, str], str]:
    site = features.site
    digests = {key: features.digests[scan] for key, scan in site.items()}
    for slide_id in study.slide_ids if study.kind == "features" else ():
        keys = [key for scanner in study.scanners if (key := (scanner, slide_id)) in site]
        bags = [features.bags[site[key]] for key in keys]
        if len(bags) < 2:
            continue
        units = np.array([bag.mean / (np.linalg.norm(bag.mean) or 1) for bag in bags])
        for first, second in np.argwhere(np.triu(units @ units.T > 1 - _NEAR, 1)):
            if bags[first].n_tiles == bags[second].n_tiles and _one_is_rounded(bags[first].path, bags[second].path):
                digests[keys[second]] = digests[keys[first]]
    return digests


def _one_is_rounded(*paths: Path) -> bool:
    """Tell whether one file is in half precision, and its tiles are the other's to within that rounding."""
    one, other = (sample_features(path, _TILES, np.random.default_rng(0)) for path in paths)
    return any(
        np.allclose(rounded, exact, rtol=2.0**-digits, atol=2.0**-25)
        for digits in _HALF_DIGITS
        for rounded, exact in ((one, other), (other, one))
        if not (rounded.view(np.uint32) % 2 ** (24 - digits)).any()
    )
