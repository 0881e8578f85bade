"""Keeping a run's heads, with a description, so that a later study can name them."""

import secrets
import shutil
from collections.abc import Sequence
from pathlib import Path

import yaml

from validator.files import sha256_json, written_whole
from validator.mil.binding import FeatureSource
from validator.mil.description import Description, HeadTiling, MadeFor, TrainedOn, salted
from validator.mil.jobs import Cohort, PlannedHead
from validator.profile import Task, Tiling
from validator.results.model import HeadRecord


def save_heads(
    parent: Path,
    record: HeadRecord,
    task: Task,
    planned: Sequence[PlannedHead],
    cohort: Cohort,
    source: FeatureSource,
    tiling: Tiling | None,
) -> Path:
    """Write `<parent>/<task>-<digest>/` unless it is there already, and return the path of its description."""
    slides = cohort.labelled(record.task)
    ids = sorted({*slides, *(cohort.patients[slide] for slide in slides)})
    digest = sha256_json([record.weights_sha256, task.model_dump(), ids, source.name])
    path = parent / f"{record.task}-{digest[:10]}" / f"{record.task}.yaml"
    names = tuple(f"{record.task}-{number:02}.safetensors" for number in range(1, len(planned) + 1))
    for name, head in zip(names, planned, strict=True):
        if not path.with_name(name).is_file():
            with written_whole(path.with_name(name)) as scratch:
                shutil.copyfile(head.job.path, scratch)
    if path.is_file():
        return path

    salt = secrets.token_hex(16)
    description = Description(
        task=record.task,
        classes=task.classes,
        threshold=task.threshold if len(task.classes) == 2 else None,
        encoder=MadeFor(name=source.name, weights_sha256=source.weights_sha256, fingerprint=source.fingerprint),
        tiling=HeadTiling(**tiling.model_dump(exclude={"min_sharpness"})) if tiling else None,
        weights=names,
        combine="separate",
        surrogate=True,
        trained_on=TrainedOn(salt=salt, hashes=tuple(sorted(salted(salt, item) for item in ids))),
    )
    values = {"format": description.format} | description.model_dump(mode="json", exclude_defaults=True)
    with written_whole(path) as scratch:
        scratch.write_text(yaml.safe_dump(values, sort_keys=False, allow_unicode=True), encoding="utf-8")
    return path
