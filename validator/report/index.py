"""`Results`, indexed by the questions that the report's sections ask of it."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from math import ceil
from typing import TypeVar

import numpy as np

from validator.acceptance.criteria import misses_limit
from validator.acceptance.groups import limits_of
from validator.profile import METRICS, Criterion
from validator.report.plot import UNIT, Axis, scanner_marks
from validator.results import Results
from validator.results.figures import CallTable, CaseRecord, CaseScore, MethodComparison
from validator.results.older.records import model_of
from validator.results.verdict import (
    ALPHA,
    PATIENTS,
    SEVERITY,
    CriterionResult,
    Measurement,
    Outcome,
    PairFacts,
    PairVerdict,
    Precondition,
    TaskFacts,
    TaskRecord,
    rescan_pairs,
)

Item = TypeVar("Item")

_MOST_PLOTTED = 400


@dataclass(frozen=True)
class JudgedPair:
    """One judged pair. `subject` is what its verdict belongs to: the candidate or, with no reference, both."""

    scanners: tuple[str, str]
    subject: tuple[str, ...]
    name: str
    verdict: Outcome
    outlook: PairVerdict  # how many cases would settle it, and which way
    tasks: dict[str, Outcome] = field(default_factory=dict)
    criteria: tuple[CriterionResult, ...] = ()  # with the values that their limits apply to
    preconditions: tuple[Precondition, ...] = ()

    def required(self, outcome: Outcome | None = None) -> list[CriterionResult]:
        return [one for one in self.criteria if one.level == "required" and outcome in (None, one.outcome)]

    @property
    def unmet(self) -> list[Precondition]:
        """An earlier fail comes first, since mending the rest does not lift it."""
        unmet = (one for one in self.preconditions if not one.met)
        return sorted(unmet, key=lambda one: one.name != "no_earlier_fail")

    @property
    def obstacles(self) -> list[Precondition]:
        """The size for rare drops rests on the room within the limits of agreement, so it waits for those."""
        unsettled = any(
            one.metric == "limits_of_agreement" or misses_limit(one) for one in self.required("inconclusive")
        )
        return [one for one in self.unmet if one.name != "rare_drops" or not unsettled]

    def worst_of_each(self, criteria: Iterable[CriterionResult]) -> dict[str, CriterionResult]:
        """By metric. A bias is judged both ways with opposite signs, so the way that the pair is named is preferred."""
        worst: dict[str, CriterionResult] = {}
        for one in sorted(sorted(criteria, key=urgency), key=lambda one: (SEVERITY[one.outcome], self._mirrors(one))):
            worst.setdefault(one.metric, one)
        return {
            metric: worst[metric] for metric in dict.fromkeys(one.metric for one in self.criteria) if metric in worst
        }

    def _mirrors(self, criterion: CriterionResult) -> bool:
        return METRICS[criterion.metric].signed and criterion.scanners == self.scanners[::-1]


class Reading:
    def __init__(self, results: Results) -> None:
        self.results = results
        self.scanners = list(dict.fromkeys([*results.analysed, *results.scanners]))
        self.marks = scanner_marks(self.scanners)
        self._measured = {(one.metric, one.scanners, one.task): one for one in results.measurements}
        self._by_metric: dict[tuple[str, str | None], list[Measurement]] = defaultdict(list)
        for one in results.measurements:
            self._by_metric[one.metric, one.task].append(one)
        self._facts = {one.scanners: one for one in results.pair_facts}
        self.tables = {(frozenset(one.scanners), one.task): one for one in results.figures.call_tables}
        self._axes: dict[str, Axis] = {}
        self._profile = results.judged_profile
        self.plotted = thinned(results.figures.cases, _MOST_PLOTTED)
        self.comparisons = self._comparisons()
        self._verdicts = {frozenset(one.scanners): one.verdict for one in self.comparisons}
        self._in_doubt = {
            (frozenset(part), one.task)
            for one in results.preconditions
            if not one.met
            for part in (one.scanners, one.scanners[1:])
        }

    def measured(self, metric: str, scanners: Iterable[str], task: str | None = None) -> Measurement | None:
        """A pair is found in either order, and the result's `scanners` say which way it was measured."""
        names = tuple(scanners)
        return self._measured.get((metric, names, task)) or self._measured.get((metric, names[::-1], task))

    def all_of(self, metric: str, task: str | None = None) -> list[Measurement]:
        return self._by_metric.get((metric, task), [])

    def tables_of(self, task: str) -> list[CallTable]:
        """Return the counts of calls of each judged pair, the worst verdict first, and then those of the rescans."""
        pairs = [*(one.scanners for one in self.worst_first), *self.rescans]
        tables = [self.tables.get((frozenset(pair), task)) for pair in pairs]
        return [table for table in tables if table and any(map(any, table.counts))]

    def counted(self, case: CaseRecord, table: CallTable) -> list[CaseScore]:
        """Return a case's score on each scanner as the table counts it, which may be by one head; or nothing."""
        scores = [score for name in table.scanners if (score := case.scores.get(table.task, {}).get(name))]
        if len(scores) < 2 or table.head is None:
            return scores if len(scores) == 2 else []
        kind = self.results.tasks[table.task].output
        outputs = [score.by_head[table.head - 1] for score in scores]
        return [CaseScore(probabilities=one, call=kind.classes[int(kind.calls(np.array(one)))]) for one in outputs]

    def key_of(self, table: CallTable) -> str:
        """Return what ties a figure's points to the rows of the same scanners and task."""
        return str(self.results.figures.call_tables.index(table))

    def compared(self, table: CallTable) -> MethodComparison:
        found = self.results.figures.method_comparisons
        return next(one for one in found if (one.scanners, one.task) == (table.scanners, table.task))

    def value_axis(self, task: str) -> Axis:
        """Return the axis that holds every score or reading of a task."""
        record = self.results.tasks[task]
        if task not in self._axes and record.kind == "quantity":
            scores = (own for case in self.results.figures.cases for own in case.scores.get(task, {}).values())
            values = [outputs[0] for own in scores for outputs in own.by_head or [own.probabilities] if outputs]
            self._axes[task] = Axis.covering([*values, *record.cutoffs], steps=5)
        return self._axes.get(task, UNIT)

    def criterion(self, measurement: Measurement) -> Criterion:
        criteria = self._profile.criteria_of(measurement.task)
        for group in self.results.groups:
            if (group.name, group.task) == (measurement.group, measurement.task):
                return limits_of(group, criteria).get(measurement.metric) or criteria[measurement.metric]
        return criteria[measurement.metric]

    def group_title(self, group: str | None) -> str:
        return "patients' results" if group == PATIENTS else (group or "").replace("=", " ", 1)

    @property
    def by_output(self) -> bool:
        """Tell whether page one has a line for each task, which speaks of patients first."""
        tasks = self.results.tasks.values()
        return len({task.kind for task in tasks}) > 1 or any(
            task.per_patient or task.only_if or len(task.classes) == 1 for task in tasks
        )

    def tasks_of_kind(self, kind: str) -> dict[str, TaskRecord]:
        return {name: task for name, task in self.results.tasks.items() if task.kind == kind}

    def unit_of(self, metric: str, task: str | None) -> str:
        """Return the unit of a metric's values and limits in this task, if they have one."""
        in_a_unit = METRICS[metric].shown_as == "unit" and task in self.results.tasks
        return self.results.tasks[str(task)].difference_unit if in_a_unit else ""

    def unit_note(self, task: str) -> str:
        unit = self.results.tasks[task].difference_unit
        return "in % of the first reading" if unit == "%" else f"in {unit}" if unit else ""

    def cutoff_biases(self, table: CallTable) -> list[tuple[float, Measurement]]:
        """Return each cut-off of a quantity, with the bias that is judged there."""
        found = self.measured("cutoff_bias", table.scanners, table.task)
        return list(zip(self.results.tasks[table.task].cutoffs, found.parts if found else (), strict=False))

    def facts_of(self, *pair: str) -> PairFacts | None:
        return self._facts.get((pair[0], pair[-1])) or self._facts.get((pair[-1], pair[0]))

    def task_facts(self, pair: tuple[str, ...], task: str | None) -> TaskFacts | None:
        facts = self.facts_of(*pair)
        return facts.tasks.get(task or "") if facts else None

    def weighted(self, pair: tuple[str, ...], task: str | None) -> bool:
        """Tell whether the pair's shares and mean differences are estimates for routine patients."""
        facts = self.task_facts(pair, task)
        return facts is not None and facts.weighted

    def verdict_of(self, *pair: str) -> Outcome | None:
        return self._verdicts.get(frozenset(pair))

    def outcome_of(self, criterion: CriterionResult) -> str:
        """On too few cases, or on copies, a value can lie within its limit. That must not read as a pass."""
        if not criterion.assessed:
            return "not evaluated"
        in_doubt = any((frozenset(criterion.scanners), task) in self._in_doubt for task in (None, criterion.task))
        return "within limit" if criterion.outcome == "pass" and in_doubt else criterion.outcome

    def subject(self, scanners: tuple[str, ...]) -> tuple[str, ...]:
        """A pair with the reference goes by its candidate's name."""
        return scanners[1:] if len(scanners) == 2 and scanners[0] == self.results.reference else scanners

    def name(self, *scanners: str) -> str:
        """Return what the report calls a scanner, or a pair. Every name that it shows comes from here."""
        return " with ".join(map(self.results.named, scanners))

    def task_title(self, task: str | None) -> str:
        return self.results.tasks[task].title if task in self.results.tasks else task or ""

    def of_task(self, task: str, noun: str) -> str:
        """Return "ER calls" or "ER score", also where the task is itself called "ER score" or just "score"."""
        return f"{re.sub(r'(?i)(^| )(score|call)s?$', '', self.task_title(task))} {noun}".strip()

    @property
    def any_weighted(self) -> bool:
        return any(task.weighted for facts in self.results.pair_facts for task in facts.tasks.values())

    @property
    def confidence(self) -> float:
        """The level of the one-sided bounds that decide a pass."""
        return 1 - ALPHA / self.results.looks

    @property
    def stand_in(self) -> bool:
        return any(head.surrogate for head in self.results.heads)

    @property
    def narrowed(self) -> str:
        """The words that must follow "passes" where a pass says nothing of the laboratory's own calls."""
        if not self.examined_predictions or not self.results.profile.judges_predictions:
            return "with calls not judged"
        return "with a stand-in model" if self.stand_in else ""

    @property
    def worst_first(self) -> list[JudgedPair]:
        return sorted(self.comparisons, key=lambda comparison: SEVERITY[comparison.verdict])

    @property
    def model(self) -> str | None:
        return model_of(self.results).name

    @property
    def rescans(self) -> list[tuple[str, str]]:
        return rescan_pairs(self.results.repeats)

    @property
    def examined_predictions(self) -> bool:
        return any(one.task is not None and one.estimate is not None for one in self.results.measurements)

    def _comparisons(self) -> list[JudgedPair]:
        tasks: dict[frozenset[str], dict[str, Outcome]] = defaultdict(dict)
        criteria: dict[frozenset[str] | None, list[CriterionResult]] = defaultdict(list)
        preconditions: dict[frozenset[str], list[Precondition]] = defaultdict(list)
        for verdict in self.results.verdicts:
            if verdict.task:
                tasks[frozenset(verdict.scanners)][verdict.task] = verdict.verdict
        for one in self.results.criteria:
            criteria[None if METRICS[one.metric].scope == "all" else frozenset(one.scanners)].append(one.as_judged)
        for condition in self.results.preconditions:
            preconditions[frozenset(condition.scanners)].append(condition)

        comparisons = []
        for verdict in self.results.verdicts:
            if verdict.task is None:
                pair = frozenset(verdict.scanners)
                parts = [pair, *(frozenset([name]) for name in verdict.scanners)]
                comparisons.append(
                    JudgedPair(
                        scanners=verdict.scanners,
                        subject=self.subject(verdict.scanners),
                        name=self.name(*self.subject(verdict.scanners)),
                        verdict=verdict.verdict,
                        outlook=verdict,
                        tasks=tasks[pair],
                        criteria=tuple(dict.fromkeys(one for part in [*parts, None] for one in criteria[part])),
                        preconditions=tuple(one for part in parts for one in preconditions[part]),
                    )
                )
        return comparisons


def thinned(items: Sequence[Item], most: int) -> Sequence[Item]:
    """Return at most `most` of the items, evenly spaced."""
    return items[:: max(1, ceil(len(items) / most))]


def shortfall(criterion: CriterionResult) -> float:
    """Return how far the bad-side bound lies outside the limit: negative inside it, and 0 where nothing is known."""
    gaps = []
    if criterion.min is not None and criterion.lower is not None:
        gaps.append(criterion.min - criterion.lower)
    if criterion.max is not None and criterion.upper is not None:
        gaps.append(criterion.upper - criterion.max)
    return max(gaps, default=0)


def urgency(criterion: CriterionResult) -> tuple[int, float]:
    """Order the results of one metric, the worst first."""
    return SEVERITY[criterion.outcome], -shortfall(criterion.as_judged)
