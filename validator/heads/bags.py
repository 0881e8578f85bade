"""Bags in a device's memory, within a budget, and the threads on which heads work through them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from validator.features import Bag, read_coords, read_features, sample_features
from validator.features.bags import MAX_TILES
from validator.features.corrected import as_used
from validator.runtime.full_device import needing_room
from validator.runtime.resources import cpu_count, memory_bytes
from validator.runtime.torch_threads import single_core_pool

MEMORY_SHARE = 0.25
BLOCK_BYTES = 64 * 2**20
FIXED_DRAW = 0  # the one sample that is worth keeping


@dataclass(frozen=True)
class LoadedBag:
    path: Path
    features: Tensor  # (tiles, width)
    rows: NDArray[np.int64] | None = None  # which of the file's tiles these are, where they are not all

    @cached_property
    def coords(self) -> NDArray[np.float64] | None:
        """Read only for a head that asks."""
        return self._own(read_coords(self.path))

    @cached_property
    def coords_um(self) -> NDArray[np.float64] | None:
        return self._own(read_coords(self.path, micrometres=True))

    def _own(self, coords: NDArray[np.float64] | None) -> NDArray[np.float64] | None:
        return coords if coords is None or self.rows is None else coords[self.rows]


def memory_budget(device: torch.device) -> int:
    return int(MEMORY_SHARE * (torch.cuda.mem_get_info(device)[0] if device.type == "cuda" else memory_bytes()))


class BagStore:
    """Keeps the bags that fit in half of `budget`, and streams the others through the rest, a block ahead.

    Of a bag with more than `most_tiles` it gives a sample, which depends on `seed`, the draw and the bag's index alone.
    """

    def __init__(
        self,
        bags: Sequence[Bag],
        device: torch.device,
        budget: int,
        keep: bool = True,
        most_tiles: int = MAX_TILES,
        seed: int = 0,
    ) -> None:
        self.bags, self.device, self.most_tiles, self.seed = bags, device, most_tiles, seed
        self.block_bytes = min(BLOCK_BYTES, budget // 6)  # the block in use, the one before it and the next
        self.room = budget // 2 if keep else 0
        self.kept: dict[tuple[int, int], LoadedBag] = {}

    def blocks(self, order: Iterable[int], draw: int = FIXED_DRAW) -> Iterator[dict[int, LoadedBag]]:
        """Yield the bags in `order`, by their index, in blocks."""
        groups = self._groups((index, draw if self._sampled(index) else FIXED_DRAW) for index in order)
        with ThreadPoolExecutor(1) as reader:
            ahead = reader.submit(self._read, groups[0])
            for group in groups[1:]:
                block, ahead = ahead.result(), reader.submit(self._read, group)
                yield block
            yield ahead.result()

    def _sampled(self, index: int) -> bool:
        return self.bags[index].n_tiles > self.most_tiles

    def _groups(self, keys: Iterable[tuple[int, int]]) -> list[list[tuple[int, int]]]:
        groups: list[list[tuple[int, int]]] = [[]]
        size = 0
        for key in keys:
            bag = self.bags[key[0]]
            needed = 0 if key in self.kept else 4 * min(bag.n_tiles, self.most_tiles) * bag.width
            if size and size + needed > self.block_bytes:
                groups.append([])
                size = 0
            groups[-1].append(key)
            size += needed
        return groups

    def _read(self, group: list[tuple[int, int]]) -> dict[int, LoadedBag]:
        return {index: self.kept.get((index, draw)) or self._load(index, draw) for index, draw in group}

    def _load(self, index: int, draw: int) -> LoadedBag:
        path = self.bags[index].path
        if self._sampled(index):
            rows = sample_features(path, self.most_tiles, np.random.default_rng([self.seed, draw, index]))
        else:
            rows = read_features(path)
        # The copy is aligned alike every time, so that BLAS rounds alike.
        bag = LoadedBag(path, torch.from_numpy(as_used(self.bags[index], rows)).to(self.device, copy=True))
        if draw == FIXED_DRAW and bag.features.nbytes <= self.room:
            self.room -= bag.features.nbytes
            self.kept[index, draw] = bag
        return bag


@contextmanager
def head_threads(device: torch.device, workers: int | None) -> Iterator[Callable[..., Iterator]]:
    """Yield a `map` that gives each head one thread, so that no result depends on the number of threads."""
    count = 1 if device.type == "cuda" else min(workers or cpu_count(), cpu_count())
    pool = single_core_pool(count, flush_denormals=True)  # Adam's moments of dead units decay into slow denormals
    try:
        with needing_room(device, "the heads"):
            yield pool.map
    finally:
        pool.shutdown(cancel_futures=True)
