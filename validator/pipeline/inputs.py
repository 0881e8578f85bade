"""What a run is given: its settings, the study and its profile, and the heads and encoders that they name."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from validator.correction.apply import Saved
from validator.correction.saved import check_encoder
from validator.encoders import EncoderChoice
from validator.errors import InputError, Problem
from validator.features import Bag
from validator.heads.description import FrozenHead, HeadDescription
from validator.heads.frozen import FeatureSource, bind_heads, bound_profile, named_heads, refuse_unscored_quantity
from validator.laboratory import seal_key
from validator.model.bind import find_encoders, try_encoder
from validator.model.corrections import bind_corrections, refuse_colour_tables
from validator.model.model import closed_product, encoder_model
from validator.pipeline.precision import Bound, of_corrections, of_training_features, of_validations, with_precision
from validator.preflight import check_out, refuse_one_scanner
from validator.profile import LoadedProfile, Profile, judging_profile
from validator.register.store import Register
from validator.results.model import ModelRecord
from validator.runtime.machine import Machine
from validator.study import Study
from validator.study.config import config_from
from validator.study.folders import YAML, Layout
from validator.study.load import Needs, read_study, to_extract, to_judge, to_lock, to_verify
from validator.study.model import watch_scans
from validator.study.problems import Problems, raise_first
from validator.study.pseudonyms import Pseudonyms
from validator.study.routine import refuse_other_model
from validator.study.thresholds import with_declared_threshold

Guard = Callable[[], AbstractContextManager[None]]
Found = tuple[Problem, ...]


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
    precision: str = "auto"
    workers: int | None = None
    scheduler: str | None = None
    seed: int = 0
    key: str | None = None
    timestamp_url: str | None = None
    paper: str = "a4"

    @property
    def seal_key(self) -> str | None:
        return seal_key(self.out, self.key)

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


def read_inputs(settings: RunSettings) -> Inputs:
    """Read all that a verdict needs, and raise the first thing that is wrong."""
    _refuse_verification(settings, 'Run it with the command "validator run", which compares with the stored results.')
    inputs = _ready(*open_study(settings, to_judge))
    refuse_one_scanner(inputs.study)
    return with_model(inputs)


def read_inputs_to_lock(settings: RunSettings) -> Inputs:
    """As for a verdict, but a study that has selected its cases needs no scan yet."""
    _refuse_verification(settings, "It needs no lock: its validation fixes the slides, and its rules are fixed.")
    inputs = _ready(*open_study(settings, to_lock))
    study = inputs.study
    if not study.selection:
        refuse_one_scanner(study)
    if not study.scanned and study.kind == "features" and not study.config.input:
        # Nothing shows yet whether slides or features will come. Slides are taken where there is an encoder for them.
        with nullcontext() if settings.encoders else suppress(InputError):
            return with_model(replace(inputs, study=replace(study, kind="slides")))
    return with_model(inputs)


def read_inputs_to_verify(settings: RunSettings) -> Inputs:
    return with_model(_ready(*open_study(replace(settings, reference=None), to_verify)))


def is_verification(data: Path) -> bool:
    """What is wrong with study.yaml is told when the study is read."""
    with suppress(InputError):
        return config_from(Layout.of(data).file("study", YAML), Problems()).verifies is not None
    return False


def _refuse_verification(settings: RunSettings, fix: str) -> None:
    if is_verification(settings.data):
        raise InputError(settings.data, 'It is a short verification, as "verifies" in study.yaml says.', fix)


def read_inputs_to_extract(settings: RunSettings) -> Inputs:
    """One scanner is enough. Even with no task, the features must be the ones that the study's heads take."""
    inputs = _ready(*open_study(settings, to_extract))
    study = inputs.study
    if study.tasks or study.own_scores:
        inputs = _with_heads(inputs)
    elif study.config.head:
        heads = named_heads(study.root, study.config)
        inputs = replace(inputs, loaded=bound_profile(inputs.loaded, heads), heads=heads)
    refuse_colour_tables(study)
    return _with_encoders(inputs, nullcontext)


def open_study(settings: RunSettings, needs: Needs) -> tuple[Inputs | None, Found]:
    """Return as much of the profile and the data folder as can be read, and every problem."""
    loaded = with_declared_threshold(judging_profile(settings.profile), settings.data)
    study, found = read_study(settings.data, loaded.profile, settings.reference, needs=needs, private=settings.private)
    of_profile = Problems()
    if Path(settings.profile).is_file():
        of_profile.show_code_page(Path(settings.profile))
    study = study and replace(study, warnings=(*study.warnings, *of_profile.all()))
    return Inputs(settings, study, loaded) if study else None, (*found, *of_profile.all())


def with_model(inputs: Inputs, guard: Guard = nullcontext) -> Inputs:
    """Add the heads, corrections and encoders. Each step runs inside `guard`, which may note its error and go on."""
    with guard():
        refuse_unscored_quantity(inputs.study, inputs.profile)
        inputs = _with_heads(inputs)
        as_one = {task: _judged_as_one(head.description) for task, head in inputs.heads.items()}
        refuse_other_model(inputs.study, as_one)
    with guard():
        study, corrections = bind_corrections(inputs.study, inputs.profile.tiling, inputs.heads, inputs.settings.out)
        inputs = replace(inputs, study=study, corrections=corrections)
    return _with_encoders(inputs, guard)


def _ready(inputs: Inputs | None, found: Found) -> Inputs:
    """Stop at the first error or an output that cannot be written. From here on, a change to a scan is noticed."""
    raise_first(found)
    assert inputs
    study = inputs.study
    check_out(inputs.settings.out)
    watch_scans((*study.scans, *study.set_aside, *(study.training.scans if study.training else ())))
    return inputs


def _judged_as_one(head: HeadDescription) -> bool:
    return head.surrogate or head.combine != "separate" or len(head.weights) == 1


def _with_heads(inputs: Inputs) -> Inputs:
    study, loaded, heads = bind_heads(inputs.study, inputs.loaded)
    return replace(inputs, study=study, loaded=loaded, heads=heads)


def bound_precisions(inputs: Inputs) -> Bound:
    """Return those of the validation that the study verifies, and of its corrections."""
    bound = of_corrections(inputs.corrections)
    if inputs.study.config.verifies is None:
        return bound
    register = Register(inputs.settings.out)
    return {**of_validations(register, [register.find(Path(inputs.study.config.verifies).name)]), **bound}


def _with_encoders(inputs: Inputs, guard: Guard) -> Inputs:
    with guard():
        encoders = find_encoders(inputs.study, inputs.heads, inputs.settings.encoders, inputs.settings.weights)
        bound = bound_precisions(inputs)
        settled = (
            with_precision(one, inputs.settings, {**bound, **of_training_features(one, inputs.study)})
            for one in encoders
        )
        inputs = replace(inputs, encoders=tuple(settled))
    for encoder in inputs.encoders:
        with guard():
            try_encoder(encoder, inputs.heads)
            check_encoder(inputs.corrections, FeatureSource.of(encoder))
    return inputs
