"""The order of the stages."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

from validator.acceptance import judge
from validator.correction.apply import corrected_bags
from validator.correction.saved import check_heads
from validator.extraction.cache import Cache
from validator.heads.predict import HeadSettings, predict
from validator.pipeline.check import inspect_files
from validator.pipeline.durations import duration_notes
from validator.pipeline.events import changes_in_headers, declared_events, enter_events
from validator.pipeline.extract import embed
from validator.pipeline.history import StudyHistory
from validator.pipeline.inputs import Inputs, RunSettings, read_inputs
from validator.pipeline.issue import open_register
from validator.pipeline.observe import analyse, register_scans
from validator.pipeline.reports import Issuer, Report
from validator.preflight import check_study
from validator.register.grid import refuse_respelled_scanners
from validator.report import check_renderer
from validator.review.pictures import Photographer, Pictures
from validator.runtime.progress import SILENT, Progress
from validator.runtime.watch import inputs_watched, refuse_changed_inputs
from validator.signing import load_key
from validator.study.pseudonyms import pseudonyms_of


def run_study(
    profile: str | Path,
    data: str | Path,
    out: str | Path,
    *,
    encoders: str | Sequence[str] = (),
    weights: str | Path | None = None,
    reference: str | None = None,
    corrections: bool = False,
    device: str = "auto",
    precision: Literal["auto", "fp32", "bf16", "fp16"] = "auto",
    workers: int | None = None,
    scheduler: str | None = None,
    seed: int = 0,
    key: str | Path | None = None,
    timestamp_url: str | None = None,
    paper: Literal["a4", "letter"] = "a4",
) -> list[Report]:
    """Run a study and return its sealed reports, one for each encoder. The arguments are the command's flags.

    A failed criterion is a result, in `report.results.verdict`. Bad input raises `InputError`.
    """
    return run(
        RunSettings(
            profile=profile,
            data=Path(data),
            out=Path(out),
            encoders=(encoders,) if isinstance(encoders, str) else tuple(encoders),
            weights=Path(weights) if weights else None,
            reference=reference,
            corrections=corrections,
            device=device,
            precision=precision,
            workers=workers,
            scheduler=scheduler,
            seed=seed,
            key=str(key) if key else None,
            timestamp_url=timestamp_url,
            paper=paper,
        )
    )


def run(settings: RunSettings, progress: Progress = SILENT) -> list[Report]:
    """Take a data folder to one sealed report for each encoder."""
    with inputs_watched(settings.cache):
        register = open_register(settings.out)
        for fault in register.faults:
            progress.note(f"warning: {fault}")
        inputs = read_inputs(settings)
        refuse_respelled_scanners(register, inputs.study.scanners)
        check_renderer()
        key = load_key(settings.seal_key, settings.timestamp_url)  # first, so that a bad one costs no time
        study, names = inputs.study, pseudonyms_of(inputs.study, settings.private)
        if study.config.events and study.kind == "slides":  # A reason may name a barcode. The surveys are cached.
            surveys = check_study(study, (), inputs.profile, inputs.machine, progress).readable
            names.learn(one.description.barcode for one in surveys.values())
        register = enter_events(register, key, declared_events(study.config, study.root, study.scanners, names))
        with Cache(settings.cache).in_use(settings.out / "reports"):
            return _stages(Issuer(StudyHistory(inputs, register, names), key), progress)


def _stages(issuer: Issuer, progress: Progress) -> list[Report]:
    logbook, history, inputs, aside = issuer.logbook, issuer.history, issuer.inputs, issuer.inputs.study.set_aside
    with logbook.timing("checks"):
        checked = inspect_files(inputs, history.register, progress)
        issuer.names.learn(one.description.barcode for one in checked.readable.values())
        for note in duration_notes(inputs, checked):
            progress.note(note)
        shown = changes_in_headers(history.register, inputs.study, checked.readable)
        history.register = enter_events(history.register, issuer.key, shown)
    with logbook.timing("extraction"):
        by_encoder = embed(inputs, checked, logbook, progress)
        refuse_changed_inputs()
        if inputs.study.kind != "scores":
            by_encoder[0].without(aside).refuse_if_empty(inputs.study.root)
    with logbook.timing("registration"):
        registered = register_scans(inputs, by_encoder[0].without(aside), progress)

    drafts = []
    for features in by_encoder:
        with logbook.timing("heads"):
            bags = corrected_bags(features.bags, inputs.corrections)
            predictions = predict(inputs.study, bags, features.encoder, head_settings(inputs), progress)
            check_heads(inputs.corrections, predictions.heads)
            logbook.work |= predictions.work
        with logbook.timing("analysis"):
            analysis = analyse(inputs, features, predictions, history, checked.flags, registered, progress)
        judgement = judge(analysis.evidence, inputs.profile)
        results = issuer.results(features, predictions, analysis, judgement, checked.problems)
        pictures: Pictures = {}
        if registered:
            scored = replace(features, bags=bags)
            photographer = Photographer(inputs.study, scored, predictions.ensembles, registered.cutter)
            with logbook.timing("pictures"):
                pictures = photographer.pictures(results, issuer.names, progress)
        drafts.append(issuer.draft(results, features, analysis, checked.problems, pictures))
    progress.note("Writing and sealing the report")
    return issuer.issue(drafts)


def head_settings(inputs: Inputs) -> HeadSettings:
    settings = inputs.settings
    return HeadSettings(
        frozen=inputs.heads,
        training=inputs.profile.heads,
        seed=settings.seed,
        out=settings.out / "heads",
        stated_encoder=inputs.stated_encoder,
        machine=inputs.machine,
    )
