"""The verdict rules. Signed reports are checked against the version that they name, so a change needs a new one."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations
from typing import Literal

from validator.acceptance import patients, preconditions
from validator.acceptance.criteria import inconclusive, judge_criterion
from validator.acceptance.preconditions import PRECONDITIONS
from validator.errors import InputError
from validator.profile import METRICS, Profile
from validator.results.verdict import (
    CriterionResult,
    Evidence,
    Judgement,
    Measurement,
    Outcome,
    PairFacts,
    PairVerdict,
    Precondition,
    ScannerResult,
)

RULES = 2

Pair = tuple[str, str]
Key = tuple[str, tuple[str, ...], str | None]

_NEEDS = {"geometry": "embeddings", "tiles": "slides that align", "tissue": "slides", "prediction": "predictions"}


def judge(evidence: Evidence, profile: Profile, rules: int = RULES) -> Judgement:
    """Return the verdicts that follow from the evidence under the profile."""
    if not 1 <= rules <= RULES:
        cause = f"Its verdicts follow version {rules} of the rules, which this release does not know."
        raise InputError("results.json", cause, "Use the release that wrote it, or a later one.")
    study = _Study(evidence, profile.as_judged(evidence.stand_in_encoder), rules)
    criteria: dict[Key, CriterionResult] = {}
    conditions: list[Precondition] = []
    verdicts: list[PairVerdict] = []
    for pair in study.pairs:
        rows, checks = study.judged(pair)
        for row in rows:
            criteria.setdefault((row.metric, row.scanners, row.task), row)
        conditions += checks
        verdicts.append(PairVerdict(scanners=pair, verdict=_verdict(rows, checks)))
        for task in filter(None, study.tasks):
            own = _verdict([r for r in rows if r.task in (None, task)], [c for c in checks if c.task in (None, task)])
            verdicts.append(PairVerdict(scanners=pair, task=task, verdict=own))
    return Judgement(
        rules=rules,
        verdict=_worst(verdict.verdict for verdict in verdicts),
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


def _worst(outcomes: Iterable[Outcome]) -> Outcome:
    found = set(outcomes)
    return "fail" if "fail" in found else "pass" if found == {"pass"} else "inconclusive"


def _verdict(rows: Sequence[CriterionResult], checks: Sequence[Precondition]) -> Outcome:
    outcome = _worst(row.outcome for row in rows if row.level == "required")
    return "inconclusive" if outcome == "pass" and not all(check.met for check in checks) else outcome


def _scanner_result(evidence: Evidence, name: str, verdicts: Sequence[PairVerdict]) -> ScannerResult:
    verdict: Outcome | Literal["reference", "repeat"] | None = None
    if name == evidence.reference:
        verdict = "reference"
    elif name in evidence.repeats:
        verdict = "repeat"
    elif evidence.reference is not None:
        verdict = _worst(verdict.verdict for verdict in verdicts if verdict.scanners[1] == name)
    analysed = evidence.analysed[name]
    return ScannerResult(verdict=verdict, analysed=analysed, excluded=evidence.enrolled - analysed)


class _Study:
    def __init__(self, evidence: Evidence, profile: Profile, rules: int) -> None:
        self.evidence, self.profile, self.rules = evidence, profile, rules
        self.measurements, self.with_every_case, self.single_heads = (
            {(found.metric, found.scanners, found.task): found for found in measured}
            for measured in (evidence.measurements, evidence.with_every_case, evidence.single_heads)
        )
        self.facts = {facts.scanners: facts for facts in evidence.pair_facts}
        reference = evidence.reference
        others = sorted(set(evidence.analysed) - set(evidence.repeats) - {reference})
        self.scanners = tuple(others if reference is None else [reference, *others])
        self.pairs = list(combinations(others, 2)) if reference is None else [(reference, name) for name in others]
        names: list[str | None] = [*(profile.tasks | evidence.tasks)]
        self.tasks = (names or [None]) if profile.judges_predictions else []

    def judged(self, pair: Pair) -> tuple[list[CriterionResult], list[Precondition]]:
        """Return the pair's criteria and preconditions. What both directions share is listed once."""
        checks = list(preconditions.of_cohort(self.evidence, self._facts(pair), self.profile.cohort))
        rows: dict[Key, CriterionResult] = {}
        for direction in [pair] if self.evidence.reference is not None else [pair, (pair[1], pair[0])]:
            own = list(self._preconditions(direction))
            checks += filter(self._decides, own)
            results = list(self._criteria(direction, own))
            for row, assessed in results:
                if assessed or (row.metric, row.scanners, row.task) not in rows:
                    rows[row.metric, row.scanners, row.task] = row
            checks += self._challenges(direction, [row for row, _ in results if row.level == "required"])
        return list(rows.values()), checks

    def _decides(self, check: Precondition) -> bool:
        if check.name == "encoder_not_collapsed":
            return not self.evidence.stand_in_encoder
        return self.profile.predictions_decide

    def _facts(self, pair: Pair) -> PairFacts:
        nothing = PairFacts(scanners=pair, enrolled=self.evidence.enrolled, paired=0, patients=0, copied=0)
        return self.facts.get(pair, nothing)

    def _preconditions(self, direction: Pair) -> Iterator[Precondition]:
        if spread := self.measurements.get(("intra_scanner_distance", direction[:1], None)):
            yield preconditions.of_encoder(self.evidence, direction, spread)
        facts = self._facts(direction)
        for task in self.tasks:
            auc = self.measurements.get(("auc", direction[:1], task))
            yield from preconditions.of_task(self.evidence, facts, task, self.profile.cohort, auc, self.rules)
            if self.rules > 1 and task in facts.tasks and task is not None and facts.tasks[task].patients:
                yield from patients.of_task(self.evidence, facts, task, self.profile)

    def _challenges(self, direction: Pair, required: Sequence[CriterionResult]) -> Iterator[Precondition]:
        """A criterion that passed must hold with every case too, and must not fail for a single trained head."""

        def again(measured: dict[Key, Measurement], task: str | None) -> list[CriterionResult]:
            keys = [
                (row.metric, self._scanners(row.metric, direction), task)
                for row in required
                if (row.task, row.outcome) == (task, "pass")
            ]
            return [judge_criterion(measured[key], self.profile.criteria[key[0]]) for key in keys if key in measured]

        for task in dict.fromkeys(row.task for row in required):
            if results := again(self.with_every_case, task):
                yield patients.every_case(self._facts(direction), task, results)
            if results := again(self.single_heads, task):
                yield patients.single_heads(direction, task, results)

    def _criteria(self, direction: Pair, checks: Sequence[Precondition]) -> Iterator[tuple[CriterionResult, bool]]:
        """Yield each criterion's result, and whether it was assessed."""
        for metric, criterion in self.profile.criteria.items():
            family = METRICS[metric].family
            for task in self.tasks if family == "prediction" else [None]:
                measurement = self._measurement(metric, direction, task)
                unmet = [c for c in checks if not c.met and c.task == task and family in PRECONDITIONS[c.name].gates]
                if measurement is None:
                    if criterion.level == "advisory" and family in {"tissue", "tiles"}:
                        continue
                    reason = f"It was not measured: it needs {_NEEDS[family]}."
                    scanners = self._scanners(metric, direction)
                    scanners = tuple(sorted(scanners)) if self.evidence.reference is None else scanners
                    measurement = Measurement(
                        metric=metric, scanners=scanners, task=task, estimate=None, n=0, reason=reason
                    )
                if unmet:
                    yield inconclusive(measurement, criterion, "precondition_unmet", str(unmet[0].reason)), False
                else:
                    yield judge_criterion(measurement, criterion, self._facts(direction).patients), True

    def _scanners(self, metric: str, direction: Pair) -> tuple[str, ...]:
        return {"pair": direction, "scanner": direction[1:], "all": self.scanners}[METRICS[metric].scope]

    def _measurement(self, metric: str, direction: Pair, task: str | None) -> Measurement | None:
        """Find a measurement. With no reference, one that has no direction is stored in one order alone."""
        scanners = self._scanners(metric, direction)
        found = self.measurements.get((metric, scanners, task))
        if found is None and self.evidence.reference is None:
            return self.measurements.get((metric, scanners[::-1], task))
        return found
