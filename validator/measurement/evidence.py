"""Measuring a whole study: every pair, every scanner, and all scanners at once."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations

from threadpoolctl import threadpool_limits

from validator.measurement import geometry, predictions
from validator.measurement.facts import pair_facts, task_record
from validator.measurement.figures import figure_data
from validator.measurement.observations import Observations, distinct_scanners, scanner_order
from validator.measurement.recording import Recorder
from validator.profile import METRICS
from validator.results.figures import Figures
from validator.results.verdict import Evidence, HeadSource, Measurement, PairFacts, TaskRecord
from validator.runtime.progress import SILENT, Progress

_SYMMETRIC = {"agreement"}


@dataclass(frozen=True)
class Measured:
    measurements: tuple[Measurement, ...]
    pair_facts: tuple[PairFacts, ...]
    tasks: dict[str, TaskRecord]
    figures: Figures


def measure(observations: Observations, *, fail_level: float, seed: int, progress: Progress = SILENT) -> Measured:
    """Return every metric that the observations allow, the facts for the preconditions, and the figures but UMAP.

    With no reference a pair is judged in both directions, which share the error rate of `fail_level`.
    """
    steps = _steps(observations, Recorder(fail_level, seed, METRICS))
    measurements: list[Measurement] = []
    # One thread adds in one order, so the last digits do not depend on how many cores the run was given.
    with threadpool_limits(1), progress.stage("Statistics", len(steps) + 1, "steps") as advance:
        for step in steps:
            measurements += step()
            advance(1)
        figures = figure_data(observations, _pairs(observations), seed)
        advance(1)
        return Measured(tuple(measurements), _facts(observations), _records(observations), figures)


def measure_pair(
    observations: Observations,
    pair: tuple[str, str],
    *,
    fail_level: float,
    seed: int,
    metrics: Collection[str] | None = None,
) -> list[Measurement]:
    """Return the measurements of one pair, in that direction: all of them, or the named `metrics`."""
    recorder = Recorder(fail_level, seed, METRICS if metrics is None else metrics)
    return geometry.of_pair(observations, pair, recorder) + _directed(observations, pair, recorder)


def gather_evidence(
    observations: Observations,
    head_source: HeadSource,
    *,
    fail_level: float,
    seed: int = 0,
    metrics: Collection[str] = METRICS,
) -> Evidence:
    """Return what a verdict needs and no figures, for studies that have no slides to flag."""
    steps = _steps(observations, Recorder(fail_level, seed, metrics))
    return Evidence(
        reference=observations.reference,
        repeats=observations.repeats,
        head_source=head_source,
        tasks=_records(observations),
        enrolled=len(observations.cases),
        analysed={scanner: int(observations.present[scanner].sum()) for scanner in scanner_order(observations)},
        measurements=tuple(measurement for step in steps for measurement in step()),
        pair_facts=_facts(observations),
    )


def _pairs(observations: Observations) -> list[tuple[str, str]]:
    return list(combinations(scanner_order(observations), 2))


def _reversed_pairs(observations: Observations) -> list[tuple[str, str]]:
    if observations.reference is not None:
        return []
    return [(second, first) for first, second in combinations(distinct_scanners(observations), 2)]


def _steps(observations: Observations, recorder: Recorder) -> list[Callable[[], list[Measurement]]]:
    if observations.reference is None:
        recorder = replace(recorder, fail_level=1 - (1 - recorder.fail_level) / 2)
    backwards = replace(recorder, metrics=set(recorder.metrics) - _SYMMETRIC)
    steps: list[Callable[[], list[Measurement]]] = []
    for pair in _pairs(observations):
        steps += [partial(part, observations, pair, recorder) for part in (geometry.of_pair, _directed)]
    steps += [partial(_directed, observations, pair, backwards) for pair in _reversed_pairs(observations)]
    for scanner in scanner_order(observations):
        steps.append(partial(geometry.of_scanner, observations, scanner, recorder))
        steps += [partial(predictions.of_scanner, observations, task, scanner, recorder) for task in observations.tasks]
    if len(scanners := distinct_scanners(observations)) > 1:
        steps.append(partial(geometry.of_all, observations, scanners, recorder))
        steps += [partial(predictions.of_all, observations, task, scanners, recorder) for task in observations.tasks]
    return steps


def _directed(observations: Observations, pair: tuple[str, str], recorder: Recorder) -> list[Measurement]:
    measurements = geometry.of_tissue(observations, pair, recorder)
    for task in observations.tasks:
        measurements += predictions.of_pair(observations, task, pair, recorder)
    return measurements


def _facts(observations: Observations) -> tuple[PairFacts, ...]:
    return tuple(pair_facts(observations, pair) for pair in _pairs(observations) + _reversed_pairs(observations))


def _records(observations: Observations) -> dict[str, TaskRecord]:
    return {name: task_record(task) for name, task in observations.tasks.items()}
