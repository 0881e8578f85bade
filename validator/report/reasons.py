"""Why a pair got its verdict, in plain sentences, the weightiest first."""

from validator.acceptance import PRECONDITIONS
from validator.acceptance.criteria import misses_limit
from validator.report.effects import effect, shift, telling_tables
from validator.report.format import bound_text, estimate, interval, limit_value, observed_limits, plain_title, title
from validator.report.index import JudgedPair, Reading
from validator.results.verdict import CriterionResult, Outcome, Precondition
from validator.wording import counted, listed

# What a scanner does that misses a limit. Criteria that a director would not tell apart share their words.
_HARMS = {
    **dict.fromkeys(("agreement", "weighted_kappa", "fleiss_kappa"), "change too many calls"),
    "positive_agreement": "change too many positive calls",
    "negative_agreement": "change too many negative calls",
    **dict.fromkeys(("net_change", "net_loss"), "move too many calls in one direction"),
    "two_step_rate": "move too many grades by two or more",
    "band_loss": "move too many patients out of one band",
    **dict.fromkeys(
        ("score_bias", "logit_bias", "lowess_mean_deviation", "lowess_max_deviation"), "shift the scores too far"
    ),
    "threshold_bias": "push borderline patients to one side",
    "large_change_rate": "give too many patients a very different score",
    "mean_difference": "read too high or too low on average",
    "limits_of_agreement": "misread single patients by too much",
    "cutoff_bias": "read too high or too low at a cut-off",
    **dict.fromkeys(
        ("distance_ratio", "match_rate", "match_rate_30", "mantel"), "change too much of what the model sees"
    ),
    "tissue_ratio": "show a different amount of tissue",
}


def reasons(reading: Reading, comparison: JudgedPair, *, plain: bool = False) -> list[str]:
    """What it means for patients comes first, unless an unmet precondition puts that in doubt.

    `plain` trades the figures behind what stands in the way for words that need no looking up.
    """
    unmet = unmet_reasons(reading, comparison, plain=plain)
    tables = telling_tables(reading, comparison)
    told = comparison.verdict == "inconclusive" and any(one.name == "no_reversal" for one in comparison.unmet)
    effects = [effect(reading, table, reversals=not told) for table in tables if not reading.by_output]
    if comparison.verdict == "pass":
        return [" ".join([*effects[:1], _met(reading, comparison)]), *_advisories(reading, comparison), *effects[1:]]
    if comparison.verdict == "inconclusive" and plain:
        return [*unmet, *_doubts(reading, comparison), *_unassessed(comparison), *effects]
    if comparison.verdict == "inconclusive":
        return [*unmet, *effects[:1], *_undecided(reading, comparison), *_unassessed(comparison), *effects[1:]]
    moves = shift(reading, tables[0]) if effects else []
    return [*effects[:1], *moves, _failures(reading, comparison), *unmet, *effects[1:]]


def by_task(reading: Reading, comparison: JudgedPair) -> dict[tuple[Outcome, str], list[str]]:
    """Return the tasks' titles by their verdict and what decided it."""
    groups: dict[tuple[Outcome, str], list[str]] = {}
    for task, verdict in (comparison.tasks or {"": comparison.verdict}).items():
        groups.setdefault((verdict, _decided_by(comparison, task, verdict)), []).append(reading.task_title(task))
    return groups


def _decided_by(comparison: JudgedPair, task: str, verdict: Outcome) -> str:
    """Return the criteria and preconditions behind one task's verdict. Those of the embeddings bear on every task."""
    deciding = [one for one in comparison.required(verdict) if one.task in (None, task)]
    if verdict == "pass":
        return "every required criterion is met"
    names = [in_sentence(title(one.metric)) for one in deciding if one.assessed]
    if skipped := {one.metric for one in deciding if not one.assessed}:
        names.append(f"{counted(len(skipped), 'criterion', 'criteria')} not evaluated")
    if verdict == "inconclusive" and (unmet := {one.name for one in comparison.unmet if one.task in (None, task)}):
        names.append(counted(len(unmet), "unmet precondition"))
    return ", ".join(dict.fromkeys(names))


def named(reading: Reading, criterion: CriterionResult) -> str:
    """Return a criterion's name for use inside a sentence."""
    name = f"“{in_sentence(plain_title(criterion.metric))}”"
    several = criterion.task is not None and len(reading.results.tasks) > 1
    name += f" for {reading.task_title(criterion.task)}" if several else ""
    return f"{name} in {reading.group_title(criterion.group)}" if criterion.group else name


def opening(name: str) -> str:
    """Let a name start a sentence without changing its letters."""
    return f"Scanner {name}" if name[:1].islower() and "scan" not in name.lower() else name


def in_sentence(name: str) -> str:
    return name if name.startswith(("AUC", "Mantel", "Fleiss", "Brier", "JPEG")) else name[0].lower() + name[1:]


def unmet_reasons(reading: Reading, comparison: JudgedPair, *, plain: bool = False) -> list[str]:
    unmet = comparison.obstacles if plain else comparison.unmet
    return list(dict.fromkeys(_precondition(reading, one, plain) for one in unmet))


