"""Heads and bags to probabilities."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import softmax
from torch import Tensor

from validator.features import Bag
from validator.mil.bags import BagStore, head_threads, memory_budget
from validator.mil.network import Weights, logits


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
