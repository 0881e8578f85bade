"""Whether an encoder may compute in bf16 on this CPU."""

from dataclasses import replace

import cv2
import numpy as np
import torch
from numpy.typing import NDArray

from validator.encoders import EncoderChoice
from validator.extraction.batches import Station
from validator.extraction.engine import STALE_PROBE_DISTANCE, probe_tile
from validator.profile import Tiling
from validator.runtime.resources import cpu_count
from validator.runtime.torch_threads import single_core_pool

PROBE_SIZES_PX = (128, 256)  # which give two magnifications
# Another scanner: its gains of red, green and blue, and its blur.
GAINS, BLUR_PX = np.array([0.94, 0.88, 1.0]), 1.5
HARMLESS_SHARE = 0.02


def is_harmless(choice: EncoderChoice, precision: str) -> bool:
    """Tell whether rounding moves the probe tiles' features far less than a change of scanner does."""
    rounding, scanner = probe_distances(choice, precision)
    return rounding <= HARMLESS_SHARE * scanner and rounding <= STALE_PROBE_DISTANCE / 2


def probe_distances(choice: EncoderChoice, precision: str) -> tuple[float, float]:
    """Return two mean cosine distances from the probes' features in fp32: in `precision`, and scanned otherwise."""
    tiles = [probe_tile(size_px) for size_px in PROBE_SIZES_PX]
    rescanned = [cv2.GaussianBlur(tile * GAINS, (0, 0), BLUR_PX).astype(np.uint8) for tile in tiles]
    exact, elsewhere = np.split(_embedded(replace(choice, precision="fp32"), tiles + rescanned), 2)
    rounded = _embedded(replace(choice, precision=precision), tiles)
    return _mean_distance(exact, rounded), _mean_distance(exact, elsewhere)


def _embedded(choice: EncoderChoice, tiles: list[NDArray[np.uint8]]) -> NDArray[np.float32]:
    station = Station(torch.device("cpu"), [choice], Tiling())
    with single_core_pool(min(cpu_count(), len(tiles))) as pool:
        done = pool.map(lambda tile: station.embed(station.staged([tile]), [choice.slug]), tiles)
        return np.concatenate([one.features[choice.slug] for one in done])


def _mean_distance(first: NDArray[np.float32], second: NDArray[np.float32]) -> float:
    similarity = torch.cosine_similarity(torch.from_numpy(first).double(), torch.from_numpy(second).double())
    return float((1 - similarity).mean())
