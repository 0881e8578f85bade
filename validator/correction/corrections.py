"""Trying every correction that a study allows, on every scanner but the reference, and judging each as a run would."""

import json
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from threadpoolctl import threadpool_limits

from validator.acceptance import concerns, deciding_metrics, judge
from validator.correction.files import Fit, file_bytes, file_name
from validator.correction.fits import fit_linear_map, fit_mean_shift
from validator.correction.gain import FOLDS, MIN_SPREAD
from validator.correction.trials import NotTried, Pair, Rescore, Tiles, Trial, Trials
from validator.measurement import Observations, gather_evidence
from validator.measurement.observations import distinct_scanners
from validator.profile import METRICS, Profile
from validator.results.diagnosis import Correction, Method
from validator.results.verdict import WORST_FIRST, CriterionResult, Evidence, Measurement, Precondition
from validator.runtime.progress import SILENT, Progress

JUDGED_ON: dict[Method, str] = {
    "mean_shift": "distance_ratio",
    "linear_map": "distance_ratio",
    "logistic_recalibration": "lowess_mean_deviation",
    "icc_profile": "tile_cosine_distance",
    "colour_transform": "tile_cosine_distance",
}
_LEAST_FALL = 0.001  # of agreement: what the report can show
_NO_STUDY_MENDS = {"not_copies", "no_reversal", "single_heads"}  # other preconditions are about the choice of cases
_NOT_CARRIED = "The scores were supplied, so it could not be carried to them and says nothing about the calls."

Key = tuple[str, tuple[str, ...], str | None, str | None]


@dataclass(frozen=True)
class Corrected:
    corrections: tuple[Correction, ...] = ()
    fits: dict[str, tuple[Fit, dict[str, str]]] = field(default_factory=dict)  # by file name, with their metadata

    def files(self, report_id: str) -> dict[str, bytes]:
        return {name: file_bytes(fit, {"report": report_id, **said}) for name, (fit, said) in self.fits.items()}


@dataclass(frozen=True)
class _Attempt:
    method: Method
    pair: Pair
    run: Callable[[], Trial]
    task: str | None = None

    def answers_for(self, row: CriterionResult | Precondition) -> bool:
        return concerns(row.scanners, self.pair) and (None in (row.task, self.task) or row.task == self.task)


def correct(
    observations: Observations,
    evidence: Evidence,
    profile: Profile,
    *,
    fail_level: float,
    seed: int = 0,
    tiles: Tiles | None = None,
    rescore: Rescore | None = None,
    encoder: str | None = None,
    applied: Collection[tuple[str, str | None]] = (),
    progress: Progress = SILENT,
) -> Corrected:
    """Correct toward the reference, or the first scanner where there is none.

    `encoder` is its fingerprint, and `applied` has the scanner and task of each correction that the run applies.
    """
    reference, *others = distinct_scanners(observations)
    attempts = [
        attempt
        for scanner in others
        for attempt in _attempts(Trials(observations, (reference, scanner), seed, rescore), tiles, profile)
    ]
    bench = _Bench(observations, evidence, profile, fail_level, seed)
    corrections: list[Correction] = []
    fits: dict[str, tuple[Fit, dict[str, str]]] = {}
    with progress.stage("Corrections", len(attempts), "trials") as advance:
        for attempt in attempts:
            try:
                _refuse_a_second(attempt, applied)
                trial = attempt.run()
                name = file_name((attempt.method, attempt.pair[1], attempt.task), fits) if trial.fit else None
                corrections.append(bench.judged(attempt, trial, name))
            except NotTried as reason:
                corrections.append(_not_tried(attempt, evidence, str(reason)))
            except Exception as error:  # noqa: BLE001 - the verdict does not depend on it, and must still be given
                # The error's own text may name a file, so only the operator sees it.
                failure = f"It could not be completed ({type(error).__name__})."
                corrections.append(_not_tried(attempt, evidence, failure))
                progress.note(f"Correction {attempt.method} of {attempt.pair[1]}: {failure} {error}")
            else:
                if name and trial.fit:
                    fits[name] = trial.fit, _metadata(corrections[-1], evidence, encoder)
            advance(1)
    return Corrected(tuple(corrections), fits)


