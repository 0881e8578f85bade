"""The types of `lock.json`: a study's protocol, sealed before any result exists."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from validator.results.model import ModelRecord
from validator.results.record import RegisterState, SealRecord
from validator.results.verdict import Sampling
from validator.yamlfile import Strict

LEFT_OUT_LABEL = "left out"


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
    """What a lock fixes before any result exists."""

    profile_name: str
    profile_sha256: str
    profile_values_sha256: str | None = Field(None, description="Over every value, whatever the defaults are.")
    models: tuple[ModelRecord, ...] = Field((), description="One for each encoder.")
    cases: int
    cases_sha256: str = Field(description="Over the pseudonyms, patients, labels and declared exclusions.")
    scanners: tuple[str, ...]
    reference: str | None
    encoders: dict[str, str] = Field(description="Fingerprints by name.")
    precisions: dict[str, str] = Field({}, description="By fingerprint, where it is not left to the device.")
    heads_sha256: str | None = Field(None, description="Over the frozen heads, where study.yaml names any.")
    seed: int
    corrections: dict[str, tuple[str, ...]] = Field({}, description="By scanner, the SHA-256 of each that it applies.")
    repeats: dict[str, str] = {}
    tasks: tuple[str, ...] = ()
    training_sha256: str | None = Field(None, description="Over the training cohort's patients and labels.")
    sampling: Sampling | None = None
    routine_sha256: str | None = Field(None, description="Over the slides, patients and scores of routine.csv.")
    every_routine_sha256: str | None = Field(None, description="The same, with all of a patient's slides.")
    looks: tuple[int, ...] = ()
    beside_scores: Literal["stand_in", "own_encoder"] | None = Field(None, description="What embeds the scans.")
    enrolled: tuple[LockedCase, ...] = Field((), description="Those of the selection come first, in its order.")

    @property
    def candidates(self) -> set[str]:
        """With no reference, the first scanner stands for it."""
        return set(self.scanners[1:]) - self.repeats.keys()


class Lock(Strict):
    format: Literal[1, 2, 3] = 3
    lock_id: str
    created: datetime
    signer: SealRecord
    protocol: Protocol
    in_register: RegisterState | None = None

    @property
    def report_id(self) -> str:
        return self.lock_id

    @property
    def seal(self) -> SealRecord:
        return self.signer

    @property
    def verdict(self) -> str:
        return "locked"

    def to_json(self) -> bytes:
        return self.model_dump_json(indent=1).encode() + b"\n"
