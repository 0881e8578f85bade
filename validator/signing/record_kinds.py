"""The kinds of sealed record, and how each is checked against itself. To add one, list a `RecordKind` in `KINDS`.

Of what a record concludes, only what was decided is compared, as values. Wording, order and layout may change.
"""

from collections import Counter
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

import yaml

from validator.profile import Profile
from validator.results import Results
from validator.results.control import AnyQcRecord
from validator.results.event import EventRecord
from validator.results.lock import Lock
from validator.results.selftest import SelftestRecord, verdict_of
from validator.results.short import ShortVerification
from validator.results.verdict import Judgement, worst
from validator.signing.decisions import Outcomes, decidable
from validator.signing.signature import NotVerified, unreadable_as

RESULTS, PROFILE = "results.json", "profile.yaml"
_DECIDED = {
    "verdicts": ("scanners", "task", "verdict"),
    "criteria": (
        "metric",
        "scanners",
        "task",
        "group",
        "level",
        "outcome",
        "min",
        "max",
        "observed_min",
        "estimate",
        "lower",
        "upper",
    ),
    "preconditions": ("name", "scanners", "task", "group", "met"),
}


@dataclass(frozen=True)
class RecordKind:
    """A folder of any kind holds `file`. Where it has report.pdf it has report.html, and the PDF holds `file` too."""

    name: str
    folder: str  # of the output folder, where new ones are put
    file: str
    model: Any  # the type of that file, or a union of them; it is `Sealed`
    derive: Callable[[Any], None] = lambda record: None  # raises NotVerified unless the verdict follows from the rest
    basis: str = ""  # what it follows from, in words
    outcomes: Callable[[Any], Outcomes] = lambda record: {}  # what an approver may decide on
    embedded: Mapping[str, Callable[[bytes, Any], None]] = field(default_factory=dict)  # further files, and checks
    others: tuple[str, ...] = ()  # required in the folder alone
    printed: bool = True  # whether it must have a PDF


def _check_profile(content: bytes, results: Results) -> None:
    with unreadable_as("It is not a profile."):
        profile = Profile.model_validate(yaml.safe_load(content))
    if profile != results.profile:
        raise NotVerified("It differs from the profile that the results were judged by.")


def _check_verdicts(results: Results) -> None:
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


def _check_statuses(record: AnyQcRecord) -> None:
    from validator.acceptance.control_status import MISSTATED, worst_status

    if record.rules not in MISSTATED:
        raise NotVerified(f"This release does not know version {record.rules} of the control rules.")
    with unreadable_as("Its charts cannot be drawn again from its values."):
        misstated = next(MISSTATED[record.rules](record), None)
    if misstated:
        raise NotVerified(f"The statuses of {misstated} do not follow from the record's values.")
    if record.verdict != worst_status(series.status for series in record.scanners.values()):
        raise NotVerified(f"It states {record.verdict}, which is not the worst of its scanners' statuses.")


def _check_rules(record: ShortVerification) -> None:
    from validator.acceptance.short import judge_series

    for name, scanner in record.scanners.items():
        with unreadable_as("Its rules cannot be applied again to its scores."):
            derived = [rule.outcome for series in scanner.series for rule in judge_series(series)]
        if derived != [rule.outcome for rule in scanner.rules] or scanner.verdict != worst(derived):
            raise NotVerified(f"The verdict on {name} does not follow from its scores.")
    if record.verdict != worst(scanner.verdict for scanner in record.scanners.values()):
        raise NotVerified(f"It states {record.verdict}, which is not the worst of its scanners' verdicts.")


def _check_outcomes(record: SelftestRecord) -> None:
    if record.verdict != verdict_of(record.checks):
        raise NotVerified(f"It states {record.verdict}, which does not follow from its checks.")


REPORT = RecordKind(
    "report",
    "reports",
    RESULTS,
    Results,
    _check_verdicts,
    "the measurements and the profile",
    decidable,
    embedded={PROFILE: _check_profile},
    others=("cases.csv",),
)
QC = RecordKind(
    "qc",
    "qc",
    "qc.json",
    AnyQcRecord,
    _check_statuses,
    "the controls' values",
    lambda record: {(name, None): series.outcome for name, series in record.scanners.items()},
)
SELFTEST = RecordKind(
    "selftest", "selftest", "selftest.json", SelftestRecord, _check_outcomes, "the outcomes of its checks"
)
VERIFICATION = RecordKind(
    "verification",
    "reports",
    "verification.json",
    ShortVerification,
    _check_rules,
    "the stored and the new scores",
    lambda record: {(name, None): scanner.verdict for name, scanner in record.scanners.items()},
)
LOCK = RecordKind("lock", "locks", "lock.json", Lock, printed=False)
EVENT = RecordKind("event", "events", "event.json", EventRecord, printed=False)
KINDS = {kind.name: kind for kind in (REPORT, VERIFICATION, QC, SELFTEST, LOCK, EVENT)}


def kind_holding(names: Collection[str]) -> RecordKind:
    """Tell the kind by the names of its files. What has lost its own is held to be a damaged report."""
    return next((kind for kind in KINDS.values() if kind.file in names), REPORT)
