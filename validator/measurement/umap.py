"""UMAP of embeddings (McInnes, Healy and Melville, 2018), which is shown and never judged.

A map has few points, so NumPy lays it out in seconds, and nothing has to be compiled.
"""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from validator.features import Bag, sample_features
from validator.features.corrected import as_used
from validator.measurement.observations import Observations
from validator.runtime.progress import Progress
from validator.study import Scan
from validator.study.pseudonyms import Pseudonyms

MOST_POINTS = 2000
_TILES = 1500
_FEWEST_POINTS = 5
_NEIGHBOURS = 15
_EPOCHS = 200
_REPELLED = 5  # points drawn at random, for each link that is followed
_LONGEST_MOVE = 4
# On the map, two points at a distance d are neighbours with the chance 1 / (1 + A d^2B). These fit a min_dist of 0.1.
_A, _B = 1.577, 0.895

Points = dict[str, tuple[tuple[float, float], ...]]
_Sample = tuple[dict[str, NDArray[np.floating]], dict[str, tuple[str, ...]]]  # by scanner: rows, and the case of each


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
    points = _layout(distances / distances.max(), seed)
    parts = np.split(points.round(3), np.cumsum(sizes)[:-1])
    return {scanner: tuple(map(tuple, part.tolist())) for scanner, part in zip(samples, parts, strict=True)}


def _layout(distances: NDArray[np.float64], seed: int) -> NDArray[np.float64]:
    """Return (points, 2), from a random start. In each epoch, a link is followed with the chance that is its weight."""
    rng, graph = np.random.default_rng(seed), _neighbour_graph(distances)
    starts, ends = graph.nonzero()
    weights = graph[starts, ends]
    points = rng.uniform(0, 10, len(graph)) + 1j * rng.uniform(0, 10, len(graph))  # x + iy
    for rate in np.linspace(1, 0, _EPOCHS, endpoint=False):
        followed = rng.permutation(np.flatnonzero(rng.random(len(weights)) < weights))
        # The links of one step move their points at once, so a step has about one link for each point.
        for links in np.array_split(followed, 1 + len(followed) // len(points)):
            own, near = starts[links], ends[links]
            pull = rate * _attraction(points[own] - points[near])
            np.add.at(points, own, pull)
            np.add.at(points, near, -pull)
            strangers = rng.integers(len(points), size=(_REPELLED, len(own)))
            np.add.at(points, own, rate * _repulsion(points[own] - points[strangers]).sum(axis=0))
    return np.column_stack([points.real, points.imag])


def _neighbour_graph(distances: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return the chance that either of two points counts the other as a neighbour.

    A point's nearest distinct neighbour has a weight of 1. The rest fall off so that the sum is log2 of their number.
    """
    count = min(_NEIGHBOURS, len(distances) - 1)  # which includes the point itself
    to_others = distances + np.diag(np.full(len(distances), np.inf))
    neighbours = np.argsort(to_others, axis=1, kind="stable")[:, : count - 1]
    near = np.take_along_axis(distances, neighbours, axis=1)
    beyond_nearest = np.maximum(near - near.min(axis=1, keepdims=True, where=near > 0, initial=np.inf), 0)
    low, high = np.full((len(near), 1), 1e-12), np.full((len(near), 1), 10.0)
    for _ in range(30):
        scale = np.sqrt(low * high)
        weights = np.exp(-beyond_nearest / scale)
        too_wide = weights.sum(axis=1, keepdims=True) > np.log2(count)
        low, high = np.where(too_wide, low, scale), np.where(too_wide, scale, high)
    one_way = np.zeros_like(distances)
    np.put_along_axis(one_way, neighbours, weights, axis=1)
    return np.asarray(one_way + one_way.T - one_way * one_way.T)


def _attraction(gaps: NDArray[np.complex128]) -> NDArray[np.complex128]:
    squared = np.maximum(gaps.real**2 + gaps.imag**2, 1e-12)
    apart = _A * squared**_B
    return _clipped(-2 * _B * apart / (squared * (1 + apart)) * gaps)


def _repulsion(gaps: NDArray[np.complex128]) -> NDArray[np.complex128]:
    squared = gaps.real**2 + gaps.imag**2
    return _clipped(2 * _B / ((0.001 + squared) * (1 + _A * squared**_B)) * gaps)


def _clipped(moves: NDArray[np.complex128]) -> NDArray[np.complex128]:
    return moves.view(np.float64).clip(-_LONGEST_MOVE, _LONGEST_MOVE).view(np.complex128)
