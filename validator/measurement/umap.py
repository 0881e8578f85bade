"""UMAP of embeddings, which is shown and never judged.

umap-learn spends seconds of pure Python on importing and compiling. It runs in one child process, which can do that
beside extraction and serves until this process ends.
"""

import atexit
import os
import pickle
import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

MOST_POINTS = 2000
_FEWEST_POINTS = 5

Points = dict[str, tuple[tuple[float, float], ...]]


class NoLayoutError(Exception):
    """The child process ended without an answer."""


def umap_points(vectors: dict[str, NDArray[np.floating]], seed: int) -> Points:
    """Return points for a bounded sample of each scanner's rows, or nothing if they are too few or all alike."""
    samples = {}
    for scanner, rows in vectors.items():
        usable = np.flatnonzero(np.isfinite(rows).all(axis=1) & np.any(rows, axis=1))
        chosen = np.random.default_rng(seed).permutation(usable)[: MOST_POINTS // len(vectors)]
        samples[scanner] = np.asarray(rows[np.sort(chosen)], dtype=np.float64)
    sizes = [len(rows) for rows in samples.values()]
    if sum(sizes) < _FEWEST_POINTS:
        return {}
    units = np.vstack([rows for rows in samples.values() if len(rows)])
    units /= np.linalg.norm(units, axis=1, keepdims=True)
    distances = np.maximum(1 - units @ units.T, 0).round(12)
    np.fill_diagonal(distances, 0)
    if not distances.any():
        return {}
    parts = np.split(_layout(distances / distances.max(), seed).round(3), np.cumsum(sizes)[:-1])
    return {scanner: tuple(map(tuple, part.tolist())) for scanner, part in zip(samples, parts, strict=True)}


def warm_up_umap() -> None:
    """Start what `umap_points` needs in the background, and return at once."""
    _worker()


@cache
def _worker() -> subprocess.Popen[bytes]:
    worker = subprocess.Popen(
        [sys.executable, "-P", Path(__file__).with_name("umap_worker.py")],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | {"NUMBA_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"},
        process_group=0,  # Ctrl-C is for the run to handle
    )
    atexit.register(_stop, worker)
    return worker


def _stop(worker: subprocess.Popen[bytes]) -> None:
    worker.kill()
    worker.communicate()


def _layout(distances: NDArray[np.float64], seed: int) -> NDArray[np.float64]:
    worker = _worker()
    assert worker.stdin is not None
    assert worker.stdout is not None
    try:
        pickle.dump((distances, seed), worker.stdin)
        worker.stdin.flush()
        return np.asarray(pickle.load(worker.stdout))
    except BaseException as error:
        # An answer that is still to come must not be taken for that of the next question.
        worker.kill()
        _worker.cache_clear()
        if isinstance(error, EOFError | OSError | pickle.UnpicklingError):
            raise NoLayoutError from error
        raise
