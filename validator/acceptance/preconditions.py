"""What must hold before a pair can pass, and before some of its criteria mean anything."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from validator.acceptance.rules import Rules
from validator.profile import Cohort
from validator.profile.catalogue import Family
from validator.results.verdict import Evidence, Flag, Measurement, PairFacts, Precondition, TaskFacts, TaskRecord


@dataclass(frozen=True)
class Requirement:
    """One precondition: what its value is, what a laboratory does when it is unmet, and what then means nothing."""

    title: str
    measure: str
    remedy: str
    ceiling: bool = False  # its limit is a most, not a least
    gates: tuple[Family, ...] = ()
    plain: str | None = None  # what page one says in place of a reason that a director would have to look up


_A_BETTER_HEAD = "use a classifier that tells the classes apart"
_REPAIR = 'have the scanner repaired, record that with "validator event", and scan every case again'
PRECONDITIONS = {
    "no_earlier_fail": Requirement("No earlier fail stands", "reports", _REPAIR, ceiling=True),
    "first_results": Requirement(
        "The result holds with each case's first result",
        "things not met",
        f"add new cases, or {_REPAIR}",
        ceiling=True,
        plain="Some results replace earlier ones. The first ones stand, and the study does not pass with them.",
    ),
    "judged_as_before": Requirement(
        "What did not pass is still judged", "", "restore the column or the rule of the earlier run"
    ),
    "one_state": Requirement("No change divides the scans", "", "scan every case again, after the change"),
    "threshold_stated": Requirement("The threshold is stated", "", 'write the model\'s "threshold" in study.yaml'),
    "per_patient_stated": Requirement(
        "It is stated how slides make a patient's result", "", 'give each task its "per_patient" in the profile'
    ),
    "subgroup_size": Requirement("Enough cases in each subgroup", "patients", "add cases of the small subgroups"),
    "scan_days": Requirement(
        "Scanned on several days", "days", 'scan on three days or more, and give the dates or "scan_days"'
    ),
    "own_device": Requirement(
        "Each scanner is another device", "", 'correct the serial numbers, or give the reason under "same_device"'
    ),
    "selftest": Requirement(
        "No self-test has failed", "checks", 'mend the installation until "validator selftest" passes', ceiling=True
    ),
    "min_cases": Requirement("Enough cases", "patients", "enrol more patients"),
    "max_excluded": Requirement("Few exclusions", "", "recover the excluded cases", ceiling=True),
    "not_copies": Requirement(
        "The scans are not copies", "copied cases", "supply each scanner's own scans", ceiling=True
    ),
    "flags_resolved": Requirement(
        "No doubt about which file is which",
        "open flags",
        "settle each open flag, or replace the wrong file",
        ceiling=True,
    ),
    "new_patients": Requirement(
        "The correction was fitted on other patients",
        "patients that it was fitted on",
        "run a study of patients that the correction was not fitted on",
        ceiling=True,
    ),
    "encoder_not_collapsed": Requirement(
        "The encoder has not collapsed",
        "intra-scanner distance",
        "check that the model's file is the right one",
        plain="The model sees nearly the same thing in every slide.",
        gates=("geometry", "tiles"),
    ),
    "labels": Requirement(
        "Labels and predictions exist", "labelled cases", "supply labels and predictions", gates=("prediction",)
    ),
    "min_per_class": Requirement("Enough cases per class", "patients", "add cases of the rarest class"),
    "head_auc": Requirement(
        "The head separates the classes",
        "lower bound of AUC",
        _A_BETTER_HEAD,
        gates=("prediction",),
        plain="The classifier is not shown to tell the classes apart.",
    ),
    "head_spread": Requirement(
        "The head's scores vary",
        "standard deviation",
        _A_BETTER_HEAD,
        gates=("prediction",),
        plain="The classifier gives nearly the same score to every case.",
    ),
    "scale": Requirement("The scores are probabilities", "", "judge the scores as a quantity, in their own unit"),
    "spectrum": Requirement(
        "Borderline patients would keep their calls",
        "",
        "draw enough cases from routine.csv, or declare how they were sampled",
        plain="These cases do not show that borderline patients would keep their calls.",
    ),
    "rare_drops": Requirement(
        "Enough cases to see rare drops",
        "patients",
        "add cases",
        plain="The study is too small to show whether the scanner now and then reads far too low.",
    ),
    "no_reversal": Requirement(
        "No confident call reverses", "reversals", "find out why each call reversed", ceiling=True
    ),
    "every_case": Requirement(
        "The result holds with excluded and lost cases",
        "criteria missed",
        "supply any result that is missing, or add new cases",
        plain="The result does not hold once the excluded and lost cases are put back.",
        ceiling=True,
    ),
    "repeat_agrees": Requirement(
        "The scanner's own repeat agrees too",
        "criteria missed",
        "find out why the scanner's repeat differs",
        plain="A repeat of the scans on the same scanner does not agree with the reference.",
        ceiling=True,
    ),
    "single_heads": Requirement(
        "No single trained head fails",
        "criteria failed",
        "repeat the study with the laboratory's own model",
        ceiling=True,
        plain="The stand-in classifiers agree on average, but one of them fails alone.",
    ),
}
MIN_VALUE_SD = 1e-9
MIN_SPREAD = 1e-4
ABOVE_FLOOR = 100


def check(
    name: str,
    scanners: tuple[str, ...],
    task: str | None,
    value: float | None,
    limit: float | None,
    met: bool,
    reason: str,
) -> Precondition:
    return Precondition(
        name=name, scanners=scanners, task=task, value=value, limit=limit, met=met, reason=None if met else reason
    )


def of_cohort(evidence: Evidence, facts: PairFacts, cohort: Cohort) -> Iterator[Precondition]:
    pair = facts.scanners
    yield enough_cases(pair, None, facts.patients, cohort, "have a scan on both scanners")
    yield _excluded(facts, None, 0, cohort)
    yield _not_copies(evidence, facts)
    yield _flags_resolved(evidence, pair)
    if evidence.fitted_patients.keys() & pair:
        yield _new_patients(evidence, pair)


def _not_copies(evidence: Evidence, facts: PairFacts) -> Precondition:
    """A candidate must not be a copy of any other scanner either: one of the two never scanned the slides."""
    candidates = set(facts.scanners) - {evidence.reference}
    with_a_candidate = [other for other in evidence.pair_facts if candidates & set(other.scanners)]
    of_two_devices = [other for other in with_a_candidate if not _one_device(evidence, other.scanners)]
    worst = max([facts, *of_two_devices], key=lambda other: other.copied)
    kinds, (first, second) = " or ".join(worst.copied_kinds) or "data", worst.scanners
    reason = f"The {kinds} of {worst.copied} of {worst.paired} cases are copies: the same on {first} and {second}."
    return check("not_copies", facts.scanners, None, worst.copied, 0, not worst.copied, reason)


def _one_device(evidence: Evidence, pair: tuple[str, str]) -> bool:
    first, second = (evidence.repeats.get(name, name) for name in pair)
    return first == second


def _flags_resolved(evidence: Evidence, pair: tuple[str, str]) -> Precondition:
    without_finding = [flag for flag in evidence.flags if not (flag.finding or "").strip()]
    doubts = sum(_touches(flag, pair, evidence) for flag in without_finding)
    reason = f"Suspected swaps, duplicates or files from another device have no finding of their kind ({doubts} open)."
    return check("flags_resolved", pair, None, doubts, 0, not doubts, reason)


def _touches(flag: Flag, pair: tuple[str, str], evidence: Evidence) -> bool:
    """A doubt between the reference and a candidate is the candidate's. Rescans are never judged."""
    named = set(flag.scanners)
    if not named:
        return True
    judged = named - set(evidence.repeats)
    rests_on_a_rescan = len(judged) < min(len(named), 2)
    if rests_on_a_rescan:
        return False
    candidates = judged - {evidence.reference}
    in_doubt = candidates or judged
    return not in_doubt.isdisjoint(pair)


