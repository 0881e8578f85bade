"""What one tile does to a score. It asks nothing of a head but its output, so it holds for every kind."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from validator.features import Bag, read_features
from validator.features.corrected import as_used
from validator.heads.bags import LoadedBag
from validator.heads.model import Head, HeadOutput
from validator.heads.score import Ensemble
from validator.registration.transform import Floats


@dataclass(frozen=True)
class CaseModel:
    """The heads that scored one case, or the one among them whose call changed."""

    ensemble: Ensemble
    heads: Sequence[Head]
    device: str
    each: Callable[..., Iterator]  # a `map` on the heads' threads

    def attention(self, bag: Bag) -> Floats | None:
        """Return the heads' mean attention to each tile of a bag, if they all have one."""
        found = [output.attention for output in self._run(self._load(bag))]
        if any(one is None for one in found):
            return None
        return np.mean([one.cpu().numpy() for one in found if one is not None], axis=0, dtype=np.float64)

    def effects(self, stored: Bag, rows: Sequence[int], others: NDArray[np.float32]) -> Floats:
        """Return (rows, outputs): how far the outputs move when that one tile's features are replaced."""
        bag = self._load(stored)
        before, moved = self._outputs(bag), []
        for row, other in zip(rows, others, strict=True):
            own = bag.features[row].clone()
            bag.features[row] = torch.from_numpy(other)
            moved.append(self._outputs(bag) - before)
            bag.features[row] = own
        return np.array(moved)

    def _load(self, bag: Bag) -> LoadedBag:
        return LoadedBag(bag.path, torch.from_numpy(as_used(bag, read_features(bag.path))).to(self.device))

    def _run(self, bag: LoadedBag) -> list[HeadOutput]:
        return list(self.each(lambda head: head.score(bag), self.heads))

    def _outputs(self, bag: LoadedBag) -> Floats:
        values = np.array([[output.values.cpu().numpy()] for output in self._run(bag)], np.float64)
        return np.asarray(self.ensemble.probabilities(values).mean(axis=0)[0])
