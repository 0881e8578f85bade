"""A study's registered tiles under one encoder: their measurements, as scanned or with other colours."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from validator.diagnosis.embedding import Embedder
from validator.diagnosis.experiments import fit_colours
from validator.diagnosis.pairs import TilePairs
from validator.diagnosis.registration import Pair, Registered
from validator.diagnosis.tile_metrics import measure_tiles
from validator.diagnosis.transform import Floats, Image
from validator.results.verdict import Measurement

Paired = tuple[Floats, Floats]


class TileSample:
    def __init__(
        self, registered: Registered, embedder: Embedder, patients: NDArray[np.int64], fail_level: float
    ) -> None:
        self._registered, self._embedder, self._patients, self._fail_level = registered, embedder, patients, fail_level

    def of(self, pair: Pair) -> TilePairs:
        return TilePairs(self._registered.cases, pair, self._embedder)

    def patients(self, pair: Pair) -> NDArray[np.int64]:
        """Return the patient of each tile pair."""
        return self._patients[self.of(pair).case_indices]

    def as_scanned(self, pair: Pair) -> Paired:
        return self.of(pair).vectors

    def with_icc_profiles(self, pair: Pair) -> Paired | None:
        """Return None if neither scanner has a usable profile that the run left unapplied."""
        tiles = self.of(pair)
        variants = ["srgb" if tiles.has_variant(side, "srgb").any() else "tile" for side in (0, 1)]
        return (tiles.vectors_of(0, variants[0]), tiles.vectors_of(1, variants[1])) if "srgb" in variants else None

    def with_fitted_colours(self, pair: Pair, folds: Sequence[NDArray[np.bool_]]) -> Paired:
        """Recolour the second scanner's tiles in each fold by a transform that is fitted on the other folds."""
        tiles = self.of(pair)
        fold_of = np.argmax(folds, axis=0).tolist()

        def recoloured() -> Iterator[Image]:
            transforms = [fit_colours(tiles, ~held) for held in folds]
            return (transforms[fold](tile) for fold, tile in zip(fold_of, tiles.pixels(1), strict=True))

        return tiles.vectors_of(0), self._embedder.vectors(recoloured, tiles.key, "cross-fitted colour", fold_of)

    def measure(self, pair: Pair, vectors: Paired) -> tuple[Measurement, ...]:
        per_case = self._registered.budget.tiles_per_case
        lost = np.array(
            [case.index for case in self.of(pair).unaligned for _ in range(case.cut.tiles or per_case)], int
        )
        return measure_tiles(pair, vectors, self.patients(pair), self._patients[lost], self._fail_level)
