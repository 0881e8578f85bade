"""The stages from one encoder's features and scores to evidence: registration, diagnosis, statistics, corrections."""

from dataclasses import dataclass, field, replace

from threadpoolctl import threadpool_limits

from validator.acceptance import fail_level
from validator.correction import correct
from validator.diagnosis import diagnose
from validator.extraction import Features
from validator.heads.predict import Predictions
from validator.measurement import figure_data, gather_evidence
from validator.measurement.arrays import observe, without_set_aside
from validator.measurement.copies import copy_digests
from validator.measurement.umap import NoLayoutError, umaps
from validator.pipeline.inputs import Inputs
from validator.pipeline.locks import StudyHistory
from validator.records import pseudonymised
from validator.registration.register import Registered, register
from validator.results.audit import CaseHistory
from validator.results.diagnosis import Correction, Diagnosis
from validator.results.figures import Figures
from validator.results.verdict import Evidence, Flag
from validator.runtime.progress import Progress
from validator.signing.history import Trace


@dataclass(frozen=True)
class Analysis:
    evidence: Evidence
    figures: Figures
    trace: Trace
    case_history: CaseHistory
    diagnoses: tuple[Diagnosis, ...] = ()
    corrections: tuple[Correction, ...] = ()
    files: dict[str, bytes] = field(default_factory=dict)  # the corrections' weights
    warnings: tuple[str, ...] = ()


def register_scans(inputs: Inputs, features: Features, progress: Progress) -> Registered | None:
    """Align each scan to its case's first. It needs pixels and no encoder, so several encoders share it."""
    study, settings = inputs.study, inputs.settings
    if study.kind != "slides" or not inputs.profile.registration.enabled:
        return None
    return register(
        features.surveys,
        features.digests,
        study.scanners,
        study.slide_ids,
        inputs.profile,
        cache=settings.cache,
        seed=settings.seed,
        workers=settings.workers,
        progress=progress,
    )


def analyse(
    inputs: Inputs,
    every: Features,
    predictions: Predictions,
    history: StudyHistory,
    flags: tuple[Flag, ...],
    registered: Registered | None,
    progress: Progress,
) -> Analysis:
    study, settings, encoder = inputs.study, inputs.settings, every.encoder
    features, names = every.without(study.set_aside), history.names
    observations = observe(
        study,
        [names[slide_id] for slide_id in study.slide_ids],
        every.bags,
        {scan: survey.tissue_mm2 for scan, survey in every.surveys.items()},
        copy_digests(study, every.bags, every.digests),
        predictions.scores,
        {head.task for head in predictions.heads if head.surrogate},
    )
    trace, since = history.account_for(observations)
    observations = replace(observations, gone=since.gone, looks=since.planned_looks + since.unplanned_looks)
    shown = without_set_aside(observations)
    level = fail_level(inputs.profile, len(study.tasks))
    diagnosed = None
    if registered and encoder:
        diagnosed = diagnose(
            registered, shown, encoder, device=settings.own_device, fail_level=level, progress=progress
        )
    # One thread adds in one order, so the last digits do not depend on how many cores the run was given.
    with threadpool_limits(1):
        figures = figure_data(shown, settings.seed)
        evidence = gather_evidence(
            observations,
            predictions.source,
            fail_level=level,
            seed=settings.seed,
            tiles=diagnosed.measurements if diagnosed else (),
            flags=pseudonymised(flags, names),
            numerical_floor=features.floor,
            progress=progress,
        )
    corrected = None
    if settings.corrections:
        corrected = correct(
            observations,
            evidence,
            inputs.profile,
            fail_level=level,
            seed=settings.seed,
            tiles=diagnosed.tiles if diagnosed else None,
            encoder=encoder.fingerprint if encoder else None,
            progress=progress,
        )
    warnings = tuple(diagnosed.warnings) if diagnosed else ()
    try:
        figures = figures.model_copy(update=umaps(shown, features.bags, names, settings.seed, progress))
    except NoLayoutError:
        warnings += ("The UMAP figures are missing: the process that lays them out stopped. They are never judged.",)
    return Analysis(
        evidence=evidence,
        figures=figures,
        trace=trace,
        case_history=since,
        diagnoses=tuple(diagnosed.diagnoses) if diagnosed else (),
        corrections=tuple(corrected.corrections) if corrected else (),
        files=corrected.files if corrected else {},
        warnings=warnings,
    )
