"""What became of a study's cases since its locks and earlier runs: the fate of each, and the number of looks.

Cases are pseudonyms. A lock is of this study when it may be of its model, and shares a case, a candidate and a task
with it. Which runs are is decided in `attempts.py`.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from validator.register.changes import changes_of
from validator.register.entries import Entry
from validator.register.protocol import expected_cases, is_of_study
from validator.register.store import Register
from validator.results.audit import CaseHistory, Replacement, Trace
from validator.results.lock import LEFT_OUT_LABEL, LockedCase, Protocol
from validator.results.older.records import locked_protocol

Fate = Literal["replaced", "sealed_out", "gone", "kept"]

_FEWEST_MARKS = 10


@dataclass
class CaseFacts:
    """The cases of which each thing is true."""

    replaced_by_a_spare: Collection[str]
    excluded_by_a_blind_lock: Collection[str]
    enrolled_now: Collection[str]
    on_reference_now: Collection[str]
    enrolled_before: set[str] = field(default_factory=set)
    on_reference_before: set[str] = field(default_factory=set)
    judged_before: set[str] = field(default_factory=set)


def fate_of(case: str, facts: CaseFacts) -> Fate:
    """The first rule that fits decides. A case that is gone counts against a pass as a wrong result.

    One that is kept is measured, even if the laboratory excluded it: a pass must then hold with it and without it.
    """
    no_longer_enrolled = case in facts.enrolled_before and case not in facts.enrolled_now
    lost_its_reference = case in facts.on_reference_before and case not in facts.on_reference_now
    never_judged = case not in facts.judged_before
    rules: list[tuple[bool, Fate]] = [
        (case in facts.replaced_by_a_spare and never_judged, "replaced"),
        (case in facts.excluded_by_a_blind_lock and never_judged, "sealed_out"),
        (no_longer_enrolled, "gone"),
        (lost_its_reference, "gone"),
    ]
    return next((fate for fits, fate in rules if fits), "kept")


class Past:
    """The locks and runs of a register, as they bear on the protocol that is about to be run."""

    def __init__(self, register: Register, protocol: Protocol) -> None:
        self.register, self.protocol = register, protocol
        self.cases = {one.case: one for one in protocol.enrolled}
        self.locks: list[Entry] = []
        self.blind: Protocol | None = None  # the last lock that was made before anyone saw a candidate's scan
        self.locked: list[tuple[Entry, Protocol]] = []
        self._read_locks()
        excluded: set[str] = {one.case for one in self.blind.enrolled if one.excluded} if self.blind else set()
        self.sealed = {case for case in excluded if case not in self.cases or self.cases[case].excluded}
        self.replaced = self._replaced()

    def _read_locks(self) -> None:
        """Until the scans are there, a lock takes the place of those before it. From then on each adds to them."""
        changes = {change.record_id for name in self.protocol.candidates for change in changes_of(self.register, name)}
        scans_were_seen = False
        for entry in self.register.entries:
            if entry.record_id in changes:
                scans_were_seen = False
            if entry.run and self._shares_scans(entry.run.trace):
                scans_were_seen = True  # also by a run for another task or model
            if not entry.lock or not entry.may_be_of(*self.protocol.models):
                continue
            locked = locked_protocol(entry.lock, self.protocol)
            if not is_of_study(locked, self.protocol):
                continue
            self.locks.append(entry)
            scans_were_seen = scans_were_seen or any(map(self._on_candidate, locked.enrolled))
            if not scans_were_seen and self.register.folder(entry):
                self.blind, self.locked = locked, [(entry, locked)]
            else:
                self.locked.append((entry, locked))

    def _shares_scans(self, trace: Trace) -> bool:
        """A run that names no candidate may be of any."""
        shares_a_candidate = not trace.candidates or not self.protocol.candidates.isdisjoint(trace.candidates)
        return shares_a_candidate and not self.cases.keys().isdisjoint(trace.cases)

    def _on_candidate(self, case: LockedCase) -> bool:
        return not self.protocol.candidates.isdisjoint(case.scanned)

    def _replaced(self) -> dict[str, str]:
        """Return the spare for each selected case that a lock excluded before there was any result to see."""
        protocols = [protocol for _, protocol in self.locked]
        locked = next(filter(_has_selection, protocols), None)
        if locked is None:
            return {}
        ever_scanned: set[str] = set()
        for protocol in (*protocols, self.protocol):
            ever_scanned.update(one.case for one in protocol.enrolled if self._on_candidate(one))
        in_use = {one.case for one in self.protocol.enrolled if self._on_candidate(one) and not one.excluded}
        spares = [one for one in locked.enrolled if one.selected == "spare" and one.case in in_use]
        replaced = {}
        for one in expected_cases(locked, self.protocol):
            spare = next((spare for spare in spares if spare.stratum == one.stratum), None)
            if spare and one.selected == "case" and one.case in self.sealed - ever_scanned:
                spares.remove(spare)
                replaced[one.case] = spare.case
        return replaced

    def history(
        self,
        now: Trace,
        earlier: Sequence[Trace],
        closed: Sequence[Entry],
        reasons: Mapping[str, str],
        selected: Collection[str] = (),
        gaps: int = 0,
    ) -> CaseHistory:
        """`now` is this run, without the replaced cases, and `earlier` are the runs of its study.

        `closed` are the runs before a recorded change, whose locks have served. `reasons` are those of the laboratory's
        exclusions, and `gaps` the rows that were deleted from its selection.
        """
        renamed: dict[str, str] = {}
        for trace in earlier:
            renamed |= renames(trace, now)
        runs = [trace.renamed(renamed) for trace in earlier]
        present = {*now.cases, *self.cases}
        on_these_cases = [trace for trace in runs if not present.isdisjoint(trace.cases)]
        locked = [protocol for entry, protocol in self.locked if self.is_open(entry, closed)]
        facts = self._facts(now, on_these_cases, locked, renamed)
        if not any(map(_has_selection, locked)):  # a selection holds the study to its cases, as its lock would
            facts.enrolled_before.update(selected)
            facts.on_reference_before.update(selected)
        fates = {case: fate_of(case, facts) for case in sorted({*self.cases, *facts.enrolled_before})}
        gone = tuple(case for case, fate in fates.items() if fate == "gone")
        deleted_unnamed = max(gaps - len(set(gone) - self.cases.keys() - set(selected)), 0)
        left_out_late = {task: _left_out_late(task, now, on_these_cases, locked) for task in now.left_out}
        planned = max(len(self.protocol.looks), 1)
        looks = self._looks([*(trace.cases for trace in runs), {*now.cases, *gone}], planned)
        return CaseHistory(
            locked_before_scans=self.blind is not None,
            sealed_exclusions=tuple(case for case in sorted(self.cases) if fates[case] == "sealed_out"),
            replaced=tuple(
                Replacement(case=case, spare=spare, reason=reasons.get(case))
                for case, spare in self.replaced.items()
                if fates.get(case) == "replaced"
            ),
            gone=len(gone) + deleted_unnamed,
            gone_cases=gone,
            left_out_late={task: cases for task, cases in left_out_late.items() if cases},
            planned_looks=planned,
            unplanned_looks=looks - planned,
        )

    @staticmethod
    def is_open(lock: Entry, closed: Iterable[Entry]) -> bool:
        return all(run.place < lock.place for run in closed)

    def _facts(
        self, now: Trace, earlier: Sequence[Trace], locked: Sequence[Protocol], renamed: Mapping[str, str]
    ) -> CaseFacts:
        facts = CaseFacts(self.replaced, self.sealed, set(now.cases), set(now.on_first))
        for trace in earlier:
            facts.enrolled_before.update(trace.cases)
            facts.on_reference_before.update(trace.on_first)
            facts.judged_before.update(trace.on_first)
        for protocol in locked:
            for one in expected_cases(protocol, self.protocol):
                case = renamed.get(one.case, one.case)
                facts.enrolled_before.add(case)
                if one.selected or self.protocol.scanners[0] in one.scanned:
                    facts.on_reference_before.add(case)
        return facts

    def _looks(self, runs: Iterable[Collection[str]], planned: int) -> int:
        """A run with a case that none before it had is a look. A spare is the case that it replaces."""
        stands_for = {spare: case for case, spare in self.replaced.items()}
        seen: set[str] = set()
        sizes = []
        for cases in runs:
            new = {stands_for.get(case, case) for case in cases} - seen
            if new:
                seen |= new
                sizes.append(len(seen))
        unplanned = sum(size not in self.protocol.looks for size in sizes[1:])
        return max(planned + unplanned, len(sizes))


def _has_selection(protocol: Protocol) -> bool:
    return any(one.selected for one in protocol.enrolled)


def _left_out_late(task: str, now: Trace, earlier: Sequence[Trace], locked: Sequence[Protocol]) -> tuple[str, ...]:
    """Return the cases that are now out of the task, and that a lock or an earlier run had in it."""
    were_in: set[str] = set()
    for protocol in locked:
        if task in protocol.tasks:
            were_in.update(one.case for one in protocol.enrolled if one.labels.get(task) != LEFT_OUT_LABEL)
    for trace in earlier:
        if task in trace.left_out:
            were_in.update(set(trace.scanned) - set(trace.left_out[task]))
    return tuple(sorted(were_in.intersection(now.left_out[task])))


def same_scans(before: Trace, now: Trace) -> bool:
    """Coarse scores of two studies are sometimes equal by chance, but not in half of the cases."""
    shared = {now.marks[mark] for mark in before.marks.keys() & now.marks.keys()}
    return len(shared) >= max(_FEWEST_MARKS, min(len(before.cases), len(now.cases)) / 2)


def renames(before: Trace, now: Trace) -> dict[str, str]:
    """Return the present name of each case that had another."""
    if not same_scans(before, now):
        return {}
    old, new = set(before.cases), set(now.cases)
    pairs = [(before.marks[mark], now.marks[mark]) for mark in sorted(before.marks.keys() & now.marks.keys())]
    return {was: case for was, case in pairs if was not in new and case not in old}
