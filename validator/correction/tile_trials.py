"""Trials of the corrections that act on pixels. They are judged on the sample of registered tiles."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from validator.correction.folds import Mask, held_out
from validator.correction.gain import Paired, gain, unit
from validator.correction.trial import NotTried, Trial, need_patients
from validator.results.verdict import Measurement

Pair = tuple[str, str]


class Tiles(Protocol):
    """What is needed of the diagnosis's tile sample. Each array has a row for each tile pair."""

    def patients(self, pair: Pair) -> NDArray[np.int64]: ...
    def as_scanned(self, pair: Pair) -> Paired: ...
    def with_icc_profiles(self, pair: Pair) -> Paired | None: ...
    def with_fitted_colours(self, pair: Pair, folds: Sequence[Mask]) -> Paired: ...
    def measure(self, pair: Pair, vectors: Paired) -> tuple[Measurement, ...]: ...


@dataclass(frozen=True)
class TileTrials:
    tiles: Tiles
    pair: Pair
    seed: int

    def of_icc_profiles(self, already_applied: bool) -> Trial:
        if already_applied:
            raise NotTried("The run already applies the embedded profiles.")
        need_patients(self.tiles.patients(self.pair))
        if (vectors := self.tiles.with_icc_profiles(self.pair)) is None:
            raise NotTried("Neither scanner's files carry a usable ICC profile.")
        return self._judged(vectors, fitted=False)

    def of_colour_transform(self) -> Trial:
        patients = self.tiles.patients(self.pair)
        need_patients(patients)
        return self._judged(self.tiles.with_fitted_colours(self.pair, list(held_out(patients, self.seed))), fitted=True)

    def _judged(self, after: Paired, fitted: bool) -> Trial:
        before = self.tiles.as_scanned(self.pair)
        change = gain(
            (unit(before[0]), unit(before[1])), (unit(after[0]), unit(after[1])), self.tiles.patients(self.pair)
        )
        return Trial(self.tiles.measure(self.pair, after), change, fitted)
