"""The one way from observations to the evidence that is judged, for a run and for a simulated study alike."""

from collections.abc import Collection, Iterator, Sequence

from validator.measurement.estimates import measure
from validator.measurement.facts import pair_facts, task_record
from validator.measurement.observations import Observations, distinct_scanners, pairs_of, scanner_order
from validator.profile import METRICS
from validator.results.verdict import Evidence, Flag, HeadSource, Measurement
from validator.runtime.progress import SILENT, Progress

Subject = tuple[str, tuple[str, ...], str | None]  # a metric, its scanners and its task


def gather_evidence(
    observations: Observations,
    head_source: HeadSource,
    *,
    fail_level: float,
    seed: int = 0,
    metrics: Collection[str] = METRICS,
    tiles: Sequence[Measurement] = (),
    flags: Sequence[Flag] = (),
    numerical_floor: float | None = None,
    progress: Progress = SILENT,
) -> Evidence:
    """Measure those of `metrics` that the observations allow. The registered `tiles` come measured.

    With no reference a pair is judged in both directions, which share the error rate of `fail_level`.
    """
    if observations.reference is None:
        fail_level = 1 - (1 - fail_level) / 2
    subjects = list(_subjects(observations, metrics))
    measurements = []
    with progress.stage("Statistics", len(subjects), "measurements") as advance:
        for subject in subjects:
            measurements.append(measure(observations, *subject, fail_level=fail_level, seed=seed))
            advance(1)
    return Evidence(
        reference=observations.reference,
        repeats=observations.repeats,
        head_source=head_source,
        tasks={name: task_record(task) for name, task in observations.tasks.items()},
        enrolled=len(observations.cases),
        analysed={scanner: int(observations.present[scanner].sum()) for scanner in scanner_order(observations)},
        numerical_floor=numerical_floor,
        measurements=(*filter(None, measurements), *tiles),
        pair_facts=tuple(pair_facts(observations, pair) for pair in pairs_of(observations) + _turned(observations)),
        flags=tuple(flags),
    )


def _turned(observations: Observations) -> list[tuple[str, str]]:
    if observations.reference is not None:
        return []
    return [
        (second, first) for first, second in pairs_of(observations) if not observations.repeats.keys() & {first, second}
    ]


def _subjects(observations: Observations, wanted: Collection[str]) -> Iterator[Subject]:
    everyone, turned = distinct_scanners(observations), _turned(observations)
    groups: list[tuple[str, tuple[str, ...]]] = [("pair", pair) for pair in pairs_of(observations) + turned]
    groups += [("scanner", (name,)) for name in scanner_order(observations)]
    groups += [("all", everyone)] * (len(everyone) > 1)
    for scope, scanners in groups:
        for task in (None, *observations.tasks):
            for name, metric in METRICS.items():
                fits = metric.scope == scope and (metric.family == "prediction") == (task is not None)
                if fits and name in wanted and not (metric.symmetric and scanners in turned):
                    yield name, scanners, task
