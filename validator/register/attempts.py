"""The earlier runs on a scanner, and which of them still count: all, unless a recorded change lies between."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, date, datetime, time
from functools import cached_property
from itertools import product

import numpy as np

from validator.measurement.copies import same_scores
from validator.register.cases import renames, same_scans
from validator.register.changes import Change, changes_of
from validator.register.entries import Entry, Run
from validator.register.store import Register
from validator.results.audit import Trace
from validator.results.conduct import Attempt, EarlierFail
from validator.results.event import When
from validator.results.model import ModelRecord, folded
from validator.study.model import Moment

UNNAMED_TASK = "score"


@dataclass(frozen=True)
class Earlier:
    """One scanner of an earlier run, which may have had another name then."""

    entry: Entry
    run: Run
    scanner: str
    trace: Trace  # with each case under its present name
    tasks: dict[str, str]  # the present name of each task that it shares
    is_repeated: bool  # the present study has some of the very same results
    is_of_this_model: bool

    @property
    def scanned_from(self) -> When:
        return self.entry.scanned_from(self.scanner)

    @property
    def verdict(self) -> str:
        return self.entry.scanners.get(self.scanner) or str(self.entry.verdict)


@dataclass(frozen=True)
class ScannerPast:
    """What the register holds on one scanner of the study that is being run."""

    register: Register
    model: ModelRecord
    now: Trace
    scanner: str
    dates: Mapping[str, Moment]  # by case
    began: date | None = None  # the first day that `scanned` names
    serials: frozenset[str] = frozenset()
    corrections: tuple[str, ...] = ()

    @cached_property
    def counting(self) -> list[Earlier]:
        """Return the earlier runs of this study, oldest first."""
        return [earlier for earlier in self._related if self._counts(earlier)]

    @property
    def closed(self) -> list[Earlier]:
        """Return this model's runs that a recorded change sets apart."""
        return [one for one in self._related if one.is_of_this_model and not self._counts(one)]

    def _counts(self, earlier: Earlier) -> bool:
        if earlier.is_repeated:
            return True  # whatever was renamed or recorded since
        is_of_this_model = earlier.is_of_this_model and self._same_corrections(earlier)
        shares_a_task = bool(earlier.tasks) or not earlier.trace.tasks or not self.now.tasks
        precedes_a_fresh_start = any(earlier.scanned_from.is_before(start) for start in self._fresh_starts)
        return is_of_this_model and shares_a_task and not precedes_a_fresh_start

    def _same_corrections(self, earlier: Earlier) -> bool:
        return earlier.run.corrections.get(earlier.scanner, ()) == self.corrections

    @cached_property
    def _fresh_starts(self) -> list[When]:
        """Return the changes and the due reviews that precede every scan of this study."""
        starts = [change.when for change in self._changes]
        for earlier in self._related:
            review = earlier.run.next_review
            passed = earlier.entry.scanners.get(earlier.scanner) == "pass"
            if review and passed and earlier.is_of_this_model and review > earlier.entry.created.date():
                starts.append(When(day=review, time=time.min, entered=earlier.entry.time))
        return [start for start in starts if start.is_before(self.scanned_from)]

    @cached_property
    def _changes(self) -> list[Change]:
        names = {self.scanner, *(earlier.scanner for earlier in self._related)}
        found = {change.record_id: change for name in sorted(names) for change in changes_of(self.register, name)}
        return list(found.values())

    @cached_property
    def _scans(self) -> list[When]:
        """An undated result takes the day on which the register first saw it, and no result is newer than that."""
        entered = max([datetime.now(UTC), *(entry.time for entry in self.register.entries)])
        first_seen = dict.fromkeys(self.now.cases_with_results(self.scanner), entered)
        for earlier in reversed(self._related):
            first_seen |= dict.fromkeys(self._seen_in(earlier), earlier.entry.time)
        scans = []
        for case, seen in first_seen.items():
            when = When.undated(seen)
            if case in self.dates and self.dates[case][0] <= when.day:
                when = When(day=self.dates[case][0], time=self.dates[case][1], entered=seen)
            scans.append(when)
        return scans or [When.undated(entered)]

    def _seen_in(self, earlier: Earlier) -> Iterator[str]:
        """Yield the cases whose file it had, whatever its model, or whose very scores."""
        files = set(earlier.trace.files.get(earlier.scanner, {}).values())
        yield from (case for case, digest in self.now.files.get(self.scanner, {}).items() if digest in files)
        is_of_another_version = any(map(self.model.is_other_version_of, earlier.entry.models))
        if is_of_another_version and not self.now.files and not self.began:
            # A new version usually scores the stored scans, so only a date can show that these are new ones.
            yield from (
                earlier.trace.cases_with_results(earlier.scanner).intersection(self.now.cases) - self.dates.keys()
            )
        for was, task in earlier.tasks.items() if earlier.is_repeated else ():
            then, now = earlier.trace.outputs_of(was, earlier.scanner), self.now.outputs_of(task, self.scanner)
            yield from (case for case, outputs in now.items() if outputs and then.get(case) == outputs)

    @cached_property
    def scanned_from(self) -> When:
        """Return the earliest scan. A result that is there again keeps the date that it first had."""
        declared = When(day=self.began, entered=datetime.now(UTC)) if self.began else None
        again = [earlier.scanned_from for earlier in self._related if any(self._seen_in(earlier))]
        return When.earliest([*self._scans, *again, *filter(None, [declared])])

    @property
    def spanned_change(self) -> str | None:
        for change in self._changes:
            if self.scanned_from.is_before(change.when) and any(map(change.when.is_before, self._scans)):
                return f"the recorded change of {change.event.date} ({change.event.kind})"
        return None

    @property
    def days(self) -> dict[str, date]:
        """Return the day of each case's scan. One whose date was taken away keeps the date that it had."""
        remembered: dict[str, date] = {}
        for earlier in reversed(self.counting):
            remembered |= earlier.trace.days.get(earlier.scanner, {})
        days = {case: remembered[case] for case in self.now.cases if case in remembered}
        return days | {case: day for case, (day, _) in self.dates.items()}

    def failed_elsewhere(self) -> list[str]:
        """Return the scanners that failed with this model and may be this one under another name."""
        known_as_others = {folded(name) for name in self.now.scanners}
        for earlier in self._related:
            known_as_others.update(map(folded, earlier.trace.scanners))
        names = []
        for entry in self.register.of_kind("report", self.model):
            assert entry.run
            for fail in entry.run.failed:
                serials_tell = bool(self.serials and entry.run.serials.get(fail.scanner))
                if folded(fail.scanner) not in known_as_others and not serials_tell:
                    names.append(fail.scanner)
        return list(dict.fromkeys(names))

    def earlier_fails(self) -> Iterator[EarlierFail]:
        """A failed task that is gone counts only against new ones that may have taken its place among the rest."""
        for earlier in filter(self._same_corrections, self.counting):
            new_tasks = [task for task in self.now.tasks or () if earlier.tasks and task not in earlier.tasks.values()]
            for fail in (fail for fail in earlier.run.failed if fail.scanner == earlier.scanner):
                found = EarlierFail(report_id=earlier.entry.record_id, task=None, against=fail.against)
                if fail.task is None:
                    yield found
                elif fail.task in earlier.tasks:
                    yield found.model_copy(update={"task": earlier.tasks[fail.task]})
                else:
                    yield from (found.model_copy(update={"task": task, "was": fail.task}) for task in new_tasks)

    def failed_other_tasks(self) -> list[str]:
        tasks = []
        for earlier in self._related:
            is_set_apart = any(earlier.scanned_from.is_before(start) for start in self._fresh_starts)
            for fail in earlier.run.failed if earlier.is_of_this_model and not is_set_apart else ():
                if fail.scanner == earlier.scanner and fail.task and fail.task not in earlier.tasks:
                    tasks.append(fail.task)
        return list(dict.fromkeys(tasks))

    def attempts(self) -> list[Attempt]:
        """Return every report of any version of the model, with the changes between them."""
        listed = []
        for earlier in filter(self._is_an_attempt, self._related):
            entry, counts = earlier.entry, self._counts(earlier)
            title, day = entry.models[0].title if entry.models else "", earlier.scanned_from.day
            attempt = Attempt(record_id=entry.record_id, day=day, what=earlier.verdict, detail=title, counts=counts)
            listed.append((day, entry.time, attempt))
        for record_id, event, when in self._changes:
            attempt = Attempt(record_id=record_id, day=event.date, what=event.kind, detail=event.reason)
            listed.append((event.date, when.entered, attempt))
        return [attempt for *_, attempt in sorted(listed, key=lambda dated: dated[:2])]

    def verdicts_of_other_models(self) -> list[str]:
        return [earlier.verdict for earlier in self._related if not self._is_an_attempt(earlier)]

    def _is_an_attempt(self, earlier: Earlier) -> bool:
        of_a_version = earlier.is_of_this_model or any(map(self.model.is_other_version_of, earlier.entry.models))
        return of_a_version or self._counts(earlier)

    @cached_property
    def _related(self) -> list[Earlier]:
        """Return the runs of any model that judged this scanner: by its name, its serial number or its results."""
        related = []
        for entry in self.register.of_kind("report"):
            run = entry.run
            assert run
            trace = run.trace.renamed(renames(run.trace, self.now))
            tasks = _shared_tasks(trace, self.now)
            computes_alike = all(map(self.model.computes_alike, entry.models))
            for name in run.judged or trace.candidates or [self.scanner]:
                has_its_name = folded(name) == folded(self.scanner)
                is_another_of_this_study = not has_its_name and name in self.now.scanners
                has_its_serial = not is_another_of_this_study and not self.serials.isdisjoint(run.serials.get(name, ()))
                is_repeated = computes_alike and self._repeats(trace, name, tasks)
                if has_its_name or has_its_serial or is_repeated:
                    is_of_this_model = entry.may_be_of(self.model) or self._was_renamed(entry, trace, tasks)
                    related.append(Earlier(entry, run, name, trace, tasks, is_repeated, is_of_this_model))
        return related

    def _was_renamed(self, entry: Entry, before: Trace, tasks: Mapping[str, str]) -> bool:
        """Two products do not give the reference the very same scores. Two versions of one may."""
        is_another_version = any(map(self.model.is_other_version_of, entry.models))
        if is_another_version or not before.scanners or not self.now.scanners:
            return False
        return self._same_scores(before, before.scanners[0], self.now.scanners[0], tasks)

    def _repeats(self, before: Trace, name: str, tasks: Mapping[str, str]) -> bool:
        """Tell whether this scanner has results that one had before, and more of them than chance would give."""
        files_then = set(before.files.get(name, {}).values())
        if not self.now.own_scores and not files_then.isdisjoint(self.now.files.get(self.scanner, {}).values()):
            return True
        if self._same_scores(before, name, self.scanner, tasks):
            return True
        may_be_this_scanner = name == self.scanner or len(before.candidates) == len(self.now.candidates) == 1
        return may_be_this_scanner and same_scans(before, self.now)

    def _same_scores(self, before: Trace, name: str, scanner: str, tasks: Mapping[str, str]) -> bool:
        for was, task in tasks.items() if self.now.own_scores else ():
            then, now = before.outputs_of(was, name), self.now.outputs_of(task, scanner)
            pairs = [(then[case][0], now[case][0]) for case in now if now[case] and then.get(case)]  # type: ignore[index]
            comparable = pairs and len(pairs[0][0]) == len(pairs[0][1]) and task not in self.now.calls_only
            if comparable and same_scores(*np.array(pairs).transpose(1, 0, 2)[:, None]).any():
                return True
        return False


def _shared_tasks(before: Trace, now: Trace) -> dict[str, str]:
    """A task is the same under a new name if its results are, or if it stands alone and had no name on one side."""
    then, present = before.tasks if before.tasks is not None else now.tasks or (), now.tasks or ()
    if len(then) == len(present) == 1 and (UNNAMED_TASK in (*then, *present) or same_scans(before, now)):
        return {then[0]: present[0]}
    by_spelling = {folded(name): name for name in present}
    shared = {name: by_spelling[folded(name)] for name in then if folded(name) in by_spelling}
    for was, task in product(then, present):
        if was not in shared and task not in shared.values() and _has_the_same_outputs(before, was, now, task):
            shared[was] = task
    return shared


def _has_the_same_outputs(before: Trace, was: str, now: Trace, task: str) -> bool:
    """Tell by the reference, most of whose results stay as they were."""
    then = before.outputs_of(was, before.scanners[0]) if before.scanners else {}
    both = [(then[case], outputs) for case, outputs in now.outputs_of(task, now.scanners[0]).items() if then.get(case)]
    return sum(first == second for first, second in both) > 0.9 * len(both)
