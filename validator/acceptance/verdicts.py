"""The verdict rules. A change needs a new version in `rules.py`."""

from collections.abc import Iterator, Sequence
from typing import Literal

from validator.acceptance import conduct, groups, patients, preconditions
from validator.acceptance.criteria import cases_to_settle, inconclusive, judge_criterion
from validator.acceptance.preconditions import PRECONDITIONS
from validator.acceptance.rules import RULES, VERSIONS, Rules
from validator.errors import InputError
from validator.profile import METRICS, Criterion, Profile
from validator.results.verdict import (
    CriterionResult,
    Evidence,
    Judgement,
    Measurement,
    Outcome,
    Pair,
    PairFacts,
    PairVerdict,
    Precondition,
    ScannerResult,
    worst,
)

Key = tuple[str, tuple[str, ...], str | None, str | None]  # a metric, its scanners, its task and its group

_NEEDS = {"geometry": "embeddings", "tiles": "slides that align", "tissue": "slides", "prediction": "predictions"}


def judge(evidence: Evidence, profile: Profile, rules: int = RULES) -> Judgement:
    """Return the verdicts that follow from the evidence under the profile."""
    if rules not in VERSIONS:
        cause = f"Its verdicts follow version {rules} of the rules, which this release does not know."
        raise InputError("results.json", cause, "Use the release that wrote it, or a later one.")
    study = _Study(evidence, profile.as_judged(evidence.stand_in_encoder), VERSIONS[rules])
    criteria: dict[Key, CriterionResult] = {}
    conditions: list[Precondition] = []
    verdicts: list[PairVerdict] = []
    for pair in evidence.judged_pairs:
        rows, checks = study.judged(pair)
        for row in rows:
            criteria.setdefault(_key(row), row)
        conditions += checks
        verdicts.append(_verdict(pair, None, rows, checks))
        for task in filter(None, study.tasks):
            own_rows = [row for row in rows if row.task in (None, task)]
            own_checks = [check for check in checks if check.task in (None, task)]
            verdicts.append(_verdict(pair, task, own_rows, own_checks))
    return Judgement(
        rules=rules,
        verdict=worst(verdict.verdict for verdict in verdicts),
        scanners={name: _scanner_result(evidence, name, verdicts) for name in evidence.analysed},
        verdicts=tuple(verdicts),
        criteria=tuple(criteria.values()),
        preconditions=tuple(conditions),
    )


def deciding_metrics(profile: Profile) -> set[str]:
    """Return all that a verdict can depend on: the required criteria, and what the preconditions look at."""
    return {*profile.required, "auc", "intra_scanner_distance"}


def concerns(scanners: Sequence[str], pair: Sequence[str]) -> bool:
    """Tell whether a criterion or precondition that lists `scanners` bears on the verdict of `pair`."""
    return set(scanners) <= set(pair) or set(pair) <= set(scanners)


def _key(measurement: Measurement) -> Key:
    return measurement.metric, measurement.scanners, measurement.task, measurement.group


def _verdict(
    pair: Pair, task: str | None, rows: Sequence[CriterionResult], checks: Sequence[Precondition]
) -> PairVerdict:
    """The worst required criterion decides. An unmet precondition bars a pass, and never a fail."""
    outcome = worst(row.outcome for row in rows if row.level == "required")
    barred = not all(check.met for check in checks)
    verdict: Outcome = "inconclusive" if outcome == "pass" and barred else outcome
    needed, heading_for = cases_to_settle(rows) if verdict == "inconclusive" else (None, None)
    return PairVerdict(scanners=pair, task=task, verdict=verdict, cases_needed=needed, heading_for=heading_for)


def _scanner_result(evidence: Evidence, name: str, verdicts: Sequence[PairVerdict]) -> ScannerResult:
    verdict: Outcome | Literal["reference", "repeat"] | None = None
    if name == evidence.reference:
        verdict = "reference"
    elif name in evidence.repeats:
        verdict = "repeat"
    elif evidence.reference is not None:
        verdict = worst(verdict.verdict for verdict in verdicts if verdict.scanners[1] == name)
    analysed = evidence.analysed[name]
    return ScannerResult(verdict=verdict, analysed=analysed, excluded=evidence.enrolled - analysed)


