"""Control slides or feature files, through the stages that a validation's scans go through."""

from dataclasses import dataclass, field

from validator.encoders import EncoderChoice
from validator.extraction import Features
from validator.features import Bag
from validator.heads.description import FrozenHead
from validator.heads.frozen import bound_profile, named_heads
from validator.heads.predict import score_scans
from validator.model.bind import check_imported, named_encoders, try_encoder
from validator.model.model import encoder_model
from validator.pipeline.extract import embed_opened
from validator.pipeline.inputs import RunSettings
from validator.pipeline.precision import Bound, of_validations, refuse_other_files, with_precision
from validator.preflight import Checked, open_scans
from validator.preflight.features import mixed_features
from validator.profile import LoadedProfile, Profile, Tiling
from validator.provenance import Logbook
from validator.qc.heads import head_scores, with_tasks
from validator.qc.scores import Scored
from validator.register.anchors import anchors_of
from validator.register.store import Register
from validator.runtime.progress import Progress
from validator.study.controls import Controls
from validator.study.problems import raise_first
from validator.study.pseudonyms import Pseudonyms


@dataclass(frozen=True)
class Embedded:
    profile: Profile  # with the heads' tiling
    features: Features = field(default_factory=lambda: Features({}, {}, {}))
    heads: dict[str, FrozenHead] = field(default_factory=dict)  # by task
    scored: list[Scored] = field(default_factory=list)


def embed_controls(
    register: Register,
    controls: Controls,
    names: Pseudonyms,
    loaded: LoadedProfile,
    settings: RunSettings,
    logbook: Logbook,
    progress: Progress,
) -> Embedded:
    """Every visit goes through today's encoder and heads. The cache spares all but the new slides."""
    if not controls.kind or not controls.scans:
        return Embedded(loaded.profile)
    named = named_heads(controls.root, controls.config)
    profile = (bound_profile(loaded, named) if named else loaded).profile
    tasks, heads = with_tasks(named.values(), profile)
    config, stated = controls.config, next(iter(settings.encoders), controls.config.encoder)

    def validated(source: EncoderChoice | Bag | None) -> Bound:
        """Return the precision of each scanner's targets. Those of a table are a closed product's."""
        if source is None or (controls.table and not heads):
            return {}
        model = encoder_model(config, names, heads, profile.tiling, heads, source, stated)
        anchors = (anchors_of(register, model, name, config.maintains) for name in controls.scanners)
        return of_validations(register, (own[-1].entry for own in anchors if own))

    encoders: tuple[EncoderChoice, ...] = ()
    if controls.kind == "slides":
        encoders = named_encoders(controls.root, controls.config, heads, settings.encoders, settings.weights)
        try_encoder(encoders[0], heads)
        encoders = (with_precision(encoders[0], settings, validated(encoders[0])),)

    opened = open_scans({controls.kind: list(controls.scans.values())}, profile.tiling, settings.machine, progress)
    raise_first(mixed_features(opened.bags, profile.tiling if heads else _own_tiling(opened, profile)))
    check_imported(opened.bags, heads, (), stated)
    own = next((bag for bag in opened.bags.values() if isinstance(bag, Bag) and bag.precision), None)
    refuse_other_files(opened.bags.values(), settings, validated(own))
    features = embed_opened(opened, encoders, profile.tiling, settings.machine, logbook, progress)[0]
    features.refuse_if_empty(controls.root)

    scored: list[Scored] = []
    if heads:
        for name, scores in score_scans(heads, tasks, features.bags, settings.machine, progress).items():
            rows = {key: scores[scan] for key, scan in controls.scans.items() if scan in scores}
            scored.append(head_scores(name, tasks[name], heads[name], rows))
    return Embedded(profile, features, heads, scored)


def _own_tiling(opened: Checked, profile: Profile) -> Tiling:
    """With no head, and no report that states a tiling, feature files need only agree with each other."""
    return next((bag.tiling for bag in opened.bags.values() if isinstance(bag, Bag) and bag.tiling), profile.tiling)
