"""What every sealed record has: its seal, its place in the register, and what people sign on it."""

from datetime import datetime
from typing import Literal, Protocol

from pydantic import Field

from validator.yamlfile import Strict


class SealRecord(Strict):
    subject: str
    fingerprint: str = Field(description="SHA-256 of the certificate.")
    self_issued: bool = Field(description="Made for this one seal: it proves integrity and not identity.")
    time_stamped: bool = False


class Link(Strict):
    """One entry of a register."""

    number: int
    sha256: str = Field(description="Of the entry's file.")
    record_id: str
    seal: str = Field(description="SHA-256 of the record's SHA256SUMS, or of the PDF that an approval made.")


class RegisterState(Strict):
    """The register of the output folder, as it stood when a record was made."""

    latest: Link | None = None
    began: datetime | None = Field(None, description="When its first record was made.")
    records: int = 0
    secret: str | None = Field(None, description="Tells one pseudonym secret from another, and gives away neither.")
    faults: tuple[str, ...] = Field((), description="This model's records that are missing or altered.")


class Sealed(Protocol):
    """The content of a sealed record of any kind."""

    @property
    def report_id(self) -> str: ...
    @property
    def created(self) -> datetime: ...
    @property
    def verdict(self) -> str: ...
    @property
    def seal(self) -> SealRecord: ...
    @property
    def in_register(self) -> RegisterState | None: ...
    def to_json(self) -> bytes: ...


class Decision(Strict):
    scanner: str
    task: str | None = None
    decision: Literal["accept", "reject"]
    verdict: str | None
    subgroup: str | None = Field(None, exclude_if=lambda name: name is None)

    @property
    def subject(self) -> str:
        scope = ", ".join(filter(None, (self.task, self.subgroup)))
        return f"{self.scanner} for {scope}" if scope else self.scanner

    @property
    def standing(self) -> str:
        return f"verdict {self.verdict.upper().replace('_', ' ')}" if self.verdict else "not judged"


class Statement(Strict):
    """What a signer decides and says. It is kept in the signature's Reason, which the signature covers."""

    decisions: tuple[Decision, ...] = ()
    comment: str | None = None

    def as_reason(self, meaning: str) -> str:
        return f"{meaning} {self.model_dump_json()}" if self.decisions or self.comment else meaning

    @classmethod
    def from_reason(cls, reason: str) -> "Statement":
        _, _, stated = reason.partition(" ")
        return cls.model_validate_json(stated) if stated.startswith("{") else cls()