class _Study:
    def __init__(self, evidence: Evidence, profile: Profile, rules: Rules) -> None:
        self.evidence, self.profile, self.rules = evidence, profile, rules
        self.measurements = {_key(one): one for one in evidence.measurements}
        self.facts = {facts.scanners: facts for facts in evidence.pair_facts}
        reference = evidence.reference
        others = sorted(set(evidence.analysed) - set(evidence.repeats) - {reference})
        self.scanners = tuple(others if reference is None else [reference, *others])
        # Where no task is known, criteria on predictions are still listed, under None, and cannot be met.
        names: list[str | None] = [*(profile.tasks | evidence.tasks)]
        self.tasks = (names or [None]) if profile.judges_predictions else []

    def judged(self, pair: Pair) -> tuple[list[CriterionResult], list[Precondition]]:
        """Return the pair's criteria and preconditions. What both directions share is listed once."""
        checks = list(preconditions.of_cohort(self.evidence, self._facts(pair), self.profile.cohort))
        rows: dict[Key, CriterionResult] = {}
        directions = [pair] if self.evidence.reference is not None else [pair, (pair[1], pair[0])]
        for direction in directions:
            own_checks = list(self._preconditions(direction))
            own_rows = list(self._criteria(direction, own_checks))
            for row in own_rows:
                gated = row.reason_code == "precondition_unmet"
                if not gated or _key(row) not in rows:
                    rows[_key(row)] = row
            checks += filter(self._decides, own_checks)
            checks += self._challenges(direction, own_rows)
            if self.rules.scale_free:
                checks += self._rescans(direction)
            of_groups, checks_of_groups = self._groups(direction, own_checks)
            rows |= {_key(row): row for row in of_groups}
            checks += checks_of_groups
        if self.evidence.conduct:
            checks += conduct.of_pair(self.evidence.conduct, pair, self.profile.predictions_decide)
        checks += self._with_first_results(pair)
        return list(rows.values()), checks

    def _groups(
        self, direction: Pair, of_slides: Sequence[Precondition]
    ) -> tuple[list[CriterionResult], list[Precondition]]:
        """Where a task's slides mean nothing, neither do its groups."""
        meaningless = {check.task for check in of_slides if not check.met and PRECONDITIONS[check.name].gates}
        rows, checks = [], []
        for group in self.evidence.groups if self.profile.predictions_decide else ():
            if group.scanners == direction and group.task not in meaningless:
                limits, facts = self._limits(group.task), self._facts(direction)
                own_rows, own_checks = groups.judged(group, limits, self.evidence, facts, self.profile.cohort)
                rows += own_rows
                checks += own_checks
        return rows, checks

    def _limits(self, task: str | None) -> dict[str, Criterion]:
        """An output that the product gives as bare calls inherits no limit on scores, if one on calls is required."""
        criteria = self.profile.criteria_of(task)
        if not self.rules.scale_free or task not in self.evidence.on_calls_alone:
            return criteria
        own = self.profile.tasks[task].criteria if task in self.profile.tasks else {}
        kept = {name: one for name, one in criteria.items() if METRICS[name].takes == "calls" or name in own}
        return kept if any(one.level == "required" for one in kept.values()) else criteria

    def _with_first_results(self, pair: Pair) -> Iterator[Precondition]:
        """Each task is judged again, as if no result had been replaced or deleted."""
        evidence = self.evidence
        if not evidence.with_first_results or not evidence.conduct or not self.profile.predictions_decide:
            return
        rows, checks = _Study(evidence.with_first_results, self.profile, self.rules).judged(pair)
        replaced = [one.task for one in evidence.conduct.later_results if one.scanner in pair]
        dependent = [name for name, task in evidence.tasks.items() if task.only_if in replaced]
        for task in dict.fromkeys([*replaced, *dependent]):
            own_rows = [row for row in rows if row.task == task]
            yield conduct.first_results(pair, task, own_rows, [check for check in checks if check.task == task])

    def _decides(self, check: Precondition) -> bool:
        if check.name == "encoder_not_collapsed":
            return not self.evidence.stand_in_encoder
        return self.profile.predictions_decide

    def _facts(self, pair: Pair) -> PairFacts:
        nothing = PairFacts(scanners=pair, enrolled=self.evidence.enrolled, paired=0, patients=0, copied=0)
        return self.facts.get(pair, nothing)

    def _preconditions(self, direction: Pair) -> Iterator[Precondition]:
        first, facts = direction[:1], self._facts(direction)
        spread = self.measurements.get(("intra_scanner_distance", first, None, None))
        if spread:
            yield preconditions.of_encoder(self.evidence, direction, spread)
        scored = {task for task, counts in facts.tasks.items() if counts.patients}
        for task in self.tasks:
            auc = self.measurements.get(("auc", first, task, None))
            yield from preconditions.of_task(self.evidence, facts, task, self.profile.cohort, auc, self.rules)
            if self.rules.speaks_of_patients and task in scored:
                yield from patients.of_task(self.evidence, facts, task, self.profile, self.rules)

    def _criteria(self, direction: Pair, checks: Sequence[Precondition]) -> Iterator[CriterionResult]:
        for metric in dict.fromkeys(name for _, name, _ in self.profile.stated_criteria):
            family = METRICS[metric].family
            for task in self.tasks if family == "prediction" else [None]:
                criterion = self._limits(task).get(metric)
                if criterion is None:
                    continue
                measurement = self._measurement(metric, direction, task)
                optional = criterion.level == "advisory" and family in {"tissue", "tiles"}
                if measurement is None and optional:
                    continue
                measurement = measurement or self._not_measured(metric, direction, task)

                unmet = [check for check in checks if not check.met and check.task == task]
                gates = [check for check in unmet if family in PRECONDITIONS[check.name].gates]
                if gates:
                    yield inconclusive(measurement, criterion, "precondition_unmet", str(gates[0].reason))
                else:
                    yield judge_criterion(measurement, criterion, self._facts(direction).patients)

    def _challenges(self, direction: Pair, rows: Sequence[CriterionResult]) -> Iterator[Precondition]:
        """A required criterion that passed must hold with every case too, and must not fail for one trained head."""
        required = [row for row in rows if row.level == "required"]
        for task in dict.fromkeys(row.task for row in required):
            passed = [row.metric for row in required if row.task == task and row.outcome == "pass"]
            keys = [(metric, self._scanners(metric, direction), task, None) for metric in passed]
            with_every_case = self._judged_again(self.evidence.with_every_case, keys)
            if with_every_case:
                yield patients.every_case(self._facts(direction), task, with_every_case)
            by_single_heads = self._judged_again(self.evidence.single_heads, keys)
            if by_single_heads:
                yield patients.single_heads(direction, task, by_single_heads)

    def _rescans(self, direction: Pair) -> Iterator[Precondition]:
        """A rescan on the candidate is the candidate's work too, so it is held against the first scanner."""
        first, candidate = direction
        for rescan in sorted(name for name, original in self.evidence.repeats.items() if original == candidate):
            rows = [row for row in self._criteria((first, rescan), ()) if row.level == "required"]
            rows += self._groups((first, rescan), ())[0] or self._groups((rescan, first), ())[0]
            facts = self.facts.get((first, rescan)) or self._facts((rescan, first))
            for task in dict.fromkeys(row.task for row in rows):
                own = [row for row in rows if row.task == task and METRICS[row.metric].scope == "pair"]
                yield patients.repeat_agrees(direction, rescan, task, own, facts)

    def _judged_again(self, measured: Sequence[Measurement], keys: Sequence[Key]) -> list[CriterionResult]:
        found = [one for key in keys for one in measured if _key(one) == key]
        return [judge_criterion(one, self.profile.criteria_of(one.task)[one.metric]) for one in found]

    def _not_measured(self, metric: str, direction: Pair, task: str | None) -> Measurement:
        scanners = self._scanners(metric, direction)
        if self.evidence.reference is None:
            scanners = tuple(sorted(scanners))
        reason = f"It was not measured: it needs {_NEEDS[METRICS[metric].family]}."
        return Measurement(metric=metric, scanners=scanners, task=task, estimate=None, n=0, reason=reason)

    def _scanners(self, metric: str, direction: Pair) -> tuple[str, ...]:
        return {"pair": direction, "scanner": direction[1:], "all": self.scanners}[METRICS[metric].scope]

    def _measurement(self, metric: str, direction: Pair, task: str | None) -> Measurement | None:
        """Find a measurement. With no reference, one that has no direction is stored in one order alone."""
        scanners = self._scanners(metric, direction)
        found = self.measurements.get((metric, scanners, task, None))
        if found is None and self.evidence.reference is None:
            return self.measurements.get((metric, scanners[::-1], task, None))
        return found