def _attempts(trials: Trials, tiles: Tiles | None, profile: Profile) -> Iterator[_Attempt]:
    pair = trials.pair
    # One thread adds in one order, so the last digits do not depend on how many cores the run was given.
    alone = threadpool_limits.wrap(1)
    if trials.observations.embeddings:
        yield _Attempt("mean_shift", pair, alone(partial(trials.of_features, fit_mean_shift)))
        yield _Attempt("linear_map", pair, alone(partial(trials.of_features, fit_linear_map)))
    for task in trials.observations.tasks:
        yield _Attempt("logistic_recalibration", pair, alone(partial(trials.of_scores, task)), task)
    if tiles is not None:
        yield _Attempt(
            "icc_profile", pair, alone(partial(trials.of_icc_profiles, tiles, profile.tiling.colour == "icc"))
        )
        yield _Attempt("colour_transform", pair, alone(partial(trials.of_colour_transform, tiles)))


def _refuse_a_second(attempt: _Attempt, applied: Collection[tuple[str, str | None]]) -> None:
    """One that was fitted on top of another would hold only together with it."""
    for scanner, task in applied:
        if scanner in attempt.pair and (None in (task, attempt.task) or task == attempt.task):
            raise NotTried(f"The run already applies a correction to {scanner}.")


def _key(measurement: Measurement) -> Key:
    return measurement.metric, measurement.scanners, measurement.task, measurement.group


def _merged(old: Sequence[Measurement], new: Iterable[Measurement]) -> tuple[Measurement, ...]:
    """A metric can be there twice, with the excluded cases and then with the lost ones too."""
    changed = defaultdict(list)
    for one in new:
        changed[_key(one)].append(one)
    return tuple(own.pop(0) if (own := changed[_key(one)]) else one for one in old)


