"""What a run is given: its settings, the study and its profile, and the heads and encoders that they name."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from validator.correction.apply import Saved
from validator.correction.saved import check_encoder
from validator.encoders import EncoderChoice
from validator.errors import InputError
from validator.features import Bag
from validator.heads.description import FrozenHead, HeadDescription
from validator.heads.frozen import FeatureSource, bind_heads
from validator.model.bind import find_encoders, try_encoder
from validator.model.corrections import bind_corrections
from validator.model.model import closed_product, encoder_model
from validator.preflight import check_out, refuse_one_scanner
from validator.profile import LoadedProfile, Profile, judging_profile
from validator.results.model import ModelRecord
from validator.runtime.machine import Machine
from validator.study import Study, load_study
from validator.study.model import watch_scans
from validator.study.pseudonyms import Pseudonyms
from validator.study.routine import refuse_other_model

Guard = Callable[[], AbstractContextManager[None]]


@dataclass(frozen=True, kw_only=True)
class RunSettings:
    """One field for each flag of `validator run`."""

    profile: str | Path
    data: Path
    out: Path
    encoders: tuple[str, ...] = ()
    weights: Path | None = None
    reference: str | None = None
    corrections: bool = False
    device: str = "auto"
    workers: int | None = None
    scheduler: str | None = None
    seed: int = 0
    key: str | None = None
    timestamp_url: str | None = None
    paper: str = "a4"

    @property
    def cache(self) -> Path:
        return self.out / "cache"

    @property
    def private(self) -> Path:
        return self.out / "private"

    @property
    def machine(self) -> Machine:
        return Machine(self.cache, self.device, self.workers, self.scheduler)


@dataclass(frozen=True)
class Inputs:
    """What is under test, and by which profile."""

    settings: RunSettings
    study: Study
    loaded: LoadedProfile
    heads: dict[str, FrozenHead] = field(default_factory=dict)
    encoders: tuple[EncoderChoice, ...] = ()
    corrections: Saved = ()

    @property
    def profile(self) -> Profile:
        return self.loaded.profile

    @property
    def machine(self) -> Machine:
        return self.settings.machine

    @property
    def stated_encoder(self) -> str | None:
        return next(iter(self.settings.encoders), self.study.config.encoder)

    def model(self, names: Pseudonyms, source: EncoderChoice | Bag | None) -> ModelRecord:
        """Return the model under test, given one of the encoders or of the feature files."""
        study = self.study
        if study.own_scores:
            return closed_product(study.config, names, study.tasks)
        tiling = self.profile.tiling
        return encoder_model(study.config, names, study.tasks, tiling, self.heads, source, self.stated_encoder)


def read_inputs(settings: RunSettings, *, extracting: bool = False, locking: bool = False) -> Inputs:
    """Read the study, its profile, heads and encoders, and raise the first thing that is wrong."""
    loaded = judging_profile(settings.profile)
    study = load_study(
        settings.data,
        loaded.profile,
        settings.reference,
        extracting=extracting,
        locking=locking,
        private=settings.private,
    )
    if not extracting and not (locking and study.selection):
        refuse_one_scanner(study)
    check_out(settings.out)
    watch_scans((*study.scans, *study.set_aside, *(study.training.scans if study.training else ())))
    if locking and not study.scanned and study.kind == "features" and not study.config.input:
        # Nothing shows yet whether slides or features will come. Slides are taken where there is an encoder for them.
        with nullcontext() if settings.encoders else suppress(InputError):
            return with_model(Inputs(settings, replace(study, kind="slides"), loaded), nullcontext)
    return with_model(Inputs(settings, study, loaded), nullcontext, extracting=extracting)


def read_inputs_to_lock(settings: RunSettings) -> Inputs:
    return read_inputs(settings, locking=True)


def _judged_as_one(head: HeadDescription) -> bool:
    return head.surrogate or head.combine != "separate" or len(head.weights) == 1


def with_model(inputs: Inputs, guard: Guard, *, extracting: bool = False) -> Inputs:
    """Add the heads, corrections and encoders. Each step runs inside `guard`, which may note its error and go on."""
    with guard():
        study, loaded, heads = bind_heads(inputs.study, inputs.loaded, extracting=extracting)
        inputs = replace(inputs, study=study, loaded=loaded, heads=heads)
        refuse_other_model(study, {task: _judged_as_one(head.description) for task, head in heads.items()})
    with guard():
        tiling, out = inputs.profile.tiling, inputs.settings.out
        study, corrections = bind_corrections(inputs.study, tiling, inputs.heads, out, extracting=extracting)
        inputs = replace(inputs, study=study, corrections=corrections)
    with guard():
        encoders = find_encoders(inputs.study, inputs.heads, inputs.settings.encoders, inputs.settings.weights)
        inputs = replace(inputs, encoders=encoders)
    for encoder in inputs.encoders:
        with guard():
            try_encoder(encoder, inputs.heads)
            check_encoder(inputs.corrections, FeatureSource.of(encoder))
    return inputs
