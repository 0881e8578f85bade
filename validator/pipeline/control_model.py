"""Which model a control check is of, and which validations give it its tasks, limits and targets."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from validator.errors import InputError
from validator.heads.frozen import named_heads
from validator.model.model import closed_product, encoder_model
from validator.pipeline.control_scans import Embedded, embed_controls
from validator.pipeline.inputs import RunSettings
from validator.profile import LoadedProfile, Profile, Tiling, load_profile
from validator.provenance import Logbook
from validator.qc.validation import profile_of
from validator.register.anchors import Anchor, anchors_of, validations_on
from validator.register.store import Register
from validator.results import Results
from validator.results.model import ModelRecord, folded
from validator.runtime.progress import Progress
from validator.study.controls import Controls
from validator.study.pseudonyms import Pseudonyms
from validator.study.thresholds import with_declared_threshold

NO_PROFILE = "embedding-only"  # for its defaults: it has no tasks, and no limit on a score


@dataclass(frozen=True)
class UnderTest:
    model: ModelRecord
    embedded: Embedded
    profile: Profile  # by which the tables are read
    anchors: dict[str, list[Anchor]]  # by scanner, oldest first
    validations: dict[str, Results]  # by id; an earlier one that is gone has none
    notes: list[str]

    @property
    def precision(self) -> str | None:
        return self.embedded.features.precision

    def interval(self, scanner: str) -> int:
        own = self.anchors[scanner]
        return (self.validations[own[-1].entry.record_id].profile if own else self.profile).qc.interval_days


def model_under_test(
    register: Register,
    controls: Controls,
    names: Pseudonyms,
    settings: RunSettings,
    logbook: Logbook,
    progress: Progress,
) -> UnderTest:
    given = with_declared_threshold(load_profile(settings.profile or NO_PROFILE), controls.root)
    loaded = _for_scans(register, controls, names, settings) or given
    embedded = embed_controls(register, controls, names, loaded, settings, logbook, progress)
    model = _model(register, controls, embedded, settings, names)
    stated = controls.config.maintains
    anchors = {name: anchors_of(register, model, name, stated) for name in controls.scanners}
    validations = _validations(register, anchors)
    latest = sorted((own[-1].entry for own in anchors.values() if own), key=lambda entry: entry.place)
    profile = profile_of(validations[entry.record_id] for entry in latest) if latest else embedded.profile
    notes = list(_unanchored(register, model, anchors))
    if latest and settings.profile:
        notes.append("The tasks and limits are those of the validation, so --profile is not needed.")
    if stated and not any(entry.record_id in stated for entry in latest):
        notes.append(f'study.yaml maintains "{names.withhold(stated)}", which gives no target here.')
    return UnderTest(model, embedded, profile, anchors, validations, notes)


def _for_scans(
    register: Register, controls: Controls, names: Pseudonyms, settings: RunSettings
) -> LoadedProfile | None:
    """Scans are tiled as in the validation, which must be found before the encoder has shown its fingerprint."""
    if not controls.scans:
        return None
    config = controls.config
    heads = {head.description.task: head for head in named_heads(controls.root, config).values()}
    so_far = encoder_model(config, names, heads, Tiling(), heads, None, next(iter(settings.encoders), config.encoder))
    entries = [
        entry for name in controls.scanners for entry in validations_on(register, name) if entry.may_be_of(so_far)
    ]
    entries.sort(key=lambda entry: (entry.models[0].name == so_far.name, entry.place))
    results = register.record(entries[-1]) if entries else None
    if not isinstance(results, Results):
        return None
    judged = profile_of([results])
    own_tasks = {name: task for name, task in judged.tasks.items() if name.casefold() in map(str.casefold, heads)}
    return LoadedProfile(profile=judged.model_copy(update={"tasks": own_tasks}), base=results.profile_base)


def _model(
    register: Register, controls: Controls, embedded: Embedded, settings: RunSettings, names: Pseudonyms
) -> ModelRecord:
    """A table alone does not show how its scores were made, so it takes that from the validation of its product."""
    config, bag = controls.config, next(iter(embedded.features.bags.values()), None)
    if bag is not None and (embedded.heads or not controls.table):
        source, stated = embedded.features.encoder or bag, next(iter(settings.encoders), config.encoder)
        return encoder_model(config, names, embedded.heads, embedded.profile.tiling, embedded.heads, source, stated)
    closed = closed_product(config, names, ())
    models = [entry.models[0] for name in controls.scanners for entry in validations_on(register, name)]
    label = folded(closed.product, closed.version)
    alike = [model for model in models if closed.product and folded(model.product, model.version) == label]
    return closed if not alike or any(map(closed.is_surely, alike)) else alike[-1]


def _validations(register: Register, anchors: Mapping[str, list[Anchor]]) -> dict[str, Results]:
    found = {}
    for scanner, own in anchors.items():
        for anchor in (one for one in own if one.entry.record_id not in found):
            results = register.record(anchor.entry)
            if isinstance(results, Results):
                found[anchor.entry.record_id] = results
        if own and own[-1].entry.record_id not in found:
            report_id = own[-1].entry.record_id
            cause = f"The validation {report_id}, which holds the targets of {scanner}, is missing or altered."
            fix = f"Restore its folder. If that cannot be done, say so with: validator event lost --record {report_id}"
            raise InputError(register.out, cause, fix)
    return found


def _unanchored(register: Register, model: ModelRecord, anchors: Mapping[str, list[Anchor]]) -> Iterator[str]:
    for scanner, own in anchors.items():
        others = [] if own else validations_on(register, scanner)
        if others:
            other = f"{others[-1].record_id}, is of {others[-1].models[0].title}"
            yield f"{scanner} has no validation of {model.title} as it is given here. Its latest, {other}."
