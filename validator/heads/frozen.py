"""Holding a run to what its frozen heads were made for: their tasks, tiling, encoder and production scores."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from validator.encoders import EncoderChoice
from validator.encoders.catalogue import same_encoder
from validator.errors import InputError
from validator.features import Bag
from validator.heads.description import FrozenHead, read_head
from validator.heads.production_scores import HALVES, default_tolerance, read_production_scores, reproduction_error
from validator.profile import LoadedProfile, Profile, Task
from validator.profile.load import amended
from validator.results.site import HeadRecord
from validator.study import Scan, Study, StudyConfig


def refuse_unscored_quantity(study: Study, profile: Profile) -> None:
    if profile.quantity and study.scanned and not (study.config.head or study.own_scores):
        cause = "Nothing gives the quantity's values, and no head can be trained for one."
        fix = f'In study.yaml, name a frozen "head", or add scores.csv and write "input: [{study.kind}, scores]".'
        raise InputError(study.root, cause, fix)


def named_heads(root: Path, config: StudyConfig) -> dict[str, FrozenHead]:
    """Return the heads of study.yaml, by file. Beside a product's own scores, none is run."""
    if "scores" in config.input:
        return {}
    return {name: read_head(root / name) for name in config.head}


def bind_heads(study: Study, loaded: LoadedProfile) -> tuple[Study, LoadedProfile, dict[str, FrozenHead]]:
    """Return the study and the profile as the heads that the study names change them, and those heads by task."""
    if not study.config.head or study.own_scores or not study.tasks:
        return study, loaded, {}
    described = named_heads(study.root, study.config)
    heads = {}
    for name, task in study.tasks.items():
        found = [head for head in described.values() if head.description.task.casefold() == name.casefold()]
        if len(found) != 1:
            fix = 'List one description for each of the profile\'s tasks under "head", or remove "head".'
            cause = f'It names {len(found) or "no"} heads for the task "{name}".'
            raise InputError(study.tables["study.yaml"], cause, fix)
        heads[name] = found[0]
        class_order(found[0], task)
        _check_unseen(found[0], study)
        read_production_scores(found[0], task, study)
    loaded = bound_profile(loaded, heads)
    return replace(study, tasks=loaded.profile.tasks, training=None), loaded, heads


def class_order(head: FrozenHead, task: Task) -> list[int]:
    """Return, for each of the task's classes, the output of the head that stands for it. A quantity has one."""
    of_classes = task.kind == "classes"
    if of_classes == (head.description.output == "value"):
        gives, wanted = ("a value", "has classes") if of_classes else ("classes", "is a quantity")
        cause = f'It gives {gives}, and the task "{head.description.task}" {wanted}.'
        raise InputError(head.path, cause, 'Write "output: value" for a quantity, and for no other task.')
    if not of_classes:
        return [0]
    outputs = [name.casefold() for name in head.description.classes]
    if sorted(outputs) != sorted(name.casefold() for name in task.classes):
        cause = f"Its classes ({', '.join(head.description.classes)}) are not the task's ({', '.join(task.classes)})."
        raise InputError(head.path, cause, "Name the task's classes, in the order of the head's outputs.")
    return [outputs.index(name.casefold()) for name in task.classes]


def _check_unseen(head: FrozenHead, study: Study) -> None:
    ids = {*study.patients, *study.patients.values()}
    seen = head.description.trained_on.contains(ids) if head.description.trained_on else []
    if seen:
        cause = f"It was trained on {len(seen)} of this study's slides or patients, such as {seen[0]}."
        raise InputError(head.path, cause, "Take those cases out of the study, or use a head that never saw them.")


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
            stated = profile.tasks[name].threshold if loaded.states_threshold(name) else threshold
            if stated != threshold:
                cause = f"Its threshold is {threshold}, but the profile or study.yaml sets {stated}."
                raise InputError(head.path, cause, "State the deployed threshold in one of the two only.")
            tasks[name] = {"threshold": threshold}
    return amended(loaded, {"tiling": tiling, "tasks": tasks}, next(iter(heads.values())).path)


