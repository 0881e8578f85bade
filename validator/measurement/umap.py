"""UMAP of embeddings, which is shown and never judged.

umap-learn spends seconds on importing, and over a minute on compiling until numba has cached the result. It runs in one
child process, which can do that beside extraction and serves until this process ends.
"""

import atexit
import warnings
from collections.abc import Mapping, Sequence
from functools import cache

import numpy as np
from numpy.typing import NDArray

from validator.errors import ScanError
from validator.features import Bag, sample_features
from validator.features.corrected import as_used
from validator.measurement.observations import Observations
from validator.runtime.progress import Progress
from validator.runtime.subprocesses import Children
from validator.study import Scan
from validator.study.pseudonyms import Pseudonyms

MOST_POINTS = 2000
_TILES = 1500
_FEWEST_POINTS = 5
_NEIGHBOURS = 15

Points = dict[str, tuple[tuple[float, float], ...]]
_Sample = tuple[dict[str, NDArray[np.floating]], dict[str, tuple[str, ...]]]  # by scanner: rows, and the case of each


class NoLayoutError(Exception):
    """The child process ended without an answer."""


def umaps(
    observations: Observations, bags: Mapping[Scan, Bag], names: Pseudonyms, seed: int, progress: Progress
) -> dict[str, object]:
    """Return the maps of the slides and of a sample of their tiles, and their cases, under their names in `Figures`."""
    if not (embeddings := observations.embeddings):
        return {}
    samples: dict[str, _Sample] = {
        "slide_umap": (dict(embeddings), dict.fromkeys(embeddings, observations.cases)),
        "tile_umap": _tile_sample(list(embeddings), bags, names, seed),
    }
    maps, cases = {}, {}
    with progress.stage("UMAP", len(samples), "maps") as advance:
        for name, (vectors, owners) in samples.items():
            maps[name], rows = umap_points(vectors, seed), _shown_rows(vectors, seed)
            cases[name] = {scanner: tuple(owners[scanner][row] for row in rows[scanner]) for scanner in maps[name]}
            advance(1)
    return {**maps, "umap_cases": cases}


def _tile_sample(scanners: Sequence[str], bags: Mapping[Scan, Bag], names: Pseudonyms, seed: int) -> _Sample:
    """Return as many tiles' features from each scanner, spread evenly over its slides, and the case of each tile."""
    rng, share = np.random.default_rng(seed), _TILES // len(scanners)
    sample, owners = {}, {}
    for scanner in scanners:
        if scans := [scan for scan in bags if scan.scanner == scanner]:
            chosen = [scans[at] for at in rng.permutation(len(scans))[:share]]
            tiles = {scan: sample_features(bags[scan].path, share // len(chosen), rng) for scan in chosen}
            sample[scanner] = np.concatenate([as_used(bags[scan], rows) for scan, rows in tiles.items()])
            owners[scanner] = tuple(names[scan.slide_id] for scan, rows in tiles.items() for _ in rows)
    return sample, owners


def _shown_rows(vectors: dict[str, NDArray[np.floating]], seed: int) -> dict[str, NDArray[np.intp]]:
    shown = {}
    for scanner, rows in vectors.items():
        usable = np.flatnonzero(np.isfinite(rows).all(axis=1) & np.any(rows, axis=1))
        shown[scanner] = np.sort(np.random.default_rng(seed).permutation(usable)[: MOST_POINTS // len(vectors)])
    return shown


def umap_points(vectors: dict[str, NDArray[np.floating]], seed: int) -> Points:
    """Return points for a bounded sample of each scanner's rows, or nothing if they are too few or all alike."""
    samples = {name: np.asarray(vectors[name][rows], np.float64) for name, rows in _shown_rows(vectors, seed).items()}
    sizes = [len(rows) for rows in samples.values()]
    if sum(sizes) < _FEWEST_POINTS:
        return {}
    units = np.vstack([rows for rows in samples.values() if len(rows)])
    units /= np.linalg.norm(units, axis=1, keepdims=True)
    distances = np.maximum(1 - units @ units.T, 0).round(12)
    np.fill_diagonal(distances, 0)
    if not distances.any():
        return {}
    try:
        points = _children().call("UMAP", _layout, distances / distances.max(), seed)
    except (ScanError, ImportError, RuntimeError) as error:
        raise NoLayoutError from error
    parts = np.split(points.round(3), np.cumsum(sizes)[:-1])
    return {scanner: tuple(map(tuple, part.tolist())) for scanner, part in zip(samples, parts, strict=True)}


def warm_up_umap() -> None:
    """Start what `umap_points` needs in the background, and return at once."""
    line = np.arange(2.0 * _NEIGHBOURS)
    _children().rehearse(_layout, np.abs(line - line[:, None]), 0)


@cache
def _children() -> Children:
    children = Children()
    atexit.register(children.close)
    return children


def _layout(distances: NDArray[np.float64], seed: int) -> NDArray[np.float64]:
    with warnings.catch_warnings(action="ignore"):
        from umap import UMAP

        neighbours = min(_NEIGHBOURS, len(distances) - 1)
        model = UMAP(neighbours, metric="precomputed", init="random", random_state=seed, n_jobs=1, n_epochs=200)
        return np.asarray(model.fit_transform(distances), dtype=np.float64)
