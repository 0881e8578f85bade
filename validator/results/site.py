"""The encoder and the heads that were examined."""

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
    product_version: str | None = None
    profile_approval: str | None = Field(None, description="Who approved the profile, and when.")
    next_review: str | None = None
    supersedes: str | None = None
    recoded: tuple[str, ...] = Field((), description="Where the mapping of the export turns one result into another.")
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


class CasePicture(Strict):
    """A changed call on its two scanners, as base64 JPEGs."""

    case: str
    task: str
    scanners: tuple[str, str]
    scans: tuple[str, str] = Field(description="At low power, and in one frame if they are `aligned`.")
    width_mm: float
    aligned: bool
    tiles: tuple[str, str] | None = Field(
        description="Of the tiles that were tried, the one that moved the score most."
    )


class EncoderRecord(Strict):
    name: str
    architecture: str
    width: int
    weights_sha256: str
    published_weights: bool | None = Field(description="Whether the hash is the published one; null if none is known.")
    preprocessing: str = Field(description="Resize, crop and normalisation, in words.")
    pooling: str
    precision: str = Field(description="As really used.")
    licence: str
    restriction: str | None = Field(
        None, description="A sentence, where the licence forbids commercial or clinical use."
    )
    fingerprint: str = Field(description="Covers the weights, architecture, preprocessing and pooling.")


class ImportedFeatures(Strict):
    """Features that were given as files, whose extraction this run did not observe."""

    tools: tuple[str, ...]
    width: int
    encoder_name: str | None = Field(description="As the files, the laboratory or a head's description state it.")
    precision: str | None = Field(None, description="As this product's own files state it.")
    slide_level: bool = Field(False, description="Each file holds one vector, for the whole slide.")


class HeadRecord(Strict):
    task: str
    heads: int = Field(description="Heads whose metrics are averaged. An ensemble counts as one.")
    surrogate: bool = Field(description="Trained by this product, so not the site's deployed model.")
    combine: Literal["separate", "mean_probability", "mean_logit", "mean_value"] = "separate"
    weights_sha256: tuple[str, ...] = ()
    training_slides: int | None = None
    training_patients: int | None = None
    training_classes: dict[str, int] = {}
    best_epochs: tuple[int, ...] = ()
    held_out_auc: float | None = Field(None, description="Its lower bound, on the training cohort's held-out patients.")
    overlap_checked: bool = Field(description="No patient of the study was among those it is known to be trained on.")
    reproduced_scores: int = Field(0, description="Production scores that the run reproduced.")
    reproduction_error: float | None = Field(None, description="The largest difference from them.")
    tiles_allowed_for: bool = Field(False, description="It is beyond the tolerance, as the tiles' position explains.")