@dataclass(frozen=True)
class FeatureSource:
    """What is known of the features that a head will be given. Files from other tools tell little."""

    name: str | None
    width: int
    weights_sha256: str | None = None
    fingerprint: str | None = None

    @classmethod
    def of(cls, origin: EncoderChoice | Bag, stated_name: str | None = None) -> Self:
        """From the encoder that runs here, or else from a feature file and the name that the site gives."""
        if isinstance(origin, Bag):
            return cls(origin.encoder_name or stated_name, origin.width, None, origin.fingerprint)
        return cls(origin.name, origin.width, origin.weights_sha256, origin.fingerprint)


def check_heads(heads: Mapping[str, FrozenHead], source: FeatureSource, bags: Sequence[Bag] = ()) -> None:
    """Refuse a head that does not fit its description or these features. `bags` are those that came as files."""
    for head in heads.values():
        from validator.heads.trial import try_head  # imports torch

        _check_encoder(head, source)
        try_head(head, source.width, bags)


def _check_encoder(head: FrozenHead, source: FeatureSource) -> bool:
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
    names = [name for name in (made_for.name, *made_for.also_called) if name]
    if names and source.name and not any(same_encoder(source.name, name) for name in names):
        also = f'If they are the same, add "also_called: [{source.name}]" under "encoder".'
        raise InputError(head.path, f"{cause}.", f"{fix} {also}")
    return confirmed


def frozen_record(
    name: str, head: FrozenHead, study: Study, scores: Mapping[str, NDArray[np.float64]], bags: Mapping[Scan, Bag]
) -> HeadRecord:
    """`scores` are the head's, by scanner. Refuse it if they are not those that the site's own pipeline gave."""
    from validator.heads.score import Ensemble, tile_spreads

    stated = read_production_scores(head, study.tasks[name], study)
    own = {(str(scan.scanner), scan.slide_id): bag for scan, bag in bags.items()}
    keys = [key for key in stated if key in own]
    if stated and not keys:
        raise InputError(head.path, "Every scan with a production score was excluded.", "List scores of other scans.")
    worst, allowed = None, False
    if keys:
        cases = {slide_id: case for case, slide_id in enumerate(study.slide_ids)}
        given = np.array([stated[key] for key in keys])
        computed = np.array([scores[scanner][:, cases[slide_id]].mean(axis=0) for scanner, slide_id in keys])
        ensemble = Ensemble.frozen(head, class_order(head, study.tasks[name]))
        spreads = partial(tile_spreads, ensemble, [own[key] for key in keys], HALVES)
        worst = reproduction_error(head, keys, given, computed, spreads)
        allowed = worst > (head.description.tolerance or default_tolerance(given))
    return HeadRecord(
        task=name,
        heads=len(scores[study.scanners[0]]),
        surrogate=head.description.surrogate,
        held_out_auc=head.description.held_out_auc,
        combine=head.description.combine or "separate",
        weights_sha256=head.weights_sha256,
        overlap_checked=head.description.trained_on is not None,
        reproduced_scores=len(keys),
        reproduction_error=worst,
        tiles_allowed_for=allowed,
    )


def doubts(title: str, head: FrozenHead, record: HeadRecord, source: FeatureSource) -> Iterator[str]:
    if not _check_encoder(head, source):
        yield f"No hash confirms that the {title} head was made for these features; names and width were compared."
    if not record.overlap_checked:
        yield f"The {title} head lists no training cases, so an overlap with this study's patients was not checked."
    if not record.surrogate and not record.reproduced_scores:
        yield f"No production scores were given, so it was not checked that the {title} head runs here as deployed."
    if record.tiles_allowed_for:
        yield (
            f"The {title} head's production scores were reproduced only to within {record.reproduction_error:.2g}. "
            "The position of the tiles can do that to small scans, but so can a slightly different preprocessing."
        )
