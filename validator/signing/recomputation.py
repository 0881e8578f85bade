"""Whether sealed results hold together: the verdicts follow from the measurements, under the profile beside them.

Only what was decided is compared, as values. Wording, order and layout may change from one release to the next.
"""

import json
from collections import Counter

import yaml

from validator.profile import Profile
from validator.results import Results
from validator.results.verdict import Judgement
from validator.signing.support import NotVerified, unreadable_as

_DECIDED = {
    "verdicts": ("scanners", "task", "verdict"),
    "criteria": (
        "metric",
        "scanners",
        "task",
        "level",
        "outcome",
        "min",
        "max",
        "observed_min",
        "estimate",
        "lower",
        "upper",
    ),
    "preconditions": ("name", "scanners", "task", "met"),
}


def read_results(content: bytes) -> Results:
    with unreadable_as("It is not a results file that this release reads. If a later one wrote it, verify with that."):
        json.loads(content, object_pairs_hook=_refuse_repeated_keys)
        return Results.model_validate_json(content)


def _refuse_repeated_keys(pairs: list[tuple[str, object]]) -> None:
    if len(dict(pairs)) < len(pairs):
        raise NotVerified("It gives a key twice, so two programs could read two different results from it.")


def check_profile(content: bytes, results: Results) -> None:
    with unreadable_as("It is not a profile."):
        profile = Profile.model_validate(yaml.safe_load(content))
    if profile != results.profile:
        raise NotVerified("It differs from the profile that the results were judged by.")


def check_verdicts(results: Results) -> None:
    from validator.acceptance import judge

    with unreadable_as(f"This release cannot derive its verdicts again under version {results.rules} of the rules."):
        derived = judge(results, results.profile, results.rules)
    if derived.verdict != results.verdict:
        raise NotVerified(f"It states {results.verdict}, but its measurements and profile give {derived.verdict}.")
    stated, expected = _decisions(results), _decisions(derived)
    if differing := [part for part in stated if stated[part] != expected[part]]:
        raise NotVerified(f"Its {' and '.join(differing)} do not follow from its measurements and profile.")


def _decisions(judgement: Judgement) -> dict[str, Counter[tuple[object, ...]]]:
    decisions = {
        part: Counter(tuple(getattr(item, field) for field in fields) for item in getattr(judgement, part))
        for part, fields in _DECIDED.items()
    }
    scanners = [(name, item.verdict, item.analysed, item.excluded) for name, item in judgement.scanners.items()]
    return {"scanners": Counter(scanners), **decisions}
