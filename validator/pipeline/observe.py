"""The stages from one encoder's features and scores to evidence: registration, diagnosis, statistics, corrections."""

from dataclasses import dataclass, replace
from functools import partial

from threadpoolctl import threadpool_limits

from validator.acceptance import deciding_metrics, fail_level
from validator.correction import Corrected, correct
from validator.correction.apply import (
    corrected_bags,
    corrected_observations,
    digests_beneath,
    facts_with_copies_beneath,
    feature_maps,
    rescorer,
)
from validator.correction.overlap import applied_record, fitted_patients
from validator.diagnosis import diagnose
from validator.extraction import Features
from validator.heads.predict import Predictions
from validator.measurement import figure_data, gather_evidence
from validator.measurement.arrays import observe, without_set_aside
from validator.measurement.copies import copy_digests
from validator.measurement.first_results import with_first_results
from validator.measurement.observations import under_profile
from validator.measurement.umap import umaps
from validator.pipeline.history import Account, StudyHistory
from validator.pipeline.inputs import Inputs
from validator.pipeline.records import pseudonymised
from validator.registration.register import Registered, register
from validator.results.diagnosis import AppliedCorrection, Diagnosis
from validator.results.figures import Figures
from validator.results.verdict import Evidence, Flag
from validator.runtime.progress import Progress
from validator.study.days import day_numbers


@dataclass(frozen=True)
class Analysis:
    evidence: Evidence
    figures: Figures
    account: Account
    diagnoses: tuple[Diagnosis, ...] = ()
    tried: Corrected | None = None
    applied: tuple[AppliedCorrection, ...] = ()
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
        inputs.machine,
        seed=settings.seed,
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
    features, names, saved = every.without(study.set_aside), history.names, inputs.corrections
    given = observe(
        study,
        [names[slide_id] for slide_id in study.slide_ids],
        every.bags,
        {scan: survey.tissue_mm2 for scan, survey in every.surveys.items()},
        copy_digests(study, every.bags, digests_beneath(every.digests, every.surveys)),
        predictions.scores,
        {head.task: head.held_out_auc for head in predictions.heads if head.surrogate},
    )
    own_bags = [bag for scan, bag in every.bags.items() if scan.scanner]
    account, conduct = history.account_for(given, every, inputs.model(names, encoder or next(iter(own_bags), None)))
    since = account.case_history
    applied = tuple(applied_record(one, study, names, given, every.bags) for one in saved)
    given = replace(
        given,
        gone=since.gone,
        vanished=since.gone - len({*since.gone_cases} & {*given.cases}),
        left_out_late=since.left_out_late,
        looks=since.planned_looks + since.unplanned_looks,
        days=day_numbers(account.trace.days, given.cases),
    )
    given = under_profile(given, inputs.profile)
    observations = corrected_observations(given, saved)
    shown = without_set_aside(observations)
    level = fail_level(inputs.profile.as_judged(study.stand_in_encoder), len(study.tasks))
    diagnosed = None
    if registered and encoder:
        diagnosed = diagnose(
            registered,
            shown,
            encoder,
            fail_level=level,
            feature_maps=feature_maps(saved),
            set_aside=observations.set_aside,
            progress=progress,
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
            tiles_with_every_case=diagnosed.with_every_case if diagnosed else (),
            fitted_patients=fitted_patients(applied, observations),
            facts_of=partial(facts_with_copies_beneath, given, saved),
            flags=pseudonymised(flags, names),
            numerical_floor=features.floor,
            progress=progress,
        )
        first = None
        if conduct.later_results:
            at_first = corrected_observations(with_first_results(given, conduct.later_results), saved)
            metrics = deciding_metrics(inputs.profile)
            first = gather_evidence(at_first, predictions.source, fail_level=level, seed=settings.seed, metrics=metrics)
    corrected = None
    if settings.corrections:
        corrected = correct(
            observations,
            evidence,
            inputs.profile,
            fail_level=level,
            seed=settings.seed,
            tiles=diagnosed.tiles if diagnosed else None,
            rescore=rescorer(study, every.bags, predictions),
            encoder=next((bag.fingerprint for scan, bag in every.bags.items() if scan.scanner), None),
            applied=[(one.scanner, one.task) for one in applied],
            progress=progress,
        )
    warnings = tuple(diagnosed.warnings) if diagnosed else ()
    bags = corrected_bags(features.bags, saved)
    figures = figures.model_copy(update=umaps(shown, bags, names, settings.seed, progress))
    return Analysis(
        evidence=evidence.model_copy(update={"conduct": conduct, "with_first_results": first}),
        figures=figures,
        account=account,
        diagnoses=tuple(diagnosed.diagnoses) if diagnosed else (),
        tried=corrected,
        applied=applied,
        warnings=warnings,
    )
