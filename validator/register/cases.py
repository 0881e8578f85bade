"""What became of a study's cases since its locks and earlier runs: which are gone, which replaced, and how many looks.

Cases are pseudonyms. A lock or a run is of this study when it shares a case, a candidate and a task with it, or when
it measured the same scans under other names.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import UTC, datetime

from validator.register.protocol import Lock, expected_cases
from validator.register.runs import Run, Trace
from validator.results.audit import LEFT_OUT_LABEL, CaseHistory, LockedCase, Protocol, Replacement

_NEVER = datetime.max.replace(tzinfo=UTC)
_FEWEST_MARKS = 10


class Past:
    """The locks and runs of one output folder, as they bear on the protocol that is about to be run."""

    def __init__(self, locks: Sequence[Lock], runs: Sequence[Run], protocol: Protocol) -> None:
        self.protocol, self.runs = protocol, runs
        self.cases = {one.case: one for one in protocol.enrolled}
        own = [lock for lock in locks if self._is_own(lock.protocol)]
        # A run for another task saw the scans too.
        seen = [run.time for run in runs if self._shares_scans(run.traced)]
        seen += [lock.created for lock in own if any(map(self._on_candidate, lock.protocol.enrolled))]
        blind = [lock for lock in own if lock.created < min(seen, default=_NEVER)]
        # Until the scans are there, a lock takes the place of those before it. From then on each adds to them.
        self.blind = blind[-1].protocol if blind else None
        self.locked = [lock.protocol for lock in own[max(len(blind) - 1, 0) :]]
        excluded = {one.case for one in self.blind.enrolled if one.excluded} if self.blind else set()
        self.sealed = {case for case in excluded if case not in self.cases or self.cases[case].excluded}
        self.replaced = self._replaced()
        self.first_edition = [lock.protocol for lock in locks if lock.format == 1 and self._was_own(lock)]

    def _is_own(self, locked: Protocol) -> bool:
        same_tasks = _same_tasks(locked.tasks, self.protocol.tasks) or (
            locked.profile_sha256 == self.protocol.profile_sha256 and not any(one.scanned for one in locked.enrolled)
        )
        shares_a_case = any(one.case in self.cases for one in locked.enrolled)
        return shares_a_case and same_tasks and self._shares_candidate(locked.candidates)

    def _was_own(self, lock: Lock) -> bool:
        """Release 1.0.0 sealed no list of cases. If they differ, its lock is this study's until another has run."""
        locked, run = lock.protocol, self.protocol
        alike = (locked.scanners, locked.profile_name) == (run.scanners, run.profile_name)
        unclaimed = all(self._shares_scans(one.traced) for one in self.runs if one.time >= lock.created)
        return not self.blind and (locked.cases_sha256 == run.cases_sha256 or (alike and unclaimed))

    def _shares_candidate(self, candidates: Collection[str]) -> bool:
        """A lock or run that names none may be of any."""
        return not candidates or not self.protocol.candidates.isdisjoint(candidates)

    def _shares_scans(self, trace: Trace) -> bool:
        return not self.cases.keys().isdisjoint(trace.cases) and self._shares_candidate(trace.candidates)

    def _on_candidate(self, case: LockedCase) -> bool:
        return not self.protocol.candidates.isdisjoint(case.scanned)

    def _replaced(self) -> dict[str, str]:
        """Return the spare that stands in for each selected case that no candidate ever scanned."""
        locked = next((one for one in self.locked if any(case.selected for case in one.enrolled)), None)
        if locked is None:
            return {}
        scanned = {one.case for own in (*self.locked, self.protocol) for one in own.enrolled if self._on_candidate(one)}
        scanned.update(case for run in self.runs if self._shares_scans(run.traced) for case in run.traced.scanned)
        used = {one.case for one in self.protocol.enrolled if self._on_candidate(one) and not one.excluded}
        spares = [one for one in locked.enrolled if one.selected == "spare" and one.case in used]
        replaced = {}
        for one in expected_cases(locked, self.protocol):
            spare = next((spare for spare in spares if spare.stratum == one.stratum), None)
            if spare and one.selected == "case" and one.case not in scanned:
                spares.remove(spare)
                replaced[one.case] = spare.case
        return replaced

    def history(self, now: Trace, reasons: Mapping[str, str], passed_over: Collection[str] = ()) -> CaseHistory:
        """`now` is this run, without the replaced cases. `reasons` are those of the laboratory's exclusions.

        Where no lock holds the selection, the cases that were `passed_over` in it count as if one did.
        """
        earlier = self._own_runs(now)
        enrolled = {case for trace in earlier for case in trace.cases}
        if not any(one.selected for locked in self.locked for one in locked.enrolled):
            enrolled.update(passed_over)
        measured = {case for trace in earlier for case in trace.on_first}
        renamed = {old: new for run in self.runs for old, new in _renames(run.traced, now).items()}
        for locked in self.locked:
            for one in expected_cases(locked, self.protocol):
                case = renamed.get(one.case, one.case)
                enrolled.add(case)
                if one.selected or self.protocol.scanners[0] in one.scanned:
                    measured.add(case)
        gone = (enrolled - set(now.cases) | measured - set(now.on_first)) - self.sealed - self.replaced.keys()
        planned = max(len(self.protocol.looks), 1)
        return CaseHistory(
            locked_before_scans=self.blind is not None,
            sealed_exclusions=tuple(sorted((self.sealed & self.cases.keys()) - self.replaced.keys())),
            replaced=tuple(
                Replacement(case=case, spare=spare, reason=reasons.get(case)) for case, spare in self.replaced.items()
            ),
            gone=max([len(gone), *(locked.cases - self.protocol.cases for locked in self.first_edition[-1:])]),
            gone_cases=tuple(sorted(gone)),
            left_out_late={task: late for task in now.left_out if (late := self._left_out_late(task, now, earlier))},
            planned_looks=planned,
            unplanned_looks=self._looks([*(trace.cases for trace in earlier), {*now.cases, *gone}], planned) - planned,
        )

    def _left_out_late(self, task: str, now: Trace, earlier: Sequence[Trace]) -> tuple[str, ...]:
        """Return the cases that are now out of the task, and that a lock or an earlier run had in it."""
        were_in = {
            one.case
            for locked in self.locked
            for one in locked.enrolled
            if task in locked.tasks and one.labels.get(task) != LEFT_OUT_LABEL
        }
        for trace in (trace for trace in earlier if task in trace.left_out):
            were_in |= set(trace.scanned) - set(trace.left_out[task])
        return tuple(sorted(were_in.intersection(now.left_out[task])))

    def _own_runs(self, now: Trace) -> list[Trace]:
        """Return this study's runs, with each case under its present name."""
        own = []
        for run in self.runs:
            trace = run.traced
            same_tasks = trace.tasks is None or _same_tasks(trace.tasks, self.protocol.tasks)
            if _same_scans(trace, now) or (self._shares_scans(trace) and same_tasks):
                own.append(trace.renamed(_renames(trace, now)))
        return own

    def _looks(self, runs: Iterable[Collection[str]], planned: int) -> int:
        """A run with a case that none before it had is a look. A spare is the case that it replaces."""
        stands_for = {spare: case for case, spare in self.replaced.items()}
        seen: set[str] = set()
        sizes = []
        for cases in runs:
            if new := {stands_for.get(case, case) for case in cases} - seen:
                seen |= new
                sizes.append(len(seen))
        return max(planned + sum(size not in self.protocol.looks for size in sizes[1:]), len(sizes))


def _same_tasks(one: Collection[str], other: Collection[str]) -> bool:
    return not set(one).isdisjoint(other) or not (one or other)


def _same_scans(before: Trace, now: Trace) -> bool:
    """Coarse scores of two studies are sometimes equal by chance, but not in half of the cases."""
    shared = {now.marks[mark] for mark in before.marks.keys() & now.marks.keys()}
    return len(shared) >= max(_FEWEST_MARKS, min(len(before.cases), len(now.cases)) / 2)


def _renames(before: Trace, now: Trace) -> dict[str, str]:
    if not _same_scans(before, now):
        return {}
    old, new = set(before.cases), set(now.cases)
    pairs = ((before.marks[mark], now.marks[mark]) for mark in sorted(before.marks.keys() & now.marks.keys()))
    return {was: case for was, case in pairs if was not in new and case not in old}
