"""Each task measured again in groups: on the patients' combined results, and on the slides of each subgroup."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from functools import cached_property, partial
from typing import Literal

import numpy as np

from validator.measurement.estimates import Meter
from validator.measurement.facts import task_facts, task_record
from validator.measurement.judged import JudgedCases
from validator.measurement.observations import Mask, Observations, expected, scored, with_set_aside
from validator.measurement.per_patient import by_patient, has_several_slides, slides_left_behind
from validator.metrics.subgroups import FEWEST, at_zero, changed_calls_p, rank_sum_p
from validator.profile import METRICS
from validator.results.verdict import PATIENTS, Group, Measurement, Pair, PairFacts

SCREENING_ALPHA = 0.025  # for all of a pair's tests together
FEWEST_NAMED = 5  # patients, below which an undeclared value could tell who they are
_BLANK = "not stated"


def groups_of(observations: Observations, facts: PairFacts, wanted: Collection[str], meter: Meter) -> Iterator[Group]:
    """A rescan is too small for subgroups, and has only its patients' results."""
    tasks = [_Task(observations, name, facts, meter) for name, counts in facts.tasks.items() if counts.patients]
    for task in tasks:
        if task.scores.settings.combines_slides and has_several_slides(observations, task.scores):
            yield task.of_patients(wanted)
    if not observations.repeats.keys().isdisjoint(facts.scanners):
        return

    declared = list(_declared(observations))
    subgroups: list[tuple[_Task, Literal["declared", "screened"], str, Mask]] = []
    subgroups += [(task, "declared", name, members) for task in tasks for name, members in declared]
    subgroups += [(task, "screened", name, members) for task, name, members in _with_an_effect(observations, tasks)]
    for task, kind, name, members in subgroups:
        yield task.of_subgroup(kind, name, members, len(subgroups))


def _declared(observations: Observations) -> Iterator[tuple[str, Mask]]:
    for column, values in observations.subgroups.items():
        yield from ((f"{column}={value}", observations.columns[column] == value) for value in values)


def _undeclared(observations: Observations) -> Iterator[tuple[str, Mask, float]]:
    """Yield each value's name, its cases, and the share of a test that it takes. A declared column's blanks are one."""
    for column, cells in observations.columns.items():
        values = [""] if column in observations.subgroups else np.unique(cells).tolist()
        for number, value in enumerate(values, 1):
            patients = len(np.unique(observations.patients[cells == value]))
            shown = (value or _BLANK) if patients >= FEWEST_NAMED else f"rare value {number}"
            if patients >= FEWEST:
                yield f"{column}={shown}", cells == value, 0.5 if len(values) == 2 else 1


def _with_an_effect(observations: Observations, tasks: list["_Task"]) -> Iterator[tuple["_Task", str, Mask]]:
    values = list(_undeclared(observations))
    tests = max(len(tasks) * sum(share for _, _, share in values), 1)
    for task in tasks:
        yield from ((task, name, own) for name, own, _ in values if task.p_value(own) < SCREENING_ALPHA / tests)


