"""What the register holds on one version of a model on one scanner, and which acceptances of it still stand."""

from dataclasses import dataclass
from datetime import date
from functools import cached_property
from typing import NamedTuple

from validator.register.changes import Change, changes_of
from validator.register.entries import Entry, Run
from validator.register.store import Register
from validator.results.event import Event, When
from validator.results.model import ModelRecord, folded
from validator.results.record import Decision
from validator.results.status import NOT_STATED

Task = str | None  # None where a validation judged embeddings alone
_NEARLY_ALL = 0.9


class Signed(NamedTuple):
    """What one approval decides on this scanner."""

    record: Entry
    approval: Entry
    decisions: tuple[Decision, ...]

    def says(self, word: str, task: Task) -> bool:
        """To reject a subgroup beside an acceptance narrows that acceptance, and rejects no more."""
        own = [one for one in self.decisions if task is None or one.task is None or folded(one.task) == folded(task)]
        if any(one.decision == "accept" for one in own):
            own = [one for one in own if one.decision == "accept" or not one.subgroup]
        return any(one.decision == word for one in own)

    @property
    def has_comment(self) -> bool:
        return bool(self.approval.approval and self.approval.approval.statement.comment)


def row_of(model: ModelRecord) -> tuple[str, str]:
    """Only a record of the same name, version and fingerprint can clear a model."""
    return folded(model.name, model.version), model.fingerprint


def run_of(entry: Entry) -> Run:
    assert entry.run
    return entry.run


def day_of(entry: Entry) -> date:
    return entry.time.astimezone().date()


def is_called(model: ModelRecord, product: str | None, version: str | None) -> bool:
    """What is left out matches anything."""
    if product and folded(product, version) == folded(model.name, model.version):
        return True
    same_product = not product or folded(product) == folded(model.name or NOT_STATED)
    return same_product and (not version or folded(version) == folded(model.version or NOT_STATED))


