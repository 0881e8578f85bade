"""What to do next, for each verdict."""

from math import ceil

from validator.acceptance import PRECONDITIONS
from validator.profile import METRICS
from validator.report.format import percent
from validator.report.index import JudgedPair, Reading
from validator.report.odd_one import reference_is_odd
from validator.report.reasons import absent_cases, in_sentence
from validator.report.sections.remedies import correction_steps
from validator.results.diagnosis import CAUSE_TITLES, Cause, leading_causes
from validator.results.verdict import WORST_FIRST, PairFacts, Precondition, RoutineRecord, TaskFacts
from validator.wording import counted, listed

_TELLING_SHARE = 0.2
_FOR_A_FURTHER_LOOK = 1.3  # a second look halves the error rate, which takes about a quarter more patients


def next_steps(reading: Reading, most_names: int) -> list[str]:
    """Scanners of one verdict are named up to `most_names`, and then spoken of together."""
    failed, undecided, passed = (
        [one for one in reading.comparisons if one.verdict == verdict] for verdict in WORST_FIRST
    )
    noun = "scanners" if reading.results.reference else "pairs"

    def names(comparisons: list[JudgedPair], otherwise: str) -> str:
        by_name = reading.results.reference and len(comparisons) <= most_names
        return listed(one.name for one in comparisons) if by_name else otherwise

    steps = []
    if failed:
        action = f"Keep this model off {names(failed, 'the scanners that failed')}"
        if reading.results.reference is None:
            action = "Do not mix scans from a pair that failed"
        steps.append(f"{action} until the cause is found and corrected, and a new study passes.")
        steps += _leads(reading, failed) if len(failed) <= most_names else []
    if len(undecided) > most_names:
        steps.append(f"Do not treat the inconclusive {noun} as passed. Section 1 says what each one needs.")
    else:
        steps += [f"Do not treat {one.name} as passed. {to_settle(reading, one)}" for one in undecided]
    if reference_is_odd(reading):
        steps.append("Check the reference and its scans first. If they are sound, the model suits the reference alone.")
    steps += correction_steps(reading, most_names)
    if not reading.comparisons:
        steps.append("There is no pair of scanners to judge. Add a second scanner that is not a rescan.")
    if passed:
        action = "have the laboratory director decide on the signature page"
        if reading.stand_in:
            action = "repeat the study with the laboratory's own model before relying on its calls"
        elif reading.examined_predictions:
            action = f"review any changed calls, then {action}"
        steps.append(f"For {names(passed, f'the {noun} that passed')}, {action}.")
    return steps


def _leads(reading: Reading, failed: list[JudgedPair]) -> list[str]:
    """Where to look first, if the experiments found causes that explain much of the difference."""
    pairs = {frozenset(one.scanners): one.name for one in failed}
    leads = []
    for diagnosis in reading.results.diagnoses:
        causes = leading_causes(diagnosis.causes)
        if (name := pairs.get(frozenset(diagnosis.scanners))) and causes and causes[0].share >= _TELLING_SHARE:
            first, *others = (f"{in_sentence(CAUSE_TITLES[one.cause])} ({_share(one)}" for one in causes)
            found = ") and at ".join([f"{first} of the difference that the model sees", *others])
            tiles = counted(min(one.tiles for one in causes), "image tile")
            basis = f"The {tiles} tested cannot tell which matters most" if others else f"That rests on {tiles}"
            leads.append(f"On {name}, look first at {found}). {basis}.")
    return leads


def _share(cause: Cause) -> str:
    if cause.lower is None or cause.upper is None:
        return f"about {percent(cause.share, 0)}"
    return f"{round(100 * max(cause.lower, 0))} to {percent(cause.upper, 0)}"


def to_settle(reading: Reading, comparison: JudgedPair) -> str:
    """Return how many more cases an inconclusive pair needs, and what else stands in its way."""
    undecided = comparison.required("inconclusive")
    facts = reading.facts_of(*comparison.scanners)
    advice = []
    may_be_scanned_again = reading.results.head_source != "scores"  # a product's refusal stands
    if facts and facts.lost and may_be_scanned_again and all(one.name != "every_case" for one in comparison.unmet):
        advice.append(f"Scan the {counted(facts.lost, 'lost case')} again.")
    remedies = dict.fromkeys(_remedy(reading, one, facts) for one in comparison.obstacles if one.name != "min_cases")
    if any(one.metric == "limits_of_agreement" and one.assessed for one in undecided):
        advice.append("First review the readings that moved most.")
    if remedies:
        advice += [f"{said[0].upper()}{said[1:]}." for said in remedies]
    elif not comparison.unmet and (missing := {METRICS[one.metric].family for one in undecided if not one.assessed}):
        what = "labels, a classifier or scores" if missing == {"prediction"} else "the inputs that they need"
        way = f"supply {what}, or choose a profile that fits the data"
        if any(one.task in reading.tasks_of_kind("quantity") for one in undecided if not one.assessed):
            way = "see why under “Criteria”"
        advice.append(f"Some criteria were not evaluated: {way}.")
    advice += _more_cases(comparison, facts, obstacles=bool(advice))
    return " ".join(advice)


