"""One device with the encoders on it: native pixels in, features out. The same code serves a CPU and a GPU."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from queue import SimpleQueue

import numpy as np
import torch
from numpy.typing import NDArray

from validator.encoders import EncoderChoice
from validator.extraction.pixels import resize, sharpness
from validator.profile import Tiling
from validator.runtime.full_device import is_full, needing_room, no_room

CPU_BATCH = 4
TINY_CPU_BATCH, TINY_WIDTH = 16, 192
GPU_BATCH = 64
STREAMS_PER_GPU = 2


@dataclass(frozen=True)
class Embedded:
    """`features` has a row for each tile, or with the blur filter for each that is `sharp`; it is by encoder slug."""

    features: dict[str, NDArray[np.float32]]
    sharp: NDArray[np.bool_]


def _cpu_batch(choice: EncoderChoice) -> int:
    """A larger network does best with few tiles, whose activations stay in the cache. A tiny one is mostly overhead."""
    return TINY_CPU_BATCH if choice.width <= TINY_WIDTH else CPU_BATCH


class Station:
    def __init__(self, device: torch.device, choices: Sequence[EncoderChoice], tiling: Tiling) -> None:
        self.device, self.tiling = device, tiling
        self.is_gpu = device.type == "cuda"
        self._batches = {choice.slug: GPU_BATCH if self.is_gpu else _cpu_batch(choice) for choice in choices}
        self.batch = max(self._batches.values())
        self._fitting = self.batch
        self._streams: SimpleQueue[torch.cuda.Stream] = SimpleQueue()
        self._one_stream = threading.Lock()  # taken once, and never given back
        # Autocast asks the current GPU whether it has bf16.
        with needing_room(device, "the weights"), torch.accelerator.device_index(device.index):
            self.encoders = {choice.slug: choice.load(device) for choice in choices}
        if self.is_gpu:
            torch.cuda.synchronize(device)  # the weights came on the default stream, and are used on others
            for _ in range(STREAMS_PER_GPU):
                self._streams.put(torch.cuda.Stream(device))

    def room(self, size: int) -> NDArray[np.uint8]:
        """Return memory for `size` bytes of tiles, which is pinned if a GPU is to fetch them."""
        return (
            torch.empty(size, dtype=torch.uint8, pin_memory=True).numpy() if self.is_gpu else np.empty(size, np.uint8)
        )

    def staged(self, tiles: Sequence[NDArray[np.uint8]]) -> torch.Tensor:
        """Return (h, w, 3) tiles as one (n, h, w, 3) batch."""
        batch = self.room(len(tiles) * tiles[0].size).reshape(len(tiles), *tiles[0].shape)
        return torch.from_numpy(np.stack(tiles, out=batch))

    def embed(self, batch: torch.Tensor, slugs: Sequence[str], sharp_only: bool = False) -> Embedded:
        """Embed a staged batch, in smaller and smaller pieces if the device runs out of memory."""
        pieces: list[Embedded] = []
        done = 0
        while done < len(batch):
            piece = batch[done : done + self._fitting]
            try:
                with torch.inference_mode(), self._stream():
                    pieces.append(self._embed_piece(piece, slugs, sharp_only))
            except RuntimeError as error:
                if not is_full(error):
                    raise
            else:
                done += len(piece)
                continue
            self._back_off(len(piece))  # out here, the error no longer holds the tensors of the failed pass
        features = {slug: np.concatenate([piece.features[slug] for piece in pieces]) for slug in slugs}
        return Embedded(features, np.concatenate([piece.sharp for piece in pieces]))

    def _embed_piece(self, piece: torch.Tensor, slugs: Sequence[str], sharp_only: bool) -> Embedded:
        tiles = resize(piece.to(self.device, non_blocking=True).permute(0, 3, 1, 2), self.tiling.size_px)
        sharp = sharpness(tiles) >= self.tiling.min_sharpness
        if sharp_only:
            tiles = tiles[sharp]
        features = {}
        for slug in slugs:
            encoder = self.encoders[slug]  # which raises, and so stops the run, on features that are not finite
            parts = [encoder(part).cpu().numpy() for part in tiles.split(self._batches[slug]) if len(part)]
            features[slug] = np.concatenate([np.empty((0, encoder.width), np.float32), *parts])
        return Embedded(features, sharp.cpu().numpy())

    @contextmanager
    def _stream(self) -> Iterator[None]:
        """Lend a CUDA stream, so that one thread's copy overlaps with another's arithmetic.

        They belong to the station and not to threads, since torch keeps freed memory apart for each stream.
        """
        if not self.is_gpu:
            yield
            return
        stream = self._streams.get()
        try:
            # Leaving a stream selects the thread's earlier GPU, which must not be GPU 0 when that is someone else's.
            with torch.cuda.device(self.device), torch.cuda.stream(stream):
                yield
        finally:
            self._streams.put(stream)

    def _back_off(self, failed: int) -> None:
        """Give up the overlap first: while another batch holds the memory, even one tile may not fit."""
        torch.cuda.empty_cache()
        if self.is_gpu and self._one_stream.acquire(blocking=False):
            for _ in range(STREAMS_PER_GPU - 1):
                self._streams.get()
        elif failed == 1:
            raise no_room(self.device, "one tile")
        else:
            self._fitting = min(self._fitting, failed // 2)
