"""One device with the encoders on it: native pixels in, features out. The same code serves a CPU and a GPU."""

import threading
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from validator.encoders import EncoderChoice
from validator.errors import InputError
from validator.extraction.pixels import resize, sharpness
from validator.profile import Tiling

CPU_BATCH = 4
GPU_BATCH = 64


@dataclass(frozen=True)
class Embedded:
    """`features` has a row for each tile, or with the blur filter for each that is `sharp`; it is by encoder slug."""

    features: dict[str, NDArray[np.float32]]
    sharp: NDArray[np.bool_]


class Station:
    def __init__(self, device: torch.device, choices: Sequence[EncoderChoice], tiling: Tiling) -> None:
        self.device, self.tiling = device, tiling
        self.is_gpu = device.type == "cuda"
        self.batch = GPU_BATCH if self.is_gpu else CPU_BATCH
        self._fitting = self.batch
        self._local = threading.local()
        try:
            self.encoders = {choice.slug: choice.load(device) for choice in choices}
        except torch.OutOfMemoryError:
            raise self._no_room("the weights") from None
        if self.is_gpu:
            torch.cuda.synchronize(device)  # the weights came on the default stream, and are used on others

    def staged(self, tiles: Sequence[NDArray[np.uint8]]) -> torch.Tensor:
        """Return (h, w, 3) tiles as one (n, h, w, 3) batch, in pinned memory if a GPU is to fetch it."""
        batch = torch.empty((len(tiles), *tiles[0].shape), dtype=torch.uint8, pin_memory=self.is_gpu)
        np.stack(tiles, out=batch.numpy())
        return batch

    def embed(self, batch: torch.Tensor, slugs: Sequence[str], sharp_only: bool = False) -> Embedded:
        """Embed a staged batch, in smaller and smaller pieces if the device runs out of memory."""
        pieces: list[Embedded] = []
        done = 0
        with torch.inference_mode(), self._own_stream():
            while done < len(batch):
                piece = batch[done : done + self._fitting]
                try:
                    pieces.append(self._embed_piece(piece, slugs, sharp_only))
                    done += len(piece)
                except torch.OutOfMemoryError:
                    if len(piece) == 1:
                        raise self._no_room("one tile") from None
                    self._fitting = min(self._fitting, len(piece) // 2)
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
            features[slug] = encoder(tiles).cpu().numpy() if len(tiles) else np.empty((0, encoder.width), np.float32)
        return Embedded(features, sharp.cpu().numpy())

    def _own_stream(self) -> AbstractContextManager[object]:
        """Each thread has a CUDA stream, so that one's copy overlaps with another's arithmetic."""
        if not self.is_gpu:
            return nullcontext()
        if not hasattr(self._local, "stream"):
            self._local.stream = torch.cuda.Stream(self.device)
        return torch.cuda.stream(self._local.stream)

    def _no_room(self, what: str) -> InputError:
        fix = "Run fewer encoders at once, stop what else uses the device, or choose another with --device."
        return InputError(f"--device {self.device}", f"There is not enough memory on it for {what}.", fix)