def _precondition(reading: Reading, unmet: Precondition, plain: bool) -> str:
    reason = (PRECONDITIONS[unmet.name].plain if plain else None) or unmet.reason or unmet.name
    if plain and (absent := absent_cases(reading, unmet)):
        reason = f"The study lacks {counted(absent, 'case')} that a lock, an earlier run or the selection had."
    task_title = reading.task_title(unmet.task)
    if unmet.group:
        return f"{task_title}, {reading.group_title(unmet.group)}: {reason}"
    return f"{task_title}: {reason}" if len(reading.results.tasks) > 1 and task_title not in reason else reason


def absent_cases(reading: Reading, unmet: Precondition) -> int:
    """Return the cases that have vanished, where they alone are too many exclusions."""
    facts = reading.facts_of(*unmet.scanners) if unmet.name == "max_excluded" else None
    return facts.vanished if facts and facts.vanished > (unmet.limit or 0) * (facts.enrolled + facts.vanished) else 0


def _met(reading: Reading, comparison: JudgedPair) -> str:
    facts = reading.facts_of(*comparison.scanners)
    count = len({(one.metric, one.task) for one in comparison.required()})
    what = f"all {count} required criteria" if count > 1 else "the required criterion"
    met = f"It met {what} on {counted(facts.paired, 'case')}" if facts else f"It met {what}"
    return f"{met}, but do not rely on that for patients yet." if reading.stand_in else f"{met}."


def _failures(reading: Reading, comparison: JudgedPair) -> str:
    failed = comparison.worst_of_each(comparison.required("fail")).values()
    said = [f"{named(reading, one)} is {estimate(one)} (limit {_limit(one)})" for one in failed]
    if len(said) > 2:
        return f"It is outside {len(said)} required limits; for one, {said[0]}."
    return f"It is outside {'a required limit' if len(said) == 1 else 'two required limits'}: {listed(said)}."


def _limit(criterion: CriterionResult) -> str:
    """Return the limit that a failed criterion lies beyond."""
    low, high = criterion.min, criterion.max
    if low is not None and high is not None and low == -high:
        return f"±{limit_value(criterion.metric, high)}"
    below = low is not None and (criterion.estimate or 0) < low
    return limit_value(criterion.metric, (low if below else high) or 0)


def _doubts(reading: Reading, comparison: JudgedPair) -> list[str]:
    """Return one sentence on the criteria that are undecided. What looks like a miss outweighs what only may be one."""
    undecided = [one for one in comparison.required("inconclusive") if one.assessed]
    missed = list(filter(misses_limit, undecided))
    metrics = [one.metric for one in missed or undecided]
    said_with_it = ("positive_agreement", "negative_agreement") if "agreement" in metrics else ()
    harms = list(dict.fromkeys(_harm(metric) for metric in metrics if metric not in said_with_it))[:3]
    groups = dict.fromkeys(one.group for one in missed or undecided)
    if harms and None not in groups:
        harms[-1] += f" in {listed(map(reading.group_title, groups), 3)}"
    who = "It" if reading.results.reference else "The change of scanner"
    if missed:
        return [f"{who} seems to {listed(harms[:3])}, but these cases do not prove it."]
    return [f"{who} may {', or '.join(harms[:3])}: these cases cannot rule that out."] if harms else []


def _harm(metric: str) -> str:
    return _HARMS.get(metric) or f"miss the limit on “{in_sentence(plain_title(metric))}”"


def _undecided(reading: Reading, comparison: JudgedPair) -> list[str]:
    undecided = list(
        comparison.worst_of_each(one for one in comparison.required("inconclusive") if one.assessed).values()
    )
    sentences = []
    for one in undecided[:2]:
        name = named(reading, one)
        start = f"{name[:2].upper()}{name[2:]} is {estimate(one)}"
        if one.reason_code == "observed_outside":
            wanted = limit_value(one.metric, observed_limits(one)[0])
            sentences.append(f"{start}, and must be {'at most' if one.observed_min is None else 'at least'} {wanted}.")
        elif one.reason_code in ("bound_outside", "estimate_outside") and interval(one):
            sentences.append(f"{start} ({interval(one)}): not shown to be {bound_text(one.metric, one)}.")
        else:
            sentences.append(f"{start}. {one.reason}")
    if undecided[2:]:
        sentences.append(f"Also undecided: {listed(named(reading, one) for one in undecided[2:])}.")
    return sentences


def _unassessed(comparison: JudgedPair) -> list[str]:
    said = {one.reason for one in comparison.unmet}
    by_reason: dict[str, dict[str, None]] = {}
    for one in comparison.required("inconclusive"):
        reason = one.reason or ""
        if not one.assessed and reason not in said:
            by_reason.setdefault(reason, {})[f"“{in_sentence(plain_title(one.metric))}”"] = None
    return [f"Not evaluated: {listed(names, 2)}. {reason}".strip() for reason, names in by_reason.items()]


def _advisories(reading: Reading, comparison: JudgedPair) -> list[str]:
    """Criteria over all scanners at once say nothing about this one."""
    failed = [
        one
        for one in comparison.criteria
        if one.level == "advisory" and one.outcome == "fail" and len(one.scanners) <= 2
    ]
    names = [f"{named(reading, one)} is {estimate(one)}" for one in comparison.worst_of_each(failed).values()]
    return [f"Outside an advisory limit, which decides nothing: {listed(names, 3)}."] if names else []
