"""What the register keeps of a record. It is enough to count against a pass after the record itself is gone."""

from datetime import date, datetime
from typing import Literal

from pydantic import Field

from validator.results.audit import Trace
from validator.results.control_summary import ControlSummary
from validator.results.event import Event, Headers, When
from validator.results.lock import Lock
from validator.results.model import ModelRecord
from validator.results.record import Link, Statement
from validator.results.selftest import SelftestRecord
from validator.yamlfile import Strict


class Fail(Strict):
    scanner: str
    task: str | None = Field(description="Null where a criterion on the embeddings failed.")
    against: str | None = Field(description="With no reference, the other scanner of the pair.")


class MissedGroup(Strict):
    """The patients' combined results, or a subgroup, that did not pass."""

    scanner: str
    task: str
    group: str
    per_patient: str | None


class Run(Strict):
    profile_name: str
    profile_sha256: str
    encoder: str | None
    trace: Trace
    judged: tuple[str, ...] = Field((), description="The candidates or, with no reference, all the scanners.")
    failed: tuple[Fail, ...] = ()
    missed_on_embeddings: tuple[str, ...] = Field((), description="Scanners for which such a criterion did not pass.")
    missed_groups: tuple[MissedGroup, ...] = ()
    bad_repeats: dict[str, str] = Field({}, description="The repeats that barred a pass, each with its scanner.")
    corrections: dict[str, tuple[str, ...]] = Field({}, description="By scanner, the SHA-256 of each.")
    serials: dict[str, tuple[str, ...]] = {}
    next_review: date | None = None
    reference: str | None = None
    verdicts: dict[str, dict[str, str | None]] = Field({}, description='By scanner and task; "" is all of its tasks.')
    thresholds: dict[str, tuple[float, ...]] = Field({}, description="By task, on the scale of the scores.")
    interval_days: int | None = Field(None, description="Between control checks.")
    trained_heads: bool = False
    headers: dict[str, Headers] = Field({}, description="By scanner.")
    verifiable: bool = Field(False, description="A short verification can compare with it.")
    verifies: str | None = Field(None, description="Of a short verification: the validation that it compares with.")


class Approval(Strict):
    """One person's signature on the record whose id the entry has."""

    file: str
    role: str = Field(description="Review or Approval.")
    signer: str
    statement: Statement


class Entry(Strict):
    format: Literal[1] = 1
    number: int = 0
    previous: Link | None = None
    time: datetime = Field(description="Its place in the order: when it was made, and never before what it follows.")

    kind: str = Field(description='That of a sealed record, or "approval".')
    record_id: str
    created: datetime
    seal: str = Field(description="As in a link. It is empty for a run that only an earlier release's list names.")
    signature: str = Field("", description="SHA-256 of the signature over the checksums.")
    sealed_by: str = Field("", description="The fingerprint of the signer's certificate.")
    follows: Link | None = Field(None, description="The entry that the record itself names as the latest.")
    secret: str | None = None
    models: tuple[ModelRecord, ...] = Field((), description="None, where it may be of any model.")
    verdict: str | None = None
    scanners: dict[str, str | None] = Field({}, description="The verdict or status of each.")

    run: Run | None = None
    controls: dict[str, ControlSummary] = Field({}, description="Of a control record, by scanner.")
    lock: Lock | None = None
    selftest: SelftestRecord | None = None
    event: Event | None = None
    approval: Approval | None = None

    @property
    def place(self) -> tuple[datetime, int]:
        return self.time, self.number

    def scanned_from(self, scanner: str) -> When:
        """Return a run's first scan on that scanner. An undated one takes the day on which the run was entered."""
        assert self.run
        return self.run.trace.scanned_from.get(scanner) or When.undated(self.time)

    def may_be_of(self, *models: ModelRecord) -> bool:
        return not self.models or any(own.may_be(model) for own in self.models for model in models)

    def is_surely_of(self, model: ModelRecord) -> bool:
        return any(own.is_surely(model) for own in self.models)


class Fault(Strict):
    """A record or an approval that the register knows of, and that is not there as it was sealed."""

    record_id: str
    state: Literal["missing", "altered"]
    entry: Entry | None = Field(None, description="Null where nothing else is known of it.")

    def __str__(self) -> str:
        what = f"The record {self.record_id}"
        if self.entry and self.entry.approval:
            what = f"The {self.entry.approval.role.lower()} of {self.record_id}"
        elif self.entry and self.entry.verdict and not (self.entry.lock or self.entry.event):
            what += f" ({self.entry.verdict.upper().replace('_', ' ')})"
        return f"{what} is missing." if self.state == "missing" else f"{what} was altered after it was sealed."
