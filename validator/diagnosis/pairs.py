"""The registered tiles of one pair of scanners."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from validator.diagnosis.differences import TileComparison, compare_tiles
from validator.diagnosis.embed import Embedder
from validator.registration.register import Pair, RegisteredCase
from validator.registration.transform import Floats, Image, Transform
from validator.runtime.files import sha256_json


@dataclass(frozen=True)
class Spot:
    case: RegisteredCase
    tile: int


def _scanner_vectors(
    cases: Sequence[RegisteredCase], scanner: str, embedder: Embedder, variant: str
) -> dict[int, Floats]:
    """Return the embeddings of a scanner's tiles by case. They serve every pair that it is in."""
    own = [case for case in cases if case.aligned([scanner])]
    vectors = embedder.vectors(
        lambda: (tile for case in own for tile in case.pixels(scanner, variant)),
        [case.key for case in own],
        scanner,
        variant,
    )
    ends = np.cumsum([case.cut.tiles for case in own])
    return {case.index: vectors[end - case.cut.tiles : end] for case, end in zip(own, ends, strict=True)}


class TilePairs:
    """A row is one spot of one aligned case. Side 0 is the pair's first scanner."""

    def __init__(self, study: Sequence[RegisteredCase], pair: Pair, embedder: Embedder) -> None:
        self.pair = pair
        self.embedder = embedder
        self._study = study
        self.cases = [case for case in study if case.aligned(pair)]
        self.unaligned = [case for case in study if case.has(pair) and not case.aligned(pair)]
        self.spots = [Spot(case, tile) for case in self.cases for tile in range(case.cut.tiles)]
        self.case_indices = np.array([spot.case.index for spot in self.spots], np.int64)
        self.tile_um = embedder.tiling.size_px * embedder.tiling.mpp
        self.key = sha256_json([pair, [case.key for case in self.cases]])

    @cached_property
    def vectors(self) -> tuple[Floats, Floats]:
        return self.vectors_of(0), self.vectors_of(1)

    def vectors_of(self, side: int, variant: str = "tile") -> Floats:
        if not self.cases:
            return np.empty((0, self.embedder.encoder.width))
        by_case = _scanner_vectors(self._study, self.pair[side], self.embedder, variant)
        return np.concatenate([by_case[case.index] for case in self.cases])

    def pixels(self, side: int, rows: Iterable[int] | None = None, variant: str = "tile") -> Iterator[Image]:
        spots = self.spots if rows is None else [self.spots[row] for row in rows]
        for _, group in groupby(spots, key=lambda spot: spot.case.index):
            own = list(group)
            tiles = own[0].case.pixels(self.pair[side], variant)
            yield from (tiles[spot.tile] for spot in own)

    def has_variant(self, side: int, variant: str) -> NDArray[np.bool_]:
        return np.array([variant in spot.case.placement(self.pair[side]).variants for spot in self.spots], np.bool_)

    def qualities(self, scanner: str) -> list[int]:
        """Return the JPEG quality of each of a scanner's scans that has a known one."""
        return [quality for case in self.cases if (quality := case.surveys[scanner].description.jpeg_quality)]

    def transform(self, case: RegisteredCase) -> Transform:
        """Return how the case's second scan lies on its first, without the offset."""
        first, second = (case.placement(scanner).transform for scanner in self.pair)
        return second @ first.inverse

    @cached_property
    def compared(self) -> TileComparison:
        """It does not depend on the encoder."""

        def compare_all() -> dict[str, NDArray]:
            sides = (self.pixels(side, variant="true_scale") for side in (0, 1))
            each = [compare_tiles(first, second, self.tile_um) for first, second in zip(*sides, strict=True)]
            return {
                field.name: np.stack([getattr(one, field.name) for one in each]) for field in fields(TileComparison)
            }

        return TileComparison(**self.embedder.store.arrays(compare_all, self.key, "compared"))
