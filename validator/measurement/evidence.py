"""The one way from observations to the evidence that is judged, for a run and for a simulated study alike."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace

from validator.measurement.estimates import Meter
from validator.measurement.facts import head_count, pair_facts, task_record
from validator.measurement.groups import groups_of
from validator.measurement.judged import JudgedCases
from validator.measurement.observations import Observations, distinct_scanners, pairs_of, scanner_order, with_set_aside
from validator.profile import METRICS
from validator.results.verdict import Evidence, Flag, HeadSource, Measurement, Pair, PairFacts, judged_pairs
from validator.runtime.progress import SILENT, Progress

Scanners = tuple[str, ...]


def gather_evidence(
    observations: Observations,
    head_source: HeadSource,
    *,
    fail_level: float,
    seed: int = 0,
    metrics: Collection[str] = METRICS,
    tiles: Sequence[Measurement] = (),
    tiles_with_every_case: Sequence[Measurement] = (),
    fitted_patients: Mapping[str, int] | None = None,
    facts_of: Callable[[Observations, tuple[str, str]], PairFacts] = pair_facts,
    flags: Sequence[Flag] = (),
    numerical_floor: float | None = None,
    raw: bool = True,
    progress: Progress = SILENT,
) -> Evidence:
    """Measure those of `metrics` that the observations allow. The registered `tiles` come measured."""
    meter = replace(Meter.of(observations, fail_level, seed), raw=raw)
    groups, turned = _groups(observations), _turned(observations)
    measurements: list[Measurement] = []
    with progress.stage("Statistics", len(groups), "steps") as advance:
        for scope, scanners in groups:
            names = [name for name in _of_scope(metrics, scope) if not (METRICS[name].symmetric and scanners in turned)]
            measurements += _measured(observations, scanners, names, meter)
            advance(1)
    facts = tuple(facts_of(observations, pair) for pair in pairs_of(observations) + turned)
    judged = [one for one in facts if one.scanners in _judged_pairs(observations) + turned]
    judged += [one for one in facts if _holds_a_rescan_to_account(observations, one.scanners)]
    return Evidence(
        reference=observations.reference,
        repeats=observations.repeats,
        head_source=head_source,
        stand_in_encoder=observations.stand_in_encoder,
        tasks={name: task_record(observations, task) for name, task in observations.tasks.items()},
        enrolled=len(observations.cases),
        analysed={scanner: int(observations.present[scanner].sum()) for scanner in scanner_order(observations)},
        numerical_floor=numerical_floor,
        measurements=(*measurements, *tiles),
        pair_facts=facts,
        flags=tuple(flags),
        sampling=observations.sampling,
        looks=observations.looks,
        fitted_patients=dict(fitted_patients or {}),
        with_every_case=(*_with_every_case(observations, facts, metrics, meter), *tiles_with_every_case),
        single_heads=tuple(_single_heads(observations, metrics, meter)),
        groups=tuple(group for one in judged for group in groups_of(observations, one, metrics, meter)),
    )


def _judged_pairs(observations: Observations) -> list[Pair]:
    return judged_pairs(observations.present, observations.reference, observations.repeats)


def _holds_a_rescan_to_account(observations: Observations, pair: Pair) -> bool:
    """Tell whether the pair is a judged one, with a rescan in the place of its candidate."""
    originals = {observations.repeats.get(name, name) for name in pair}
    has_one_rescan = sum(name in observations.repeats for name in pair) == 1
    is_judged = any(originals == set(judged) for judged in _judged_pairs(observations))
    return has_one_rescan and is_judged and observations.reference in (None, *pair)


def _turned(observations: Observations) -> list[Pair]:
    """With no reference, a pair is judged in both directions."""
    if observations.reference is not None:
        return []
    return [(second, first) for first, second in _judged_pairs(observations)]


def _groups(observations: Observations) -> list[tuple[str, Scanners]]:
    """Return what is measured, each with its scope: every pair, every scanner, and all of them at once."""
    return _with_scopes(observations, pairs_of(observations), scanner_order(observations))


def _judged_groups(observations: Observations) -> list[tuple[str, Scanners]]:
    return _with_scopes(observations, _judged_pairs(observations), distinct_scanners(observations))


def _with_scopes(observations: Observations, pairs: list[Pair], scanners: Scanners) -> list[tuple[str, Scanners]]:
    groups: list[tuple[str, Scanners]] = [("pair", pair) for pair in pairs + _turned(observations)]
    groups += [("scanner", (name,)) for name in scanners]
    everyone = distinct_scanners(observations)
    if len(everyone) > 1:
        groups.append(("all", everyone))
    return groups


def _of_scope(wanted: Collection[str], scope: str) -> list[str]:
    return [name for name, metric in METRICS.items() if metric.scope == scope and name in wanted]


def _measured(
    observations: Observations, scanners: Scanners, names: Sequence[str], meter: Meter, *, losses: bool = False
) -> Iterator[Measurement]:
    of_tasks = [name for name in names if METRICS[name].family == "prediction"]
    yield from filter(None, (meter.of_scans(observations, name, scanners) for name in names if name not in of_tasks))
    for task, scores in observations.tasks.items() if of_tasks else ():
        cases = JudgedCases.of(observations, scores, scanners)
        cases = cases.with_losses(observations, scanners) if losses else cases
        yield from (meter.of_task(cases, name, scanners, task) for name in of_tasks if scores.settings.has(name))


def _with_every_case(
    observations: Observations, facts: Sequence[PairFacts], wanted: Collection[str], meter: Meter
) -> Iterator[Measurement]:
    """Measure again with the excluded cases, and then with the lost ones too, which could otherwise offset them."""
    whole, excluded = with_set_aside(observations), any(one.set_aside for one in facts)
    lossy: set[Scanners] = {one.scanners for one in facts if one.lost}
    for scope, scanners in _judged_groups(observations):
        names = _of_scope(wanted, scope)
        if excluded:
            yield from _measured(whole, scanners, names, meter)
        if scope == "pair" and scanners in lossy:
            of_tasks = [name for name in names if METRICS[name].family == "prediction"]
            yield from _measured(whole, scanners, of_tasks, meter, losses=True)


def _single_heads(observations: Observations, wanted: Collection[str], meter: Meter) -> Iterator[Measurement]:
    for scope, scanners in _judged_groups(observations):
        names = [name for name in _of_scope(wanted, scope) if METRICS[name].family == "prediction"]
        for task, scores in observations.tasks.items():
            if scores.surrogate and head_count(scores) > 1:
                cases = JudgedCases.of(observations, scores, scanners, each_head=True)
                yield from (
                    meter.of_task(cases, name, scanners, task)
                    for name in names
                    if scores.settings.has(name) and not METRICS[name].averaged
                )
