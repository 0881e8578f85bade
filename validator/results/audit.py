"""What an auditor needs to trace a run: provenance, the seal, the lock and earlier runs."""

from datetime import datetime

from pydantic import Field

from validator.results.verdict import Outcome
from validator.yamlfile import Strict


class InputHash(Strict):
    role: str = Field(description='"slide", "features", "training", or the table or settings that it is.')
    scanner: str | None = None
    case: str | None = None
    sha256: str


class Provenance(Strict):
    version: str
    image: str | None = Field(description="The container image, where the run was in one.")
    python: str
    platform: str
    hardware: str
    device: str
    seed: int
    libraries: dict[str, str]
    profile_sha256: str
    inputs: tuple[InputHash, ...] = ()
    timings_s: dict[str, float] = {}
    work: dict[str, int] = Field({}, description="Slides extracted and reused, heads trained and reused.")


class SealRecord(Strict):
    subject: str
    fingerprint: str = Field(description="SHA-256 of the certificate.")
    self_issued: bool = Field(description="Made for this one seal: it proves integrity and not identity.")
    time_stamped: bool = False


class Protocol(Strict):
    """What a lock fixes before any result exists."""

    profile_name: str
    profile_sha256: str
    cases: int
    cases_sha256: str = Field(description="Over the pseudonyms, patients, labels and declared exclusions.")
    scanners: tuple[str, ...]
    reference: str | None
    encoders: dict[str, str] = Field(description="Fingerprints by name.")
    heads_sha256: str | None = Field(None, description="Over the frozen heads, where study.yaml names any.")
    seed: int
    corrections: dict[str, tuple[str, ...]] = Field({}, description="By scanner, the SHA-256 of each that it applies.")


class LockRecord(Strict):
    lock_id: str
    created: datetime
    signer: SealRecord
    matches: bool
    differences: tuple[str, ...] = ()
    other_locks: tuple[str, ...] = Field((), description="The study's locks that fix another protocol.")


class EarlierRun(Strict):
    report_id: str
    created: datetime
    profile_name: str
    same_profile: bool
    encoder: str | None
    verdict: Outcome
