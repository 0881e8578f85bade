"""Whether a cohort could pass at all, even if the scanners agreed on every case."""

from collections.abc import Iterator, Mapping
from math import ceil, log

from validator.acceptance.criteria import ALPHA
from validator.profile import METRICS, Profile


def obstacles(profile: Profile, patients: int, class_counts: Mapping[str, Mapping[str, int]]) -> list[str]:
    """Return a sentence for each reason why no pass is possible, given each task's patients per class.

    The classes stand in for the reference's calls. Give no counts for a task where they are not known.
    """
    found = []
    if patients < profile.cohort.min_cases:
        found.append(f"There are {patients} patients, and the profile asks for {profile.cohort.min_cases}.")
    if patients < 30 and _required_min(profile, "match_rate_30") is not None:
        found.append(f"There are {patients} patients, and the match rate among 30 needs 30.")
    for metric in ("match_rate", "match_rate_30", "tile_match_rate", "iok", "agreement"):
        found += _too_few(profile, metric, patients, "patients")
    if any(METRICS[name].family == "prediction" for name, rule in profile.criteria.items() if rule.level == "required"):
        for task, counts in class_counts.items():
            found += [f"{task}: {sentence}" for sentence in _of_classes(profile, task, counts, patients)]
    return found


def _of_classes(profile: Profile, task: str, counts: Mapping[str, int], patients: int) -> Iterator[str]:
    names = profile.tasks[task].classes if task in profile.tasks else tuple(counts)
    total = sum(counts.get(name, 0) for name in names)
    if task in profile.tasks and profile.tasks[task].left_out and total < patients:
        yield from _too_few(profile, "agreement", total, "patients in its classes")
    for index, name in enumerate(names):
        count = counts.get(name, 0)
        if count < profile.cohort.min_per_class:
            yield f'{count} patients are "{name}", and the profile asks for {profile.cohort.min_per_class} per class.'
        else:
            metric = "negative_agreement" if len(names) == 2 and index == 0 else "positive_agreement"
            yield from _too_few(profile, metric, count, f'patients who are "{name}"')


def _required_min(profile: Profile, metric: str) -> float | None:
    criterion = profile.criteria.get(metric)
    return criterion.min if criterion and criterion.level == "required" else None


def _too_few(profile: Profile, metric: str, count: int, what: str) -> list[str]:
    """With n hits of n, the Clopper–Pearson lower bound is the n-th root of 5%."""
    limit = _required_min(profile, metric)
    if not limit or count >= (needed := ceil(log(ALPHA) / log(limit))):
        return []
    title = METRICS[metric].title
    return [f"{title} needs {needed} {what} to reach a bound of {limit:g} even with no miss, and there are {count}."]
