"""One encoder's observations to evidence: the statistics, the registered tiles, and the corrections."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from validator.acceptance import fail_level
from validator.correction import correct
from validator.diagnosis import diagnose
from validator.measurement import figure_data, gather_evidence
from validator.measurement.observations import Observations
from validator.measurement.umap import NoLayoutError, umap_points
from validator.pipeline.features import Features
from validator.pipeline.inputs import Plan
from validator.pipeline.observations import tile_sample
from validator.registration.register import Registered, register
from validator.results.diagnosis import Correction, Diagnosis
from validator.results.figures import Figures
from validator.results.verdict import Evidence, Flag, HeadSource
from validator.runtime.progress import Progress


@dataclass(frozen=True)
class Analysis:
    evidence: Evidence
    figures: Figures
    diagnoses: tuple[Diagnosis, ...] = ()
    corrections: tuple[Correction, ...] = ()
    files: dict[str, bytes] = field(default_factory=dict)  # the corrections' weights
    warnings: tuple[str, ...] = ()


def register_scans(plan: Plan, features: Features, progress: Progress) -> Registered | None:
    """Align each scan to its case's first. It needs pixels and no encoder, so several encoders share it."""
    study, settings = plan.study, plan.settings
    if study.kind != "slides" or not plan.profile.registration.enabled:
        return None
    return register(
        features.surveys,
        features.digests,
        study.scanners,
        study.slide_ids,
        plan.profile,
        cache=settings.cache,
        seed=settings.seed,
        workers=settings.workers,
        progress=progress,
    )


def analyse(
    plan: Plan,
    features: Features,
    observations: Observations,
    head_source: HeadSource,
    flags: tuple[Flag, ...],
    registered: Registered | None,
    progress: Progress,
) -> Analysis:
    study, settings, encoder = plan.study, plan.settings, features.encoder
    level = fail_level(plan.profile, len(study.tasks))
    diagnosed = None
    if registered and encoder:
        diagnosed = diagnose(
            registered, observations, encoder, device=settings.own_device, fail_level=level, progress=progress
        )
    # One thread adds in one order, so the last digits do not depend on how many cores the run was given.
    with threadpool_limits(1):
        figures = figure_data(observations, settings.seed)
        evidence = gather_evidence(
            observations,
            head_source,
            fail_level=level,
            seed=settings.seed,
            tiles=diagnosed.measurements if diagnosed else (),
            flags=flags,
            numerical_floor=features.floor,
            progress=progress,
        )
    corrected = None
    if settings.corrections:
        corrected = correct(
            observations,
            evidence,
            plan.profile,
            fail_level=level,
            seed=settings.seed,
            tiles=diagnosed.tiles if diagnosed else None,
            encoder=encoder.fingerprint if encoder else None,
            progress=progress,
        )
    warnings = tuple(diagnosed.warnings) if diagnosed else ()
    try:
        figures = _with_umaps(figures, plan, features, observations, progress)
    except NoLayoutError:
        warnings += ("The UMAP figures are missing: the process that lays them out stopped. They are never judged.",)
    return Analysis(
        evidence=evidence,
        figures=figures,
        diagnoses=tuple(diagnosed.diagnoses) if diagnosed else (),
        corrections=tuple(corrected.corrections) if corrected else (),
        files=corrected.files if corrected else {},
        warnings=warnings,
    )


def _with_umaps(
    figures: Figures, plan: Plan, features: Features, observations: Observations, progress: Progress
) -> Figures:
    if not observations.embeddings:
        return figures
    samples: dict[str, dict[str, NDArray[np.floating]]] = {
        "slide_umap": {name: rows[np.isfinite(rows[:, 0])] for name, rows in observations.embeddings.items()},
        "tile_umap": tile_sample(plan.study, features, plan.settings.seed),
    }
    maps = {}
    with progress.stage("UMAP", len(samples), "maps") as advance:
        for name, vectors in samples.items():
            maps[name] = umap_points(vectors, plan.settings.seed)
            advance(1)
    return figures.model_copy(update=maps)
