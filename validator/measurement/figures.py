"""The numbers behind the report's figures and case tables."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np
from numpy.typing import ArrayLike

from validator import metrics
from validator.measurement.judged import JudgedCases, judged_scores
from validator.measurement.method_comparison import method_comparisons
from validator.measurement.observations import (
    Observations,
    TaskScores,
    distinct_scanners,
    embedded,
    has_score,
    pairs_of,
    scanner_order,
    scored,
    scores_of,
)
from validator.metrics.patients import Patients
from validator.results.figures import CallTable, CaseRecord, CaseScore, Curve, Figures, IokCurve, Reliability

_IOK_POINTS = 400


def figure_data(observations: Observations, seed: int) -> Figures:
    pairs = pairs_of(observations)
    tasks = [
        name for name, task in observations.tasks.items() if any(has_score(task, s).any() for s in task.probabilities)
    ]
    tables = tuple(_call_table(observations, name, pair) for name in tasks for pair in pairs)
    return Figures(
        cases=_case_records(observations),
        call_tables=tables,
        method_comparisons=method_comparisons(observations, tables),
        curves=tuple(curve for name in tasks for pair in pairs for curve in _curves(observations, name, pair, seed)),
        reliability=tuple(bins for name in tasks for bins in _reliability(observations, name)),
        iok=_iok_curve(observations),
    )


def _plotted(values: ArrayLike) -> tuple[float, ...]:
    return tuple(np.round(np.asarray(values), 6).tolist())


def _case_records(observations: Observations) -> tuple[CaseRecord, ...]:
    rows: list[dict] = [{"labels": {}, "scores": {}, "distance": {}, "intra_distance": {}} for _ in observations.cases]
    for name, task in observations.tasks.items():
        for case in np.flatnonzero(task.labels >= 0):
            rows[case]["labels"][name] = task.classes[task.labels[case]]
        first, *others = scanners = scanner_order(observations)
        shown = int(sum((_changed(observations, task, (first, other)) for other in others), np.zeros(1)).argmax())
        for scanner in scanners:
            cases = scored(observations, task, (scanner,))
            heads = judged_scores(task, scanner, cases)
            calls = task.output.calls(heads[shown]) if cases.any() else ()
            for case, own, call in zip(np.flatnonzero(cases), heads.swapaxes(0, 1).tolist(), calls, strict=True):
                rows[case]["scores"].setdefault(name, {})[scanner] = CaseScore(
                    probabilities=None if task.calls_only else own[shown],
                    call=task.classes[call],
                    by_head=own if len(own) > 1 else (),
                )
    for field, scanner, cases, distances in _case_distances(observations):
        for case, distance in zip(np.flatnonzero(cases), distances.tolist(), strict=True):
            rows[case][field][scanner] = distance
    return tuple(CaseRecord(case=case, **row) for case, row in zip(observations.cases, rows, strict=True))


def _case_distances(observations: Observations) -> Iterator[tuple[str, str, np.ndarray, np.ndarray]]:
    vectors = observations.embeddings
    scanners = [scanner for scanner in scanner_order(observations) if scanner in vectors]
    for scanner in scanners:
        cases = embedded(observations, (scanner,)) & vectors[scanner].any(axis=1)
        with suppress(metrics.UndefinedError):
            distances = metrics.distances_to_others(vectors[scanner][cases], observations.patients[cases])
            yield "intra_distance", scanner, cases, distances
        if scanner != scanners[0]:
            cases = cases & embedded(observations, (scanners[0],)) & vectors[scanners[0]].any(axis=1)
            yield (
                "distance",
                scanner,
                cases,
                metrics.paired_distances(vectors[scanners[0]][cases], vectors[scanner][cases]),
            )


def _changed(observations: Observations, task: TaskScores, pair: tuple[str, str]) -> np.ndarray:
    """Return each judged head's share of changed calls."""
    cases = JudgedCases.of(observations, task, pair)
    if not len(cases.patients):
        return np.zeros(1)
    first, second = map(task.output.calls, cases.outputs)
    return Patients(cases.patients, len(cases.patients)).mean(first != second).mean(axis=1)


def _call_table(observations: Observations, name: str, pair: tuple[str, str]) -> CallTable:
    task = observations.tasks[name]
    changed = _changed(observations, task, pair)
    head, counts = int(changed.argmax()), np.zeros((len(task.classes),) * 2, dtype=int)
    np.add.at(
        counts, tuple(task.output.calls(own[head]) for own in JudgedCases.of(observations, task, pair).outputs), 1
    )
    return CallTable(scanners=pair, task=name, counts=counts.tolist(), head=head + 1 if len(changed) > 1 else None)


def _curves(observations: Observations, name: str, pair: tuple[str, str], seed: int) -> Iterator[Curve]:
    task = observations.tasks[name]
    if task.calls_only or not task.output.probabilities:
        return
    cases = scored(observations, task, pair)
    first, second = (scores_of(task, scanner, cases) for scanner in pair)
    for class_name, index in task.output.measured.items():
        with suppress(metrics.UndefinedError):
            band = metrics.lowess_band(first[..., index], second[..., index], observations.patients[cases], seed=seed)
            x, y, lower, upper = map(_plotted, (band.x, band.y, band.lower, band.upper))
            yield Curve(scanners=pair, task=name, class_name=class_name, x=x, y=y, lower=lower, upper=upper)


def _reliability(observations: Observations, name: str) -> Iterator[Reliability]:
    task = observations.tasks[name]
    for scanner in () if task.calls_only else scanner_order(observations):
        cases = scored(observations, task, (scanner,)) & (task.labels >= 0)
        for class_name, index in task.output.measured.items() if cases.any() else ():
            bins = metrics.reliability(scores_of(task, scanner, cases)[..., index], task.labels[cases] == index)
            yield Reliability(
                scanner=scanner,
                task=name,
                class_name=class_name,
                predicted=_plotted(bins.predicted),
                observed=_plotted(bins.observed),
                counts=bins.counts.tolist(),
            )


def _iok_curve(observations: Observations) -> IokCurve | None:
    scanners = distinct_scanners(observations)
    if len(scanners) < 2 or not observations.embeddings.keys() >= set(scanners):
        return None
    cases = embedded(observations, scanners)
    patients = observations.patients[cases]
    _, patient, sizes = np.unique(patients, return_inverse=True, return_counts=True)
    if len(sizes) < 2:
        return None
    others = len(patients) - sizes[patient]
    most = int(others.min())
    ks = (
        np.arange(1, most + 1)
        if most <= _IOK_POINTS
        else np.unique(np.geomspace(1, most, _IOK_POINTS).round().astype(int))
    )
    try:
        values = metrics.iok_curve([observations.embeddings[scanner][cases] for scanner in scanners], ks, patients)
    except metrics.UndefinedError:
        return None
    chance = np.average((ks[:, None] / others) ** (len(scanners) - 1), axis=1, weights=1 / sizes[patient])
    return IokCurve(k=ks.tolist(), iok=_plotted(values), chance=_plotted(chance))
