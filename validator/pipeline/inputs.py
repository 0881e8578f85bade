"""What is under test: the study, its profile, and the heads and encoders that it names."""

import tempfile
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path

from validator.encoders import EncoderChoice, find_encoder
from validator.errors import InputError
from validator.features import Bag
from validator.heads.description import (
    FeatureSource,
    FrozenHead,
    bound_profile,
    check_encoder,
    check_unseen,
    heads_by_task,
    read_head,
)
from validator.heads.production import read_production_scores
from validator.pipeline.settings import RunSettings
from validator.profile import LoadedProfile, Profile, load_profile
from validator.study import Study, load_study

Guard = Callable[[], AbstractContextManager[None]]


class NoEncoderError(InputError):
    """It stops a run. For `check` it is a warning, since slides are often checked before the weights arrive."""


@dataclass(frozen=True)
class Plan:
    """What is under test, and by which profile."""

    settings: RunSettings
    study: Study
    loaded: LoadedProfile
    heads: dict[str, FrozenHead] = field(default_factory=dict)
    encoders: tuple[EncoderChoice, ...] = ()

    @property
    def profile(self) -> Profile:
        return self.loaded.profile

    @property
    def stated_encoder(self) -> str | None:
        return next(iter(self.settings.encoders), self.study.config.encoder)


def make_plan(settings: RunSettings, *, extracting: bool = False) -> Plan:
    """Read the study, its profile, heads and encoders, and raise the first thing that is wrong."""
    loaded = load_profile(settings.profile)
    study = load_study(settings.data, loaded.profile, settings.reference, extracting=extracting)
    if not extracting:
        _refuse_one_scanner(study)
    check_out(settings.out)
    plan = Plan(settings, study, loaded)
    if extracting and study.config.head and not study.tasks:
        # No task asks for the heads yet, but the features must be the ones that they take.
        heads = {name: read_head(study.root / name) for name in study.config.head}
        plan = replace(plan, heads=heads, loaded=bound_profile(loaded, heads))
    return with_model(plan, nullcontext)


def check_out(out: Path) -> None:
    nearest = next(folder for folder in (out.absolute(), *out.absolute().parents) if folder.exists())
    try:
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        fix = 'Give a writable folder as --out. In a container, mount one and add --user "$(id -u):$(id -g)".'
        raise InputError(out, f"The output folder is not writable: {error.strerror}.", fix) from None


def _refuse_one_scanner(study: Study) -> None:
    if len(set(study.scanners) - set(study.repeats)) < 2:
        cause = "A verdict needs the same slides from two scanners, and a rescan (repeat_of) is never judged."
        raise InputError(study.root, cause, "Add the other scanner's folder, or its rows.")


def with_model(plan: Plan, guard: Guard) -> Plan:
    """Add the heads and encoders. Each step runs inside `guard`, which may note its error and let the rest go on."""
    with guard():
        plan = _with_heads(plan)
    if plan.study.kind == "slides":
        with guard():
            plan = replace(plan, encoders=_find_encoders(plan))
    elif plan.study.training and plan.study.training.kind == "slides":
        with guard():
            cause = "It holds slides, and the study holds features: heads must learn from features made the same way."
            raise InputError(plan.study.root / "training", cause, "Extract them with the same tool and encoder.")
    elif len(plan.settings.encoders) > 1:
        with guard():
            cause = f"Several encoders need slides, and this folder holds {plan.study.kind}."
            raise InputError("--encoder", cause, 'Run each folder on its own, then "validator compare" the reports.')
    for encoder in plan.encoders:
        with guard():
            _try_loading(encoder)
            check_heads(plan, feature_source(plan, encoder, None), encoder.width)
    return plan


def _with_heads(plan: Plan) -> Plan:
    study = plan.study
    if not study.config.head or study.kind == "scores" or not study.tasks:
        return plan
    described = [read_head(study.root / name) for name in study.config.head]
    heads = heads_by_task(described, study.tasks, study.tables["study.yaml"])
    for name, head in heads.items():
        check_unseen(head, {*study.patients, *study.patients.values()})
        read_production_scores(head, study.tasks[name], study)
    loaded = bound_profile(plan.loaded, heads)
    return replace(plan, loaded=loaded, heads=heads, study=replace(study, tasks=loaded.profile.tasks, training=None))


def _find_encoders(plan: Plan) -> tuple[EncoderChoice, ...]:
    settings, study = plan.settings, plan.study
    if settings.encoders:
        found = [find_encoder(name, settings.weights) for name in settings.encoders]
    elif name := study.config.encoder or next((head.description.encoder.name for head in plan.heads.values()), None):
        found = [find_encoder(name, settings.weights, base=study.root)]
    else:
        fix = 'Give --encoder NAME, or "encoder:" in study.yaml. "validator encoders" lists the names.'
        raise NoEncoderError("--encoder", "Slides need an encoder, and none is named.", fix)
    if len({encoder.slug for encoder in found}) < len(found):
        raise InputError("--encoder", "Two of the encoders have the same name.", "Name each encoder once.")
    return tuple(found)


def _try_loading(encoder: EncoderChoice) -> None:
    import torch

    encoder.load(torch.device("cpu"))


def feature_source(plan: Plan, encoder: EncoderChoice | None, bag: Bag | None) -> FeatureSource:
    """Return what is known of the features: all, from an encoder that runs here, or what a feature file says."""
    if encoder:
        return FeatureSource(encoder.name, encoder.weights_sha256, encoder.fingerprint)
    assert bag
    return FeatureSource(bag.encoder_name or plan.stated_encoder, None, bag.fingerprint)


def check_heads(plan: Plan, source: FeatureSource, width: int) -> None:
    for head in plan.heads.values():
        from validator.heads.frozen import frozen_weights

        check_encoder(head, source)
        frozen_weights(head, width)
