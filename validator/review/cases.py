"""Which cases need a pathologist's eye and why, worst first. Here they go by pseudonym, as in the results."""

from collections import defaultdict
from dataclasses import dataclass, field

from validator.results import Results
from validator.results.changes import ChangedCall, changed_calls
from validator.results.verdict import Flag

Pair = tuple[str, str]


@dataclass
class CaseToReview:
    case: str
    changes: list[ChangedCall] = field(default_factory=list)  # the worst first
    set_aside: list[tuple[Pair, str]] = field(default_factory=list)  # reversals of an excluded case, with their task
    flags: list[Flag] = field(default_factory=list)
    unaligned: dict[Pair, str] = field(default_factory=dict)  # with the reason
    pairs: dict[Pair, list[ChangedCall]] = field(default_factory=dict)  # the scans to lay side by side

    @property
    def reversal(self) -> bool:
        return bool(self.set_aside) or any(change.reversal for change in self.changes)

    @property
    def rank(self) -> tuple[bool, bool, bool, float, str]:
        size = max((change.size for change in self.changes), default=0)
        return not self.reversal, not self.flags, not self.changes, -size, self.case


def cases_to_review(results: Results) -> list[CaseToReview]:
    """Return reversals, then flags, then the other changed calls by their size, and last what was not aligned."""
    found: dict[str, CaseToReview] = {}

    def entry(case: str) -> CaseToReview:
        return found.setdefault(case, CaseToReview(case))

    for change in changed_calls(results):
        entry(change.case).changes.append(change)
        entry(change.case).pairs.setdefault(change.scanners, []).append(change)
    compared, lacking = results.compared_pairs, defaultdict(set)
    analysed = set(found)
    for facts in (facts for facts in results.pair_facts if facts.scanners in compared):
        for task, own in facts.tasks.items():
            for case in set(own.reversals) - analysed:
                entry(case).set_aside.append((facts.scanners, task))
    for exclusion in results.exclusions:
        lacking[exclusion.case].add(exclusion.scanner)
    for flag in results.flags:
        pairs = [pair for pair in compared if set(pair) <= set(flag.scanners)]
        pairs = pairs or [pair for pair in compared if set(pair) & set(flag.scanners)]
        for case in flag.cases:
            entry(case).flags.append(flag)
            if pair := next((pair for pair in pairs if lacking[case].isdisjoint(pair)), None):
                entry(case).pairs.setdefault(pair, [])
    for diagnosis in results.diagnoses:
        pair = diagnosis.scanners[::-1] if diagnosis.scanners[::-1] in compared else diagnosis.scanners
        for one in diagnosis.alignment.unaligned:
            entry(one.case).unaligned[pair] = one.reason
            entry(one.case).pairs.setdefault(pair, [])
    return sorted(found.values(), key=lambda one: one.rank)