def _new_patients(evidence: Evidence, pair: tuple[str, str]) -> Precondition:
    fitted = max(evidence.fitted_patients.get(name, 0) for name in pair)
    reason = f"The correction was fitted on {fitted} of these patients, so they cannot show that it works."
    return check("new_patients", pair, None, fitted, 0, not fitted, reason)


def enough_cases(pair: tuple[str, str], task: str | None, patients: int, cohort: Cohort, what: str) -> Precondition:
    reason = f"Too few cases: {patients} patients {what}, and the profile asks for {cohort.min_cases}."
    return check("min_cases", pair, task, patients, cohort.min_cases, patients >= cohort.min_cases, reason)


def few_exclusions(pair: tuple[str, str], task: str | None, lost: int, enrolled: int, cohort: Cohort) -> Precondition:
    share = lost / enrolled if enrolled else 1
    reason = (
        f"Too many exclusions: {lost} of {enrolled} cases ({share:.1%}) are excluded, "
        f"and the profile allows {100 * cohort.max_excluded:g}%."
    )
    return check("max_excluded", pair, task, share, cohort.max_excluded, share <= cohort.max_excluded, reason)


def _excluded(facts: PairFacts, task: str | None, unscored: int, cohort: Cohort) -> Precondition:
    enrolled = facts.enrolled + facts.vanished
    return few_exclusions(facts.scanners, task, enrolled - facts.paired + unscored, enrolled, cohort)


