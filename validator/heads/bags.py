"""Heads and bags to probabilities."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import softmax
from torch import Tensor

from validator.errors import InputError
from validator.features import Bag, read_features
from validator.heads.abmil import Weights, logits
from validator.runtime.resources import cpu_count, memory_bytes

MEMORY_SHARE = 0.25
BLOCK_BYTES = 256 * 2**20


def _bytes(bag: Bag) -> int:
    return 4 * bag.n_tiles * bag.width


def memory_budget(device: torch.device) -> int:
    return int(MEMORY_SHARE * (torch.cuda.mem_get_info(device)[0] if device.type == "cuda" else memory_bytes()))


class BagStore:
    """Keeps the bags that fit in half of `budget`, and streams the others through the rest, a block ahead."""

    def __init__(self, bags: Sequence[Bag], device: torch.device, budget: int, keep: bool = True) -> None:
        self.bags, self.device = bags, device
        self.block_bytes = min(BLOCK_BYTES, budget // 6)  # the block in use, the one before it and the next
        self.room = budget // 2 if keep else 0
        self.kept: dict[int, Tensor] = {}

    def blocks(self, order: Iterable[int]) -> Iterator[dict[int, Tensor]]:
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
            needed = 0 if index in self.kept else _bytes(self.bags[index])
            if size and size + needed > self.block_bytes:
                groups.append([])
                size = 0
            groups[-1].append(index)
            size += needed
        return groups

    def _read(self, group: list[int]) -> dict[int, Tensor]:
        return {index: self._tensor(index) for index in group}

    def _tensor(self, index: int) -> Tensor:
        if index in self.kept:
            return self.kept[index]
        # The copy is aligned alike every time, so that BLAS rounds alike.
        tensor = torch.from_numpy(read_features(self.bags[index].path)).to(self.device, copy=True)
        if tensor.nbytes <= self.room:
            self.room -= tensor.nbytes
            self.kept[index] = tensor
        return tensor


def _prepare_thread() -> None:
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)  # Adam's moments of dead units decay into denormals, which are slow


@contextmanager
def head_threads(device: torch.device, workers: int | None) -> Iterator[Callable[..., Iterator]]:
    """Yield a `map` that gives each head one thread, so that no result depends on the number of threads."""
    before = torch.get_num_threads()
    count = 1 if device.type == "cuda" else min(workers or cpu_count(), cpu_count())
    pool = ThreadPoolExecutor(count, initializer=_prepare_thread)
    try:
        yield pool.map
    except torch.OutOfMemoryError:
        fix = "Stop what else uses the device, or choose another with --device. Finished heads are kept."
        raise InputError(f"--device {device}", "There is not enough memory on it for the heads.", fix) from None
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(before)


def score_bags(
    heads: Sequence[Weights],
    bags: Sequence[Bag],
    allowed: NDArray[np.bool_],
    device: torch.device,
    workers: int | None,
    advance: Callable[[int], None],
) -> list[NDArray[np.float64]]:
    """Return each head's logits (bags, classes), NaN where `allowed` (heads, bags) is false. Each bag is read once."""
    on_device = [head.to(device) for head in heads]
    found = [np.full((len(bags), head.shape.classes), np.nan) for head in heads]

    def score(head: int, block: dict[int, Tensor]) -> None:
        for index, bag in block.items():
            if allowed[head, index]:
                found[head][index] = logits(on_device[head], bag).cpu().numpy()

    store = BagStore(bags, device, memory_budget(device), keep=False)
    with head_threads(device, workers) as each:
        for block in store.blocks(range(len(bags))):
            list(each(partial(score, block=block), range(len(heads))))
            advance(len(block))
    return found


def probabilities(stacked: NDArray[np.float64], combine: str) -> NDArray[np.float64]:
    """Turn logits (heads, bags, classes) into probabilities. An ensemble becomes one head."""
    if combine == "mean_logit":
        return softmax(stacked.mean(axis=0, keepdims=True), axis=-1)
    each = softmax(stacked, axis=-1)
    return each.mean(axis=0, keepdims=True) if combine == "mean_probability" else each
