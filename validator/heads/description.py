"""A head's description: the YAML file beside its weights that says what it predicts, and from which features."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from validator.errors import InputError
from validator.profile.model import Text
from validator.runtime.files import sha256_file
from validator.yamlfile import Strict, checked, read_yaml


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


Texts = Annotated[tuple[Text, ...], BeforeValidator(_listed)]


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
    classes: tuple[Text, ...] = Field(min_length=2, description="In the order of the head's outputs.")
    threshold: float | None = Field(None, gt=0, lt=1, description="On the probability of the task's positive class.")
    encoder: MadeFor
    tiling: HeadTiling | None = Field(description="Null for a head made on features whose tiling is unknown.")
    weights: Texts = Field(min_length=1, max_length=2000)
    combine: Literal["separate", "mean_probability", "mean_logit"] | None = None
    surrogate: bool = False
    trained_on: TrainedOn | None = None
    production_scores: Text | None = None
    tolerance: float = Field(0.02, gt=0, le=0.1)

    @model_validator(mode="after")
    def _ensemble_is_defined(self) -> Self:
        if len(self.weights) > 1 and self.combine is None:
            raise ValueError('Several weight files need "combine": mean_probability, mean_logit or separate')
        return self


@dataclass(frozen=True)
class FrozenHead:
    path: Path
    description: HeadDescription
    weights_sha256: tuple[str, ...]

    @property
    def weight_files(self) -> list[Path]:
        return [self.path.parent / name for name in self.description.weights]


def read_head(path: Path) -> FrozenHead:
    description = checked(HeadDescription, read_yaml(path), path)
    for name in description.weights:
        if not (path.parent / name).is_file():
            raise InputError(path, f'The weight file "{name}" is missing.', "Put it beside the description.")
    return FrozenHead(path, description, tuple(sha256_file(path.parent / name) for name in description.weights))
