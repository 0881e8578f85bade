"""A bag whose features go through a map as they are read. Its file stays as it is."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from validator.features.bags import Bag

Affine = Callable[[NDArray], NDArray]


@dataclass(frozen=True, eq=False, kw_only=True)
class CorrectedBag(Bag):
    affine: Affine = field(repr=False)


def corrected_bag(bag: Bag, affine: Affine, key: str) -> Bag:
    """`key` tells maps apart, so that nothing cached for the plain bag or for another map is taken for this one's."""
    changed: dict[str, Any] = {
        "mean": affine(bag.mean),
        "sha256": hashlib.sha256(f"{bag.sha256} {key}".encode()).hexdigest(),
    }
    return CorrectedBag(**vars(bag) | changed, affine=affine)


def as_used(bag: Bag, rows: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return rows of a bag's file, through its map if it has one."""
    return bag.affine(rows).astype(np.float32) if isinstance(bag, CorrectedBag) else rows
