"""An encoder as data. Every choice is a name or a number: an entry cannot name a class or carry code."""

import re
from typing import Annotated, Literal, Self

from pydantic import Field, StringConstraints, model_validator

from validator.runtime.files import sha256_json
from validator.yamlfile import Strict

Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=400)]
Pixels = Annotated[int, Field(ge=16, le=2048)]
Mean = Annotated[float, Field(ge=0, le=1)]
Deviation = Annotated[float, Field(gt=0, le=1)]
Pooling = Literal["cls", "cls+mean", "patch-mean", "spatial-mean", "model", "conch", "conch-v1.5"]

POOLINGS: dict[Pooling, str] = {
    "cls": "Class token, after the final norm",
    "cls+mean": "Class token joined to the mean of the patch tokens (registers left out), after the final norm",
    "patch-mean": "Mean of the patch tokens (registers left out), after the final norm",
    "spatial-mean": "Mean over the last feature map",
    "model": "The timm model's own pooling, without its classifier",
    "conch": "CONCH's attentional pooler and norm, with no projection and no L2 norm",
    "conch-v1.5": "CONCH v1.5's attentional pooler and norm",
}


def plain(name: str) -> str:
    """Return a name with letter case, and the choice between "-", "_" and a space, taken out."""
    return re.sub(r"[_\s]+", "-", name.strip().lower())


class Architecture(Strict):
    """A timm model. All keys but the last five go to `timm.create_model` as they are."""

    timm: Annotated[str, StringConstraints(pattern=r"^\w+(\.[\w.-]+)?$")]
    patch_size: int | None = Field(None, ge=4, le=64)
    embed_dim: int | None = Field(None, ge=1, le=4096)
    depth: int | None = Field(None, ge=1, le=64)
    num_heads: int | None = Field(None, ge=1, le=64)
    mlp_ratio: float | None = Field(None, gt=0, le=16)
    reg_tokens: int | None = Field(None, ge=0, le=64)
    no_embed_class: bool | None = None
    img_size: Pixels | None = None
    layer_scale: bool = False
    swiglu: bool = False
    norm_eps: float | None = Field(None, gt=0, le=1e-2)
    conv_stem: bool = Field(False, description="CTransPath's convolutions in place of Swin's patch embedding.")
    last_stage: int | None = Field(None, ge=0, le=7, description="Stop a convolutional network at this stage.")

    def __str__(self) -> str:
        changes = self.model_dump(exclude_defaults=True, exclude={"timm"})
        words = [key if value is True else f"{key} {value}" for key, value in changes.items()]
        return f"{self.timm} ({', '.join(words)})" if words else self.timm


class WeightSource(Strict):
    """A file on the Hugging Face hub or, with no `hub`, a path from the folder of the entry."""

    file: Text
    hub: Annotated[str, StringConstraints(pattern=r"^\w[\w.-]*/\w[\w.-]*$")] | None = None
    revision: Annotated[str, StringConstraints(pattern=r"^\w[\w.-]*$")] | None = None
    sha256: Annotated[str, StringConstraints(pattern=r"^[0-9a-fA-F]{64}$", to_lower=True)] | None = None


class Keys(Strict):
    """From the names in a checkpoint to timm's: unwrap, strip the prefix, drop, then rename by the layout."""

    layout: Literal["timm", "transformers", "dinov2", "ctranspath", "conch", "conch-v1.5"] = "timm"
    unwrap: Text | None = Field(None, description="The part of a training checkpoint to use, such as teacher.")
    strip_prefix: Text | None = None
    drop: tuple[Text, ...] = Field((), description="Keys that start with one of these are not part of the encoder.")


class Input(Strict):
    resize: Pixels
    crop: Pixels | None = None
    interpolation: Literal["bilinear", "bicubic"]
    mean: tuple[Mean, Mean, Mean]
    std: tuple[Deviation, Deviation, Deviation]

    @model_validator(mode="after")
    def _crop_fits(self) -> Self:
        if self.size > self.resize:
            raise ValueError("The crop is larger than the resized tile")
        return self

    @property
    def size(self) -> int:
        """The side, in pixels, that the network sees."""
        return self.crop or self.resize

    def __str__(self) -> str:
        crop = f", centre crop to {self.size} px" if self.size != self.resize else ", no crop"
        mean, std = (", ".join(f"{value:.8g}" for value in values) for values in (self.mean, self.std))
        return f"Resize to {self.resize} px ({self.interpolation}){crop}; mean {mean}; standard deviation {std}"


class Licence(Strict):
    name: Text = "Not stated"
    restriction: Text | None = Field(None, description="A sentence for the report, where use is limited.")


class Entry(Strict):
    format: int = Field(1, ge=1, le=1)
    name: Annotated[str, StringConstraints(pattern=r"^(timm:)?[A-Za-z0-9][\w .+-]{0,99}$")]
    architecture: Architecture
    weights: tuple[WeightSource, ...] = Field(
        (), description="Files that hold the same model, the preferred one first."
    )
    gated: bool = False
    keys: Keys = Keys()
    input: Input
    pooling: Pooling
    width: int = Field(ge=1, le=65_536)
    precision: Literal["fp32", "fp16", "bf16"] = Field("fp32", description="The default on a GPU.")
    licence: Licence = Licence()

    @property
    def slug(self) -> str:
        return re.sub(r"[^a-z0-9.+-]+", "-", plain(self.name)).strip(".-")

    def fingerprint(self, weights_sha256: str) -> str:
        """Return a digest of all that decides the features on any device. It must not change between releases."""
        deciding = {"architecture", "keys", "input", "pooling"}
        recipe = self.model_dump(mode="json", include=deciding, exclude_defaults=True)
        return sha256_json({"format": self.format, "weights": weights_sha256, **recipe})