class _Task:
    """One task on one pair."""

    def __init__(self, observations: Observations, name: str, facts: PairFacts, meter: Meter) -> None:
        self.observations, self.name, self.meter = observations, name, meter
        self.scores, self.facts, self.pair = observations.tasks[name], facts, facts.scanners
        self.is_whole = not facts.set_aside and not facts.lost

    @cached_property
    def _whole(self) -> Observations:
        return with_set_aside(self.observations)

    @cached_property
    def _slides(self) -> JudgedCases:
        return _cases(self.observations, self.name, self.pair)

    @cached_property
    def _every_slide(self) -> JudgedCases:
        return self._slides if self.is_whole else _cases(self._whole, self.name, self.pair)

    @cached_property
    def _every_call(self) -> JudgedCases:
        return self._every_slide.with_losses(replace(self._whole, gone=0), self.pair)

    def of_patients(self, wanted: Collection[str]) -> Group:
        name, pair = self.name, self.pair
        view, whole = by_patient(self.observations, name, pair), by_patient(self._whole, name, pair)
        cases, facts = _cases(view, name, pair), task_facts(view, whole, name, pair, view.present[pair[0]])
        if facts.spectrum:
            missing = facts.spectrum.missing | slides_left_behind(self.scores)
            facts = facts.model_copy(update={"spectrum": facts.spectrum.model_copy(update={"missing": missing})})

        of_pairs = [one for one, metric in METRICS.items() if metric.scope == "pair" and not metric.labels]
        metrics = [one for one in of_pairs if one in wanted and self.scores.settings.has(one)]
        wider = [_cases(whole, name, pair)] if self.facts.set_aside else []
        if self.facts.lost:
            lossy = by_patient(self._whole, name, pair, losses=True)
            wider.append(_cases(lossy, name, pair).with_losses(lossy, pair))
        again = [self.meter.of_task(every, metric, pair, name) for every in wider for metric in metrics]
        measured = [self.meter.of_task(cases, metric, pair, name) for metric in metrics]
        group = self._group("patients", PATIENTS, cases, measured, again)
        return group.model_copy(update={"record": task_record(view, view.tasks[name]), "facts": facts})

    def of_subgroup(self, kind: Literal["declared", "screened"], name: str, members: Mask, among: int) -> Group:
        """One subgroup is enough to fail, so all `among` them share the error rate of one criterion's fail."""
        meter = replace(self.meter, fail_level=1 - (1 - self.meter.fail_level) / among)
        measure = partial(meter.of_subgroup, members=members, pair=self.pair, task=self.name)
        metrics = {}
        if not self.scores.calls_only:
            metrics["threshold_bias" if self.scores.output.probabilities else "mean_difference"] = self._every_slide
        if self.scores.output.probabilities:
            metrics["agreement"] = self._every_call
        measured = [measure(self._slides, name=metric) for metric in metrics]
        again = [] if self.is_whole else [measure(every, name=metric) for metric, every in metrics.items()]
        own = self._slides.among(np.flatnonzero(members[self._slides.places]))
        lost = members & expected(self._whole, self.scores, self.pair) & ~scored(self._whole, self.scores, self.pair)
        return self._group(kind, name, own, measured, again).model_copy(update={"lost": int(lost.sum())})

    def p_value(self, members: Mask) -> float:
        """Test with the excluded and lost cases, so that taking some away hides no effect."""
        tests = self._tests
        cases = self._every_call if self.scores.calls_only else self._every_slide
        return len(tests) * min(test(cases.patients, members[cases.places]) for test in tests)

    @cached_property
    def _tests(self) -> list[Callable[[np.ndarray, Mask], float]]:
        if self.scores.calls_only:
            return [partial(changed_calls_p, self._every_call.changed)]
        return [partial(rank_sum_p, at_zero(*values)) for values in self._every_slide.columns.values()]

    def _group(
        self,
        kind: Literal["patients", "declared", "screened"],
        name: str,
        cases: JudgedCases,
        measured: list[Measurement],
        again: list[Measurement],
    ) -> Group:
        first, second = map(cases.kind.calls, cases.outputs)
        head, counts = (first != second).sum(axis=1).argmax(), np.zeros((len(cases.kind.classes),) * 2, dtype=int)
        np.add.at(counts, (first[head], second[head]), 1)
        return Group(
            name=name,
            kind=kind,
            scanners=self.pair,
            task=self.name,
            patients=len(np.unique(cases.patients)),
            counts=counts.tolist(),
            measurements=tuple(one.model_copy(update={"group": name}) for one in measured),
            with_every_case=tuple(one.model_copy(update={"group": name}) for one in again),
        )


def _cases(observations: Observations, name: str, pair: Pair) -> JudgedCases:
    return JudgedCases.of(observations, observations.tasks[name], pair)
