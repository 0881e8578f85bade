"""The groups of a task: its patients' combined results, which meet the task's criteria, and its subgroups."""

from collections.abc import Iterator, Mapping

from validator.acceptance.criteria import judge_criterion
from validator.acceptance.patients import every_case, hides_changes, sees_drops
from validator.acceptance.preconditions import check, enough_per_class, few_exclusions
from validator.profile import Cohort, Criterion
from validator.results.verdict import CriterionResult, Evidence, Group, PairFacts, Precondition
from validator.wording import counted

FEWEST_IN_SUBGROUP = 10

# By the metric of a subgroup, the task's criteria whose limits it can take. The first that is required counts.
_LIMITS_FROM = {
    "threshold_bias": ("threshold_bias",),
    "mean_difference": ("mean_difference", "cutoff_bias", "limits_of_agreement"),
    "agreement": ("positive_agreement", "agreement"),
}


def limits_of(group: Group, criteria: Mapping[str, Criterion]) -> dict[str, Criterion]:
    """Return, by metric, what the group must meet. A subgroup has one limit: on its bias, or else on its calls."""
    required = {name: one for name, one in criteria.items() if one.level == "required"}
    if group.kind == "patients":
        return required
    for measurement in group.measurements:
        for name in _LIMITS_FROM[measurement.metric]:
            if name in required:
                bounds_alone = required[name].model_copy(update={"observed_min": None, "observed_max": None})
                return {measurement.metric: bounds_alone}
    return {}


def judged(
    group: Group, criteria: Mapping[str, Criterion], evidence: Evidence, facts: PairFacts, cohort: Cohort
) -> tuple[list[CriterionResult], list[Precondition]]:
    """`criteria` are the task's."""
    limits = limits_of(group, criteria)
    measured = [one for one in group.measurements if one.metric in limits]
    rows = [judge_criterion(one, limits[one.metric], facts.patients) for one in measured]
    checks = list(_preconditions(group, evidence, cohort))

    passed = {row.metric for row in rows if row.outcome == "pass"}
    again = [judge_criterion(one, limits[one.metric]) for one in group.with_every_case if one.metric in passed]
    if again:
        checks.append(every_case(facts, group.task, again))
    return rows, [one.model_copy(update={"group": group.name}) for one in checks]


def _preconditions(group: Group, evidence: Evidence, cohort: Cohort) -> Iterator[Precondition]:
    pair, task = group.scanners, group.task
    if group.record is None or group.facts is None:
        reason = f"It has {counted(group.patients, 'patient')}, and a subgroup needs {FEWEST_IN_SUBGROUP}."
        enough = group.patients >= FEWEST_IN_SUBGROUP
        yield check("subgroup_size", pair, task, group.patients, FEWEST_IN_SUBGROUP, enough, reason)
        if group.lost > 1:
            # A share of few cases varies by chance, so a subgroup may lose one, or twice the profile's share.
            twice = cohort.model_copy(update={"max_excluded": 2 * cohort.max_excluded})
            yield few_exclusions(pair, task, group.lost, group.lost + sum(map(sum, group.counts)), twice)
        return
    yield enough_per_class(pair, task, group.facts.patients_per_call, cohort, by_call=True)
    doubt = hides_changes(group.record, group.facts, evidence.sampling)
    yield check("spectrum", pair, task, None, None, not doubt, doubt or "")
    yield from sees_drops(pair, task, group.facts)
