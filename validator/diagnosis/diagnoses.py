"""From registered tiles and an encoder to the tile measurements and a diagnosis of each scanner."""

import errno
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import combinations
from math import isfinite

import numpy as np

from validator import metrics
from validator.diagnosis.embed import Embedder
from validator.diagnosis.experiments import Experiments, Outcome
from validator.diagnosis.findings import REMEDIES, describe_alignment, describe_appearance, describe_causes, summary
from validator.diagnosis.pairs import TilePairs
from validator.diagnosis.tile_metrics import TileSample
from validator.encoders import EncoderChoice
from validator.measurement import Meter, Observations
from validator.measurement.observations import Mask, distinct_scanners
from validator.registration.register import Pair, Registered, RegisteredCase
from validator.registration.tiles import Picture, small_jpeg
from validator.registration.transform import Floats
from validator.results.diagnosis import Cause, CauseName, Diagnosis, DistanceMap, MapPoint, TilePair
from validator.results.verdict import Measurement
from validator.runtime.progress import SILENT, Progress
from validator.runtime.watch import LostInputError

DISCORDANT_TILES = 4
TILE_PX = 192


@dataclass(frozen=True)
class Diagnosed:
    measurements: tuple[Measurement, ...]
    diagnoses: tuple[Diagnosis, ...]
    warnings: tuple[str, ...]
    tiles: TileSample | None
    with_every_case: tuple[Measurement, ...] = ()


def diagnose(
    registered: Registered,
    observations: Observations,
    encoder: EncoderChoice,
    *,
    fail_level: float,
    feature_maps: Mapping[str, Callable[[Floats], Floats]] | None = None,
    set_aside: Mapping[str, Mask] | None = None,
    progress: Progress = SILENT,
) -> Diagnosed:
    """Measure every pair of scanners, and explain each scanner against the first, or a rescan against its original.

    A fault here becomes a warning and never ends a run. A required tile criterion is then inconclusive.
    A scanner's tiles are measured through its entry in `feature_maps`, and explained without it.
    """
    cutter = registered.cutter
    embedder = Embedder(encoder, cutter.tiling, cutter.machine.own_device, cutter.store, cutter.workers)
    sample = TileSample(registered, embedder, observations.patients, Meter.of(observations, fail_level))
    every = list(combinations(registered.scanners, 2))
    first = distinct_scanners(observations)[0]
    wanted = [{observations.repeats.get(scanner, first), scanner} for scanner in registered.scanners]
    explained = [pair for pair in every if set(pair) in wanted]
    measured: dict[Pair, tuple[Measurement, ...]] = {}
    again: list[Measurement] = []
    diagnoses: list[Diagnosis] = []
    warnings: list[str] = []
    with progress.stage("Registered tiles", len(every) + len(explained), "steps") as advance:
        for pair in every:
            with _survived("The tile measurements", pair, warnings, progress):
                maps = [(feature_maps or {}).get(scanner, np.asarray) for scanner in pair]
                scanned = sample.as_scanned(pair)
                vectors = maps[0](scanned[0]), maps[1](scanned[1])
                if set_aside and (both := np.flatnonzero(set_aside[pair[0]] & set_aside[pair[1]]).tolist()):
                    again += sample.measure(pair, vectors, both)
                measured[pair] = sample.measure(pair, vectors)
            advance(1)
        for pair in explained:
            with _survived("The diagnosis", pair, warnings, progress):
                diagnoses.append(_explain(sample, pair, registered, observations))
            advance(1)
    warnings += [_unaligned(diagnosis) for diagnosis in diagnoses if diagnosis.alignment.unaligned]
    measurements = tuple(measurement for found in measured.values() for measurement in found)
    whole = sample if len(measured) == len(every) else None
    return Diagnosed(measurements, tuple(diagnoses), tuple(warnings), whole, tuple(again))


@contextmanager
def _survived(what: str, pair: Pair, warnings: list[str], progress: Progress) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # hours of extraction must still give their verdict
        if isinstance(error, LostInputError) or getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT):
            raise  # the same command will do better
        # The error's own text may name a file, so only the operator sees it.
        warnings.append(f"{what} of {pair[1]} against {pair[0]} could not be completed ({type(error).__name__}).")
        progress.note(f"{warnings[-1]} {error}")


def _explain(sample: TileSample, pair: Pair, registered: Registered, observations: Observations) -> Diagnosis:
    tiles = sample.of(pair)
    alignment = describe_alignment(tiles, observations.cases)
    if not tiles.cases:
        text = "No pair of scans could be aligned, so there is no diagnosis."
        return Diagnosis(scanners=pair, summary=text, alignment=alignment)
    experiments = Experiments(tiles, sample.patients(pair), registered.budget.experiment_tiles)
    alignment = alignment.model_copy(
        update={
            "residual_distance": experiments.residual_distance(),
            "orientation_distance": experiments.orientation_distance(),
        }
    )
    appearance = describe_appearance(tiles)
    findings = describe_causes(appearance, tiles)
    causes = [_cause(name, outcome, findings[name]) for name, outcome in experiments.causes().items()]
    causes.sort(key=lambda cause: -cause.share)
    distance = sample.measure(pair, tiles.vectors)[0].estimate or 0.0
    return Diagnosis(
        scanners=pair,
        summary=summary(causes, alignment, distance),
        alignment=alignment,
        tile_distance=distance,
        appearance=appearance,
        causes=tuple(causes),
        maps=_distance_maps(tiles, registered, observations),
        discordant_tiles=_discordant_tiles(tiles, observations.cases),
    )


def _cause(name: CauseName, outcome: Outcome, finding: str) -> Cause:
    bounds = outcome.share.bounds() if outcome.share else (0.0, 0.0)
    lower, upper = (min(bound, 1) if outcome.share and isfinite(bound) else None for bound in bounds)
    return Cause(
        cause=name,
        share=outcome.share.value if outcome.share else 0,
        lower=lower,
        upper=upper,
        tiles=outcome.tiles,
        finding=finding,
        remedy=REMEDIES[name],
    )


def _unaligned(diagnosis: Diagnosis) -> str:
    alignment, (first, second) = diagnosis.alignment, diagnosis.scanners
    return (
        f"{len(alignment.unaligned)} of {alignment.cases} scans on {second} could not be aligned with {first}. "
        "They are named in the diagnosis: check that each pair shows the same slide."
    )


def _discordant_tiles(tiles: TilePairs, names: tuple[str, ...]) -> tuple[TilePair, ...]:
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


def _distance_maps(tiles: TilePairs, registered: Registered, observations: Observations) -> tuple[DistanceMap, ...]:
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
