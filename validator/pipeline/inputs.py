"""What is under test: the study, its profile, and the heads and encoders that it names."""

import tempfile
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path

from validator.encoders import EncoderChoice, find_encoder
from validator.errors import InputError
from validator.heads.description import FrozenHead
from validator.heads.frozen import FeatureSource, bind_heads, check_heads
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
    return with_model(Plan(settings, study, loaded), nullcontext, extracting=extracting)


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


def with_model(plan: Plan, guard: Guard, *, extracting: bool = False) -> Plan:
    """Add the heads and encoders. Each step runs inside `guard`, which may note its error and let the rest go on."""
    with guard():
        study, loaded, heads = bind_heads(plan.study, plan.loaded, extracting=extracting)
        plan = replace(plan, study=study, loaded=loaded, heads=heads)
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
            check_heads(plan.heads, FeatureSource.of(encoder))
    return plan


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
