"""The encoder and the heads that were examined."""

from typing import Literal

from pydantic import Field

from validator.yamlfile import Strict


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
    encoder_name: str | None = Field(description="As the files or the laboratory state it.")


class HeadRecord(Strict):
    task: str
    heads: int = Field(description="Heads whose metrics are averaged. An ensemble counts as one.")
    surrogate: bool = Field(description="Trained by this product, so not the site's deployed model.")
    combine: Literal["separate", "mean_probability", "mean_logit"] = "separate"
    weights_sha256: tuple[str, ...] = ()
    training_slides: int | None = None
    training_patients: int | None = None
    training_classes: dict[str, int] = {}
    best_epochs: tuple[int, ...] = ()
    overlap_checked: bool = Field(description="No patient of the study was among those it is known to be trained on.")
    reproduced_scores: int = Field(0, description="Production scores that the run reproduced.")
    reproduction_error: float | None = Field(None, description="The largest difference from them.")
