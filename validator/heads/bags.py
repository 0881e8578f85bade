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

from validator.features import Bag, read_coords, read_features
from validator.features.corrected import as_used
from validator.runtime.full_device import needing_room
from validator.runtime.resources import cpu_count, memory_bytes
from validator.runtime.torch_threads import single_core_pool

MEMORY_SHARE = 0.25
BLOCK_BYTES = 256 * 2**20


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
    """Keeps the bags that fit in half of `budget`, and streams the others through the rest, a block ahead."""

    def __init__(self, bags: Sequence[Bag], device: torch.device, budget: int, keep: bool = True) -> None:
        self.bags, self.device = bags, device
        self.block_bytes = min(BLOCK_BYTES, budget // 6)  # the block in use, the one before it and the next
        self.room = budget // 2 if keep else 0
        self.kept: dict[int, LoadedBag] = {}

    def blocks(self, order: Iterable[int]) -> Iterator[dict[int, LoadedBag]]:
        """Yield the bags in `order`, by their index, in blocks."""
        groups = self._groups(order)
        with ThreadPoolExecutor(1) as reader:
            ahead = reader.submit(self._read, groups[0])
            for group in groups[1:]:
                block, ahead = ahead.result(), reader.submit(self._read, group)
                yield block
            yield ahead.result()

    def _groups(self, order: Iterable[int]) -> list[list[int]]:
        groups: list[list[int]] = [[]]
        size = 0
        for index in order:
            needed = 0 if index in self.kept else 4 * self.bags[index].n_tiles * self.bags[index].width
            if size and size + needed > self.block_bytes:
                groups.append([])
                size = 0
            groups[-1].append(index)
            size += needed
        return groups

    def _read(self, group: list[int]) -> dict[int, LoadedBag]:
        return {index: self.kept.get(index) or self._load(index) for index in group}

    def _load(self, index: int) -> LoadedBag:
        path = self.bags[index].path
        features = as_used(self.bags[index], read_features(path))
        # The copy is aligned alike every time, so that BLAS rounds alike.
        bag = LoadedBag(path, torch.from_numpy(features).to(self.device, copy=True))
        if bag.features.nbytes <= self.room:
            self.room -= bag.features.nbytes
            self.kept[index] = bag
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
