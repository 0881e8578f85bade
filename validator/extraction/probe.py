"""The numerical floor: how far apart the features of one and the same tile can come out."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray


def probe_tile(size_px: int) -> NDArray[np.uint8]:
    """Return a fixed pink and violet pattern, larger than a tile so that the resize is probed too.

    It is made of integers alone, so it is the same on every machine and with every release of NumPy.
    """
    y, x = np.indices((size_px * 7 // 4,) * 2, np.int64)
    nuclei = (x % 37 - 18) ** 2 + ((y + x // 37 * 11) % 43 - 21) ** 2 < 40 + (x // 37 * 7 + y // 43 * 13) % 90
    grain = (x * x * 31 + y * y * 17 + x * y * 7) % 41 - 20
    return (np.where(nuclei[..., None], (90, 50, 140), (225, 160, 195)) + grain[..., None]).astype(np.uint8)


def largest_distance(probes: Iterable[NDArray[np.float32]]) -> float:
    """Return the largest cosine distance between any two rows of some (n, width) arrays."""
    vectors = np.array(
        [np.frombuffer(row, np.float32) for row in {r.tobytes() for rows in probes for r in rows}], float
    )
    norms = np.linalg.norm(vectors, axis=1, keepdims=True)
    units = vectors / np.where(norms > 0, norms, 1)
    # Half the squared chord is 1 − cos, without the cancellation that would swamp a distance of 1e-14.
    return max(float(((units - unit) ** 2).sum(axis=1).max()) / 2 for unit in units)
