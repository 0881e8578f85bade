"""What must hold before a pair can pass, and before some of its criteria mean anything."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from validator.profile import Cohort
from validator.profile.catalogue import Family
from validator.results.verdict import Evidence, Flag, Measurement, PairFacts, Precondition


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
PRECONDITIONS = {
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
    "no_reversal": Requirement(
        "No confident call reverses", "reversals", "find out why each call reversed", ceiling=True
    ),
    "every_case": Requirement(
        "The result holds with excluded and lost cases",
        "criteria missed",
        "scan the lost and excluded cases again",
        plain="The result does not hold once the excluded and lost cases are put back.",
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
MIN_AUC = {1: 0.65, 2: 0.55}  # by the version of the rules
MIN_SCORE_SD, MIN_LOGIT_SD, MIN_VALUE_SD = 0.01, 0.05, 1e-9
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
    doubts = sum(_touches(flag, pair, evidence) for flag in evidence.flags if not (flag.finding or "").strip())
    reason = f"Suspected swaps, duplicates or files from another device have no finding of their kind ({doubts} open)."
    yield check("flags_resolved", pair, None, doubts, 0, not doubts, reason)
    # Only evidence of version 2 of the rules has corrected scanners.
    if fitted := [evidence.fitted_patients[name] for name in pair if name in evidence.fitted_patients]:
        reason = f"The correction was fitted on {max(fitted)} of these patients, so they cannot show that it works."
        yield check("new_patients", pair, None, max(fitted), 0, not any(fitted), reason)


def _not_copies(evidence: Evidence, facts: PairFacts) -> Precondition:
    """A candidate must not be a copy of any other scanner either: one of the two never scanned the slides."""
    candidates = set(facts.scanners) - {evidence.reference}
    others = [
        other
        for other in evidence.pair_facts
        if candidates & set(other.scanners) and len({evidence.repeats.get(name, name) for name in other.scanners}) > 1
    ]
    worst = max([facts, *others], key=lambda other: other.copied)
    kinds, (first, second) = " or ".join(worst.copied_kinds) or "data", worst.scanners
    reason = f"The {kinds} of {worst.copied} of {worst.paired} cases are copies: the same on {first} and {second}."
    return check("not_copies", facts.scanners, None, worst.copied, 0, not worst.copied, reason)


def _touches(flag: Flag, pair: tuple[str, str], evidence: Evidence) -> bool:
    """A doubt between the reference and a candidate is the candidate's. Rescans are never judged."""
    judged = set(flag.scanners) - set(evidence.repeats)
    if len(judged) < min(len(set(flag.scanners)), 2):
        return False
    return not judged or bool((judged - {evidence.reference} or judged) & set(pair))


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
    evidence: Evidence, facts: PairFacts, task: str | None, cohort: Cohort, auc: Measurement | None, rules: int
) -> Iterator[Precondition]:
    """Yield a task's preconditions. Only trained heads need labels; under rules 1, all but a closed product did."""
    pair = facts.scanners
    record = evidence.tasks.get(task or "")
    closed = evidence.head_source == "scores"
    if rules > 1 and record and not closed:
        closed = evidence.head_source == "frozen" and not record.surrogate
    labelled = sum(record.label_counts.get(name, 0) for name in record.classes) if record else 0
    no_labels = f"No case has a label{f' for {record.title}' if record else ''}, and the profile needs labels."
    if task is None or record is None or task not in facts.tasks or not facts.tasks[task].patients:
        reason = "No case has a prediction on both scanners." if labelled or closed else no_labels
        yield check("labels", pair, task, 0, 1, False, reason)
        return
    counts = facts.tasks[task]

    if counts.patients + counts.left_out < facts.patients:
        yield enough_cases(pair, task, counts.patients + counts.left_out, cohort, "have a score on both scanners")
    if counts.unscored:
        yield _excluded(facts, task, counts.unscored, cohort)
    if not closed:
        yield check("labels", pair, task, labelled, 1, labelled > 0, no_labels)
    if closed or labelled:
        yield enough_per_class(
            pair, task, counts.patients_per_call if closed else counts.patients_per_class, cohort, by_call=closed
        )
    if labelled and not record.calls_only and (rules == 1 or not closed):
        yield _separates(pair, task, auc, record.held_out_auc or 0, MIN_AUC[rules])
    spread, least = (counts.score_sd or 0, MIN_SCORE_SD) if rules == 1 else (counts.logit_sd or 0, MIN_LOGIT_SD)
    if record.kind == "quantity":
        spread, least = counts.score_sd or 0, MIN_VALUE_SD
    reason = f"The head gives nearly the same score to every case on {pair[0]}: the standard deviation is {spread:.2g}."
    yield check("head_spread", pair, task, spread, least, spread > least, reason)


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
    if held_out >= max(least, (auc.lower or 0) if auc else 0):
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