def _remedy(reading: Reading, unmet: Precondition, facts: PairFacts | None) -> str:
    """A draw from routine.csv that only falls short can be topped up, and needs no declaration."""
    spectra = [task.spectrum for task in facts.tasks.values() if task.spectrum] if facts else []
    lacking = max((sum(spectrum.missing.values()) for spectrum in spectra), default=0)
    if unmet.name == "spectrum" and lacking:
        return f'add at least {counted(lacking, "routine case")}, which "validator select --top-up" draws'
    if absent_cases(reading, unmet):
        return "put the absent cases back, beside any new ones"
    if unmet.name in ("min_per_class", "subgroup_size", "rare_drops"):
        return _more_patients(reading, unmet, facts)
    return PRECONDITIONS[unmet.name].remedy


def _more_patients(reading: Reading, unmet: Precondition, facts: PairFacts | None) -> str:
    """Return how many of which patients to add, and whether routine.csv holds them."""
    routine, counts = _patients_of(reading, unmet)
    needed, has, size = unmet.limit or 0, unmet.value or 0, ""
    available = routine.patients if routine else 0
    if unmet.name == "rare_drops" and facts and counts and counts.drops:
        needed, available = _FOR_A_FURTHER_LOOK * needed, counts.drops.in_routine or 0
        more = 10 * ceil(counts.patients * (needed / has - 1) / 10)
        advice = f"allow for a second look, and add about {counted(more, 'patient')} chosen as these were"
        size = f" --cases {facts.patients + more}"
    elif unmet.name == "min_per_class":
        available = round(available * min(routine.call_shares.values())) if routine else 0
        advice = f"add at least {counted(round(needed - has), 'patient')} of the rarest class"
    else:
        advice = f"add at least {counted(round(needed - has), 'patient')} of {unmet.group}"
    if routine is None:
        return advice
    if available < needed:
        return 'export a longer routine.csv, which has too few such patients, and then use "validator select --top-up"'
    return f'{advice}, which "validator select --top-up{size}" draws'


def _patients_of(reading: Reading, unmet: Precondition) -> tuple[RoutineRecord | None, TaskFacts | None]:
    """Patients' combined results have routine patients and counts of their own."""
    for group in reading.results.groups:
        if group.record and (group.name, group.task, group.scanners) == (unmet.group, unmet.task, unmet.scanners):
            return group.record.routine, group.facts
    return reading.results.tasks[str(unmet.task)].routine, reading.task_facts(unmet.scanners, str(unmet.task))


def _more_cases(comparison: JudgedPair, facts: PairFacts | None, *, obstacles: bool) -> list[str]:
    """`obstacles` says that something else must be put right too, so that more cases alone would not settle it."""
    outlook, patients = comparison.outlook, facts.patients if facts else 0
    more = max((outlook.cases_needed or 0) - patients, 0)
    in_all = f"{counted(more, 'more case')}, {patients + more:,} in all"
    if any(one.name == "no_reversal" and (one.value or 0) > 2 * (one.limit or 0) + 1 for one in comparison.unmet):
        return ["More cases will not settle it while so many confident calls reverse."]
    if any(one.days_differ for one in comparison.required("inconclusive")):
        return ["Its days of scanning differ from each other: find out why. More cases help only if they add days."]
    if more and outlook.heading_for == "fail":  # one failed criterion settles it, whatever else is missing
        return [f"Look for the cause of the difference: about {in_all}, would probably show a fail."]
    shortfalls = [round((one.limit or 0) - (one.value or 0)) for one in comparison.unmet if one.name == "min_cases"]
    short = max(shortfalls, default=0)
    also = "also " if obstacles else ""
    said = []
    if more > short:
        said.append(f"It {also}needs about {in_all}.")
    elif short:
        said.append(f"It {also}needs at least {counted(short, 'more case')}, one for each patient.")
    if any(one.assessed and not one.cases_needed for one in comparison.required("inconclusive")):
        said.append("More cases alone are unlikely to settle it: look for the cause of the difference.")
    return said
