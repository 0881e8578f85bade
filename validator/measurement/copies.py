"""Finding cases whose data were copied from one scanner's name to another's. Copies agree, and show nothing."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from scipy.special import pdtrc

from validator import metrics
from validator.errors import ScanError
from validator.features import Bag, sample_features
from validator.measurement.observations import Mask, Observations, analysed, embedded, scored, scores_of
from validator.metrics.bias import clipped_logits
from validator.runtime.files import sha256_file
from validator.slides import slide_files
from validator.study import Scan, Study

Kind = Literal["files", "features", "scores"]

SAMPLE_BYTES = 1 << 16
_SAME_DIRECTION = 1e-11  # a rescaled copy in float32 lies near 1e-15, and a rescan far above
_COARSE_SCALE = 21  # the values of a scale in steps of 0.05
_FINEST_STEP = 1e-7  # what single precision, or a spreadsheet's nine digits, keeps of a score
_BY_CHANCE = 1e-5
_NEAR = 1e-4  # a cosine distance well above what half precision does to a mean
_TILES = 32
_HALF_DIGITS = (11, 8)  # the binary digits of float16 and bfloat16, of float32's 24


def find_copies(observations: Observations, pair: tuple[str, str]) -> dict[Kind, Mask]:
    scores = np.zeros(len(observations.cases), dtype=bool)
    for task in observations.tasks.values():
        cases = scored(observations, task, pair)
        if not task.calls_only:
            scores[cases] |= same_scores(*(scores_of(task, scanner, cases) for scanner in pair))
    return {"files": _same_files(observations, pair), "features": _same_features(observations, pair), "scores": scores}


def _same_files(observations: Observations, pair: tuple[str, str]) -> Mask:
    first, second = (observations.digests.get(scanner, (None,) * len(observations.cases)) for scanner in pair)
    known = set(first) - {None}
    return analysed(observations, pair) & np.array([digest in known for digest in second], dtype=bool)


def _same_features(observations: Observations, pair: tuple[str, str]) -> Mask:
    same = np.zeros(len(observations.cases), dtype=bool)
    if not observations.embeddings.keys() >= set(pair):
        return same
    first, second = (observations.embeddings[scanner] for scanner in pair)
    cases = embedded(observations, pair) & first.any(axis=1) & second.any(axis=1)
    if cases.sum() > 1:
        # A collapsed encoder also repeats itself, but then different cases lie as close together.
        limit = np.minimum(_SAME_DIRECTION, 1e-6 * (metrics.distances_to_others(first[cases]) - _SAME_DIRECTION))
        same[cases] = metrics.paired_distances(first[cases], second[cases]) <= limit
    return same


def same_scores(*written: NDArray[np.float64]) -> Mask:
    """Return the cases whose scores are copies, given two scanners' (heads, cases, classes)."""
    written = _as_shares(*written) if written[0].shape[-1] == 1 else written
    first, second = _rounded_alike(*written)
    equal = np.abs(first - second).max(axis=(0, 2)) < _FINEST_STEP
    if not equal.any():
        return equal
    one, other = first[0, :, -1], second[0, :, -1]
    # Near 0 and 1 different scores pass for equal, so there only the very same number counts.
    inside = (np.minimum(one, other) > 1e-5) & (np.maximum(one, other) < 1 - 1e-5) | np.array_equal(
        written[0], written[1]
    )
    if equal[inside].all() and len(np.unique(one[inside])) > _COARSE_SCALE:
        return equal
    return _beyond_chance(_chance_of_equality(one, other, equal), equal)


def _as_shares(*values: NDArray[np.float64]) -> tuple[NDArray[np.float64], ...]:
    """Bring a quantity's values between 0 and 1 by a power of ten, which keeps their digits."""
    scale = 10.0 ** np.ceil(np.log10(np.abs(values).max(initial=0) or 1))
    return tuple(own / scale / 10 + 0.5 if np.min(values, initial=0) < 0 else own / scale for own in values)


def _rounded_alike(*columns: NDArray[np.float64]) -> tuple[NDArray[np.float64], ...]:
    """Round all columns to the decimals of the coarsest, since a copy may have been written with fewer."""
    for digits in range(1, 8):
        for coarse in (own for own in columns if np.allclose(own, own.round(digits), rtol=0, atol=1e-12)):
            half = 10.0**-digits / 2 + 1e-12  # a tie may have been rounded either way
            return tuple(np.where(np.abs(own - coarse) <= half, coarse, own).round(digits) for own in columns)
    return columns