def of_encoder(evidence: Evidence, pair: tuple[str, str], spread: Measurement) -> Precondition:
    limit = max(MIN_SPREAD, ABOVE_FLOOR * (evidence.numerical_floor or 0))
    if spread.estimate is None:
        met, found = False, f"may have collapsed on {pair[0]}. {spread.reason}"
    else:
        met = spread.estimate >= limit
        found = f"has collapsed on {pair[0]}: its cases lie {spread.estimate:.2g} apart, and {limit:.2g} is the least."
    return check("encoder_not_collapsed", pair, None, spread.estimate, limit, met, f"The encoder {found}")


def of_task(
    evidence: Evidence, facts: PairFacts, task: str | None, cohort: Cohort, auc: Measurement | None, rules: Rules
) -> Iterator[Precondition]:
    """Yield a task's preconditions. `auc` is that of the pair's first scanner."""
    pair = facts.scanners
    record, counts = evidence.tasks.get(task or ""), facts.tasks.get(task or "")
    needs_labels = _needs_labels(evidence, record, rules)
    labelled = sum(record.label_counts.get(name, 0) for name in record.classes) if record else 0
    no_labels = f"No case has a label{f' for {record.title}' if record else ''}, and the profile needs labels."
    if task is None or record is None or counts is None or not counts.patients:
        reason = no_labels if needs_labels and not labelled else "No case has a prediction on both scanners."
        yield check("labels", pair, task, 0, 1, False, reason)
        return

    accounted_for = counts.patients + counts.left_out
    if accounted_for < facts.patients:
        yield enough_cases(pair, task, accounted_for, cohort, "have a score on both scanners")
    if counts.unscored and record.only_if:
        yield few_exclusions(pair, task, counts.unscored, counts.unscored + counts.slides, cohort)
    if counts.unscored:
        yield _excluded(facts, task, counts.unscored, cohort)

    if needs_labels:
        yield check("labels", pair, task, labelled, 1, labelled > 0, no_labels)
        if labelled:
            yield enough_per_class(pair, task, counts.patients_per_class, cohort, by_call=False)
    else:
        yield enough_per_class(pair, task, counts.patients_per_call, cohort, by_call=True)

    has_auc = labelled > 0 and not record.calls_only
    if has_auc and (needs_labels or rules.always_judges_auc):
        yield _separates(pair, task, auc, record.held_out_auc or 0, rules.min_auc)
    yield _varies(pair, task, record, counts, rules)


def _needs_labels(evidence: Evidence, record: TaskRecord | None, rules: Rules) -> bool:
    if evidence.head_source == "scores":
        return False
    deployed = evidence.head_source == "frozen" and record is not None and not record.surrogate
    return rules.deployed_heads_need_labels if deployed else True


def _varies(pair: tuple[str, str], task: str, record: TaskRecord, counts: TaskFacts, rules: Rules) -> Precondition:
    by_kind = {
        "classes": (getattr(counts, rules.spread) or 0, rules.min_spread),
        "quantity": (counts.score_sd or 0, MIN_VALUE_SD),
    }
    spread, least = by_kind[record.kind]
    reason = f"The head gives nearly the same score to every case on {pair[0]}: the standard deviation is {spread:.2g}."
    return check("head_spread", pair, task, spread, least, spread > least, reason)


def enough_per_class(
    pair: tuple[str, str], task: str, classes: Mapping[str, int], cohort: Cohort, by_call: bool
) -> Precondition:
    name, fewest = min(classes.items(), key=lambda item: (item[1], item[0]), default=("", 0))
    how = f'called "{name}" on {pair[0]}' if by_call else f'labelled "{name}"'
    reason = f"Too few of one class: {fewest} patients are {how}, and the profile asks for {cohort.min_per_class}."
    return check("min_per_class", pair, task, fewest, cohort.min_per_class, fewest >= cohort.min_per_class, reason)


def _separates(
    pair: tuple[str, str], task: str, auc: Measurement | None, held_out: float, least: float
) -> Precondition:
    """The better of two lower bounds counts: on held-out training patients, or on the study's own."""
    in_study = (auc.lower or 0) if auc else 0
    if held_out >= least and held_out >= in_study:
        return check("head_auc", pair, task, held_out, least, True, "")
    if auc is None or auc.lower is None:
        reason = (
            f"The head is not shown to carry signal: its AUC on {pair[0]} has no bound. {auc.reason if auc else ''}"
        )
        return check("head_auc", pair, task, None, least, False, reason.strip())
    reason = (
        f"The head is not shown to carry signal: the lower bound of its AUC on {pair[0]} is {auc.lower:.3f}, "
        f"and {least:g} is the least."
    )
    return check("head_auc", pair, task, auc.lower, least, auc.lower >= least, reason)
