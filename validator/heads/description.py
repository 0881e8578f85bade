"""A head's description: the YAML file beside its weights that says what it predicts, and from which features."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from validator.errors import InputError
from validator.heads.files import files_of, is_onnx
from validator.profile.model import Text
from validator.runtime.files import sha256_file
from validator.yamlfile import Strict, checked, read_yaml


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


Texts = Annotated[tuple[Text, ...], BeforeValidator(_listed)]
Output = Literal["logits", "probabilities", "value"]


class MadeFor(Strict):
    """The encoder whose features the head takes."""

    name: Text | None = None
    also_called: Texts = Field((), description="Its names in feature files made by other tools.")
    weights_sha256: str | None = Field(None, pattern="^[0-9a-fA-F]{64}$")
    fingerprint: Text | None = Field(None, description="Written by a run: also covers preprocessing and pooling.")


class HeadTiling(Strict):
    size_px: int
    mpp: float
    colour: Literal["raw", "icc"]
    min_tissue: float | None = None


class TrainedOn(Strict):
    """The training cohort's slide and patient ids: in the clear, or as salted hashes."""

    ids: Texts = ()
    salt: str = ""
    hashes: Texts = ()

    def contains(self, ids: Iterable[str]) -> list[str]:
        known = {*self.hashes, *(salted(self.salt, item) for item in self.ids)}
        return sorted({item for item in ids if salted(self.salt, item) in known})


def salted(salt: str, identifier: str) -> str:
    return hashlib.sha256(f"{salt}:{identifier.casefold()}".encode()).hexdigest()[:20]


class HeadDescription(Strict):
    format: int = Field(1, ge=1, le=1)
    task: Text
    classes: tuple[Text, ...] = Field((), description="In the order of the head's outputs.")
    output: Output | None = Field(None, description="What the head gives. Logits, where it is not stated.")
    coordinates: Literal["as_stored", "micrometres"] = Field("as_stored", description="For a head that takes them.")
    threshold: float | None = Field(None, gt=0, lt=1, description="On the probability of the task's positive class.")
    encoder: MadeFor
    tiling: HeadTiling | None = Field(description="Null for a head made on features whose tiling is unknown.")
    weights: Texts = Field(min_length=1, max_length=2000)
    combine: Literal["separate", "mean_probability", "mean_logit", "mean_value"] | None = None
    surrogate: bool = False
    held_out_auc: float | None = Field(None, ge=0, le=1, description="Written by a run, for the heads that it trained.")
    trained_on: TrainedOn | None = None
    production_scores: Text | None = None
    tolerance: float | None = Field(None, gt=0, description="On each production score, whatever the scan's size.")

    @model_validator(mode="after")
    def _ensemble_is_defined(self) -> Self:
        means = ["mean_value"] if self.output == "value" else ["mean_probability", "mean_logit"]
        if (len(self.weights) > 1 or self.combine) and self.combine not in (*means, "separate"):
            raise ValueError(f'Several weight files need "combine": {", ".join(means)} or separate')
        return self

    @model_validator(mode="after")
    def _classes_or_a_value(self) -> Self:
        if self.output != "value" and len(self.classes) < 2:
            raise ValueError('List at least two "classes", or write "output: value" for a head that gives a quantity')
        if self.output == "value" and (self.classes or self.threshold):
            raise ValueError('"output: value" is for a quantity, which has no "classes" or "threshold"')
        if self.output != "value" and (self.tolerance or 0) > 0.1:
            raise ValueError('The "tolerance" on a probability is at most 0.1')
        return self

    @property
    def gives(self) -> Output | None:
        """A network that is rebuilt here ends in a linear layer. An ONNX file could end in anything."""
        return self.output or (None if any(is_onnx(Path(name)) for name in self.weights) else "logits")


@dataclass(frozen=True)
class FrozenHead:
    path: Path
    description: HeadDescription
    weights_sha256: tuple[str, ...]  # also of the data files that an ONNX file points to

    @property
    def weight_files(self) -> list[Path]:
        return [self.path.parent / name for name in self.description.weights]


def read_head(path: Path) -> FrozenHead:
    description = checked(HeadDescription, read_yaml(path), path)
    for name in description.weights:
        if not (path.parent / name).is_file():
            raise InputError(path, f'The weight file "{name}" is missing.', "Put it beside the description.")
    files = [file for name in description.weights for file in files_of(path.parent / name)]
    return FrozenHead(path, description, tuple(map(sha256_file, files)))
