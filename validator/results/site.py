"""The laboratory, its scanners, and what became of its cases."""

from typing import Literal

from pydantic import Field

from validator.yamlfile import Strict


class StudyRecord(Strict):
    """What the laboratory declared in study.yaml (null where it did not), and what was received."""

    input: Literal["slides", "features", "scores"]
    generated: bool = Field(False, description="The data are generated, and every page says so.")
    site: str | None = None
    address: str | None = None
    operator: str | None = None
    reason: str | None = None
    study_type: str | None = Field(None, description="Validation or verification.")
    intended_use: str | None = None
    case_selection: str | None = None
    label_source: str | None = None
    reference_reason: str | None = None
    product: str | None = Field(None, description="The closed product that gave the scores.")
    profile_approval: str | None = Field(None, description="Who approved the profile, and when.")
    next_review: str | None = None
    supersedes: str | None = None
    patients: int
    scans_received: int


class Equipment(Strict):
    """One scanner. The keys are make, model, serial, software, settings, last_service and scanned."""

    declared: dict[str, str] = Field({}, description="From study.yaml.")
    from_files: dict[str, tuple[str, ...]] = Field({}, description="Distinct values; also format and compression.")
    received: int
    mpp: tuple[float, float] | None = Field(None, description="The finest and the coarsest resolution used.")
    mpp_overrides: int = Field(0, description="Scans whose resolution the laboratory stated.")
    enlarged: int = Field(0, description="Scans coarser than the tiles.")
    with_icc_profile: int | None = None
    tiles: int | None = None
    blurred_share: float | None = None
    notes: dict[str, int] = Field({}, description="What the reader had to allow for, and in how many scans.")


class Exclusion(Strict):
    case: str
    scanner: str | None = Field(description="Null for a slide of the training cohort.")
    reason: str
    declared: bool = Field(False, description="The laboratory asked for it.")


class TissueView(Strict):
    """One scan at low power, as base64 images."""

    case: str
    scanner: str
    jpeg: str
    mask_png: str
    width_mm: float
