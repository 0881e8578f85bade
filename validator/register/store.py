"""The register: the append-only list of an output folder's records and approvals, and the only reader of history."""

import copy
import fnmatch
import hashlib
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, date, datetime
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Self

from filelock import FileLock

from validator.errors import InputError
from validator.register.chain import FOLDER, PRIVATE, Chain, names_in
from validator.register.entries import Entry, Fault
from validator.register.shelves import file_hash, is_as_listed, sealed_folders
from validator.results.model import ModelRecord
from validator.results.older.history import noted_runs
from validator.results.record import RegisterState, Sealed

if TYPE_CHECKING:
    from validator.signing.folder import Inspection

SECRET = Path(PRIVATE, "pseudonym-secret")


class Register:
    """Making one writes nothing. It has every record that lies in the folder, whether or not that was entered yet.

    The libraries that check signatures are slow to load, so they are imported only when a record is new or is read.
    """

    def __init__(self, out: Path) -> None:
        self.out = out
        self._chain = Chain(out)
        self._folders = sealed_folders(out)
        self._intact: dict[str, Path | None] = {}
        self.unverified: list[Path] = []  # folders that were never entered, because they do not verify
        self._take_in()

    @classmethod
    def open(cls, out: Path) -> Self:
        """Return the register, after entering for good whatever is new to it."""
        if not out.is_dir():
            return cls(out)
        with cls.writing(out) as register:
            return register

    @classmethod
    @contextmanager
    def writing(cls, out: Path) -> Iterator[Self]:
        """Yield the register while no other command can add to it, and then write what was entered."""
        (out / FOLDER).mkdir(parents=True, exist_ok=True)
        with FileLock(out / FOLDER / ".lock"):
            register = cls(out)
            yield register
            register._chain.write()

    def enter(self, found: "Inspection") -> None:
        """Add what is new of a record that was just sealed or signed. It comes last, whatever the clock says."""
        from validator.register.intake import entries_of

        time = max([datetime.now(UTC), *(entry.time for entry in self._chain.entries)])
        for entry in entries_of(found):
            if entry.seal not in self._seals():
                self._chain.append(entry.model_copy(update={"time": time}))

    @cached_property
    def entries(self) -> list[Entry]:
        """Oldest first. A run that was only noted gives way to its report, once that is restored."""
        sealed = {entry.record_id for entry in self._chain.entries if entry.seal}
        kept = [entry for entry in self._chain.entries if entry.seal or entry.record_id not in sealed]
        return sorted(kept, key=lambda entry: entry.place)

    def of_kind(self, kind: str, *models: ModelRecord) -> list[Entry]:
        """Return those that may be of one of the models, or all of the kind if no model is given."""
        asked = kind, _identity(models)
        if asked not in self._answers:
            groups = [group for group in self._alike[kind].values() if not models or group[0].may_be_of(*models)]
            self._answers[asked] = sorted(chain.from_iterable(groups), key=lambda entry: entry.place)
        return list(self._answers[asked])

    def entry_files(self) -> list[Path]:
        return self._chain.shared_files()

    def approvals(self, record: Entry) -> list[Entry]:
        return self._approvals.get(record.record_id, [])

    def as_of(self, day: date) -> Self:
        """Return a view of what had been recorded and signed by the end of that day.

        By today everything has been, even what a clock that ran ahead has dated later.
        """
        is_past = day < date.today()
        return self.view([entry for entry in self.entries if not is_past or entry.time.astimezone().date() <= day])

    def view(self, entries: list[Entry]) -> Self:
        """Return the register as if it had these entries. What is missing or altered now is so in every view."""
        view = copy.copy(self)
        for index in ("_alike", "_answers", "_approvals", "_records"):
            vars(view).pop(index, None)
        vars(view).update(entries=entries, faults=self.faults, losses=self.losses)
        return view

    def foreseeing(self, entry: Entry, folder: Path) -> Self:
        """Return the register as it will be once this record is sealed in that folder."""
        self._intact[entry.seal] = folder
        return self.view([*self.entries, entry])

    def find(self, record_id: str) -> Entry | None:
        return self._records.get(record_id)

    def folder(self, entry: Entry) -> Path | None:
        """Return where the record or the approval lies as it was sealed, or None if it is missing or altered."""
        if entry.seal not in self._intact:
            self._intact[entry.seal] = next((place for place in self.places(entry) if _holds(place, entry)), None)
        return self._intact[entry.seal]

    def record(self, entry: Entry) -> Sealed | None:
        """Return the record's content, or None unless it verifies. Only this may be cited as evidence."""
        from validator.signing.folder import inspect_folder

        folder = self.folder(entry)
        found = inspect_folder(folder) if folder else None
        return found.record if found and found.as_sealed and not entry.approval else None

    @cached_property
    def faults(self) -> list[Fault]:
        lacking = [entry for entry in self.entries if not self.folder(entry)]
        faults = [Fault(record_id=entry.record_id, state=self._state(entry), entry=entry) for entry in lacking]
        seals = self._seals()
        for entry in self.entries:
            for link in filter(None, (entry.previous, entry.follows)):
                if link.seal and link.seal not in seals:
                    faults.append(Fault(record_id=link.record_id, state="missing"))
                    seals.add(link.seal)
        known = {fault.record_id for fault in faults} | self._records.keys()
        return faults + [Fault(record_id=one.name, state="altered") for one in self.unverified if one.name not in known]

    @cached_property
    def losses(self) -> dict[str, Entry]:
        """The events that own up to a record that cannot be restored, by that record's id."""
        return {entry.event.record: entry for entry in self.of_kind("event") if entry.event and entry.event.record}

    def state(self, *models: ModelRecord) -> RegisterState:
        """Return what a new record of these models says of the register."""
        records = list(self._records.values())
        faults = [fault for fault in self.faults if not fault.entry or not models or fault.entry.may_be_of(*models)]
        return RegisterState(
            latest=self._chain.latest,
            began=min((entry.created for entry in records), default=None),
            records=len(records),
            secret=self._secret(),
            faults=tuple(map(str, faults)),
        )

    def require_secret(self) -> None:
        """Under a new secret every case would have a new pseudonym, and so no history."""
        with_pseudonyms = [entry for entry in self._chain.entries if entry.kind in ("report", "lock", "qc")]
        first_secret = next((entry.secret for entry in with_pseudonyms if entry.secret), None)
        secret = self._secret()
        if with_pseudonyms and (secret is None or first_secret not in (None, secret)):
            state = "It is missing" if secret is None else "It is another secret, or it is damaged"
            cause = f"{state}. The records in this output folder name their cases by pseudonyms that depend on it."
            fix = (
                f"Restore {self.out / PRIVATE} from a backup. With no backup, keep this folder for the auditor and go "
                "on with a new --out, whose reports will say that it has no history."
            )
            raise InputError(self.out / SECRET, cause, fix)

    def _secret(self) -> str | None:
        path = self.out / SECRET
        return hashlib.sha256(b"register " + path.read_bytes().strip()).hexdigest()[:16] if path.is_file() else None

    @cached_property
    def _records(self) -> dict[str, Entry]:
        return {entry.record_id: entry for entry in self.entries if not entry.approval}

    @cached_property
    def _alike(self) -> dict[str, dict[object, list[Entry]]]:
        """By kind and then by models, so that each of a few models is compared once for thousands of records."""
        groups: dict[str, dict[object, list[Entry]]] = defaultdict(lambda: defaultdict(list))
        for entry in self.entries:
            groups[entry.kind][_identity(entry.models)].append(entry)
        return groups

    @cached_property
    def _answers(self) -> dict[object, list[Entry]]:
        return {}

    @cached_property
    def _approvals(self) -> dict[str, list[Entry]]:
        found = defaultdict(list)
        for entry in self.of_kind("approval"):
            found[entry.record_id].append(entry)
        return found

    def _seals(self) -> set[str]:
        return {entry.seal for entry in self._chain.entries}

    def places(self, entry: Entry) -> list[Path]:
        record = self.find(entry.record_id) if entry.approval else entry
        return self._folders.get(record.seal, []) if record and record.seal else []

    def _state(self, entry: Entry) -> str:
        if entry.approval:
            is_there = any((place / entry.approval.file).exists() for place in self.places(entry))
        else:
            is_there = bool(self.places(entry)) or any(folder.name == entry.record_id for folder in self.unverified)
        return "altered" if is_there else "missing"

    def _take_in(self) -> None:
        """Enter what an earlier release wrote, what was signed elsewhere, and what a killed command left unentered."""
        new_folders = list(self._new_folders())
        noted = noted_runs(self.out)
        entered = {entry.record_id for entry in self._chain.entries}
        if not new_folders and noted.keys() <= entered:
            return
        from validator.register.intake import entries_of, entry_without_record
        from validator.signing.folder import inspect_folder

        new: list[Entry] = []
        for folder in new_folders:
            found = inspect_folder(folder)
            if found.record and found.as_sealed:
                new += entries_of(found, noted.get(found.record.report_id))
            elif found.seal not in self._seals() or not found.seal:
                self.unverified.append(folder)
        entered |= {entry.record_id for entry in new}
        new += [entry_without_record(run) for run in noted.values() if run.report_id not in entered]

        times = {entry.seal: entry.time for entry in self._chain.entries}
        seals = {entry.record_id: entry.seal for entry in (*self._chain.entries, *new) if not entry.approval}
        for entry in sorted(new, key=lambda entry: (entry.follows.number if entry.follows else 0, entry.time)):
            if not entry.seal or entry.seal not in times:
                follows = [entry.follows.seal] if entry.follows else []
                follows += [seals[entry.record_id]] if entry.approval else []
                times[entry.seal] = max([entry.time, *(times[seal] for seal in follows if seal in times)])
                self._chain.append(entry.model_copy(update={"time": times[entry.seal]}))

    def _new_folders(self) -> Iterator[Path]:
        records = {entry.seal: entry.record_id for entry in self._chain.entries if entry.seal}
        approvals = {(entry.record_id, entry.approval.file) for entry in self._chain.entries if entry.approval}
        for seal, folders in self._folders.items():
            for folder in folders:
                signed = {
                    (records.get(seal), name) for name in fnmatch.filter(names_in(folder), "report.approved-*.pdf")
                }
                if seal not in records or not signed <= approvals:
                    yield folder


def _identity(models: tuple[ModelRecord, ...]) -> object:
    return tuple((model.fingerprint, model.product, model.version) for model in models)


def _holds(folder: Path, entry: Entry) -> bool:
    if entry.approval:
        return file_hash(folder, entry.approval.file) == entry.seal
    return is_as_listed(folder, entry.signature)
