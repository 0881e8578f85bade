"""Embedding tiles through the cache. The encoder is not even loaded while all is found there."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

import numpy as np

from validator.encoders import EncoderChoice
from validator.extraction import choose_device, tile_embedder
from validator.profile import Tiling
from validator.registration.register import Store
from validator.registration.transform import Floats, Image
from validator.runtime.torch_threads import single_core_pool

BATCH = 64
CPU_BATCH = 4


@dataclass(frozen=True)
class Embedder:
    encoder: EncoderChoice
    tiling: Tiling
    device: str
    store: Store
    threads: int = 1

    def vectors(self, tiles: Callable[[], Iterable[Image]], *key: object) -> Floats:
        """Return (tiles, width). `key` must fix what `tiles` yields."""
        found = self.store.arrays(lambda: {"vectors": self._embed_all(tiles())}, self._identity, *key)
        return found["vectors"].astype(np.float64)

    def _embed_all(self, tiles: Iterable[Image]) -> np.ndarray:
        stream, done = iter(tiles), [np.empty((0, self.encoder.width), np.float32)]
        step = CPU_BATCH if self._identity[1] == "cpu" else BATCH
        with single_core_pool(self.threads) as pool:
            while batch := list(islice(stream, BATCH)):
                done += pool.map(self._embed, [batch[start : start + step] for start in range(0, len(batch), step)])
        return np.concatenate(done)

    @cached_property
    def _embed(self) -> Callable[[Sequence[Image]], np.ndarray]:
        return tile_embedder(self.encoder, self.tiling, self.device)

    @cached_property
    def _identity(self) -> tuple[str, ...]:
        """Two precisions must not meet in one distance, and the fingerprint leaves the precision out."""
        device = choose_device(self.device)[0][0]
        return self.encoder.fingerprint, device.type, self.encoder.precision_on(device)
