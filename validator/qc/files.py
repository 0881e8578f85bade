"""Control slides or feature files, through the extraction and the frozen heads of a run."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from validator.errors import InputError
from validator.extraction import Features, extract, survey_slides
from validator.heads.description import FrozenHead
from validator.heads.frozen import bind_heads
from validator.heads.predict import HeadSettings, predict
from validator.model.bind import check_imported, find_encoders, try_encoder
from validator.pipeline.inputs import RunSettings
from validator.preflight.features import inspect_bags, mixed_features
from validator.profile import LoadedProfile, Profile, Task
from validator.provenance import Logbook
from validator.qc.scores import Output, task_outputs
from validator.runtime.progress import Progress
from validator.slides import Survey
from validator.study import Study
from validator.study.controls import Controls


@dataclass(frozen=True)
class Embedded:
    profile: Profile  # with the heads' tiling
    features: Features = field(default_factory=lambda: Features({}, {}, {}))
    heads: dict[str, FrozenHead] = field(default_factory=dict)  # by task
    outputs: list[Output] = field(default_factory=list)


def embed_controls(
    controls: Controls, loaded: LoadedProfile, settings: RunSettings, logbook: Logbook, progress: Progress
) -> Embedded:
    """Every visit goes through today's encoder and heads. The cache spares all but the new slides."""
    if not controls.scans:
        return Embedded(loaded.profile)
    study = _as_study(controls)
    _, loaded, described = bind_heads(study, loaded, extracting=True)
    profile = loaded.profile
    tasks, heads = _with_tasks(described, profile)
    stated = next(iter(settings.encoders), controls.config.encoder)
    encoders = find_encoders(study, heads, settings.encoders, settings.weights)
    if encoders:
        try_encoder(encoders[0], heads)
        surveys = survey_slides(study.scans, profile.tiling, settings.machine, progress)
        extraction = extract(
            {scan: survey for scan, survey in surveys.items() if isinstance(survey, Survey)},
            encoders,
            profile.tiling,
            settings.machine,
            progress,
        )
        logbook.device, logbook.work = extraction.device, extraction.work
        features = extraction.features(encoders[0], surveys, Features({}, {}, {}))
    else:
        bags = inspect_bags(study.scans, settings.machine, progress)
        features = Features.imported(bags, None)
        # No report will state a tiling, so the files need only agree with each other.
        tiling = next((bag.tiling for bag in features.bags.values() if bag.tiling and not heads), profile.tiling)
        if error := next((one for one in mixed_features(bags, tiling) if one.severity == "error"), None):
            raise error.as_error()
        check_imported(bags, heads, (), stated)
    features.refuse_if_empty(controls.root)

    asked = HeadSettings(
        frozen=heads,
        training=profile.heads,
        seed=0,
        out=settings.out,
        stated_encoder=stated,
        machine=settings.machine,
    )
    study = replace(study, tasks=tasks, labels={name: {} for name in tasks})
    scores = predict(study, features.bags, features.encoder, asked, progress).scores
    outputs = [
        output
        for name, head in heads.items()
        for output in _head_outputs(name, head, scores[name], study, controls, features)
    ]
    return Embedded(profile, features, heads, outputs)


def _as_study(controls: Controls) -> Study:
    """Return the controls as a study in which each occasion is a scanner."""
    slide_ids = tuple(sorted({slide_id for _, slide_id in controls.scans}))
    return Study(
        root=controls.root,
        kind=controls.kind or "scores",
        config=controls.config,
        scanners=tuple(dict.fromkeys(str(occasion) for occasion, _ in controls.scans)),
        reference=None,
        repeats={},
        slide_ids=slide_ids,
        patients=dict(zip(slide_ids, slide_ids, strict=True)),
        scans=tuple(controls.scans.values()),
        exclusions=(),
        tasks={},
        labels={},
    )


def _with_tasks(described: dict[str, FrozenHead], profile: Profile) -> tuple[dict[str, Task], dict[str, FrozenHead]]:
    """Every head is charted, whether or not the profile has its task. Its production scores are of other slides."""
    known = {name.casefold(): name for name in profile.tasks}
    tasks, heads = {}, {}
    for head in described.values():
        name = known.get(head.description.task.casefold(), head.description.task)
        if name in heads:
            raise InputError(head.path, f'Another head is also for the task "{name}".', 'List one under "head".')
        if name not in profile.tasks and not head.description.classes:
            raise InputError(
                head.path, "It gives a quantity, whose unit is not known.", "Give --profile with its task."
            )
        tasks[name] = profile.tasks.get(name) or Task(classes=head.description.classes)
        heads[name] = replace(head, description=head.description.model_copy(update={"production_scores": None}))
    return tasks, heads


def _head_outputs(
    name: str, head: FrozenHead, scores: dict[str, np.ndarray], study: Study, controls: Controls, features: Features
) -> Iterator[Output]:
    """What is charted is what a run judges: each deployed head, or the mean of those that a run trained."""
    rows = {
        key: scores[str(key[0])][:, study.slide_ids.index(key[1])]
        for key, scan in controls.scans.items()
        if scan in features.bags
    }
    if head.description.surrogate:
        rows = {key: row.mean(axis=0, keepdims=True) for key, row in rows.items()}
    count = len(next(iter(rows.values())))
    for at in range(count):
        for output in task_outputs(name, study.tasks[name], {key: row[at] for key, row in rows.items()}):
            yield replace(output, title=f"{output.title}, head {at + 1}") if count > 1 else output
