"""A study's registered tiles under one encoder: their measurements, as scanned or with other colours.

A scan that could not be aligned may be the worst of all, so it never helps a pass: its tiles count as misses, and in
the distance's upper bound as unrelated tissue. It never helps a fail either: the other bounds take it as perfect.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from validator import metrics
from validator.diagnosis.embed import Embedder
from validator.diagnosis.experiments import fit_colours
from validator.diagnosis.pairs import TilePairs
from validator.measurement import Meter, record
from validator.metrics import Estimate, UndefinedError
from validator.metrics.distances import ROUNDING, row_blocks, unit_rows
from validator.registration.register import Pair, Registered
from validator.registration.transform import Floats, Image
from validator.results.verdict import Measurement
from validator.slides.colour_table import ColourTable

Numbers = NDArray[np.int64]
Paired = tuple[Floats, Floats]


def measure_tiles(
    pair: tuple[str, str], vectors: tuple[Floats, Floats], patients: Numbers, lost: Numbers, meter: Meter
) -> tuple[Measurement, ...]:
    """`patients` has an entry for each tile pair, and `lost` one for each that an unaligned case would have given."""
    return tuple(
        record(name, pair, partial(compute, *vectors, patients, lost), level=meter.level, fail_level=meter.fail_level)
        for name, compute in (("tile_cosine_distance", tile_cosine_distance), ("tile_match_rate", tile_match_rate))
    )


def tile_cosine_distance(first: Floats, second: Floats, patients: Numbers, lost: Numbers) -> Estimate:
    _need_tiles(first, 1)
    distances = metrics.paired_distances(first, second)
    measured = metrics.mean_of(distances, patients)
    if not len(lost):
        return measured
    one, other = unit_rows(first, second)
    unrelated = max(1 - one.mean(axis=0) @ other.mean(axis=0), distances.max())
    best, worst = (metrics.mean_of(*_with(distances, patients, lost, value)) for value in (0, unrelated))
    return _enclosing(measured, (best, worst), "the upper bound takes unaligned cases as unrelated tissue")


def tile_match_rate(first: Floats, second: Floats, patients: Numbers, lost: Numbers) -> Estimate:
    """The share of tiles whose nearest among all sampled tiles of the other scanner is itself. A tie is a miss."""
    _need_tiles(first, 2)
    one, other = unit_rows(first, second)
    own = np.einsum("ij,ij->i", one, other) - ROUNDING
    as_near = np.zeros((2, len(one)))
    for rows in row_blocks(len(one)):
        similarity = one[rows] @ other.T
        as_near[0, rows] = np.sum(similarity >= own[rows, None], axis=1)
        as_near[1] += np.sum(similarity >= own, axis=0)
    hits = np.mean(as_near == 1, axis=0)
    worst, best = (metrics.share_of(*_with(hits, patients, lost, value)) for value in (0, 1))
    note = "; unaligned cases count as misses" if len(lost) else ""
    return _enclosing(worst, (best,), f"among {len(one)} tiles{note}")


def _need_tiles(vectors: Floats, least: int) -> None:
    if len(vectors) < least:
        raise UndefinedError("Too few pairs of scans could be aligned.")


def _with(values: Floats, patients: Numbers, lost: Numbers, value: float) -> tuple[Floats, Numbers]:
    return np.concatenate([values, np.full(len(lost), value)]), np.concatenate([patients, lost])


def _enclosing(estimate: Estimate, others: tuple[Estimate, ...], detail: str) -> Estimate:
    def interval(level: float) -> tuple[float, float]:
        lowers, uppers = zip(*(each.bounds(level) for each in (estimate, *others)), strict=True)
        return min(lowers), max(uppers)

    return replace(estimate, interval=interval, detail=detail)


class TileSample:
    def __init__(self, registered: Registered, embedder: Embedder, patients: NDArray[np.int64], meter: Meter) -> None:
        self._registered, self._embedder, self._patients, self._meter = registered, embedder, patients, meter

    def of(self, pair: Pair) -> TilePairs:
        return TilePairs(self._registered.cases, pair, self._embedder)

    def cases(self, pair: Pair) -> NDArray[np.int64]:
        return self.of(pair).case_indices

    def patients(self, pair: Pair) -> NDArray[np.int64]:
        """Return the patient of each tile pair."""
        return self._patients[self.cases(pair)]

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

    def colour_table(self, pair: Pair) -> ColourTable:
        """Return the transform of the second scanner's colours that is fitted on every tile."""
        tiles = self.of(pair)
        return ColourTable.of(fit_colours(tiles, np.ones(len(tiles.spots), np.bool_)).unrounded)

    def measure(self, pair: Pair, vectors: Paired, set_aside: Sequence[int] = ()) -> tuple[Measurement, ...]:
        """Cases that were set aside are not registered, so they count as unaligned."""
        per_case = self._registered.budget.tiles_per_case
        unaligned = [case.index for case in self.of(pair).unaligned for _ in range(case.cut.tiles or per_case)]
        lost = np.array(unaligned + [*set_aside] * per_case, int)
        return measure_tiles(pair, vectors, self.patients(pair), self._patients[lost], self._meter)
