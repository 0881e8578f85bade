"""The counts that the preconditions are decided on."""

from collections.abc import Iterator
from itertools import product

import numpy as np

from validator.measurement.copies import find_copies
from validator.measurement.judged import JudgedCases, judged_scores
from validator.measurement.observations import (
    LEFT_OUT,
    UNLABELLED,
    Mask,
    Observations,
    TaskScores,
    analysed,
    count_patients,
    embedded,
    expected,
    has_score,
    not_called_for,
    scored,
    with_set_aside,
)
from validator.measurement.unit import unit_of
from validator.metrics.bounds import student_t
from validator.metrics.patients import Patients
from validator.metrics.strata import NEAR, NEAREST, hesitant_change
from validator.profile.model import TaskSettings
from validator.results.verdict import DropFacts, PairFacts, RoutineRecord, Spectrum, TaskFacts, TaskRecord

_NEAR_CUTOFF = 0.5  # standard deviations of the values


def head_count(task: TaskScores) -> int:
    return max(map(len, task.probabilities.values()), default=1)


def task_record(observations: Observations, task: TaskScores) -> TaskRecord:
    unit = unit_of(observations, task)
    codes = {name: index for index, name in enumerate(task.classes)}
    counts = {name: int((task.labels == code).sum()) for name, code in codes.items()}
    others = {"unlabelled": int((task.labels == UNLABELLED).sum()), "left out": int((task.labels == LEFT_OUT).sum())}
    return TaskRecord(
        **task.settings.model_dump(include=set(TaskSettings.model_fields)),
        calls_only=task.calls_only,
        partly_scored=task.partly_scored,
        label_counts=counts | {name: count for name, count in others.items() if count},
        heads=head_count(task),
        surrogate=task.surrogate,
        held_out_auc=task.held_out_auc,
        routine=_routine_record(task),
        scale_unit=unit.to_pass if unit else None,
    )


def _routine_record(task: TaskScores) -> RoutineRecord | None:
    if task.strata is None:
        return None
    shares = task.strata.shares.reshape(len(task.classes), -1).sum(axis=1).round(12).tolist()
    return RoutineRecord(patients=task.strata.patients.count, call_shares=dict(zip(task.classes, shares, strict=True)))


def pair_facts(observations: Observations, pair: tuple[str, str]) -> PairFacts:
    by_embeddings = observations.embeddings.keys() >= set(pair) and not observations.stand_in_encoder
    paired = (embedded if by_embeddings else analysed)(observations, pair)
    copies = find_copies(observations, pair)
    whole = with_set_aside(observations)
    lost = analysed(whole, pair[:1]) & ~analysed(whole, pair)
    aside = analysed(whole, pair) & ~analysed(observations, pair)
    for name, task in whole.tasks.items():
        lost |= expected(whole, task, pair) & ~scored(whole, task, pair)
        aside |= scored(whole, task, pair) & ~scored(observations, observations.tasks[name], pair)
    return PairFacts(
        scanners=pair,
        enrolled=len(observations.cases),
        paired=int(paired.sum()),
        patients=count_patients(observations, paired),
        copied=int(np.logical_or.reduce(list(copies.values())).sum()),
        copied_kinds=tuple(kind for kind, cases in copies.items() if cases.any()),
        tasks={name: task_facts(observations, whole, name, pair, paired) for name in observations.tasks},
        set_aside=int(aside.sum()),
        lost=int(lost.sum()) + observations.gone,
        vanished=observations.vanished,
    )


def task_facts(
    observations: Observations, whole: Observations, task_name: str, pair: tuple[str, str], paired: Mask
) -> TaskFacts:
    """Where heads are judged one by one, each figure is that of the worst. `whole` has the cases set aside too."""
    task = observations.tasks[task_name]
    cases, judged, kind = scored(observations, task, pair), JudgedCases.of(observations, task, pair), task.output
    first, patients = judged.outputs[0], judged.patients
    owed = np.logical_or.reduce([has_score(task, scanner) for scanner in observations.present])
    if task.settings.only_if in observations.tasks:
        owed = ~not_called_for(observations, task, pair) & (task.labels != LEFT_OUT)

    def per_class(by_head: np.ndarray) -> dict[str, int]:
        return {
            name: min(len(np.unique(patients[classes == index])) for classes in by_head)
            for index, name in enumerate(task.classes)
        }

    graded = cases.any() and (judged.routine is not None or not task.calls_only)
    reversals = _reversals(whole, whole.tasks[task_name], pair)
    return TaskFacts(
        patients=count_patients(observations, cases),
        slides=int(cases.sum()),
        patients_changed=len(np.unique(patients[judged.changed])),
        patients_per_class=per_class(judged.labels[None]),
        patients_per_call=per_class(kind.calls(first if judged.routine is None else judged.drawn_at[None])),
        left_out=count_patients(observations, cases | (paired & (task.labels == LEFT_OUT))) - len(np.unique(patients)),
        unscored=int((paired & owed & ~cases).sum()),
        score_sd=float(first[..., list(kind.measured.values())].std(axis=1).min()) if cases.any() else None,
        logit_sd=kind.logit_sd(judged.working[0]) if cases.any() else None,
        agreement_with_losses=_agreement_with_losses(observations, task, pair),
        weighted=judged.drawn is not None,
        spectrum=spectrum_of(judged.to_pass, JudgedCases.of(whole, whole.tasks[task_name], pair).to_pass)
        if graded
        else None,
        drops=_drops(judged),
        reversals=tuple(observations.cases[case] for case in np.flatnonzero(reversals)),
        unexplained_reversals=sum(
            observations.cases[case] not in observations.with_finding for case in np.flatnonzero(reversals & cases)
        ),
    )


