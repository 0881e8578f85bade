"""What the report shows of the tissue: distance maps of the worst cases, and the most discordant tiles."""

import numpy as np

from validator import metrics
from validator.diagnosis.cutting import Picture, small_jpeg
from validator.diagnosis.embedding import Embedder
from validator.diagnosis.pairs import TilePairs
from validator.diagnosis.registration import Registered, RegisteredCase
from validator.measurement import Observations
from validator.results.diagnosis import DistanceMap, MapPoint, TilePair

DISCORDANT_TILES = 4
TILE_PX = 192


def discordant_tiles(tiles: TilePairs, names: tuple[str, ...]) -> tuple[TilePair, ...]:
    """Return the worst tile of each of the cases that have the worst tiles."""
    distances = metrics.paired_distances(*tiles.vectors)
    worst: dict[int, int] = {}
    for row in np.argsort(-distances, kind="stable").tolist():
        worst.setdefault(tiles.spots[row].case.index, row)
    return tuple(
        TilePair(
            case=names[case],
            distance=distances[row],
            jpegs=[small_jpeg(next(tiles.pixels(side, [row])), TILE_PX) for side in (0, 1)],
        )
        for case, row in list(worst.items())[:DISCORDANT_TILES]
    )


def distance_maps(tiles: TilePairs, registered: Registered, observations: Observations) -> tuple[DistanceMap, ...]:
    """The worst cases are chosen by their slide embeddings, which rest on every tile, and then sampled densely."""
    indices = [case.index for case in tiles.cases]
    distances = metrics.paired_distances(*(observations.embeddings[scanner][indices] for scanner in tiles.pair))
    worst = [tiles.cases[row] for row in np.argsort(-distances, kind="stable")[: registered.budget.map_cases]]
    scans = {case.index: {scanner: case.scans[scanner] for scanner in tiles.pair} for case in worst}
    return tuple(
        _map(case, case.cut.picture, tiles.embedder, observations.cases[case.index])
        for case in registered.cutter.cut(scans, registered.budget.map_tiles, picture=True)
        if case.cut.picture and case.aligned(tiles.pair)
    )


def _map(case: RegisteredCase, picture: Picture, embedder: Embedder, name: str) -> DistanceMap:
    first, second = case.scans
    tiles = TilePairs([case], (first, second), embedder)
    distances = metrics.paired_distances(*tiles.vectors)
    return DistanceMap(
        case=name,
        jpeg=picture.jpeg,
        width_mm=picture.width_um / 1000,
        tile_width=tiles.tile_um / picture.width_um,
        points=tuple(
            MapPoint(x=x, y=y, distance=round(distance, 5))
            for (x, y), distance in zip(picture.spots, distances.tolist(), strict=True)
        ),
    )
