"""UMAP of embeddings, which is shown and never judged."""

import warnings

import numpy as np
from numpy.typing import NDArray

MOST_POINTS = 2000
Points = dict[str, tuple[tuple[float, float], ...]]


def umap_points(vectors: dict[str, NDArray[np.floating]], seed: int) -> Points:
    """Return points for a bounded sample of each scanner's rows, or nothing if they are too few or all alike."""
    samples = {}
    for scanner, rows in vectors.items():
        usable = np.asarray(rows, dtype=np.float64)[np.isfinite(rows).all(axis=1) & np.any(rows, axis=1)]
        chosen = np.random.default_rng(seed).permutation(len(usable))[: MOST_POINTS // len(vectors)]
        samples[scanner] = usable[np.sort(chosen)]
    if sum(map(len, samples.values())) < 5:
        return {}
    units = np.vstack(list(samples.values()))
    units /= np.linalg.norm(units, axis=1, keepdims=True)
    distances = np.maximum(1 - units @ units.T, 0)
    np.fill_diagonal(distances, 0)
    if distances.max() < 1e-12:
        return {}
    layout = _layout(distances / distances.max(), seed)
    parts = np.split(layout.astype(np.float64).round(3), np.cumsum([len(rows) for rows in samples.values()])[:-1])
    return {scanner: tuple(map(tuple, part.tolist())) for scanner, part in zip(samples, parts, strict=True)}


def _layout(distances: NDArray[np.float64], seed: int) -> NDArray[np.float32]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        from umap import UMAP

        neighbours = min(15, len(distances) - 1)
        model = UMAP(neighbours, metric="precomputed", init="random", random_state=seed, n_jobs=1, n_epochs=200)
        return np.asarray(model.fit_transform(distances))
