"""`results.json`: all that a validation found, from which its report is drawn."""

import json
from datetime import datetime
from pathlib import Path
from typing import Literal

from pydantic import Field, ValidationError

from validator.errors import InputError
from validator.profile import Departure, Profile
from validator.results.audit import CaseHistory, EarlierRun, LockRecord, OtherVersion, Provenance, Trace, VersionChange
from validator.results.diagnosis import AppliedCorrection, Correction, Diagnosis, FittedCohort
from validator.results.figures import Figures
from validator.results.model import ModelRecord
from validator.results.record import RegisterState, SealRecord
from validator.results.selftest import CitedSelftest
from validator.results.site import (
    CasePicture,
    EncoderRecord,
    Equipment,
    Exclusion,
    HeadRecord,
    ImportedFeatures,
    StudyRecord,
    TissueView,
)
from validator.results.verdict import Evidence, Judgement
from validator.yamlfile import Strict


class _Heading(Strict):
    format: Literal[1, 2] = 2
    report_id: str
    created: datetime
    model: ModelRecord | None = Field(None, description="Null in format 1.")
    in_register: RegisterState | None = None


class Results(Evidence, Judgement, _Heading):
    """One run of one encoder."""

    exclusions: tuple[Exclusion, ...] = ()
    without_scan: tuple[Exclusion, ...] = Field((), description="Own scores that were judged, and have no usable scan.")
    findings: dict[str, str] = Field({}, description="The laboratory's notes, by case.")
    warnings: tuple[str, ...] = Field((), description="Deviations and cautions, a sentence each.")
    study: StudyRecord
    equipment: dict[str, Equipment]
    profile: Profile
    profile_base: str | None
    departures: tuple[Departure, ...] = ()
    encoder: EncoderRecord | None = None
    imported_features: ImportedFeatures | None = None
    heads: tuple[HeadRecord, ...] = ()
    diagnoses: tuple[Diagnosis, ...] = ()
    corrections: tuple[Correction, ...] = ()
    fitted_cohort: FittedCohort | None = None
    applied_corrections: tuple[AppliedCorrection, ...] = ()
    hand_corrections: tuple[dict[str, str | int | None], ...] = Field((), description="Only in format 1.")
    lock: LockRecord | None = None
    earlier_runs: tuple[EarlierRun, ...] = ()
    other_versions: tuple[OtherVersion, ...] = ()
    since_last_version: tuple[VersionChange, ...] = ()
    case_history: CaseHistory = CaseHistory()
    trace: Trace | None = None
    selftests: tuple[CitedSelftest, ...] = Field((), description="Of this installation, the latest first.")
    seal: SealRecord
    provenance: Provenance
    figures: Figures = Figures()
    tissue_views: tuple[TissueView, ...] = ()
    case_pictures: tuple[CasePicture, ...] = Field((), description="Of the worst changed calls, the worst first.")

    def correction_hashes(self, scanner: str) -> list[str]:
        return [one.sha256 for one in self.applied_corrections if one.scanner == scanner]

    def named(self, scanner: str) -> str:
        """Return what a scanner's verdict is on: itself, or itself with its corrections."""
        hashes = [sha256[:8] for sha256 in self.correction_hashes(scanner)]
        these = "these corrections" if len(hashes) > 1 else "this correction"
        return f"{scanner} with {these} ({', '.join(hashes)})" if hashes else scanner

    @property
    def judged_profile(self) -> Profile:
        return self.profile.as_judged(self.stand_in_encoder)

    def to_json(self) -> bytes:
        return self.model_dump_json(indent=1, exclude={"hand_corrections"}).encode() + b"\n"


def load_results(path: str | Path) -> Results:
    """Read a `results.json`, or the one in a report folder. This checks no signature."""
    file = Path(path) / "results.json" if Path(path).is_dir() else Path(path)
    try:
        return Results.model_validate_json(file.read_bytes())
    except OSError as error:
        raise InputError(file, f"It cannot be read: {error.strerror}.", "Give the path of a report folder.") from None
    except ValidationError as error:
        first = error.errors()[0]
        cause = (
            f"It is not a results file that this release reads ({'.'.join(map(str, first['loc']))}: {first['msg']})."
        )
        raise InputError(file, cause, "Use the file as it was written, with that release or a later one.") from None


def schema_text() -> str:
    """Return the published JSON Schema. `make schema` writes it into the docs."""
    schema = {"$schema": "https://json-schema.org/draft/2020-12/schema"} | Results.model_json_schema()
    return json.dumps(schema, indent=1)
