"""What an auditor needs to trace a run: provenance, the lock and earlier runs."""

from collections.abc import Mapping
from datetime import date, datetime
from typing import Self

from pydantic import Field

from validator.results.event import When
from validator.results.record import SealRecord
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

    @property
    def installation(self) -> tuple[object, ...]:
        """What a self-test speaks for. Its share of the machine's cores and memory may differ from run to run."""
        return self.version, self.image, self.python, self.libraries, self.hardware.rsplit(", ", 2)[0]


class PlanApproval(Strict):
    signer: str
    time: datetime
    before_scans: bool = Field(description="It was signed before any candidate's first scan.")


class LockRecord(Strict):
    lock_id: str
    created: datetime
    signer: SealRecord
    format: int = 1
    matches: bool
    differences: tuple[str, ...] = ()
    runs_before: int = Field(0, description="The study's runs that had given results when the lock was made.")
    other_locks: tuple[str, ...] = Field((), description="The study's locks that fix another protocol.")
    approval: PlanApproval | None = None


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
    gone_cases: tuple[str, ...] = Field((), description="Those that are known by name.")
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
    intact: bool = Field(True, description="Its folder was there, as it was sealed.")


class OtherVersion(Strict):
    """The verdict on a scanner under an earlier version of the model. It has no say in this one's."""

    report_id: str
    created: datetime
    model: str
    scanner: str
    verdict: Outcome


class VersionChange(Strict):
    """The calls on the reference scanner that differ from those of the version before. They decide nothing."""

    report_id: str
    model: str = Field(description="The version before.")
    task: str
    cases: int = Field(description="That both versions called.")
    changed: int


DIGITS = 16  # of a hash in a trace
Heads = tuple[tuple[float, ...], ...]


class Trace(Strict):
    """Which cases and results a run had, by pseudonym, for the runs that come after it."""

    candidates: tuple[str, ...] = ()
    tasks: tuple[str, ...] | None = None
    cases: tuple[str, ...]
    on_first: tuple[str, ...] = Field((), description="With a usable scan on the first scanner.")
    scanned: tuple[str, ...] = Field(description="With a file or a row from a candidate.")
    left_out: dict[str, tuple[str, ...]] = Field({}, description="By task, those that a label took out of it.")
    marks: dict[str, str] = Field({}, description="Cases by a keyed hash of their data, which outlasts a new id.")
    scanned_from: dict[str, When] = Field(
        {}, description="By scanner, the earliest scan of which the run has a result."
    )
    scanners: tuple[str, ...] = Field((), description="The reference first.")
    results: dict[str, dict[str, dict[str, Heads | None]]] = Field(
        {}, description="By task, scanner and case, before any correction. Null where the product gave none."
    )
    files: dict[str, dict[str, str]] = Field({}, description="By scanner and case, the start of the scan's SHA-256.")
    days: dict[str, dict[str, date]] = Field({}, description="By scanner and case, where the scan has a date.")
    patients: dict[str, str] = Field({}, description="By case, a keyed hash of its patient, where one is known.")
    own_scores: bool = Field(False, description="The results are a product's own.")
    calls_only: tuple[str, ...] = ()
    scale: tuple[float, float] = Field((0, 1), description="The declared range of the product's scores.")

    def outputs_of(self, task: str, scanner: str) -> dict[str, Heads | None]:
        return self.results.get(task, {}).get(scanner, {})

    def cases_with_results(self, scanner: str) -> set[str]:
        return set(self.files.get(scanner, {})).union(*(self.outputs_of(task, scanner) for task in self.results))

    def renamed(self, names: Mapping[str, str]) -> Self:
        def anew(cases: tuple[str, ...]) -> tuple[str, ...]:
            return tuple(names.get(case, case) for case in cases)

        def rekeyed(by_case: Mapping[str, object]) -> dict[str, object]:
            return dict(zip(anew(tuple(by_case)), by_case.values(), strict=True))

        lists = {"cases": anew(self.cases), "on_first": anew(self.on_first), "scanned": anew(self.scanned)}
        left_out = {task: anew(cases) for task, cases in self.left_out.items()}
        days = {scanner: rekeyed(own) for scanner, own in self.days.items()}
        files = {scanner: rekeyed(own) for scanner, own in self.files.items()}
        results = {task: {name: rekeyed(own[name]) for name in own} for task, own in self.results.items()}
        return self.model_copy(update={**lists, "left_out": left_out, "files": files, "results": results, "days": days})
