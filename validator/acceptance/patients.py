"""The preconditions that rules 2 added, so that a pass speaks of the laboratory's patients and not of chosen ones."""

from collections.abc import Iterator, Sequence

from validator.acceptance.preconditions import check
from validator.profile import METRICS, Profile
from validator.results.verdict import (
    FEWEST_IN_STRATUM,
    FEWEST_ROUTINE,
    CriterionResult,
    Evidence,
    PairFacts,
    Precondition,
    RoutineRecord,
    Sampling,
    Spectrum,
)
from validator.wording import counted, listed

FEWEST_NEAR, FEWEST_NEAREST = 10, 5
MOST_CHANGED, MOST_CHANGED_BOUND = 0.10, 0.15
LEAST_NEAR_SHARE = 0.05
FEWEST_CONFIDENT = 50
PATIENTS_PER_REVERSAL = 100


def of_task(evidence: Evidence, facts: PairFacts, task: str, profile: Profile) -> Iterator[Precondition]:
    pair, record, counts = facts.scanners, evidence.tasks[task], facts.tasks[task]
    if record.kind == "quantity":
        reason = narrow_spectrum(counts.spectrum, record.routine, evidence.sampling, quantity=True)
        yield check("spectrum", pair, task, None, None, not reason, reason or "")
        return
    # Only supplied scores have a range, and a head's outputs are probabilities whatever it says.
    graded = not record.calls_only and (profile.scores.probabilities or evidence.head_source != "scores")
    if not graded and not record.calls_only and (reason := wrong_scale(profile)):
        yield check("scale", pair, task, None, None, False, reason)
    spectrum, routine = (counts.spectrum, record.routine) if graded else (None, None)
    reason = narrow_spectrum(spectrum, routine, evidence.sampling)
    yield check("spectrum", pair, task, None, None, not reason, reason or "")
    if graded:
        found, allowed = len(counts.reversals), counts.patients // PATIENTS_PER_REVERSAL
        reason = f"A confident call reversed in {counted(found, 'case')}, and "
        if found > allowed:
            reason += f"{counted(counts.patients, 'patient')} allow {allowed or 'none'}."
        else:
            reason += f"{counted(counts.unexplained_reversals, 'reversal has', 'reversals have')} no finding."
        yield check(
            "no_reversal", pair, task, found, allowed, found <= allowed and not counts.unexplained_reversals, reason
        )


def wrong_scale(profile: Profile) -> str | None:
    """Return why supplied scores cannot pass on this profile's range."""
    if profile.scores.probabilities or not any(metric.takes == "scores" for metric in profile.required.values()):
        return None
    low, high = profile.scores.range
    return f"Scores from {low:g} to {high:g} are no probabilities, and the profile's limits are made for probabilities."


def narrow_spectrum(
    spectrum: Spectrum | None, routine: RoutineRecord | None, sampling: Sampling | None, *, quantity: bool = False
) -> str | None:
    """Return why the cases could hide changed calls. `spectrum` is None where the scores cannot tell."""
    if spectrum is None:
        return (
            None
            if sampling
            else "Nothing shows that the cases are not all easy ones, and study.yaml declares no sampling."
        )
    if routine:
        if routine.patients < FEWEST_ROUTINE:
            return f"routine.csv has {counted(routine.patients, 'patient')}, and {FEWEST_ROUTINE} are needed."
        if (fewest := spectrum.fewest_in_stratum or 0) < FEWEST_IN_STRATUM:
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
        if routine.near_share is None or routine.near_share >= LEAST_NEAR_SHARE:
            return None
    elif sampling:
        return None
    if quantity:
        few = f"Too few cases lie near a cut-off: {spectrum.near} within half a standard deviation"
        return f"{few}, where {FEWEST_NEAREST} are needed." if spectrum.near < FEWEST_NEAREST else None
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
    missed = [METRICS[one.metric].title for one in results if one.outcome != "pass"]
    added = [f"{counted(facts.set_aside, 'case')} that the laboratory excluded"] * bool(facts.set_aside)
    added += [f"{counted(facts.lost, 'lost case')} counted as changed"] * bool(facts.lost and task)
    reason = f"The result does not hold with {listed(added) or 'the excluded cases'}. Not met then: {listed(missed)}."
    return check("every_case", facts.scanners, task, len(missed), 0, not missed, reason)


def single_heads(pair: tuple[str, str], task: str | None, results: Sequence[CriterionResult]) -> Precondition:
    failed = [f"{METRICS[one.metric].title} ({one.detail})" for one in results if one.outcome == "fail"]
    reason = f"The trained heads agree in their mean, but one of them fails alone: {listed(failed, 3)}."
    return check("single_heads", pair, task, len(failed), 0, not failed, reason)
