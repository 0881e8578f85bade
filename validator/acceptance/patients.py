"""The preconditions by which a pass speaks of the laboratory's patients, and not of chosen ones. Rules 1 had none."""

from collections.abc import Callable, Iterator, Mapping, Sequence

from validator.acceptance.criteria import misses_limit
from validator.acceptance.preconditions import check
from validator.acceptance.rules import Rules
from validator.profile import METRICS, Profile
from validator.results.verdict import (
    FEWEST_ROUTINE,
    CriterionResult,
    DropFacts,
    Evidence,
    PairFacts,
    Precondition,
    RoutineRecord,
    Sampling,
    Spectrum,
    TaskFacts,
    TaskRecord,
)
from validator.wording import counted, listed

FEWEST_NEAR, FEWEST_NEAREST = 10, 5
MOST_CHANGED, MOST_CHANGED_BOUND = 0.10, 0.15
PATIENTS_PER_REVERSAL = 100
FEWEST_REPEATED = 30  # patients, below which a repeat's estimate misses a limit by chance too often to bar a pass

# Rules 2 alone.
FEWEST_IN_STRATUM, FEWEST_CONFIDENT = 5, 50
LEAST_NEAR_SHARE = 0.05


def of_task(evidence: Evidence, facts: PairFacts, task: str, profile: Profile, rules: Rules) -> Iterator[Precondition]:
    record, counts = evidence.tasks[task], facts.tasks[task]
    if not rules.scale_free:
        yield from _UNDER_RULES_2[record.kind](evidence, facts, task, profile)
        return
    yield _spectrum(facts.scanners, task, hides_changes(record, counts, evidence.sampling))
    yield from sees_drops(facts.scanners, task, counts)
    if counts.reversals or (record.kind == "classes" and not record.calls_only):
        yield _no_reversal(facts.scanners, task, counts)


def hides_changes(record: TaskRecord, counts: TaskFacts, sampling: Sampling | None) -> str | None:
    """Return why the cases could hide changed calls.

    Routine scores or a declared sampling vouch for the cases. Otherwise their borderline ones must.
    """
    if counts.spectrum is None:
        return _undeclared(sampling)
    if record.routine is not None:
        return uncovered(record.routine.patients, counts.spectrum.missing, counts.weighted)
    if sampling or len(record.classes) == 1:
        return _undeclared(sampling)
    return _near_cutoffs(counts.spectrum) if record.kind == "quantity" else _near_threshold(counts.spectrum)


def uncovered(routine_patients: int, missing: Mapping[str, int], weighted: bool = True) -> str | None:
    """Return why the cases cannot speak for the routine patients, given the cases that each stratum lacks."""
    if routine_patients < FEWEST_ROUTINE:
        return f"routine.csv has {counted(routine_patients, 'patient')}, and {FEWEST_ROUTINE} are needed."
    if missing:
        each = listed(f'{count} "{name}"' for name, count in missing.items())
        return (
            f"The cases do not cover the routine patients. That takes {counted(sum(missing.values()), 'more case')}: "
            f'{each}. "validator select --top-up" draws them.'
        )
    return None if weighted else "Some cases have a call that no patient in routine.csv has."


def sees_drops(pair: tuple[str, str], task: str, counts: TaskFacts) -> Iterator[Precondition]:
    if drops := counts.drops:
        doubt = misses_drops(drops)
        yield check("rare_drops", pair, task, drops.patients, drops.needed, not doubt, doubt or "")


def misses_drops(drops: DropFacts | None) -> str | None:
    """Return why the study is too small to show rare drops of a quantity."""
    if drops is None or drops.patients >= drops.needed:
        return None
    used_up = drops.in_routine is not None and drops.in_routine < drops.needed
    return (
        f"{counted(drops.patients, 'patient')} {drops.among} could all escape a rare drop of the reading that would "
        f"break the limits of agreement. It takes at least {drops.needed:,}"
        f"{f', and routine.csv has only {drops.in_routine:,}: export more past scores' if used_up else ''}."
    )


def _of_classes(evidence: Evidence, facts: PairFacts, task: str, profile: Profile) -> Iterator[Precondition]:
    pair, record, counts = facts.scanners, evidence.tasks[task], facts.tasks[task]
    # Only supplied scores have a range, and a head's outputs are probabilities whatever it says.
    other_scale = evidence.head_source == "scores" and not profile.scores.probabilities
    if not record.calls_only and not other_scale:
        yield _spectrum(pair, task, _narrow(counts.spectrum, record.routine, evidence.sampling, _near_threshold))
        yield _no_reversal(pair, task, counts)
        return

    judges_scores = any(metric.takes == "scores" for metric in profile.required.values())
    if not record.calls_only and judges_scores:
        low, high = profile.scores.range
        reason = (
            f"Scores from {low:g} to {high:g} are no probabilities, and the profile's limits are made for "
            "probabilities."
        )
        yield check("scale", pair, task, None, None, False, reason)
    yield _spectrum(pair, task, _undeclared(evidence.sampling))


def _of_quantity(evidence: Evidence, facts: PairFacts, task: str, profile: Profile) -> Iterator[Precondition]:
    reason = _narrow(facts.tasks[task].spectrum, evidence.tasks[task].routine, evidence.sampling, _near_cutoffs)
    yield _spectrum(facts.scanners, task, reason)


_UNDER_RULES_2 = {"classes": _of_classes, "quantity": _of_quantity}