def _chance_of_equality(one: NDArray[np.float64], other: NDArray[np.float64], equal: Mask) -> NDArray[np.float64]:
    """Return each case's chance of the same score twice, given the scale's step and how far the other cases moved."""
    moved = np.abs(np.diff(clipped_logits(np.stack([one, other])), axis=0))[0, ~equal]
    noise = np.quantile(moved, 0.25) if len(moved) >= 5 else 1e-3
    step = _written_step(one)
    values, place, repeats = np.unique(np.append(one, other[~equal]), return_inverse=True, return_counts=True)
    place = place[: len(one)]
    if (repeats[1:-1] > 1).any():
        # Different cases share a score, so the scale has steps whatever its digits: a vote, or half-precision logits.
        gaps = np.diff(values, prepend=-np.inf, append=np.inf)
        step = np.maximum(step, np.minimum(gaps[:-1], gaps[1:])[place])
    capped = (repeats[place] > 1) | (place == 0) | (place == len(values) - 1)
    return np.where(capped, 1, step / np.maximum(noise * one * (1 - one), step))


def _written_step(scores: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return the worth of each score's last digit, decimal or binary."""
    decimals = 10.0 ** -np.arange(8)
    shifted = scores[:, None] / decimals
    decimal = np.where(np.abs(shifted - shifted.round()) < 1e-6, decimals, 1e-7).max(axis=1)
    fraction, exponent = np.frexp(scores)
    bits = np.ldexp(fraction, 53).astype(np.int64)
    return np.maximum(decimal, np.ldexp(bits & -bits, exponent - 53))


def _beyond_chance(chance: NDArray[np.float64], equal: Mask) -> Mask:
    """Return the equal cases, where more of the unlikely ones are equal than a Poisson count would give."""
    order = np.argsort(chance)
    unlikely = order[chance[order] < 0.5]
    seen, expected = np.cumsum(equal[unlikely]), np.cumsum(chance[unlikely])
    surprising = (seen > 0) & (pdtrc(np.maximum(seen - 1, 0), expected) < _BY_CHANCE)
    return equal & (chance < 0.5) & surprising.any()


def identical_scans(slides: Sequence[Scan], bags: Mapping[Scan, Bag | ScanError]) -> list[list[Scan]]:
    """Return each group of scans with the same content. A slide is read whole only if cheaper tests cannot tell."""
    files = cache(slide_files)
    groups = [list(slides)]
    for trait in (os.path.getsize, _middle_digest, sha256_file):
        same = _of_every_file(trait, files)
        groups = [part for group in groups for part in _alike(group, same)]
    digests = {scan: bag.sha256 for scan, bag in bags.items() if isinstance(bag, Bag)}
    return groups + _alike(digests, digests.get)


def _of_every_file(
    trait: Callable[[Path], int | str], files: Callable[[Path], list[Path]]
) -> Callable[[Scan], Hashable]:
    def of_scan(scan: Scan) -> Hashable:
        try:
            return tuple(sorted(map(trait, files(scan.path))))
        except OSError:
            return scan  # Like no other. Extraction meets the same fault, and excludes the scan by name.

    return of_scan


def _alike(scans: Iterable[Scan], trait: Callable[[Scan], Hashable]) -> list[list[Scan]]:
    groups: dict[Hashable, list[Scan]] = defaultdict(list)
    for scan in scans:
        groups[trait(scan)].append(scan)
    return [group for group in groups.values() if len(group) > 1]


def _middle_digest(path: Path) -> str:
    with path.open("rb") as file:
        file.seek(path.stat().st_size // 2)
        return hashlib.sha256(file.read(SAMPLE_BYTES)).hexdigest()


def copy_digests(study: Study, bags: Mapping[Scan, Bag], digests: Mapping[Scan, str]) -> dict[Scan, str]:
    """Return the digests, with imported features that are another scanner's in half precision given that one's."""
    same = dict(digests)
    site = {(scan.scanner, scan.slide_id): scan for scan in bags}
    for slide_id in study.slide_ids if study.kind == "features" else ():
        scans = [site[key] for scanner in study.scanners if (key := (scanner, slide_id)) in site]
        own = [bags[scan] for scan in scans]
        if len(own) < 2:
            continue
        units = np.array([bag.mean / (np.linalg.norm(bag.mean) or 1) for bag in own])
        for first, second in np.argwhere(np.triu(units @ units.T > 1 - _NEAR, 1)):
            if own[first].n_tiles == own[second].n_tiles and _one_is_rounded(own[first].path, own[second].path):
                same[scans[second]] = same[scans[first]]
    return same


def _one_is_rounded(*paths: Path) -> bool:
    """Tell whether one file is in half precision, and its tiles are the other's to within that rounding."""
    one, other = (sample_features(path, _TILES, np.random.default_rng(0)) for path in paths)
    return any(
        np.allclose(rounded, exact, rtol=2.0**-digits, atol=2.0**-25)
        for digits in _HALF_DIGITS
        for rounded, exact in ((one, other), (other, one))
        if not (rounded.view(np.uint32) % 2 ** (24 - digits)).any()
    )
