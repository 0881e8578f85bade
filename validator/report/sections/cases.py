"""What became of the cases: which were lost and why, and each one's values."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from validator.report.index import Reading
from validator.results.figures import CaseRecord
from validator.results.site import TissueView
from validator.results.verdict import Measurement

# cases.csv has every one. These keep a study of thousands of cases to a report that can be read.
_MOST_NAMED = 1500
_MOST_LINKED = 400


@dataclass(frozen=True)
class Loss:
    scanner: str | None
    reason: str
    declared: bool
    cases: list[str]
    more: int


def losses(reading: Reading) -> list[Loss]:
    """Return the exclusions, with those of one scanner and one reason together.

    The laboratory's own apply to every scanner, and are given once, under the first.
    """
    groups: dict[tuple[str | None, str, bool], set[str]] = defaultdict(set)
    for one in reading.results.exclusions:
        scanner = reading.scanners[0] if one.declared and one.scanner else one.scanner
        groups[scanner, one.reason, one.declared].add(one.case)
    most = max(10, _MOST_NAMED // max(len(groups), 1))
    order = [*reading.scanners, None]
    found = [Loss(*key, sorted(cases)[:most], max(len(cases) - most, 0)) for key, cases in groups.items()]
    return sorted(found, key=lambda loss: order.index(loss.scanner))


def tissue_by_case(reading: Reading) -> dict[str, list[TissueView]]:
    views: dict[str, list[TissueView]] = defaultdict(list)
    for view in reading.results.tissue_views:
        views[view.case].append(view)
    return {case: sorted(own, key=lambda view: reading.scanners.index(view.scanner)) for case, own in views.items()}


def listed_cases(reading: Reading, changed: Iterable[str]) -> list[CaseRecord]:
    """Return the cases that get a row on screen, for points and links to lead to: all, unless the study is large."""
    results = reading.results
    named = [
        *results.findings,
        *(case for flag in results.flags for case in flag.cases),
        *(one.case for one in results.tissue_views),
        *(one.case for found in results.diagnoses for one in found.maps),
        *(one.case for found in results.diagnoses for one in found.discordant_tiles),
        *(one.case for found in results.diagnoses for one in found.alignment.unaligned),
        *(one.case for one in results.exclusions if one.scanner),
    ]
    wanted = {*changed, *(one.case for one in reading.plotted), *list(dict.fromkeys(named))[:_MOST_LINKED]}
    records = {one.case: one for one in results.figures.cases}
    return [records.get(case) or CaseRecord(case=case) for case in sorted(wanted)]


def _as_judged(measurement: Measurement | None) -> Measurement | None:
    return measurement and measurement.as_judged


def with_every_case(reading: Reading) -> list[tuple[Measurement | None, Measurement]]:
    """Return each judged measurement without, and with, the cases that were set aside or lost."""
    required = {(one.metric, one.task) for one in reading.results.criteria if one.level == "required" and not one.group}
    return [
        (_as_judged(reading.measured(one.metric, one.scanners, one.task)), one.as_judged)
        for one in reading.results.with_every_case
        if (one.metric, one.task) in required and one.estimate is not None and reading.verdict_of(*one.scanners)
    ]