@dataclass(frozen=True)
class _Bench:
    """The criteria come from the run's own rules, so a head with no signal is still not assessed."""

    observations: Observations
    evidence: Evidence
    profile: Profile
    fail_level: float
    seed: int

    def judged(self, attempt: _Attempt, trial: Trial, file: str | None) -> Correction:
        reference, scanner = attempt.pair
        found = self._measured(attempt, trial)
        before = {_key(one): one for one in self.evidence.measurements}
        measured = (*trial.tiles, *found.measurements)
        after = {_key(one): one for one in measured if scanner in one.scanners and _key(one) in before}
        was = judge(self.evidence, self.profile).criteria
        now = judge(self._with(found, trial.tiles), self.profile)
        required = [row for row in now.criteria if row.level == "required" and attempt.answers_for(row)]
        barred = any(
            one.name in _NO_STUDY_MENDS and attempt.answers_for(one) for one in now.preconditions if not one.met
        )
        agreements = [(before[key], one) for key, one in after.items() if key[:2] == ("agreement", attempt.pair)]
        harm = self._harm(agreements, was, required)
        unreached = self.evidence.head_source == "scores" and not trial.tasks
        sound = not (harm or unreached or barred) and trial.gain.spread >= MIN_SPREAD
        calls = [self._agreement(*change) for change in agreements]
        return Correction(
            method=attempt.method,
            scanner=scanner,
            reference=reference,
            task=attempt.task,
            measurements=tuple(after.values()),
            before=tuple(before[key] for key in after),
            judged_on=JUDGED_ON[attempt.method],
            improved=trial.gain.improved and not harm,
            meets_limits=sound and {row.outcome for row in required} == {"pass"},
            summary=" ".join(filter(None, [harm, trial.gain.summary, *calls])),
            basis=" ".join(filter(None, [trial.basis, _NOT_CARRIED if unreached else None])) or None,
            criteria=tuple(row for row in now.criteria if _key(row) in after),
            folds=FOLDS if trial.fit else 0,
            file=file,
        )

    def _measured(self, attempt: _Attempt, trial: Trial) -> Evidence:
        """Measure what the trial changed: all of the family that it is judged on, and what else a verdict needs."""
        given, family = self.observations, METRICS[JUDGED_ON[attempt.method]].family
        needed = {*(name for _, name, _ in self.profile.stated_criteria), *deciding_metrics(self.profile), "agreement"}
        # Those over all scanners are left out: they would need every scanner corrected at once.
        wanted = [
            name for name, one in METRICS.items() if one.scope != "all" and (name in needed or one.family == family)
        ]
        corrected = replace(
            given,
            present={scanner: given.present[scanner] for scanner in attempt.pair},
            set_aside={scanner: cases for scanner, cases in given.set_aside.items() if scanner in attempt.pair},
            repeats={},
            tissue_mm2={},
            embeddings=trial.embeddings,
            tasks=trial.tasks,
        )
        with threadpool_limits(1):
            return gather_evidence(
                corrected, self.evidence.head_source, fail_level=self.fail_level, seed=self.seed, metrics=wanted
            )

    def _with(self, found: Evidence, tiles: Sequence[Measurement]) -> Evidence:
        """Return the run's evidence as it would be. Copies stay copies."""
        run, tasks = self.evidence, {facts.scanners: facts.tasks for facts in found.pair_facts}
        tried = {(facts.scanners, task) for facts in found.pair_facts for task in facts.tasks}
        changes = {
            "groups": (*(one for one in run.groups if (one.scanners, one.task) not in tried), *found.groups),
            "measurements": _merged(run.measurements, (*found.measurements, *tiles)),
            "with_every_case": _merged(run.with_every_case, found.with_every_case),
            "single_heads": _merged(run.single_heads, found.single_heads),
            "pair_facts": tuple(
                facts.model_copy(update={"tasks": facts.tasks | tasks.get(facts.scanners, {})})
                for facts in run.pair_facts
            ),
        }
        return run.model_copy(update=changes)

    def _harm(
        self,
        agreements: Sequence[tuple[Measurement, Measurement]],
        was: Sequence[CriterionResult],
        required: Sequence[CriterionResult],
    ) -> str | None:
        if any((old.estimate or 0) - (new.estimate or 0) >= _LEAST_FALL for old, new in agreements):
            return "It harms the calls."
        ranks = {_key(row): WORST_FIRST.index(row.outcome) for row in was}
        if any(row.task and WORST_FIRST.index(row.outcome) < ranks.get(_key(row), 0) for row in required):
            return "It harms the scores: a required criterion on them would have a worse outcome."
        return None

    def _agreement(self, old: Measurement, new: Measurement) -> str | None:
        if old.estimate is None or new.estimate is None:
            return None
        was, now = f"{old.estimate:.1%}", f"{new.estimate:.1%}"
        change = f"stays at {now}" if was == now else f"goes from {was} to {now}"
        return f"Agreement on {self.evidence.tasks[str(new.task)].title} {change}."


def _not_tried(attempt: _Attempt, evidence: Evidence, reason: str) -> Correction:
    metric = JUDGED_ON[attempt.method]
    blank = Measurement(metric=metric, scanners=attempt.pair, task=attempt.task, estimate=None, n=0, reason=reason)
    return Correction(
        method=attempt.method,
        scanner=attempt.pair[1],
        reference=attempt.pair[0],
        task=attempt.task,
        measurements=(blank,),
        before=(next((found for found in evidence.measurements if _key(found) == _key(blank)), blank),),
        judged_on=metric,
        tried=False,
        improved=False,
        summary=reason,
    )


def _metadata(correction: Correction, evidence: Evidence, encoder: str | None) -> dict[str, str]:
    task = correction.task
    return {
        "method": correction.method,
        "scanner": correction.scanner,
        "reference": correction.reference,
        "improved": str(correction.improved).lower(),
        **({"encoder_fingerprint": encoder} if encoder else {}),
        **({"task": task, "classes": json.dumps(evidence.tasks[task].classes)} if task else {}),
    }
