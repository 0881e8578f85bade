"""Holding a run to what its frozen heads were made for."""

import hashlib
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from validator.errors import InputError
from validator.profile import LoadedProfile, Task
from validator.profile.load import amended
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


class Description(Strict):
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
    description: Description
    weights_sha256: tuple[str, ...]

    @property
    def weight_files(self) -> list[Path]:
        return [self.path.parent / name for name in self.description.weights]


def read_head(path: Path) -> FrozenHead:
    description = checked(Description, read_yaml(path), path)
    for name in description.weights:
        if not (path.parent / name).is_file():
            raise InputError(path, f'The weight file "{name}" is missing.', "Put it beside the description.")
    return FrozenHead(path, description, tuple(sha256_file(path.parent / name) for name in description.weights))


@dataclass(frozen=True)
class FeatureSource:
    """What is known of the features that a head will be given. Files from other tools tell little."""

    name: str | None
    weights_sha256: str | None = None
    fingerprint: str | None = None


def heads_by_task(heads: Sequence[FrozenHead], tasks: Mapping[str, Task], source: Path) -> dict[str, FrozenHead]:
    """Return one head for each task. Heads of other tasks are not used."""
    chosen = {}
    for name, task in tasks.items():
        found = [head for head in heads if head.description.task.casefold() == name.casefold()]
        if len(found) != 1:
            fix = 'List one description for each of the profile\'s tasks under "head", or remove "head".'
            raise InputError(source, f'It names {len(found) or "no"} heads for the task "{name}".', fix)
        class_order(found[0], task)
        chosen[name] = found[0]
    return chosen


def class_order(head: FrozenHead, task: Task) -> list[int]:
    """Return, for each of the task's classes, the output of the head that stands for it."""
    outputs = [name.casefold() for name in head.description.classes]
    if sorted(outputs) != sorted(name.casefold() for name in task.classes):
        cause = f"Its classes ({', '.join(head.description.classes)}) are not the task's ({', '.join(task.classes)})."
        raise InputError(head.path, cause, "Name the task's classes, in the order of the head's outputs.")
    return [outputs.index(name.casefold()) for name in task.classes]


def bound_profile(loaded: LoadedProfile, heads: Mapping[str, FrozenHead]) -> LoadedProfile:
    """Adopt the heads' tiling and thresholds. A laboratory's profile that sets others is a contradiction."""
    profile = loaded.profile
    tiling = profile.tiling.model_dump(exclude_defaults=True)
    tasks: dict[str, Any] = {}
    for name, head in heads.items():
        wanted = head.description.tiling.model_dump(exclude_none=True) if head.description.tiling else {}
        for key, value in wanted.items():
            if tiling.setdefault(key, value) != value:
                cause = f"It was made for tiling.{key} {value}, but the profile or another head sets {tiling[key]}."
                raise InputError(head.path, cause, "Make them agree: a head holds only for its own tiling.")
        threshold = head.description.threshold
        if threshold is not None and name in profile.tasks:
            stated = profile.tasks[name].model_dump(exclude_defaults=True).get("threshold", threshold)
            if stated != threshold:
                cause = f"Its threshold is {threshold}, but the profile sets {stated}."
                raise InputError(head.path, cause, "State the deployed threshold in one of the two only.")
            tasks[name] = {"threshold": threshold}
    return amended(loaded, {"tiling": tiling, "tasks": tasks}, next(iter(heads.values())).path)


def check_encoder(head: FrozenHead, source: FeatureSource) -> bool:
    """Refuse a head made for other features. Return whether hashes, and not only names, show that they fit."""
    made_for = head.description.encoder
    fix = "Use the encoder and weights that the head was trained on, or a head made for this encoder."
    cause = f"It was made for another encoder ({made_for.name or 'unnamed'}) than this run's ({source.name})"
    confirmed = False
    for what, wanted, given in (
        ("weights", made_for.weights_sha256, source.weights_sha256),
        ("weights, preprocessing or pooling", made_for.fingerprint, source.fingerprint),
    ):
        if wanted and given:
            if wanted.lower() != given.lower():
                raise InputError(head.path, f"{cause}: their {what} differ.", fix)
            confirmed = True
    if made_for.fingerprint and source.fingerprint:
        return True
    names = {_plain(name) for name in (made_for.name, *made_for.also_called) if name}
    if names and source.name and _plain(source.name) not in names:
        also = f'If they are the same, add "also_called: [{source.name}]" under "encoder".'
        raise InputError(head.path, f"{cause}.", f"{fix} {also}")
    return confirmed


def _plain(name: str) -> str:
    return "".join(character for character in name.casefold() if character.isalnum())


def check_unseen(head: FrozenHead, ids: Collection[str]) -> None:
    seen = head.description.trained_on.contains(ids) if head.description.trained_on else []
    if seen:
        cause = f"It was trained on {len(seen)} of this study's slides or patients, such as {seen[0]}."
        raise InputError(head.path, cause, "Take those cases out of the study, or use a head that never saw them.")