def _drops(cases: JudgedCases) -> DropFacts | None:
    drops, found = cases.task.drops, []
    if drops is None or not len(cases.patients) or not len((cases := cases.without_zeros).patients):
        return None
    for one in map(cases.of_head, range(len(cases.outputs[0]))):
        (moved,) = one.biases.values()
        found.append(drops.facts(one.drawn_at[:, 0], one.drawn or one.patients, np.nan_to_num(moved)))
    return max(found, key=lambda one: one.needed / one.patients)


def _reversals(observations: Observations, task: TaskScores, pair: tuple[str, str]) -> Mask:
    found = scored(observations, task, pair)
    if found.any():
        cases = JudgedCases.of(observations, task, pair)
        found[found] = _high_grade_missed(observations, cases, pair) if task.calls_only else cases.to_pass.reversed
    return found


def _high_grade_missed(observations: Observations, cases: JudgedCases, pair: tuple[str, str]) -> Mask:
    """A bare call does not tell how sure it is, but one that came with a grade in the upper half was not borderline."""
    high = np.zeros(len(observations.cases), dtype=bool)
    grades = [one for one in observations.tasks.values() if one.output.probabilities and len(one.classes) > 2]
    for grade, (scanner, other) in product(grades if len(cases.task.classes) == 2 else (), (pair, pair[::-1])):
        alone = scored(observations, grade, (scanner,)) & ~scored(observations, grade, (other,))
        high[alone] |= (grade.output.calls(judged_scores(grade, scanner, alone)) >= len(grade.classes) / 2).any(axis=0)
    return high[cases.places] & cases.changed


def spectrum_of(cases: JudgedCases, whole: JudgedCases) -> Spectrum:
    """`whole` has the cases that were set aside too. They fill no count, and their differences can bar a pass."""
    kind = cases.kind
    if cases.task.calls_only or len(kind.classes) == 1:
        return Spectrum(missing=cases.missing)
    if not kind.probabilities:
        return _spectrum_of_values(cases)
    margins = kind.margins(cases.working[0])
    near, nearest = (
        min(len(np.unique(cases.patients[own <= reach + 1e-9])) for own in margins) for reach in (NEAR, NEAREST)
    )
    changes = [*_hesitant_changes(cases), *_hesitant_changes(whole)]
    change, upper = np.max(changes, axis=0).tolist() if changes else (None, None)
    return Spectrum(
        missing=cases.missing, near=near, nearest=nearest, hesitant_change=change, hesitant_change_upper=upper
    )


def _hesitant_changes(cases: JudgedCases) -> Iterator[tuple[float, float]]:
    """Yield, for each judged head, the share of a hesitant head's calls that the near cases change, and its bound."""
    kind, (first, second) = cases.kind, cases.working
    margins = kind.margins(first)
    for own, moved in zip(margins, kind.margins(second, like=first) - margins, strict=True):
        close = own <= NEAR + 1e-9
        if len(np.unique(cases.patients[close])) < 2:
            continue
        shares = Patients(cases.patients[close], close.sum()).mean(hesitant_change(moved[close]))
        found = student_t(shares.mean(), shares.std(ddof=1) / len(shares) ** 0.5, len(shares))
        yield found.value, found.bounds()[1]


def _spectrum_of_values(cases: JudgedCases) -> Spectrum:
    near = min(
        len(np.unique(cases.patients[np.abs(values - cutoff) <= _NEAR_CUTOFF * values.std()]))
        for values in cases.outputs[0][..., 0]
        for cutoff in cases.task.output.cutoffs
    )
    return Spectrum(missing=cases.missing, near=near)


def _agreement_with_losses(observations: Observations, task: TaskScores, pair: tuple[str, str]) -> float | None:
    owed, cases = expected(observations, task, pair), scored(observations, task, pair)
    if not owed.any():
        return None
    first, second = (task.output.calls(judged_scores(task, scanner, cases)) for scanner in pair)
    matches = np.zeros((len(first), len(cases)))
    matches[:, cases] = first == second
    return float(Patients(observations.patients[owed], owed.sum()).mean(matches[:, owed]).mean(axis=1).min())