def _no_reversal(pair: tuple[str, str], task: str, counts: TaskFacts) -> Precondition:
    found, allowed = len(counts.reversals), counts.patients // PATIENTS_PER_REVERSAL
    reason = f"A confident call reversed in {counted(found, 'case')}, and "
    if found > allowed:
        reason += f"{counted(counts.patients, 'patient')} allow {allowed or 'none'}."
    else:
        reason += f"{counted(counts.unexplained_reversals, 'reversal has', 'reversals have')} no finding."
    met = found <= allowed and not counts.unexplained_reversals
    return check("no_reversal", pair, task, found, allowed, met, reason)


def _spectrum(pair: tuple[str, str], task: str, doubt: str | None) -> Precondition:
    return check("spectrum", pair, task, None, None, not doubt, doubt or "")


def _narrow(
    spectrum: Spectrum | None,
    routine: RoutineRecord | None,
    sampling: Sampling | None,
    borderline: Callable[[Spectrum], str | None],
) -> str | None:
    """Return why the cases could hide changed calls, under rules 2."""
    if spectrum is None:
        return _undeclared(sampling)
    if routine is None:
        return None if sampling else borderline(spectrum)
    doubt = _unlike_routine(spectrum, routine)
    routine_is_confident = routine.near_share is not None and routine.near_share < LEAST_NEAR_SHARE
    if doubt is None and routine_is_confident:
        return borderline(spectrum)
    return doubt


def _undeclared(sampling: Sampling | None) -> str | None:
    if sampling:
        return None
    return "Nothing shows that the cases are not all easy ones, and study.yaml declares no sampling."


def _unlike_routine(spectrum: Spectrum, routine: RoutineRecord) -> str | None:
    if routine.patients < FEWEST_ROUTINE:
        return f"routine.csv has {counted(routine.patients, 'patient')}, and {FEWEST_ROUTINE} are needed."
    fewest = spectrum.fewest_in_stratum or 0
    if fewest < FEWEST_IN_STRATUM:
        return (
            f"The cases do not cover the routine scores: one stratum has {counted(fewest, 'patient')}, "
            f"and each needs {FEWEST_IN_STRATUM}."
        )
    # A draw holds few confident cases, so reversals that are common enough to matter can all be missed.
    if spectrum.confident < FEWEST_CONFIDENT and spectrum.near_reversals:
        return (
            f"The score of {counted(spectrum.near_reversals, 'changed call')} moved by more than 0.3, and "
            f"{spectrum.confident} confident cases cannot rule out reversals: {FEWEST_CONFIDENT} are needed."
        )
    return None


def _near_cutoffs(spectrum: Spectrum) -> str | None:
    if spectrum.near >= FEWEST_NEAREST:
        return None
    return (
        f"Too few cases lie near a cut-off: {spectrum.near} within half a standard deviation, "
        f"where {FEWEST_NEAREST} are needed."
    )


def _near_threshold(spectrum: Spectrum) -> str | None:
    if spectrum.near < FEWEST_NEAR or spectrum.nearest < FEWEST_NEAREST:
        return (
            f"Too few cases lie near the threshold: {spectrum.near} within 1.5 logits and {spectrum.nearest} within "
            f"0.75, where {FEWEST_NEAR} and {FEWEST_NEAREST} are needed."
        )
    change, upper = spectrum.hesitant_change or 0, spectrum.hesitant_change_upper or 0
    if change > MOST_CHANGED or upper > MOST_CHANGED_BOUND:
        return (
            f"The cases near the threshold move enough to change {change:.0%} of a hesitant model's calls, and perhaps "
            f"{upper:.0%}. The limits are {MOST_CHANGED:.0%} and {MOST_CHANGED_BOUND:.0%}."
        )
    return None


def every_case(facts: PairFacts, task: str | None, results: Sequence[CriterionResult]) -> Precondition:
    missed = list(dict.fromkeys(METRICS[one.metric].title for one in results if one.outcome != "pass"))
    added = []
    if facts.set_aside:
        added.append(f"{counted(facts.set_aside, 'case')} that the laboratory excluded")
    if facts.lost and task:
        added.append(f"{counted(facts.lost, 'lost case')} counted as changed")
    reason = f"The result does not hold with {listed(added) or 'the excluded cases'}. Not met then: {listed(missed)}."
    return check("every_case", facts.scanners, task, len(missed), 0, not missed, reason)


def single_heads(pair: tuple[str, str], task: str | None, results: Sequence[CriterionResult]) -> Precondition:
    failed = [f"{METRICS[one.metric].title} ({one.detail})" for one in results if one.outcome == "fail"]
    reason = f"The trained heads agree in their mean, but one of them fails alone: {listed(failed, 3)}."
    return check("single_heads", pair, task, len(failed), 0, not failed, reason)


def repeat_agrees(
    pair: tuple[str, str], rescan: str, task: str | None, results: Sequence[CriterionResult], facts: PairFacts
) -> Precondition:
    """A repeat is often too small to pass by itself, so it bars a pass only by what it shows."""
    telling = facts.patients >= FEWEST_REPEATED
    missing = [one for one in results if one.outcome == "fail" or (telling and misses_limit(one))]
    missed = list(dict.fromkeys(METRICS[one.metric].title for one in missing))
    if task in facts.tasks and not _no_reversal(pair, task, facts.tasks[task]).met:
        missed.append("No confident call reverses")
    reason = f"{rescan}, the repeat of {pair[1]}, does not agree with {pair[0]}. Not met there: {listed(missed, 3)}."
    return check("repeat_agrees", pair, task, len(missed), 0, not missed, reason)
