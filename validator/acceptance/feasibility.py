"""Whether a cohort could pass at all, even if the scanners agreed on every case."""

from collections.abc import Iterator, Mapping
from math import ceil, log

from validator.acceptance.preconditions import enough_cases, enough_per_class, few_exclusions
from validator.profile import METRICS, Profile
from validator.results.verdict import ALPHA

_ANY_PAIR = ("the first scanner", "the second scanner")


def obstacles(
    profile: Profile,
    patients: int,
    class_counts: Mapping[str, Mapping[str, int]],
    *,
    lost: int = 0,
    enrolled: int = 1,
    by_call: bool = False,
) -> list[str]:
    """Return a sentence for each reason why no pass is possible, given each task's patients per class.

    The classes stand in for the reference's calls. Give no counts for a task where they are not known.
    """
    checks = [
        few_exclusions(_ANY_PAIR, None, lost, enrolled, profile.cohort),
        enough_cases(_ANY_PAIR, None, patients, profile.cohort, "have a scan on both scanners"),
    ]
    found = [str(check.reason) for check in checks if not check.met]
    if patients < 30 and "match_rate_30" in profile.required:
        found.append(f"The match rate among 30 needs 30 patients, and the study has {patients}.")
    for task in (None, *profile.tasks):
        shares = [name for name in profile.required_of(task) if METRICS[name].shown_as == "percent"]
        for name in (name for name in shares if not METRICS[name].per_class and name in profile.required):
            found += [said for said in _too_few(profile, task, name, patients, "patients") if said not in found]
    for task, counts in class_counts.items() if profile.predictions_decide else ():
        found += [f"{task}: {sentence}" for sentence in _of_classes(profile, task, counts, patients, by_call)]
    return found


def _of_classes(profile: Profile, task: str, counts: Mapping[str, int], patients: int, by_call: bool) -> Iterator[str]:
    counts = {name: counts.get(name, 0) for name in (profile.tasks[task].classes if task in profile.tasks else counts)}
    if task in profile.tasks and profile.tasks[task].left_out and sum(counts.values()) < patients:
        yield from _too_few(profile, task, "agreement", sum(counts.values()), "patients in its classes")
    check = enough_per_class(_ANY_PAIR, task, counts, profile.cohort, by_call)
    if not check.met:
        yield str(check.reason)
        return
    for index, (name, count) in enumerate(counts.items()):
        metric = "negative_agreement" if len(counts) == 2 and index == 0 else "positive_agreement"
        yield from _too_few(profile, task, metric, count, f'patients who are "{name}"')


def _too_few(profile: Profile, task: str | None, metric: str, count: int, what: str) -> list[str]:
    """With n hits of n, the Clopper–Pearson lower bound is the n-th root of 5%."""
    limit = profile.criteria_of(task)[metric].min if metric in profile.required_of(task) else None
    if not limit:
        return []
    needed = ceil(log(ALPHA / max(len(profile.looks), 1)) / log(limit))
    if count >= needed:
        return []
    title = METRICS[metric].title
    return [f"{title} needs {needed} {what} to reach a bound of {limit:g} even with no miss, and there are {count}."]
