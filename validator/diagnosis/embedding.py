"""Embedding tiles through the cache. The encoder is not even loaded while all is found there."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

import numpy as np

from validator.diagnosis.store import Store
from validator.diagnosis.transform import Floats, Image
from validator.encoders import EncoderChoice
from validator.extraction import choose_device, tile_embedder
from validator.profile import Tiling

BATCH = 64


@dataclass(frozen=True)
class Embedder:
    encoder: EncoderChoice
    tiling: Tiling
    device: str
    store: Store

    def vectors(self, tiles: Callable[[], Iterable[Image]], *key: object) -> Floats:
        """Return (tiles, width). `key` must fix what `tiles` yields."""
        found = self.store.arrays(lambda: {"vectors": self._embed_all(tiles())}, self._identity, *key)
        return found["vectors"].astype(np.float64)

    def _embed_all(self, tiles: Iterable[Image]) -> np.ndarray:
        stream, done = iter(tiles), [np.empty((0, self.encoder.width), np.float32)]
        while batch := list(islice(stream, BATCH)):
            done.append(self._embed(batch))
        return np.concatenate(done)

    @cached_property
    def _embed(self) -> Callable[[Sequence[Image]], np.ndarray]:
        return tile_embedder(self.encoder, self.tiling, self.device)

    @cached_property
    def _identity(self) -> tuple[str, str]:
        """A GPU's half precision must not meet a CPU's in one distance."""
        return self.encoder.fingerprint, choose_device(self.device)[0][0].type
