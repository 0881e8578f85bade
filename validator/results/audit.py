"""What an auditor needs to trace a run: provenance, the seal, the lock and earlier runs."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from validator.results.verdict import Outcome, Sampling
from validator.yamlfile import Strict

LEFT_OUT_LABEL = "left out"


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

    @property
    def installation(self) -> tuple[object, ...]:
        """What a self-test speaks for. Its share of the machine's cores and memory may differ from run to run."""
        return self.version, self.image, self.python, self.libraries, self.hardware.rsplit(", ", 2)[0]


class SealRecord(Strict):
    subject: str
    fingerprint: str = Field(description="SHA-256 of the certificate.")
    self_issued: bool = Field(description="Made for this one seal: it proves integrity and not identity.")
    time_stamped: bool = False


class LockedCase(Strict):
    """What was known of one case. Its patient and labels are keyed hashes."""

    case: str
    selected: Literal["case", "spare"] | None = None
    stratum: str = ""
    patient: str | None = None
    labels: dict[str, str] = Field({}, description='By task. A class that takes no part is "left out".')
    excluded: bool = False
    scanned: tuple[str, ...] = Field((), description="The scanners from which there was a file or a row.")


class Protocol(Strict):
    """What a lock fixes before any result exists. One of format 1 has nothing after `seed`."""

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
    repeats: dict[str, str] = {}
    tasks: tuple[str, ...] = ()
    training_sha256: str | None = Field(None, description="Over the training cohort's patients and labels.")
    sampling: Sampling | None = None
    routine_sha256: str | None = Field(None, description="Over the slides, patients and scores of routine.csv.")
    looks: tuple[int, ...] = ()
    beside_scores: Literal["stand_in", "own_encoder"] | None = Field(None, description="What embeds the scans.")
    enrolled: tuple[LockedCase, ...] = Field((), description="Those of the selection come first, in its order.")

    @property
    def candidates(self) -> set[str]:
        """With no reference, the first scanner stands for it."""
        return set(self.scanners[1:]) - self.repeats.keys()


class LockRecord(Strict):
    lock_id: str
    created: datetime
    signer: SealRecord
    format: int = Field(1, description="Format 1 is release 1.0.0's, and seals no sampling or routine scores.")
    matches: bool
    differences: tuple[str, ...] = ()
    other_locks: tuple[str, ...] = Field((), description="The study's locks that fix another protocol.")


class Replacement(Strict):
    case: str
    spare: str
    reason: str | None = Field(None, description="As the laboratory gave it, among its exclusions.")


class CaseHistory(Strict):
    """What became of the cases since this study's locks and earlier runs."""

    locked_before_scans: bool = Field(False, description="A lock was made while no candidate's scan was there.")
    sealed_exclusions: tuple[str, ...] = Field((), description="Cases which that lock excluded. None is measured.")
    replaced: tuple[Replacement, ...] = Field((), description="Selected cases that no candidate ever scanned.")
    gone: int = Field(0, description="Cases that have vanished since, or lost the first scanner's scan.")
    gone_cases: tuple[str, ...] = Field((), description="Those that are known. A lock of release 1.0.0 names none.")
    left_out_late: dict[str, tuple[str, ...]] = Field(
        {}, description="By task, the cases that a label has since taken out of it. A pass must hold with them."
    )
    planned_looks: int = 1
    unplanned_looks: int = Field(0, description="Runs on more cases that the profile did not plan.")


class EarlierRun(Strict):
    report_id: str
    created: datetime
    profile_name: str
    same_profile: bool
    encoder: str | None
    verdict: Outcome
