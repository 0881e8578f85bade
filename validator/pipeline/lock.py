"""The protocol of a run, and `validator lock`, which seals it."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from validator.correction.saved import hashes_by_scanner
from validator.model.model import model_yet_unknown
from validator.pipeline.conduct import conduct_obstacles
from validator.pipeline.inputs import Inputs, RunSettings, read_inputs_to_lock
from validator.pipeline.issue import Unsealed, issue, new_name, open_register
from validator.profile import profile_yaml
from validator.register.grid import refuse_respelled_scanners
from validator.report import check_renderer
from validator.report.plan_sheet import plan_sheet
from validator.results.lock import LEFT_OUT_LABEL, Lock, LockedCase, Protocol
from validator.results.model import ModelRecord
from validator.runtime.files import sha256_file, sha256_json
from validator.runtime.progress import SILENT, Progress
from validator.runtime.watch import inputs_watched
from validator.signing import load_key
from validator.signing.record_kinds import LOCK
from validator.study import LEFT_OUT, Study
from validator.study.pseudonyms import Pseudonyms, pseudonyms_of
from validator.wording import counted, listed

DIGITS = 16  # of a keyed hash


def lock(settings: RunSettings, progress: Progress = SILENT) -> Path:
    """Seal the model, profile, cases and seed, and return the lock's folder."""
    with inputs_watched(settings.cache):
        register = open_register(settings.out)
        inputs = read_inputs_to_lock(settings)
        refuse_respelled_scanners(register, inputs.study.scanners)
        check_renderer()
        key = load_key(settings.seal_key, settings.timestamp_url)
        study, names = inputs.study, pseudonyms_of(inputs.study, settings.private)
        protocol, obstacles = protocol_of(inputs, names), conduct_obstacles(inputs, {}, register)
        if study.kind == "slides" and study.scanned:  # their headers, which a lock does not open, may give the days
            obstacles = []
        lock_id, now = new_name(LOCK)
        state = register.state(*protocol.models)
        record = Lock(lock_id=lock_id, created=now, signer=key.record, protocol=protocol, in_register=state)
        files = {"cert.pem": key.certificate_pem, "profile.yaml": profile_yaml(inputs.profile).encode()}
        record = names.withheld(record)
        sheet = plan_sheet(record, inputs.profile, study.config, study.tasks, names, obstacles, settings.paper)
        printed = Unsealed.printed(LOCK, record, sheet)
        (folder,) = issue(settings.out, key, replace(printed, files={**printed.files, **files}))
    for obstacle in obstacles:
        progress.note(f"warning: {obstacle}")
    progress.note(f"The lock fixes {listed(_fixed(protocol, inputs.study))}.")
    return folder


def _fixed(protocol: Protocol, study: Study) -> Iterator[str]:
    spares = sum(one.selected == "spare" for one in protocol.enrolled)
    yield counted(protocol.cases - spares, "case")
    if spares:
        yield counted(spares, "spare")
    if study.config.product:
        yield f"the product {protocol.models[0].title}"
    for name, fingerprint in protocol.encoders.items():
        precision = protocol.precisions.get(fingerprint)
        yield f"the encoder {name} in {precision}" if precision else f"the encoder {name}"
    if not protocol.encoders and study.kind != "scores":
        yield "no encoder"


def _models(inputs: Inputs, names: Pseudonyms) -> tuple[ModelRecord, ...]:
    study = inputs.study
    if not (study.scanned or study.config.input or inputs.heads or inputs.encoders):
        return (model_yet_unknown(study.config, names, study.tasks),)
    return tuple(inputs.model(names, encoder) for encoder in inputs.encoders) or (inputs.model(names, None),)


def protocol_of(inputs: Inputs, names: Pseudonyms) -> Protocol:
    """What the scans hold is no part of it: a study is locked once its cases are chosen, best before any is scanned."""
    study, training = inputs.study, inputs.study.training
    taught = [training.patients, training.labels] if training else []
    cases = [study.patients, study.labels, sorted(study.config.exclusions), study.repeats, *taught]
    heads = {task: [sha256_file(head.path), head.weights_sha256] for task, head in inputs.heads.items()}
    routine = sorted(sha256_json([past.slide_ids, past.outputs.round(9).tolist()]) for past in study.routine.values())
    every_slide = sorted(sha256_json([past.every_slide, dict(past.patient_of)]) for past in study.routine.values())
    return Protocol(
        profile_name=inputs.profile.name,
        profile_sha256=inputs.profile.sha256,
        profile_values_sha256=inputs.profile.values_sha256,
        models=_models(inputs, names),
        cases=len(study.slide_ids),
        cases_sha256=names.digest(sha256_json(cases)),
        scanners=study.scanners,
        reference=study.reference,
        encoders={encoder.name: encoder.fingerprint for encoder in inputs.encoders},
        precisions={encoder.fingerprint: encoder.precision for encoder in inputs.encoders if encoder.precision},
        heads_sha256=sha256_json(heads) if heads else None,
        seed=inputs.settings.seed,
        corrections=hashes_by_scanner(inputs.corrections),
        repeats=study.repeats,
        tasks=tuple(study.tasks),
        training_sha256=names.digest(sha256_json(taught)) if taught else None,
        sampling=study.config.sampling,
        routine_sha256=names.digest(sha256_json(routine)) if routine else None,
        every_routine_sha256=names.digest(sha256_json(every_slide)) if routine else None,
        looks=inputs.profile.looks,
        beside_scores="stand_in" if study.stand_in_encoder else "own_encoder" if study.scores_beside else None,
        enrolled=tuple(_locked_cases(study, names)),
    )


def _locked_cases(study: Study, names: Pseudonyms) -> Iterator[LockedCase]:
    def hidden(*facts: object) -> str:
        return names.digest(sha256_json(facts))[:DIGITS]

    for slide_id in dict.fromkeys([*study.selection, *study.slide_ids]):
        if (patient := study.patients.get(slide_id)) is None:
            continue
        chosen = study.selection.get(slide_id)
        labels = {task: own[slide_id] for task, own in study.labels.items() if slide_id in own}
        yield LockedCase(
            case=names[slide_id],
            selected=("spare" if chosen.spare else "case") if chosen else None,
            stratum=names.scrub(chosen.stratum) if chosen else "",
            patient=hidden(slide_id, patient) if patient != slide_id else None,
            labels={
                task: LEFT_OUT_LABEL if label == LEFT_OUT else hidden(slide_id, task, label)
                for task, label in labels.items()
            },
            excluded=slide_id in study.config.exclusions,
            scanned=tuple(scanner for scanner in study.scanners if (scanner, slide_id) in study.scanned),
        )
