"""From registered tiles and an encoder to the tile measurements and a diagnosis of each scanner."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import combinations
from math import isfinite

from validator.diagnosis import wording
from validator.diagnosis.appearance import describe_alignment, describe_appearance
from validator.diagnosis.embedding import Embedder
from validator.diagnosis.experiments import Experiments, Outcome
from validator.diagnosis.pictures import discordant_tiles, distance_maps
from validator.diagnosis.registration import Pair, Registered
from validator.diagnosis.sample import TileSample
from validator.encoders import EncoderChoice
from validator.measurement import Observations
from validator.measurement.cases import distinct_scanners
from validator.progress import SILENT, Progress
from validator.results.diagnosis import Cause, CauseName, Diagnosis
from validator.results.verdict import Measurement


@dataclass(frozen=True)
class Diagnosed:
    measurements: tuple[Measurement, ...]
    diagnoses: tuple[Diagnosis, ...]
    warnings: tuple[str, ...]
    tiles: TileSample | None


def diagnose(
    registered: Registered,
    observations: Observations,
    encoder: EncoderChoice,
    *,
    fail_level: float,
    device: str = "auto",
    progress: Progress = SILENT,
) -> Diagnosed:
    """Measure every pair of scanners, and explain each scanner against the first, or a rescan against its original.

    A fault here becomes a warning and never ends a run. A required tile criterion is then inconclusive.
    """
    cutter = registered.cutter
    embedder = Embedder(encoder, cutter.tiling, device, cutter.store, cutter.workers)
    sample = TileSample(registered, embedder, observations.patients, fail_level)
    every = list(combinations(registered.scanners, 2))
    first = distinct_scanners(observations)[0]
    wanted = [{observations.repeats.get(scanner, first), scanner} for scanner in registered.scanners]
    explained = [pair for pair in every if set(pair) in wanted]
    measured: dict[Pair, tuple[Measurement, ...]] = {}
    diagnoses: list[Diagnosis] = []
    warnings: list[str] = []
    with progress.stage("Registered tiles", len(every) + len(explained), "steps") as advance:
        for pair in every:
            with _survived("The tile measurements", pair, warnings, progress):
                measured[pair] = sample.measure(pair, sample.as_scanned(pair))
            advance(1)
        for pair in explained:
            with _survived("The diagnosis", pair, warnings, progress):
                diagnoses.append(_explain(sample, pair, registered, observations))
            advance(1)
    warnings += [_unaligned(diagnosis) for diagnosis in diagnoses if diagnosis.alignment.unaligned]
    measurements = tuple(measurement for found in measured.values() for measurement in found)
    return Diagnosed(measurements, tuple(diagnoses), tuple(warnings), sample if len(measured) == len(every) else None)


@contextmanager
def _survived(what: str, pair: Pair, warnings: list[str], progress: Progress) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # noqa: BLE001 - hours of extraction must still give their verdict
        # The error's own text may name a file, so only the operator sees it.
        warnings.append(f"{what} of {pair[1]} against {pair[0]} could not be completed ({type(error).__name__}).")
        progress.note(f"{warnings[-1]} {error}")


def _explain(sample: TileSample, pair: Pair, registered: Registered, observations: Observations) -> Diagnosis:
    tiles = sample.of(pair)
    alignment = describe_alignment(tiles, observations.cases)
    if not tiles.cases:
        summary = "No pair of scans could be aligned, so there is no diagnosis."
        return Diagnosis(scanners=pair, summary=summary, alignment=alignment)
    experiments = Experiments(tiles, sample.patients(pair), registered.budget.experiment_tiles)
    alignment = alignment.model_copy(
        update={
            "residual_distance": experiments.residual_distance(),
            "orientation_distance": experiments.orientation_distance(),
        }
    )
    appearance = describe_appearance(tiles)
    findings = wording.findings(appearance, tiles)
    causes = [_cause(name, outcome, findings[name]) for name, outcome in experiments.causes().items()]
    causes.sort(key=lambda cause: -cause.share)
    distance = sample.measure(pair, tiles.vectors)[0].estimate or 0.0
    return Diagnosis(
        scanners=pair,
        summary=wording.summary(causes, alignment, distance),
        alignment=alignment,
        tile_distance=distance,
        appearance=appearance,
        causes=tuple(causes),
        maps=distance_maps(tiles, registered, observations),
        discordant_tiles=discordant_tiles(tiles, observations.cases),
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
        remedy=wording.REMEDIES[name],
    )


def _unaligned(diagnosis: Diagnosis) -> str:
    alignment, (first, second) = diagnosis.alignment, diagnosis.scanners
    return (
        f"{len(alignment.unaligned)} of {alignment.cases} scans on {second} could not be aligned with {first}. "
        "They are named in the diagnosis: check that each pair shows the same slide."
    )