@dataclass(frozen=True)
class Standing:
    register: Register
    model: ModelRecord
    scanner: str

    @cached_property
    def looks(self) -> list[Entry]:
        """The validations that count against the model, oldest first. They include all that could speak for it."""
        return self._on_this_scanner("report")

    @cached_property
    def validations(self) -> list[Entry]:
        return [entry for entry in self.looks if self.is_own(entry)]

    @cached_property
    def verifications(self) -> list[Entry]:
        return self._on_this_scanner("verification")

    @cached_property
    def control_records(self) -> list[Entry]:
        return [entry for entry in self.register.of_kind("qc", self.model) if self.name_in(entry)]

    @cached_property
    def changes(self) -> list[Change]:
        return changes_of(self.register, self.scanner)

    @cached_property
    def tasks(self) -> list[Task]:
        return list(dict.fromkeys(task for entry in self.validations for task in self.tasks_of(entry)))

    @cached_property
    def signed(self) -> list[Signed]:
        """The decisions on validations and verifications, in the order of the records."""
        records = sorted([*self.looks, *self.verifications], key=lambda entry: entry.place)
        return [one for one in map(self.decided, records) if one]

    def is_own(self, entry: Entry) -> bool:
        return any(row_of(model) == row_of(self.model) for model in entry.models)

    def is_intact(self, signed: Signed) -> bool:
        return bool(self.register.folder(signed.record) and self.register.folder(signed.approval))

    def name_in(self, entry: Entry) -> str | None:
        """Return the scanner's name as that record spells it."""
        if self.scanner in entry.scanners:
            return self.scanner
        return next((name for name in entry.scanners if folded(name) == folded(self.scanner)), None)

    def tasks_of(self, entry: Entry) -> list[Task]:
        return list(run_of(entry).trace.tasks or [None])

    def verdict(self, entry: Entry, task: Task = None) -> str | None:
        """Return the verdict on one task, or else on the scanner. The reference has none."""
        if not entry.scanners:  # of a lost run of release 1.0.0, only the overall verdict is known
            return entry.verdict
        name = self.name_in(entry) or ""
        by_task = run_of(entry).verdicts.get(name, {})
        return by_task.get(task or "", by_task.get("", entry.scanners.get(name)))

    def decided(self, record: Entry) -> Signed | None:
        for entry in self.register.approvals(record):
            assert entry.approval
            own = tuple(one for one in entry.approval.statement.decisions if one.scanner == self.name_in(record))
            if own:
                return Signed(record, entry, own)
        return None

    def first_scan(self, entry: Entry) -> When:
        """A run dates each candidate's scans by what came before. Scans of the reference are dated so here."""
        if entry.record_id not in self._first_scans:
            name, run = self.name_in(entry) or "", run_of(entry)
            first = entry.scanned_from(name)
            if name == run.reference or entry.secret is None:
                earlier = [one for one in self.register.of_kind("report") if one.place < entry.place]
                repeated = next((one for one in earlier if self._has_scans_of(entry, one)), None)
                if repeated and self.first_scan(repeated).is_before(first):
                    first = self.first_scan(repeated)
            self._first_scans[entry.record_id] = first
        return self._first_scans[entry.record_id]

    def changes_since(self, entry: Entry) -> list[Change]:
        """Return the changes that do not precede the record's first scan."""
        return [change for change in self.changes if not change.when.is_before(self.first_scan(entry))]

    def _has_scans_of(self, entry: Entry, earlier: Entry) -> bool:
        """Tell whether it has one of those files again, or nearly all of those very scores."""
        name, was = self.name_in(entry), self.name_in(earlier)
        if not name or not was:
            return False
        now, then = run_of(entry).trace, run_of(earlier).trace
        if not set(now.files.get(name, {}).values()).isdisjoint(then.files.get(was, {}).values()):
            return True
        for task in now.results.keys() - set(now.calls_only):
            these, those = now.outputs_of(task, name), then.outputs_of(task, was)
            shared = these.keys() & those.keys()
            if shared and sum(these[case] == those[case] for case in shared) >= _NEARLY_ALL * len(shared):
                return True
        return False

    @cached_property
    def _first_scans(self) -> dict[str, When]:
        return {}

    def acceptance(self, task: Task) -> Signed | None:
        """Return the latest acceptance of a validation that still stands."""
        for signed in reversed(self.acceptances(task)):
            if self.is_intact(signed) and not self.ended_by(signed, task) and not self._lacks_its_reason(signed, task):
                return signed
        return None

    def acceptances(self, task: Task) -> list[Signed]:
        own = [one for one in self.signed if one.record.kind == "report" and self.is_own(one.record)]
        return [one for one in own if task in self.tasks_of(one.record) and one.says("accept", task)]

    def ended_by(self, accepted: Signed, task: Task) -> list[Entry]:
        """Return the later fails and rejections. Signing late does not put an old report after them."""
        later_fails = [entry for entry in self.fails(task) if entry.place > accepted.record.place]
        rejections = [
            one.approval
            for one in self.rejections(task)
            if one.record.place > accepted.record.place or one.approval.place > accepted.approval.place
        ]
        return [*later_fails, *rejections]

    def fails(self, task: Task) -> list[Entry]:
        """A fail of one task counts against the others too, until the director has weighed it and accepted."""
        found = []
        for entry in self.looks:
            signed = self.decided(entry)
            weighed = signed is not None and signed.says("accept", None) and self.is_intact(signed)
            failed_this_task = task in self.tasks_of(entry) and self.verdict(entry, task) == "fail"
            if failed_this_task or (self.verdict(entry) == "fail" and not weighed):
                found.append(entry)
        return found

    def rejections(self, task: Task) -> list[Signed]:
        return [one for one in self.signed if one.says("reject", task)]

    @cached_property
    def withdrawals(self) -> list[Entry]:
        """Those in force. A validation that was scanned after one, and accepted, ends it."""
        accepted = [one.record for one in map(self.acceptance, self.tasks) if one]
        found = []
        for entry in self.register.of_kind("event"):
            if entry.event and self._withdraws(entry.event):
                when = When(day=entry.event.date, time=entry.event.time, entered=entry.time)
                later = [one for one in accepted if one.place > entry.place and when.is_before(self.first_scan(one))]
                if not later or len(later) < len(accepted):
                    found.append(entry)
        return found

    def _withdraws(self, event: Event) -> bool:
        if event.kind != "withdrawn" or (event.scanner and folded(event.scanner) != folded(self.scanner)):
            return False
        if event.model is None:
            return True
        is_named = bool(self.model.product and self.model.version)
        under_another_spelling = is_named and event.model.may_be(self.model)
        return under_another_spelling or is_called(self.model, event.model.name, event.model.version)

    def _lacks_its_reason(self, accepted: Signed, task: Task) -> bool:
        """Release 1 asked for no reason where a pass followed a fail, and its approvals stand as they were given."""
        own_fails = [entry for entry in self.validations if self.verdict(entry, task) == "fail"]
        follows_a_fail = any(task in self.tasks_of(one) and one.place < accepted.record.place for one in own_fails)
        return follows_a_fail and accepted.record.secret is not None and not accepted.has_comment

    def _on_this_scanner(self, kind: str) -> list[Entry]:
        entries = self.register.of_kind(kind, self.model)
        named = [entry for entry in entries if self.name_in(entry) or not entry.scanners]
        return [entry for entry in named if self._concerns_the_model(entry)]

    def _concerns_the_model(self, entry: Entry) -> bool:
        """Two heads for different tasks on one encoder are two models, unless one product names both."""
        if not entry.models or self.is_own(entry):
            return True
        other = entry.models[0]
        same_product = bool(other.product) and folded(other.product) == folded(self.model.product)
        tasks, own_tasks = set(map(folded, other.tasks)), set(map(folded, self.model.tasks))
        have_heads = all(any(part.startswith("head ") for part in one.parts) for one in (other, self.model))
        return same_product or not have_heads or not tasks.isdisjoint(own_tasks)
